/*
 * windows_node.c
 *	  The executor node that turns sorted panes or rows into windows.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "engine/windower.h"
#include "plan/node.h"

typedef struct WindowsNode
{
	WindowNode node;
	Windower *windower;	   /* NULL until the first window is asked for */
	ExprState *conditions; /* tested before a window's aggregates are computed */
	Projection *inputs;	   /* of the aggregates, if the node sums rows itself */
} WindowsNode;

static void
store_bounds(TupleTableSlot *slot, int position, Window window)
{
	window_check_range(window);
	slot->tts_values[position] = TimestampGetDatum(window.start);
	slot->tts_values[position + 1] = TimestampGetDatum(window.end);
	slot->tts_isnull[position] = slot->tts_isnull[position + 1] = false;
	ExecStoreVirtualTuple(slot);
}

static void
store_aggregates(WindowsNode *windows, TupleTableSlot *slot, int position)
{
	int last = position + windows->node.aggregates->count - 1;
	Accumulator *merged = windower_merge(windows->windower);

	if (windows->node.settings.packs)
	{
		slot->tts_values[position] = PointerGetDatum(accumulator_pack(merged));
		slot->tts_isnull[position] = false;
		return;
	}
	accumulator_finish(merged, slot->tts_values + position, slot->tts_isnull + position);
	if (windows->node.settings.summing == SUM_DEFERRING_ERRORS && !slot->tts_isnull[last])
		projection_raise_error(slot->tts_values[last]);
}

/* An aggregate may fail in a window that WHERE removes, so that is tested first. */
static void
next_window(WindowsNode *windows, TupleTableSlot *slot)
{
	Windower *windower = windows->windower;
	ExprContext *econtext = windows->node.scan.ss.ps.ps_ExprContext;
	int nkeys = windower->grouping->ncolumns;

	econtext->ecxt_scantuple = slot;
	while (windower_next(windower))
	{
		key_to_slot(windower->grouping, windower->key, slot);
		store_bounds(slot, nkeys, windower->window);
		if (windows->conditions == NULL ||
			ExecQualAndReset(windows->conditions, econtext))
		{
			store_aggregates(windows, slot, nkeys + 2);
			return;
		}
		InstrCountFiltered1(windows, 1);
		ExecClearTuple(slot);
	}
}

static void
next_raw_row(Windower *windower, TupleTableSlot *slot)
{
	TupleTableSlot *row;

	while ((row = windower_next_row(windower)) == NULL)
	{
		if (!windower_next(windower))
			return;
	}
	memcpy(slot->tts_values, row->tts_values, row->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, row->tts_isnull, row->tts_nvalid * sizeof(bool));
	store_bounds(slot, row->tts_nvalid, windower->window);
}

static TupleTableSlot *
windows_next(ScanState *state)
{
	WindowsNode *windows = (WindowsNode *) state;
	WindowNode *node = &windows->node;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);

	if (windows->windower == NULL && !node_make_spec(node))
		return slot;
	if (windows->windower == NULL)
	{
		windows->windower = windower_create(&node->spec, node->grouping, node->aggregates,
											plan_next_row, outerPlanState(state));
		if (windows->inputs != NULL)
			windower_sum_rows(windows->windower, windows->inputs);
	}

	if (node->settings.summing == SUM_IN_PARENT)
		next_raw_row(windows->windower, slot);
	else
		next_window(windows, slot);
	return slot;
}

/*
 * The columns that the aggregates' inputs read come after the aggregates in the
 * scan tuple, but after the time in an input row.  Renumber them for the latter.
 */
static Node *
read_input_row(Node *node, void *context)
{
	const NodeSettings *settings = context;
	Var *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_input_row, context);
	column = (Var *) copyObject(node);
	if (column->varattno > settings->nkeys)
		column->varattno =
			(AttrNumber) (column->varattno - 1 - list_length(settings->aggregates));
	return (Node *) column;
}

static void
windows_begin(CustomScanState *state, EState *estate, int eflags)
{
	WindowsNode *windows = (WindowsNode *) state;
	NodeSettings *settings = &windows->node.settings;
	CustomScan *plan = castNode(CustomScan, state->ss.ps.plan);
	List *quals = plan->scan.plan.qual;

	node_begin(&windows->node, estate, eflags, windows_next);
	if (settings->nconditions > 0)
	{
		windows->conditions = ExecInitQual(
			list_truncate(list_copy(quals), settings->nconditions), &state->ss.ps);
		state->ss.ps.qual =
			ExecInitQual(list_copy_tail(quals, settings->nconditions), &state->ss.ps);
	}
	if (settings->summing == SUM_IN_WINDOWS)
	{
		/* The trailing columns of the scan tuple are there only to be referred to. */
		ExecClearTuple(ExecStoreAllNullTuple(state->ss.ss_ScanTupleSlot));
		windows->inputs = projection_create(
			windows->node.grouping->desc, NIL,
			(List *) read_input_row(lsecond(plan->custom_exprs), settings), estate);
	}
}

static void
windows_discard(WindowsNode *windows)
{
	if (windows->windower != NULL)
		windower_destroy(windows->windower);
	windows->windower = NULL;
}

static void
windows_rescan(CustomScanState *state)
{
	windows_discard((WindowsNode *) state);
	node_rescan_input((WindowNode *) state);
}

static void
windows_end(CustomScanState *state)
{
	windows_discard((WindowsNode *) state);
	ExecEndNode(outerPlanState(state));
}

static void
windows_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const NodeSettings *settings = &((WindowNode *) state)->settings;
	CustomScan *plan = castNode(CustomScan, state->ss.ps.plan);
	Var *time = makeVarFromTargetEntry(
		OUTER_VAR, list_nth(outerPlan(plan)->targetlist, settings->nkeys));

	node_explain_call(state, settings->generator,
					  lcons(time, list_copy(linitial(plan->custom_exprs))), ancestors,
					  es);
	node_explain_key((WindowNode *) state, ancestors, es);
}

static const CustomExecMethods windows_exec_methods = {
	.CustomName = "Windows",
	.BeginCustomScan = windows_begin,
	.ExecCustomScan = node_exec,
	.EndCustomScan = windows_end,
	.ReScanCustomScan = windows_rescan,
	.ExplainCustomScan = windows_explain,
};

static Node *
windows_create(CustomScan *plan)
{
	return node_create(sizeof(WindowsNode), &windows_exec_methods);
}

const CustomScanMethods windows_scan_methods = {"Windows", windows_create};
