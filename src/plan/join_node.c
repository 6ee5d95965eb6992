/*
 * join_node.c
 *	  The executor node that returns each row once for each of its windows.
 *
 * It reads no row ahead, so it suits LIMIT and cursors.  The generator's arguments are
 * evaluated over the scan tuple, and only once if they are the same for every row.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "plan/join.h"
#include "plan/node.h"
#include "window/call.h"

typedef struct JoinNode
{
	CustomScanState scan;
	Oid generator;
	Oid time_type;
	bool is_left;
	int time_place;
	int *places;
	int ndeformed; /* leading columns of the input that have a place */

	List *arguments; /* the time, and then the rest */
	bool rest_varies;
	SpecCache *specs;
	bool has_spec;
	CachedSpec *cached; /* NULL if the arguments give no windows */

	TupleTableSlot *row; /* of the input */
	bool has_more;		 /* may it have windows after the cursor's? */
	Timestamp time;
	WindowCursor cursor;
} JoinNode;

/* Show the input row in the scan slot, with the cursor's bounds or with NULLs. */
static inline void
fill_slot(JoinNode *join, bool has_window)
{
	TupleTableSlot *slot = join->scan.ss.ss_ScanTupleSlot;
	const TupleTableSlot *row = join->row;
	int count = slot->tts_tupleDescriptor->natts;

	ExecClearTuple(slot);
	for (int i = 0; i < count; i++)
	{
		int place = join->places[i];
		Timestamp bound =
			place == PLACE_START ? join->cursor.window.start : join->cursor.window.end;

		slot->tts_values[i] =
			place >= 0 ? row->tts_values[place] : TimestampGetDatum(bound);
		slot->tts_isnull[i] = place >= 0 ? row->tts_isnull[place] : !has_window;
	}
	ExecStoreVirtualTuple(slot);
}

static pg_noinline void
find_spec(JoinNode *join)
{
	NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
	ListCell *cell;

	for_each_from (cell, join->arguments, 1)
	{
		NullableDatum *argument = &arguments[foreach_current_index(cell) - 1];

		argument->value = ExecEvalExprSwitchContext(
			lfirst(cell), join->scan.ss.ps.ps_ExprContext, &argument->isnull);
	}
	join->cached = spec_cache_find(join->specs, arguments);
	join->has_spec = !join->rest_varies;
}

/* Returns false if the row has no window. */
static inline bool
seek_window(JoinNode *join)
{
	TupleTableSlot *row = join->row;
	NullableDatum time;

	slot_getsomeattrs(row, join->ndeformed);
	if (join->time_place < 0 || !join->has_spec)
		fill_slot(join, false);
	if (join->time_place >= 0)
		time = (NullableDatum){row->tts_values[join->time_place],
							   row->tts_isnull[join->time_place]};
	else
		time.value = ExecEvalExprSwitchContext(
			linitial(join->arguments), join->scan.ss.ps.ps_ExprContext, &time.isnull);
	if (!join->has_spec)
		find_spec(join);
	if (time.isnull || join->cached == NULL)
		return false;

	join->time = time_from_datum(time.value, join->time_type);
	if (TIMESTAMP_NOT_FINITE(join->time))
		return false;
	cached_spec_seek(join->cached, join->time, &join->cursor);
	return true;
}

static TupleTableSlot *
join_exec(CustomScanState *state)
{
	JoinNode *join = (JoinNode *) state;
	PlanState *node = &state->ss.ps;

	for (;;)
	{
		bool has_window =
			join->has_more &&
			window_next_holding(&join->cached->spec, join->time, &join->cursor);

		CHECK_FOR_INTERRUPTS();
		ResetExprContext(node->ps_ExprContext);
		if (!has_window)
		{
			join->has_more = false;
			join->row = ExecProcNode(outerPlanState(node));
			if (TupIsNull(join->row))
				return NULL;
			has_window = seek_window(join);
		}
		join->has_more = has_window && !join->cached->spec.kind->disjoint;
		if (!has_window && !join->is_left)
			continue;

		if (has_window && unlikely(!window_in_range(join->cursor.window)))
			window_check_range(join->cursor.window);
		fill_slot(join, has_window);
		if (node->qual == NULL || ExecQual(node->qual, node->ps_ExprContext))
			return node->ps_ProjInfo ? ExecProject(node->ps_ProjInfo)
									 : state->ss.ss_ScanTupleSlot;
		InstrCountFiltered1(node, 1);
	}
}

static void
join_begin(CustomScanState *state, EState *estate, int eflags)
{
	JoinNode *join = (JoinNode *) state;
	CustomScan *plan = castNode(CustomScan, state->ss.ps.plan);
	List *types = list_nth(plan->custom_private, JOIN_TYPES);
	List *numbers = list_nth(plan->custom_private, JOIN_NUMBERS);
	List *places = list_nth(plan->custom_private, JOIN_PLACES);
	Node *rest = (Node *) list_copy_tail(plan->custom_exprs, 1);

	join->generator = linitial_oid(types);
	join->time_type = lsecond_oid(types);
	join->time_place = linitial_int(numbers);
	join->is_left = lsecond_int(numbers);
	join->places = palloc(list_length(places) * sizeof(int));
	for (int i = 0; i < list_length(places); i++)
	{
		join->places[i] = list_nth_int(places, i);
		join->ndeformed = Max(join->ndeformed, join->places[i] + 1);
	}

	function_check_execute(join->generator, OBJECT_FUNCTION);
	join->arguments = ExecInitExprList(plan->custom_exprs, &state->ss.ps);
	join->rest_varies = contain_var_clause(rest) || contain_volatile_functions(rest) ||
						contain_subplans(rest);
	join->specs = spec_cache_create(window_kind_lookup(get_func_name(join->generator)),
									join->time_type);
	state->ss.ps.ps_ExprContext->ecxt_scantuple = state->ss.ss_ScanTupleSlot;
	outerPlanState(state) = ExecInitNode(outerPlan(plan), estate,
										 eflags & ~(EXEC_FLAG_BACKWARD | EXEC_FLAG_MARK));
}

static void
join_rescan(CustomScanState *state)
{
	JoinNode *join = (JoinNode *) state;

	join->has_more = join->has_spec = false;
	if (outerPlanState(state)->chgParam == NULL)
		ExecReScan(outerPlanState(state));
}

static void
join_end(CustomScanState *state)
{
	ExecEndNode(outerPlanState(state));
}

static void
join_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	node_explain_call(state, ((JoinNode *) state)->generator,
					  castNode(CustomScan, state->ss.ps.plan)->custom_exprs, ancestors,
					  es);
}

static const CustomExecMethods join_exec_methods = {
	.CustomName = "Window Join",
	.BeginCustomScan = join_begin,
	.ExecCustomScan = join_exec,
	.EndCustomScan = join_end,
	.ReScanCustomScan = join_rescan,
	.ExplainCustomScan = join_explain,
};

static Node *
join_create(CustomScan *plan)
{
	return node_create(sizeof(JoinNode), &join_exec_methods);
}

const CustomScanMethods join_scan_methods = {"Window Join", join_create};
