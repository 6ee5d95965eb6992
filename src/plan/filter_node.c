/*
 * filter_node.c
 *	  The executor node that removes rows before anything is computed from them.
 *
 * A key or an aggregate's input may fail on a row that the query never groups:
 * one with no time, or one whose windows all fail WHERE.  This node reads the time
 * and plain columns, and computes its target list only for the other rows.
 *
 * Its scan tuple is the input row followed by the bounds.  Its quals are the
 * conditions on a window, and a row stays if any of its windows passes them.  For
 * kinds that are not on a grid, the quals do not read the bounds.
 */
#include "postgres.h"

#include "executor/instrument.h"
#include "optimizer/tlist.h"
#include "port/pg_bitutils.h"

#include "compat.h"
#include "engine/plan_reader.h"
#include "engine/projection.h"
#include "plan/node.h"
#include "window/call.h"

#define VERDICT_PAIRS 2048

/* Whether the rows in a stretch of time stay. */
typedef struct Verdict
{
	Window times;
	bool stays;
} Verdict;

/* What is known so far, where the quals read no column but the bounds. */
typedef struct Verdicts
{
	Window staying; /* a run of windows that passed, with no gap */

	/* Each window up to "failed" that holds "failed_time" has failed the quals. */
	Timestamp failed_time;
	WindowCursor failed;

	/* A pane's pair is found from the bits of a time above "shift". */
	int shift;
	Verdict *panes; /* NULL until first needed */
} Verdicts;

typedef struct FilterNode
{
	WindowNode node;
	ExprState *conditions;
	bool reads_rows; /* do the conditions read more than the bounds? */
	bool started;
	bool has_windows;
	Verdicts verdicts;
} FilterNode;

/* Runs the node a batch at a time. */
typedef struct FilterReader
{
	Reader reader;
	FilterNode *filter;
	Reader *input;
	Projection *projection;
	RowNumber rows[BATCH_ROWS];
} FilterReader;

/* Returns false if there can be no windows. */
static bool
filter_start(FilterNode *filter)
{
	Verdicts *verdicts = &filter->verdicts;

	if (filter->started)
		return filter->has_windows;
	filter->started = true;
	filter->has_windows = node_make_spec(&filter->node);

	if (verdicts->panes != NULL)
		pfree(verdicts->panes);
	*verdicts = (Verdicts){.failed_time = DT_NOEND};
	if (filter->conditions == NULL)
		verdicts->staying = (Window){DT_NOBEGIN + 1, DT_NOEND};
	return filter->has_windows;
}

/* Test the conditions on the row in the scan slot, with these bounds. */
static bool
window_passes(FilterNode *filter, Window window)
{
	TupleTableSlot *slot = filter->node.scan.ss.ss_ScanTupleSlot;
	ExprContext *econtext = filter->node.scan.ss.ps.ps_ExprContext;

	window_check_range(window);
	slot->tts_values[slot->tts_nvalid - 2] = TimestampGetDatum(window.start);
	slot->tts_values[slot->tts_nvalid - 1] = TimestampGetDatum(window.end);
	econtext->ecxt_scantuple = slot;
	return ExecQualAndReset(filter->conditions, econtext);
}

static bool
window_precedes(Window a, Window b)
{
	return a.start < b.start || (a.start == b.start && a.end < b.end);
}

/* Look for a window that holds a time and passes, and leave the cursor at it. */
static bool
find_passing_window(FilterNode *filter, Timestamp time, WindowCursor *cursor)
{
	const WindowSpec *spec = &filter->node.spec;
	Verdicts *verdicts = &filter->verdicts;

	/* Rows in order of time then test each window once, whatever the overlap. */
	spec->kind->seek(spec, time, cursor);
	if (time >= verdicts->failed_time &&
		!window_precedes(verdicts->failed.window, cursor->window))
	{
		*cursor = verdicts->failed;
		if (!window_next_holding(spec, time, cursor))
			return false;
	}

	while (!window_passes(filter, cursor->window))
	{
		if (!filter->reads_rows)
		{
			verdicts->failed_time = time;
			verdicts->failed = *cursor;
		}
		if (!window_next_holding(spec, time, cursor))
			return false;
	}
	return true;
}

/* Widen the stretch of time whose rows stay, if another one touches it. */
static inline bool
extend_staying(Verdicts *verdicts, Window times)
{
	Window *staying = &verdicts->staying;

	if (times.start > staying->end || times.end < staying->start)
		return false;
	*staying = window_hull(*staying, times);
	return true;
}

/* The verdict on a time's pane, for conditions that read only the bounds. */
static bool
pane_stays(FilterNode *filter, Timestamp time)
{
	const WindowSpec *spec = &filter->node.spec;
	Verdicts *verdicts = &filter->verdicts;
	WindowCursor cursor;
	Verdict *pair;

	if (verdicts->panes == NULL)
	{
		verdicts->shift = pg_leftmost_one_pos64(period_shortest(spec->cuts.period));
		verdicts->panes =
			MemoryContextAllocZero(filter->node.scan.ss.ps.state->es_query_cxt,
								   sizeof(Verdict) * 2 * VERDICT_PAIRS);
	}
	pair = &verdicts->panes[((uint64) time >> verdicts->shift) % VERDICT_PAIRS * 2];
	for (int i = 0; i < 2; i++)
	{
		if (!window_holds(pair[i].times, time))
			continue;
		if (pair[i].stays)
			extend_staying(verdicts, pair[i].times);
		return pair[i].stays;
	}

	pair[1] = pair[0];
	pair[0].stays = find_passing_window(filter, time, &cursor);
	pair[0].times = pair[0].stays ? cursor.window : spec->kind->pane(spec, time);
	if (pair[0].stays && !extend_staying(verdicts, cursor.window))
		verdicts->staying = cursor.window;
	return pair[0].stays;
}

