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
#include "stream/internal.h"

typedef struct RawFold
{
	Tuplesortstate *sort;
	TupleTableSlot *virtual;
	TupleTableSlot *sorted;
	Tuplestorestate *rows; /* of one window, for ... */
	QueryDesc *aggregator; /* ... SELECT aggregates FROM rows */
	StringInfoData packed;
} RawFold;

static RawFold *
raw_fold_create(Stream *stream)
{
	const Pipeline *pipeline = &stream->pipeline;
	TupleDesc desc = pipeline->fold_grouping->desc;
	RawFold *raw = palloc(sizeof(RawFold));
	ParseState *parse = make_parsestate(NULL);
	EphemeralNamedRelation relation;
	Query *query;

	raw->sort = grouping_begin_sort(pipeline->fold_grouping, desc, 1);
	raw->virtual = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	raw->sorted = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	raw->rows = tuplestore_begin_heap(false, false, work_mem);
	initStringInfo(&raw->packed);

	run_add_rows(parse, desc, &relation);
	relation->reldata = raw->rows;
	query = run_make_select(parse, pipeline->bound, NIL);
	query->hasAggs = true;
	raw->aggregator =
		run_start(run_plan(query, stream->snapshot), parse->p_queryEnv, stream->snapshot);
	return raw;
}

/* With "counts_only", states have just the counts that Pipeline describes. */
Fold *
fold_create(Stream *stream, bool counts_only)
{
	Pipeline *pipeline = &stream->pipeline;
	MemoryContext memory =
		AllocSetContextCreate(stream->memory, "windowing fold", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Fold *fold = palloc0(sizeof(Fold));

	fold->stream = stream;
	fold->memory = memory;
	fold->aggregates = counts_only ? pipeline->counts : pipeline->aggregates;
	if (fold->aggregates != NULL)
		fold->panes = pane_table_create(&pipeline->fold_spec, pipeline->fold_grouping,
										fold->aggregates);
	else
		fold->raw = raw_fold_create(stream);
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
		batch_to_slot(batch, batch->rows[i], fold->raw->virtual);
		tuplesort_puttupleslot(fold->raw->sort, fold->raw->virtual);
	}
}

static TupleTableSlot *
next_sorted(void *arg)
{
	RawFold *raw = arg;

	tuplesort_gettupleslot(raw->sort, true, false, raw->sorted, NULL);
	return raw->sorted;
}

/* Go to the next window, in order of key, start and end.  No rows may be added after. */
bool
fold_next(Fold *fold)
{
	const Pipeline *pipeline = &fold->stream->pipeline;
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bool found;

	if (fold->windower == NULL && fold->raw != NULL)
		tuplesort_performsort(fold->raw->sort);
	if (fold->windower == NULL)
		fold->windower =
			windower_create(&pipeline->fold_spec, pipeline->fold_grouping,
							fold->aggregates, fold->raw ? next_sorted : pane_table_next,
							fold->raw ? (void *) fold->raw : fold->panes);
	found = windower_next(fold->windower);
	MemoryContextSwitchTo(caller);

	fold->key = fold->windower->key;
	fold->window = fold->windower->window;
	if (found && fold->stream->query->per_row)
		fold->window =
			(Window){DatumGetTimestamp(fold->key.values[pipeline->grouping->ncompared]),
					 fold->window.start};
	return found;
}

static bytea *
aggregate_raw_rows(Fold *fold)
{
	RawFold *raw = fold->raw;
	Datum *bounds = raw->virtual->tts_values + fold->stream->pipeline.bounds_column;
	TupleTableSlot *slot;
	int64 count = 0;

	tuplestore_clear(raw->rows);
	for (; (slot = windower_next_row(fold->windower)) != NULL; count++)
	{
		memcpy(raw->virtual->tts_values, slot->tts_values,
			   slot->tts_nvalid * sizeof(Datum));
		bounds[0] = TimestampGetDatum(fold->window.start);
		bounds[1] = TimestampGetDatum(fold->window.end);
		tuplestore_putvalues(raw->rows, slot->tts_tupleDescriptor,
							 raw->virtual->tts_values, slot->tts_isnull);
	}

	ExecReScan(raw->aggregator->planstate);
	slot = ExecProcNode(raw->aggregator->planstate);
	slot_getallattrs(slot);
	pack_start(&raw->packed);
	pack_bytes(&raw->packed, &count, sizeof(int64));
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		pack_nullable(&raw->packed, slot->tts_values[i], slot->tts_isnull[i],
					  (Storage){column->attlen, column->attbyval});
	}
	return pack_finish(&raw->packed);
}

/* The current window's state, valid until the next one's.  Ask at most once. */
bytea *
fold_state(Fold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bytea *state = fold->raw ? aggregate_raw_rows(fold)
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
	if (fold->raw != NULL)
	{
		run_end(fold->raw->aggregator);
		tuplestore_end(fold->raw->rows);
		tuplesort_end(fold->raw->sort);
	}
	MemoryContextDelete(fold->memory);
}
