/*
 * panes_node.c
 *	  The executor node that sums rows into panes.
 *
 * Under a Gather Merge each process runs its own, sharing nothing.
 */
#include "postgres.h"

#include "compat.h"
#include "engine/pane_table.h"
#include "plan/node.h"

typedef struct PanesNode
{
	WindowNode node;
	Reader *input;
	PaneTable *table; /* NULL until filled */
	PaneStatistics statistics;
} PanesNode;

static void
panes_fill(PanesNode *panes)
{
	WindowNode *node = &panes->node;
	const Batch *batch;

	panes->table = pane_table_create(&node->spec, node->grouping, node->aggregates);
	while ((batch = panes->input->read(panes->input)) != NULL)
		pane_table_add(panes->table, batch);
	panes->statistics = pane_table_statistics(panes->table);
}

static TupleTableSlot *
panes_next(ScanState *state)
{
	PanesNode *panes = (PanesNode *) state;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);
	TupleTableSlot *pane;

	if (panes->table == NULL && !node_make_spec(&panes->node))
		return slot;
	if (panes->table == NULL)
		panes_fill(panes);

	pane = pane_table_next(panes->table);
	if (pane == NULL)
		return slot;
	slot_getallattrs(pane);
	for (int i = 0; i < pane->tts_nvalid; i++)
	{
		slot->tts_values[i] = pane->tts_values[i];
		slot->tts_isnull[i] = pane->tts_isnull[i];
	}
	return ExecStoreVirtualTuple(slot);
}

static void
panes_begin(CustomScanState *state, EState *estate, int eflags)
{
	PanesNode *panes = (PanesNode *) state;

	node_begin(&panes->node, estate, eflags, panes_next);
	if (!(eflags & EXEC_FLAG_EXPLAIN_ONLY))
		panes->input = filter_reader_create(outerPlanState(state), &panes->node.settings);
}

static void
panes_discard(PanesNode *panes)
{
	if (panes->table != NULL)
		pane_table_destroy(panes->table);
	panes->table = NULL;
}

static void
panes_rescan(CustomScanState *state)
{
	panes_discard((PanesNode *) state);
	node_rescan_input((WindowNode *) state);
}

static void
panes_end(CustomScanState *state)
{
	panes_discard((PanesNode *) state);
	ExecEndNode(outerPlanState(state));
}

static void
panes_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	PaneStatistics statistics = ((PanesNode *) state)->statistics;

	if (!es->analyze || statistics.peak_bytes == 0)
		return;
	ExplainPropertyInteger("Memory Usage", "kB", (statistics.peak_bytes + 1023) / 1024,
						   es);
	if (statistics.spills > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Spills", NULL, statistics.spills, es);
}

static const CustomExecMethods panes_exec_methods = {
	.CustomName = "Panes",
	.BeginCustomScan = panes_begin,
	.ExecCustomScan = node_exec,
	.EndCustomScan = panes_end,
	.ReScanCustomScan = panes_rescan,
	.ExplainCustomScan = panes_explain,
};

static Node *
panes_create(CustomScan *plan)
{
	return node_create(sizeof(PanesNode), &panes_exec_methods);
}

const CustomScanMethods panes_scan_methods = {"Panes", panes_create};