/* If the conditions read the row, it must be in the scan slot. */
static bool
row_stays(FilterNode *filter, Timestamp time)
{
	WindowCursor cursor;

	if (window_holds(filter->verdicts.staying, time))
		return true;
	if (TIMESTAMP_NOT_FINITE(time))
		return false;
	if (!filter->node.spec.kind->on_grid)
		return window_passes(filter, (Window){0});
	if (filter->reads_rows)
		return find_passing_window(filter, time, &cursor);
	return pane_stays(filter, time);
}

/* Ready the scan slot for a row's columns to be written to it. */
static TupleTableSlot *
open_slot(FilterNode *filter)
{
	TupleTableSlot *slot = ExecClearTuple(filter->node.scan.ss.ss_ScanTupleSlot);
	int natts = slot->tts_tupleDescriptor->natts;

	slot->tts_isnull[natts - 2] = slot->tts_isnull[natts - 1] = false;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
filter_next(ScanState *state)
{
	FilterNode *filter = (FilterNode *) state;
	TupleTableSlot *slot = open_slot(filter);

	while (filter_start(filter))
	{
		TupleTableSlot *row = ExecProcNode(outerPlanState(state));

		if (TupIsNull(row))
			break;
		slot_getallattrs(row);
		memcpy(slot->tts_values, row->tts_values, row->tts_nvalid * sizeof(Datum));
		memcpy(slot->tts_isnull, row->tts_isnull, row->tts_nvalid * sizeof(bool));
		if (!row->tts_isnull[0] &&
			row_stays(filter, time_from_datum(row->tts_values[0],
											  filter->node.grouping->time_type)))
			return slot;
		InstrCountFiltered1(state, 1);
	}
	return ExecClearTuple(slot);
}

static const Batch *
filter_batch(FilterReader *reader, const Batch *input)
{
	FilterNode *filter = reader->filter;
	TupleTableSlot *slot = open_slot(filter);
	const Column *times = input->columns[0];
	Oid time_type = filter->node.grouping->time_type;
	Batch staying = {input->ncolumns, input->columns, 0, reader->rows};

	for (int i = 0; i < input->count; i++)
	{
		RowNumber row = input->rows[i];

		if (unlikely(times->nulls[row]))
			continue;
		for (int column = 0; filter->reads_rows && column < input->ncolumns; column++)
		{
			slot->tts_values[column] = input->columns[column]->values[row];
			slot->tts_isnull[column] = input->columns[column]->nulls[row];
		}
		if (row_stays(filter, time_from_datum(times->values[row], time_type)))
			reader->rows[staying.count++] = row;
	}
	InstrCountFiltered1(filter, input->count - staying.count);
	return projection_apply(reader->projection, &staying);
}

/* Does for a batch what ExecProcNode() does for a row. */
static const Batch *
filter_read(Reader *base)
{
	FilterReader *reader = (FilterReader *) base;
	PlanState *state = &reader->filter->node.scan.ss.ps;
	const Batch *batch = NULL;

	if (state->chgParam != NULL)
		ExecReScan(state);
	if (state->instrument)
		InstrStartNode(state->instrument);
	if (filter_start(reader->filter))
		batch = reader->input->read(reader->input);
	if (batch != NULL)
		batch = filter_batch(reader, batch);
	if (state->instrument)
		InstrStopNode(state->instrument, batch ? batch->count : 0);
	return batch;
}

/* Like plan_reader_create(), for the input of Panes, which may be one of these nodes. */
Reader *
filter_reader_create(PlanState *state, const NodeSettings *panes)
{
	Plan *plan = state->plan;
	FilterReader *reader;

	if (!IsA(plan, CustomScan) ||
		((CustomScan *) plan)->methods != &filter_scan_methods ||
		!projection_supports(plan->targetlist))
		return plan_reader_create(state);

	reader = palloc(sizeof(FilterReader));
	reader->reader.read = filter_read;
	reader->filter = (FilterNode *) state;
	reader->input = plan_reader_create(outerPlanState(state));
	reader->projection =
		projection_create(ExecGetResultType(outerPlanState(state)), NIL,
						  get_tlist_exprs(plan->targetlist, true), state->state);
	if (panes->summing == SUM_DEFERRING_ERRORS)
		projection_defer_errors(reader->projection, panes->nkeys + 1);
	return &reader->reader;
}

static void
filter_begin(CustomScanState *state, EState *estate, int eflags)
{
	FilterNode *filter = (FilterNode *) state;
	ListCell *cell;

	node_begin(&filter->node, estate, eflags, filter_next);

	/* ExecScan() would test the quals once for each row, and not for each window. */
	filter->conditions = state->ss.ps.qual;
	state->ss.ps.qual = NULL;
	foreach (cell, pull_var_clause((Node *) state->ss.ps.plan->qual, 0))
		filter->reads_rows |=
			lfirst_node(Var, cell)->varattno <= filter->node.grouping->desc->natts;
}

static void
filter_rescan(CustomScanState *state)
{
	((FilterNode *) state)->started = false;
	node_rescan_input((WindowNode *) state);
}

static void
filter_end(CustomScanState *state)
{
	ExecEndNode(outerPlanState(state));
}

static const CustomExecMethods filter_exec_methods = {
	.CustomName = "Window Filter",
	.BeginCustomScan = filter_begin,
	.ExecCustomScan = node_exec,
	.EndCustomScan = filter_end,
	.ReScanCustomScan = filter_rescan,
};

static Node *
filter_create(CustomScan *plan)
{
	return node_create(sizeof(FilterNode), &filter_exec_methods);
}

const CustomScanMethods filter_scan_methods = {"Window Filter", filter_create};
