/*
 * furthest.c
 *	  min(), max(), earliest() and latest() of any type, in a form that can take rows out.
 *
 * Each looks for the row that is furthest out by some order.  The state has that row and
 * any that tie with it.  So a row further in can go with no effect, and the result is
 * known for as long as one of the ties stays.  That covers an update of the latest row's
 * value, where the new version ties with the old.
 *
 * A state may forget ties, since that only makes it give up sooner.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/sortsupport.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "engine/general.h"
#include "plan/match.h"
#include "stream/aggregate/furthest.h"

#define MAX_TIES 32

/* The rows that tie, and have one value.  For max(), 1.0 and 1.00 are two such. */
typedef struct Tie
{
	NullableDatum value;
	int64 rows;
} Tie;

typedef struct Furthest
{
	Datum by;
	int nties; /* zero if there are no rows; they are in order of arrival */
	bool has_forgotten;
	Tie *ties;
} Furthest;

typedef struct FurthestReducer
{
	Reducer reducer;
	SortSupportData order; /* the furthest comes first */
	bool prefers_last;	   /* among ties */
	int by_column;
	int value_column;
	ItemType by_type;
	ItemType value_type;
	MemoryContext scratch;
} FurthestReducer;

/* What comes before the values in a packed state. */
typedef struct PackedFurthest
{
	int64 has_forgotten;
	int64 rows[MAX_TIES]; /* only as many as there are ties */
} PackedFurthest;

static void
release(Datum value, Storage storage)
{
	if (!storage.by_value && DatumGetPointer(value) != NULL)
		pfree(DatumGetPointer(value));
}

static Datum
keep(Datum value, Storage storage, ExprContext *memory)
{
	MemoryContext caller;

	if (storage.by_value)
		return value;
	caller = MemoryContextSwitchTo(memory->ecxt_per_tuple_memory);
	value = datumCopy(value, false, storage.length);
	MemoryContextSwitchTo(caller);
	return value;
}

static void
remove_tie(const FurthestReducer *reducer, Furthest *state, int position)
{
	release(state->ties[position].value.value, reducer->value_type.storage);
	memmove(&state->ties[position], &state->ties[position + 1],
			(--state->nties - position) * sizeof(Tie));
}

/* Returns its position, or -1. */
static int
find_tie(const FurthestReducer *reducer, const Furthest *state, NullableDatum value)
{
	Storage storage = reducer->value_type.storage;

	for (int i = 0; i < state->nties; i++)
	{
		NullableDatum tie = state->ties[i].value;

		if (tie.isnull || value.isnull ? tie.isnull == value.isnull
									   : datum_image_eq(tie.value, value.value,
														storage.by_value, storage.length))
			return i;
	}
	return -1;
}

static void
add_tie(const FurthestReducer *reducer, Furthest *state, Tie tie, ExprContext *memory)
{
	int position = find_tie(reducer, state, tie.value);

	if (position >= 0 && !reducer->prefers_last)
	{
		state->ties[position].rows += tie.rows;
		return;
	}
	if (position >= 0)
	{
		tie.rows += state->ties[position].rows;
		remove_tie(reducer, state, position);
	}
	else if (state->nties == MAX_TIES)
	{
		state->has_forgotten = true;
		if (!reducer->prefers_last)
			return;
		remove_tie(reducer, state, 0);
	}

	if (state->ties == NULL)
		state->ties = MemoryContextAlloc(memory->ecxt_per_tuple_memory, sizeof(Tie));
	else if (state->nties > 0)
		state->ties = repalloc(state->ties, (state->nties + 1) * sizeof(Tie));
	tie.value.value = tie.value.isnull
						  ? (Datum) 0
						  : keep(tie.value.value, reducer->value_type.storage, memory);
	state->ties[state->nties++] = tie;
}

/* Below zero if a row would be further out than those of a state. */
static inline int
compare(FurthestReducer *reducer, Datum by, const Furthest *state)
{
	return state->nties == 0
			   ? -1
			   : ApplySortComparator(by, false, state->by, false, &reducer->order);
}

