/*
 * node.c
 *	  What the executor nodes of the pane plan share.
 *
 * Their input is an ordinary outer plan, so that the executor passes parameter
 * changes and parallel set-up down to it, and EXPLAIN can resolve its columns.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "compat.h"
#include "plan/node.h"
#include "window/call.h"

List *
node_settings_to_list(const NodeSettings *settings)
{
	return list_make5(list_make1_oid(settings->generator),
					  list_make4_int(settings->nkeys, settings->summing,
									 settings->nconditions, settings->packs),
					  settings->order, settings->aggregates,
					  list_make2(settings->sets, settings->groupings));
}

static NodeSettings
node_settings_from_list(List *list)
{
	List *numbers = lsecond(list);

	return (NodeSettings){.generator = linitial_oid((List *) linitial(list)),
						  .nkeys = linitial_int(numbers),
						  .summing = (Summing) lsecond_int(numbers),
						  .nconditions = lthird_int(numbers),
						  .packs = lfourth_int(numbers),
						  .order = lthird(list),
						  .aggregates = lfourth(list),
						  .sets = linitial((List *) llast(list)),
						  .groupings = lsecond((List *) llast(list))};
}

Node *
node_create(Size size, const CustomExecMethods *methods)
{
	CustomScanState *state = (CustomScanState *) newNode(size, T_CustomScanState);

	state->methods = methods;
	return (Node *) state;
}

/* set_plan_references() takes an argument that is also a key from the node's own row. */
static Node *
restore_arguments(Node *node, void *scanned)
{
	if (node != NULL && IsA(node, Var))
		return (Node *) get_tle_by_resno(scanned, ((Var *) node)->varattno)->expr;
	return expression_tree_mutator(node, restore_arguments, scanned);
}

/*
 * A node that reads another's packed states uses that node's Aggregates, since bags refer
 * to its spool.  Any other makes its own.
 */
static Aggregates *
find_aggregates(const WindowNode *node, EState *estate)
{
	const PlanState *input = outerPlanState(node);
	const CustomScanMethods *methods =
		IsA(input, CustomScanState) ? ((CustomScan *) input->plan)->methods : NULL;

	if (node->settings.sets != NIL ||
		(methods == &panes_scan_methods && node->settings.summing != SUM_IN_WINDOWS))
	{
		if (methods != &panes_scan_methods && methods != &windows_scan_methods)
			elog(ERROR, "Regroup is not directly above Windows");
		return ((const WindowNode *) input)->aggregates;
	}
	return aggregates_create(node->settings.aggregates, estate);
}

void
node_begin(WindowNode *node, EState *estate, int eflags, ExecScanAccessMtd next)
{
	PlanState *state = &node->scan.ss.ps;
	CustomScan *plan = castNode(CustomScan, state->plan);
	NodeSettings *settings = &node->settings;

	*settings = node_settings_from_list(plan->custom_private);
	function_check_execute(settings->generator, OBJECT_FUNCTION);

	outerPlanState(state) =
		ExecInitNode(outerPlan(plan), estate,
					 eflags & ~(EXEC_FLAG_REWIND | EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
	node->next = next;
	node->arguments = ExecInitExprList(
		(List *) restore_arguments(linitial(plan->custom_exprs), plan->custom_scan_tlist),
		state);
	node->grouping = grouping_create(ExecGetResultType(outerPlanState(state)),
									 settings->nkeys, settings->order);
	if (settings->summing != SUM_IN_PARENT)
		node->aggregates = find_aggregates(node, estate);
}

/* Evaluate the generator's arguments.  Returns false if there can be no windows. */
bool
node_make_spec(WindowNode *node)
{
	ExprContext *econtext = node->scan.ss.ps.ps_ExprContext;
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);
	const WindowKind *kind = window_kind_lookup(get_func_name(node->settings.generator));
	NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
	bool has_windows;
	ListCell *cell;

	foreach (cell, node->arguments)
	{
		NullableDatum *argument = &arguments[foreach_current_index(cell)];

		argument->value = ExecEvalExpr(lfirst(cell), econtext, &argument->isnull);
	}
	has_windows = call_make_spec(&node->spec, kind, node->grouping->time_type, arguments);
	MemoryContextSwitchTo(caller);
	return has_windows;
}

void
node_rescan_input(WindowNode *node)
{
	PlanState *input = outerPlanState(node);

	if (node->aggregates != NULL && node->aggregates->spool != NULL)
		spool_reset(node->aggregates->spool);

	/* If a parameter has changed, the input rescans itself when next read. */
	if (input->chgParam == NULL)
		ExecReScan(input);
	ExecScanReScan(&node->scan.ss);
}

/*
 * A grouped query has no rows for EvalPlanQual to recheck.  But before 15.15, 17.7 and
 * 18.1, ExecScan() calls this in place of "next" throughout a subquery that is run again.
 */
static bool
recheck(ScanState *state, TupleTableSlot *slot)
{
	return !TTS_EMPTY(((WindowNode *) state)->next(state));
}

TupleTableSlot *
node_exec(CustomScanState *state)
{
	return ExecScan(&state->ss, ((WindowNode *) state)->next, recheck);
}

static char *
deparse(const CustomScanState *state, void *expression, List *ancestors,
		const ExplainState *es)
{
	return deparse_expression(
		expression,
		set_deparse_context_plan(es->deparse_cxt, state->ss.ps.plan, ancestors),
		es->verbose, false);
}

/* Show a generator's call, less any arguments that were left out. */
void
node_explain_call(const CustomScanState *state, Oid generator, List *arguments,
				  List *ancestors, ExplainState *es)
{
	StringInfoData call;
	ListCell *cell;

	initStringInfo(&call);
	appendStringInfo(&call, "%s(%s", get_func_name(generator),
					 deparse(state, linitial(arguments), ancestors, es));
	for_each_from (cell, arguments, 1)
	{
		if (!IsA(lfirst(cell), Const) || !lfirst_node(Const, cell)->constisnull)
			appendStringInfo(&call, ", %s", deparse(state, lfirst(cell), ancestors, es));
	}
	appendStringInfoChar(&call, ')');
	ExplainPropertyText("Window", call.data, es);
}

/* Show the columns of the input that the node groups by. */
void
node_explain_key(const WindowNode *node, List *ancestors, ExplainState *es)
{
	List *inputs = outerPlan(node->scan.ss.ps.plan)->targetlist;
	List *keys = NIL;

	for (int i = 0; i < list_length(node->settings.order); i++)
		keys =
			lappend(keys, deparse(&node->scan,
								  makeVarFromTargetEntry(OUTER_VAR, list_nth(inputs, i)),
								  ancestors, es));
	if (keys != NIL)
		ExplainPropertyList("Key", keys, es);
}
