/*
 * fold.c
 *	  Running evaluated rows through the engine, to get each window's state.
 *
 * If the aggregates combine, the state is the engine's own.  If not, the rows are
 * sorted, PostgreSQL aggregates each window's, and the state is the number of rows
 * followed by the aggregates' values, packed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/pane_table.h"
#include "engine/windower.h"
#include "stream/base/plans.h"
#include "stream/input/fold.h"

typedef struct SortedRows
{
	Tuplesortstate *sort;
	TupleTableSlot *virtual;
	TupleTableSlot *next;
	Tuplestorestate *window_rows; /* for ... */
	QueryDesc *aggregator;		  /* ... SELECT aggregates FROM window_rows */
	StringInfoData packed;
} SortedRows;

static SortedRows *
sorted_rows_create(const Aggregation *aggregation, Snapshot snapshot)
{
	TupleDesc desc = aggregation->fold_grouping->desc;
	SortedRows *sorted = palloc(sizeof(SortedRows));
	ParseState *parse = make_parsestate(NULL);
	EphemeralNamedRelation relation;
	Query *query;

	sorted->sort = grouping_begin_sort(aggregation->fold_grouping, desc, 1);
	sorted->virtual = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	sorted->next = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	sorted->window_rows = tuplestore_begin_heap(false, false, work_mem);
	initStringInfo(&sorted->packed);

	plan_add_rows(parse, desc, &relation);
	relation->reldata = sorted->window_rows;
	query = plan_make_select(parse, aggregation->bound, NIL);
	query->hasAggs = true;
	sorted->aggregator =
		plan_start(plan_query(query, snapshot), parse->p_queryEnv, snapshot);
	return sorted;
}

/* With "counts_only", states have just the counts that Aggregation describes. */
Fold *
fold_create(const Aggregation *aggregation, Snapshot snapshot, bool counts_only)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing fold",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Fold *fold = palloc0(sizeof(Fold));

	fold->aggregation = aggregation;
	fold->memory = memory;
	fold->aggregates = counts_only ? aggregation->counts : aggregation->aggregates;
	if (fold->aggregates != NULL)
		fold->panes = pane_table_create(&aggregation->fold_spec,
										aggregation->fold_grouping, fold->aggregates);
	else
		fold->sorted = sorted_rows_create(aggregation, snapshot);
	MemoryContextSwitchTo(caller);
	return fold;
}

void
fold_add(Fold *fold, const Batch *batch)
{
	if (fold->panes != NULL)
	{
		pane_table_add(fold->panes, batch);
		return;
	}
	for (int i = 0; i < batch->count; i++)
	{
		batch_to_slot(batch, batch->rows[i], fold->sorted->virtual);
		tuplesort_puttupleslot(fold->sorted->sort, fold->sorted->virtual);
	}
}

static TupleTableSlot *
next_sorted(void *arg)
{
	SortedRows *sorted = arg;

	tuplesort_gettupleslot(sorted->sort, true, false, sorted->next, NULL);
	return sorted->next;
}

/* Go to the next window, in order of key, start and end.  No rows may be added after. */
bool
fold_next(Fold *fold)
{
	const Aggregation *aggregation = fold->aggregation;
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bool found;

	if (fold->windower == NULL && fold->sorted != NULL)
		tuplesort_performsort(fold->sorted->sort);
	if (fold->windower == NULL)
		fold->windower = windower_create(
			&aggregation->fold_spec, aggregation->fold_grouping, fold->aggregates,
			fold->sorted ? next_sorted : pane_table_next,
			fold->sorted ? (void *) fold->sorted : fold->panes);
	found = windower_next(fold->windower);
	MemoryContextSwitchTo(caller);

	fold->key = fold->windower->key;
	fold->window = fold->windower->window;
	if (found && aggregation->query->per_row)
		fold->window = (Window){
			DatumGetTimestamp(fold->key.values[aggregation->grouping->ncompared]),
			fold->window.start};
	return found;
}

static bytea *
aggregate_sorted_rows(Fold *fold)
{
	SortedRows *sorted = fold->sorted;
	Datum *bounds = sorted->virtual->tts_values + fold->aggregation->bounds_column;
	TupleTableSlot *slot;
	int64 count = 0;

	tuplestore_clear(sorted->window_rows);
	for (; (slot = windower_next_row(fold->windower)) != NULL; count++)
	{
		memcpy(sorted->virtual->tts_values, slot->tts_values,
			   slot->tts_nvalid * sizeof(Datum));
		bounds[0] = TimestampGetDatum(fold->window.start);
		bounds[1] = TimestampGetDatum(fold->window.end);
		tuplestore_putvalues(sorted->window_rows, slot->tts_tupleDescriptor,
							 sorted->virtual->tts_values, slot->tts_isnull);
	}

	ExecReScan(sorted->aggregator->planstate);
	slot = ExecProcNode(sorted->aggregator->planstate);
	slot_getallattrs(slot);
	pack_start(&sorted->packed);
	pack_bytes(&sorted->packed, &count, sizeof(int64));
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		pack_nullable(&sorted->packed, slot->tts_values[i], slot->tts_isnull[i],
					  (Storage){column->attlen, column->attbyval});
	}
	return pack_finish(&sorted->packed);
}

/* The current window's state, valid until the next one's.  Ask at most once. */
bytea *
fold_state(Fold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bytea *state = fold->sorted ? aggregate_sorted_rows(fold)
								: accumulator_pack(windower_merge(fold->windower));

	MemoryContextSwitchTo(caller);
	return state;
}

void
fold_destroy(Fold *fold)
{
	if (fold->windower != NULL)
		windower_destroy(fold->windower);
	if (fold->panes != NULL)
		pane_table_destroy(fold->panes);
	if (fold->sorted != NULL)
	{
		plan_end(fold->sorted->aggregator);
		tuplestore_end(fold->sorted->window_rows);
		tuplesort_end(fold->sorted->sort);
	}
	MemoryContextDelete(fold->memory);
}