/* Make way for rows that are further out.  Returns false if these are further in. */
static inline bool
move_to(FurthestReducer *reducer, Furthest *state, Datum by, ExprContext *memory)
{
	int order = compare(reducer, by, state);

	if (order < 0)
	{
		while (state->nties > 0)
			remove_tie(reducer, state, state->nties - 1);
		release(state->by, reducer->by_type.storage);
		state->by = keep(by, reducer->by_type.storage, memory);
		state->has_forgotten = false;
	}
	return order <= 0;
}

/* Add one row. */
void
furthest_take(Reducer *reducer, void *state, Datum by, NullableDatum value,
			  ExprContext *memory)
{
	if (move_to((FurthestReducer *) reducer, state, by, memory))
		add_tie((FurthestReducer *) reducer, state, (Tie){value, 1}, memory);
}

/* A comparison function may leak memory, so it runs in a context that is reset here. */
static MemoryContext
enter_scratch(const FurthestReducer *reducer)
{
	MemoryContextReset(reducer->scratch);
	return MemoryContextSwitchTo(reducer->scratch);
}

static void
furthest_add(Reducer *self, const Batch *batch, char *const *states, int offset,
			 ExprContext *memory)
{
	FurthestReducer *reducer = (FurthestReducer *) self;
	const Column *by = batch->columns[reducer->by_column];
	const Column *values = batch->columns[reducer->value_column];
	MemoryContext caller = enter_scratch(reducer);

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		NullableDatum value = {values->values[row], values->nulls[row]};

		if (!by->nulls[row])
			furthest_take(self, states[row] + offset, by->values[row], value, memory);
	}
	MemoryContextSwitchTo(caller);
}

static void
furthest_pack(Reducer *self, void *place, StringInfo out, ExprContext *memory)
{
	const FurthestReducer *reducer = (FurthestReducer *) self;
	const Furthest *state = place;
	PackedFurthest packed;

	packed.has_forgotten = state->has_forgotten;
	for (int i = 0; i < state->nties; i++)
		packed.rows[i] = state->ties[i].rows;
	item_pack_bytes(
		out, ITEM_BYTES,
		(Bytes){(const char *) &packed, (1 + state->nties) * (int) sizeof(int64)});
	if (state->nties > 0)
		item_pack(out, &reducer->by_type, state->by, false);
	for (int i = 0; i < state->nties; i++)
		item_pack(out, &reducer->value_type, state->ties[i].value.value,
				  state->ties[i].value.isnull);
}

/* "ties" must have room for MAX_TIES. */
static Furthest
unpack(const FurthestReducer *reducer, const char **in, Tie *ties)
{
	Bytes bytes = item_unpack_bytes(in, ITEM_BYTES);
	Furthest state = {.nties = bytes.length / (int) sizeof(int64) - 1, .ties = ties};
	PackedFurthest packed;

	if (state.nties < 0 || bytes.length > (int) sizeof(packed))
		item_is_malformed();
	memcpy(&packed, bytes.data, bytes.length);
	state.has_forgotten = packed.has_forgotten != 0;
	if (state.nties > 0)
		state.by = item_unpack_value(in, &reducer->by_type);
	for (int i = 0; i < state.nties; i++)
	{
		ties[i].rows = packed.rows[i];
		ties[i].value.value =
			item_unpack(in, &reducer->value_type, &ties[i].value.isnull);
	}
	return state;
}

static void
furthest_merge(Reducer *self, void *place, const char **in, ExprContext *memory)
{
	FurthestReducer *reducer = (FurthestReducer *) self;
	MemoryContext caller = enter_scratch(reducer);
	Furthest *state = place;
	Tie ties[MAX_TIES];
	Furthest other = unpack(reducer, in, ties);

	if (other.nties > 0 && move_to(reducer, state, other.by, memory))
	{
		state->has_forgotten |= other.has_forgotten;
		for (int i = 0; i < other.nties; i++)
			add_tie(reducer, state, ties[i], memory);
	}
	MemoryContextSwitchTo(caller);
}

