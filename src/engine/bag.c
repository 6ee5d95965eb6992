/*
 * bag.c
 *	  A window's values, in no order, as a part of its state.
 *
 * A bag is part of a state like any other, so the engine gets each value to its windows
 * by merging panes.  A query then reads its answer from the bag; see holistic.c.  A
 * stream empties it into a multiset before the state is stored; see
 * stream/state/values.c.
 *
 * A pile is a series of pieces: a value, or the place in the spool of more pieces.  One
 * that outgrows its share of memory moves there, and becomes a single piece.  So does one
 * of over a page when it is packed.  A packed state thus stays small however many rows it
 * has, and windows that overlap share what their panes have spooled.  But only the
 * process that made it can read it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "engine/bag.h"

#define MIN_PILE_BYTES 64
#define MAX_PILE_BYTES (1024 * 1024)
#define MAX_PACKED_BYTES BLCKSZ

static void pile_append(Pile *pile, Bytes pieces, Spool *spool, ExprContext *memory);

static void
append_spooled(Pile *pile, int64 place, Spool *spool, ExprContext *memory)
{
	char piece[1 + sizeof(int64)] = {PIECE_SPOOLED};

	memcpy(piece + 1, &place, sizeof(int64));
	pile_append(pile, (Bytes){piece, sizeof(piece)}, spool, memory);
}

static void
move_to_spool(Pile *pile, Spool *spool, ExprContext *memory)
{
	int64 place = spool_write(spool, (Bytes){pile->data, pile->length});

	pile->length = 0;
	append_spooled(pile, place, spool, memory);
}

/* Add whole pieces to a pile, moving them or the pile to the spool if it gets big. */
static void
pile_append(Pile *pile, Bytes pieces, Spool *spool, ExprContext *memory)
{
	int64 limit = Min(work_mem * INT64CONST(1024) / 8, MAX_PILE_BYTES);

	if (pieces.length == 0)
		return;
	if (unlikely(pieces.length > limit / 2) && spool_mode(spool) != SPOOL_NEVER)
	{
		append_spooled(pile, spool_write(spool, pieces), spool, memory);
		return;
	}
	if (unlikely(pile->length + pieces.length > limit) &&
		spool_mode(spool) != SPOOL_NEVER)
		move_to_spool(pile, spool, memory);
	if (unlikely(pile->length + pieces.length > pile->capacity))
	{
		pile->capacity =
			(int) pg_nextpower2_32(Max(pile->length + pieces.length, MIN_PILE_BYTES));
		pile->data = pile->data ? repalloc(pile->data, pile->capacity)
								: MemoryContextAlloc(memory->ecxt_per_tuple_memory,
													 pile->capacity);
	}
	memcpy(pile->data + pile->length, pieces.data, pieces.length);
	pile->length += pieces.length;
}

void
bag_add_value(Bag *bag, const ValueSet *set, Spool *spool, Datum value,
			  ExprContext *memory)
{
	StringInfoData piece;

	initStringInfo(&piece);
	item_pack_tag(&piece, PIECE_VALUE);
	item_pack(&piece, &set->item, value, false);
	pile_append(&bag->added, (Bytes){piece.data, piece.len}, spool, memory);
	pfree(piece.data);
}

/* bag_add() for a type that is passed by value, written straight into the pile. */
static void
add_by_value(BagReducer *reducer, const Batch *batch, char *const *states, int offset,
			 ExprContext *memory)
{
	const Column *column = batch->columns[linitial_int(reducer->set->columns)];
	const ItemType type = reducer->set->item;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Pile *pile = &((Bag *) (states[row] + offset))->added;
		char spare[PIECE_TAG_BYTES + sizeof(Datum)];
		bool has_room = pile->length + (int) sizeof(spare) <= pile->capacity;
		char *piece = likely(has_room) ? pile->data + pile->length : spare;
		Datum image = 0;

		if (column->nulls[row])
			continue;
		piece[0] = PIECE_VALUE;
		piece[1] = (char) type.tag;
		store_att_byval(&image, column->values[row], type.storage.length);
		memcpy(piece + PIECE_TAG_BYTES, &image, sizeof(Datum));
		if (likely(has_room))
			pile->length += PIECE_TAG_BYTES + type.storage.length;
		else
			pile_append(pile, (Bytes){spare, PIECE_TAG_BYTES + type.storage.length},
						reducer->spool, memory);
	}
}

void
bag_add(Reducer *self, const Batch *batch, char *const *states, int offset,
		ExprContext *memory)
{
	BagReducer *reducer = (BagReducer *) self;
	const ValueSet *set = reducer->set;
	const ItemType *types = set->makes_rows ? set->item.field_types : &set->item;
	StringInfo piece = &reducer->piece;

	if (set->item.storage.by_value)
	{
		add_by_value(reducer, batch, states, offset, memory);
		return;
	}
	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];

		if (!set->makes_rows && batch->columns[linitial_int(set->columns)]->nulls[row])
			continue;
		piece->len = 0;
		item_pack_tag(piece, PIECE_VALUE);
		if (set->makes_rows)
			item_begin_row(piece);
		for (int c = 0; c < list_length(set->columns); c++)
		{
			const Column *column = batch->columns[list_nth_int(set->columns, c)];

			item_pack(piece, &types[c], column->values[row], column->nulls[row]);
		}
		pile_append(&((Bag *) (states[row] + offset))->added,
					(Bytes){piece->data, piece->len}, reducer->spool, memory);
	}
}

static void
pack_pile(Reducer *reducer, Pile *pile, StringInfo out, ExprContext *memory)
{
	Spool *spool = ((BagReducer *) reducer)->spool;

	if (pile->length >
		(spool_mode(spool) == SPOOL_EAGERLY ? MIN_PILE_BYTES : MAX_PACKED_BYTES))
		move_to_spool(pile, spool, memory);
	item_pack_bytes(out, ITEM_TRANSIENT, (Bytes){pile->data, pile->length});
}

void
bag_pack(Reducer *reducer, void *state, StringInfo out, ExprContext *memory)
{
	pack_pile(reducer, &((Bag *) state)->added, out, memory);
	pack_pile(reducer, &((Bag *) state)->removed, out, memory);
}

static void
take_pile(Reducer *reducer, Pile *pile, const char **in, ExprContext *memory)
{
	pile_append(pile, item_unpack_bytes(in, ITEM_TRANSIENT),
				((BagReducer *) reducer)->spool, memory);
}

void
bag_merge(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	take_pile(reducer, &((Bag *) state)->added, in, memory);
	take_pile(reducer, &((Bag *) state)->removed, in, memory);
}

/* Values are not searched for, but are listed as removed, for the multiset to apply. */
static bool
bag_subtract(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	take_pile(reducer, &((Bag *) state)->removed, in, memory);
	take_pile(reducer, &((Bag *) state)->added, in, memory);
	return true;
}

/* A stream reads the aggregate's result from the multiset, and not from the bag. */
static Datum
bag_finish(Reducer *reducer, void *state, bool *isnull, ExprContext *memory)
{
	*isnull = true;
	return (Datum) 0;
}

static const ReducerMethods bag_methods = {
	.size = sizeof(Bag),
	.add = bag_add,
	.pack = bag_pack,
	.merge = bag_merge,
	.subtract = bag_subtract,
	.finish = bag_finish,
};

Reducer *
bag_create(const ValueSet *set, Spool *spool)
{
	BagReducer *reducer = palloc(sizeof(BagReducer));

	*reducer = (BagReducer){{&bag_methods}, set, spool};
	initStringInfo(&reducer->piece);
	return &reducer->reducer;
}
