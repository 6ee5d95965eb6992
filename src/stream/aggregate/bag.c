/*
 * bag.c
 *	  Values on their way into a window's multiset, or out of it.
 *
 * A bag is part of a state like any other, so the engine gets each value to its windows
 * by merging panes.  It is emptied before the state is stored; see state/values.c.
 *
 * A pile is a series of pieces: a value, or the place in the spool of more pieces.  One
 * that outgrows a page moves there, and becomes a single piece.  So a state stays small
 * however many rows it has, and windows that overlap share what their panes have spooled.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#include "stream/aggregate/bag.h"

#define PIECE_VALUE 'V'
#define PIECE_SPOOLED 'S'

#define MIN_PILE_BYTES 32
#define MAX_PILE_BYTES BLCKSZ

typedef struct BagReducer
{
	Reducer reducer;
	const ValueSet *set;
	Spool *spool;
	StringInfoData piece;
} BagReducer;

static void pile_append(Pile *pile, Bytes pieces, Spool *spool, ExprContext *memory);

static void
append_spooled(Pile *pile, int64 place, Spool *spool, ExprContext *memory)
{
	char piece[1 + sizeof(int64)] = {PIECE_SPOOLED};

	memcpy(piece + 1, &place, sizeof(int64));
	pile_append(pile, (Bytes){piece, sizeof(piece)}, spool, memory);
}

static void
pile_append(Pile *pile, Bytes pieces, Spool *spool, ExprContext *memory)
{
	if (pieces.length == 0)
		return;
	if (unlikely(pieces.length > MAX_PILE_BYTES / 2))
	{
		append_spooled(pile, spool_write(spool, pieces), spool, memory);
		return;
	}
	if (unlikely(pile->length + pieces.length > MAX_PILE_BYTES))
	{
		int64 place = spool_write(spool, (Bytes){pile->data, pile->length});

		pile->length = 0;
		append_spooled(pile, place, spool, memory);
	}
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

static void
bag_add(Reducer *self, const Batch *batch, char *const *states, int offset,
		ExprContext *memory)
{
	BagReducer *reducer = (BagReducer *) self;
	const ValueSet *set = reducer->set;
	const ItemType *types = set->makes_rows ? set->item.field_types : &set->item;
	StringInfo piece = &reducer->piece;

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
bag_pack(Reducer *reducer, void *state, StringInfo out, ExprContext *memory)
{
	const Bag *bag = state;

	item_pack_bytes(out, ITEM_TRANSIENT, (Bytes){bag->added.data, bag->added.length});
	item_pack_bytes(out, ITEM_TRANSIENT, (Bytes){bag->removed.data, bag->removed.length});
}

static void
take_pile(Reducer *reducer, Pile *pile, const char **in, ExprContext *memory)
{
	pile_append(pile, item_unpack_bytes(in, ITEM_TRANSIENT),
				((BagReducer *) reducer)->spool, memory);
}

static void
bag_merge(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	take_pile(reducer, &((Bag *) state)->added, in, memory);
	take_pile(reducer, &((Bag *) state)->removed, in, memory);
}

static bool
bag_subtract(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	take_pile(reducer, &((Bag *) state)->removed, in, memory);
	take_pile(reducer, &((Bag *) state)->added, in, memory);
	return true;
}

/* It is the multiset that has a result. */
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

/* Sort the values among some pieces, and add the places of any others to a stack. */
static void
sort_pieces(Tuplesortstate *sort, const ValueSet *set, Bytes pieces, StringInfo places)
{
	const char *in = pieces.data;

	CHECK_FOR_INTERRUPTS();
	while (in < pieces.data + pieces.length)
	{
		if (*in++ == PIECE_VALUE)
			tuplesort_putdatum(sort, item_unpack_value(&in, &set->item), false);
		else
		{
			pack_bytes(places, in, sizeof(int64));
			in += sizeof(int64);
		}
	}
}

/* The pile's values, ready to be read in order.  NULL if it has none. */
Tuplesortstate *
pile_sort(const Pile *pile, const ValueSet *set, Spool *spool)
{
	Tuplesortstate *sort;
	MemoryContext scratch;
	MemoryContext caller;
	StringInfoData places;

	if (pile->length == 0)
		return NULL;
	sort = tuplesort_begin_datum(set->type, set->sort_operator, set->order.ssup_collation,
								 false, work_mem, NULL, TUPLESORT_NONE);
	initStringInfo(&places);
	scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing pile",
									ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(scratch);
	sort_pieces(sort, set, (Bytes){pile->data, pile->length}, &places);
	while (places.len > 0)
	{
		int64 place;

		places.len -= sizeof(int64);
		memcpy(&place, places.data + places.len, sizeof(int64));
		MemoryContextReset(scratch);
		sort_pieces(sort, set, spool_read(spool, place), &places);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	tuplesort_performsort(sort);
	return sort;
}