static bool
furthest_subtract(Reducer *self, void *place, const char **in, ExprContext *memory)
{
	FurthestReducer *reducer = (FurthestReducer *) self;
	MemoryContext caller = enter_scratch(reducer);
	Furthest *state = place;
	Tie ties[MAX_TIES];
	Furthest gone = unpack(reducer, in, ties);
	int order = gone.nties > 0 ? compare(reducer, gone.by, state) : 1;

	for (int i = 0; order == 0 && i < gone.nties; i++)
	{
		int position = find_tie(reducer, state, ties[i].value);

		if (position >= 0 && (state->ties[position].rows -= ties[i].rows) <= 0)
			remove_tie(reducer, state, position);
	}
	MemoryContextSwitchTo(caller);
	return order > 0 || (order == 0 && !gone.has_forgotten && state->nties > 0);
}

static Datum
furthest_finish(Reducer *self, void *place, bool *isnull, ExprContext *memory)
{
	const FurthestReducer *reducer = (FurthestReducer *) self;
	const Furthest *state = place;
	NullableDatum result = {.isnull = true};

	if (state->nties > 0)
		result = state->ties[reducer->prefers_last ? state->nties - 1 : 0].value;
	*isnull = result.isnull;
	return result.value;
}

static const ReducerMethods furthest_methods = {
	.size = sizeof(Furthest),
	.add = furthest_add,
	.pack = furthest_pack,
	.merge = furthest_merge,
	.subtract = furthest_subtract,
	.finish = furthest_finish,
};

static Node *
argument(const Aggref *aggref, int position)
{
	return (Node *) list_nth_node(TargetEntry, aggref->args, position)->expr;
}

/* An aggregate with a sort operator promises to give the value that comes first by it. */
static bool
is_extreme(const Aggref *aggref, HeapTuple tuple)
{
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);

	return heap_attisnull(tuple, Anum_pg_aggregate_agginitval, NULL) &&
		   func_strict(form->aggtransfn) && OidIsValid(form->aggsortop) &&
		   !OidIsValid(form->aggfinalfn) && list_length(aggref->args) == 1 &&
		   getBaseType(aggref->aggtype) == getBaseType(exprType(argument(aggref, 0))) &&
		   OidIsValid(get_equality_op_for_ordering_op(form->aggsortop, NULL));
}

/* The operator by which the furthest row comes first, or InvalidOid. */
static Oid
find_order(const Aggref *aggref, bool *is_latest)
{
	static const Oid add_arguments[] = {INTERNALOID, ANYELEMENTOID, ANYCOMPATIBLEOID};
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid transition = form->aggtransfn;
	Oid order = is_extreme(aggref, tuple) ? form->aggsortop : InvalidOid;
	TypeCacheEntry *by;

	ReleaseSysCache(tuple);
	*is_latest = transition == windowing_function("latest_add", 3, add_arguments);
	if (!*is_latest && transition != windowing_function("earliest_add", 3, add_arguments))
		return order;
	by = lookup_type_cache(exprType(argument(aggref, 1)),
						   TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	return *is_latest ? by->gt_opr : by->lt_opr;
}

/*
 * Returns NULL unless the aggregate is an extreme, earliest() or latest().  "bound" is
 * the original after aggregate_bind().
 */
Reducer *
furthest_create(const Aggref *original, const Aggref *bound, List *rtable, List **types)
{
	int by = list_length(original->args) - 1;
	bool is_latest;
	Oid order = find_order(original, &is_latest);
	FurthestReducer *reducer;

	if (!OidIsValid(order) || !item_can_hold(argument(original, by), rtable))
		return NULL;

	reducer = palloc0(sizeof(FurthestReducer));
	reducer->reducer.methods = &furthest_methods;
	reducer->order.ssup_cxt = CurrentMemoryContext;
	reducer->order.ssup_collation = original->inputcollid;
	PrepareSortSupportFromOrderingOp(order, &reducer->order);
	reducer->prefers_last = is_latest;
	reducer->by_column = argument_column(bound, by);
	reducer->value_column = argument_column(bound, 0);
	reducer->by_type = item_type_of_expression(types, argument(original, by), rtable);
	reducer->value_type = item_type(types, original->aggtype);
	reducer->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing furthest",
											 ALLOCSET_DEFAULT_SIZES);
	return &reducer->reducer;
}
