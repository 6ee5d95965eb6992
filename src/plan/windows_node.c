/*
 * windows_node.c
 *	  The executor node that turns sorted panes or rows into windows.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "engine/windower.h"
#include "plan/node.h"

typedef struct WindowsNode
{
	WindowNode node;
	Windower *windower; /* NULL until the first window is asked for */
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
next_window(Windower *windower, TupleTableSlot *slot)
{
	int nkeys = windower->grouping->ncolumns;

	if (!windower_next(windower))
		return;
	key_to_slot(windower->grouping, windower->key, slot);
	accumulator_finish(windower_merge(windower), slot->tts_values + nkeys + 2,
					   slot->tts_isnull + nkeys + 2);
	store_bounds(slot, nkeys, windower->window);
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
		windows->windower = windower_create(&node->spec, node->grouping, node->aggregates,
											plan_next_row, outerPlanState(state));

	if (node->settings.raw)
		next_raw_row(windows->windower, slot);
	else
		next_window(windows->windower, slot);
	return slot;
}

static void
windows_begin(CustomScanState *state, EState *estate, int eflags)
{
	node_begin((WindowNode *) state, estate, eflags, windows_next);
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

static char *
deparse(void *expression, List *context, const ExplainState *es)
{
	return deparse_expression(expression, context, es->verbose, false);
}

/* Show the generator's call, less any arguments left out, and the key. */
static void
windows_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const NodeSettings *settings = &((WindowNode *) state)->settings;
	CustomScan *plan = castNode(CustomScan, state->ss.ps.plan);
	List *context =
		set_deparse_context_plan(es->deparse_cxt, &plan->scan.plan, ancestors);
	List *inputs = outerPlan(plan)->targetlist;
	List *keys = NIL;
	StringInfoData call;
	ListCell *cell;

	initStringInfo(&call);
	appendStringInfo(
		&call, "%s(%s", get_func_name(settings->generator),
		deparse(makeVarFromTargetEntry(OUTER_VAR, list_nth(inputs, settings->nkeys)),
				context, es));
	foreach (cell, plan->custom_exprs)
	{
		if (!IsA(lfirst(cell), Const) || !lfirst_node(Const, cell)->constisnull)
			appendStringInfo(&call, ", %s", deparse(lfirst(cell), context, es));
	}
	appendStringInfoChar(&call, ')');
	ExplainPropertyText("Window", call.data, es);

	for (int i = 0; i < list_length(settings->order); i++)
		keys =
			lappend(keys, deparse(makeVarFromTargetEntry(OUTER_VAR, list_nth(inputs, i)),
								  context, es));
	if (keys != NIL)
		ExplainPropertyList("Key", keys, es);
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
