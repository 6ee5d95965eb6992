/*
 * paths.c
 *	  Giving a windowed query the pane plan.
 *
 * When the aggregates combine or are holistic (see engine/holistic.c), the plan is
 *
 *		[Regroup] <- Windows <- [Gather Merge] <- Panes <- the rows
 *
 * with a Regroup if the groups are not just the windows; see regroup.c.  Otherwise it is
 *
 *		GroupAggregate <- [Sort] <- Windows <- [Gather Merge] <- Sort <- the rows
 *
 * with the second Sort if session() or sliding() is grouped only by an expression of a
 * bound, so that several windows may fall in one group.
 *
 * In any plan, nothing that can fail may be computed for a row that the query does
 * not group: one with no time, or one whose windows all fail WHERE.  Where the
 * query has such a thing, a Window Filter comes just above the rows.
 *
 * That cannot know the bounds of session() or sliding().  With a condition on those,
 * an error in an input's arithmetic is kept in its pane, and raised only if a window
 * that holds the pane passes.  If anything else can fail, the plan is
 *
 *		Windows <- [Gather Merge] <- Sort <- the rows
 *
 * in which Windows sums the rows of just the windows that pass.
 *
 * These replace the planner's own paths rather than compete with them, since it cannot
 * tell how many windows there are, and for session() and sliding() has none that works.
 * For a grid we decline where its own are quicker.  It then joins the rows to their
 * windows, as join.c lets it, and groups them as it would any others.
 *
 * This file decides on the nodes and their columns, and pane_path.c builds the paths.
 */
#include "postgres.h"

#include "catalog/pg_aggregate.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_constraint.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

#include "citus/citus.h"
#include "compat.h"
#include "engine/general.h"
#include "engine/holistic.h"
#include "plan/fallible.h"
#include "plan/pane_path.h"
#include "plan/paths.h"
#include "plan/rows.h"

/* With no statistics, assume that this many rows share a pane. */
#define DEFAULT_ROWS_PER_PANE 100.0

/* And with lengths that are not constants, that a row is in this many windows. */
#define DEFAULT_OVERLAP 10.0

/* With fewer rows to a window, merging windows costs more than grouping the rows. */
#define MIN_ROWS_TO_REGROUP 4

/* With no more windows to a row, hashing all their copies is quicker than one sort. */
#define MAX_OVERLAP_TO_HASH 4

bool enable_panes = true;

static create_upper_paths_hook_type next_hook;

/*
 * The planner has no idea how many groups there are, and without one it would
 * never think a parallel plan worth gathering.
 */
static void
estimate_panes(PanePlanner *planner)
{
	const WindowedQuery *windowed = &planner->windowed;
	double keys =
		estimate_num_groups(planner->root, windowed->keys, planner->rows, NULL, NULL);
	double span = rows_time_span(planner->root, windowed);
	double panes = Max(keys, planner->rows / DEFAULT_ROWS_PER_PANE);
	WindowSpec spec;

	planner->overlap = windowed->kind->slide_name ? DEFAULT_OVERLAP : 1;
	if (match_constant_spec(windowed, true, &spec))
	{
		planner->overlap =
			(double) period_longest(spec.size) / (double) period_longest(spec.slide);
		if (span >= 0)
			panes = keys * (1 + span / (double) period_longest(spec.cuts.period));
	}
	planner->panes = clamp_row_est(Min(panes, planner->rows));
}

static bool
needs_raw_rows(const WindowedQuery *windowed, List *aggregates)
{
	ListCell *cell;

	foreach (cell, aggregates)
	{
		if (!IsA(lfirst(cell), Aggref) ||
			!(general_combines(lfirst(cell)) || holistic_supports(lfirst(cell))))
			return true;
	}
	return reads_bounds(windowed, (Node *) aggregates) ||
		   contain_volatile_functions((Node *) aggregates);
}

static bool
forget_presorted(Node *node, void *context)
{
	if (node != NULL && IsA(node, Aggref))
		aggref_forget_presorted((Aggref *) node);
	return expression_tree_walker(node, forget_presorted, context);
}

static Summing
choose_summing(const PanePlanner *planner, List *aggregates)
{
	const WindowedQuery *windowed = &planner->windowed;
	List *inputs = NIL;
	ListCell *cell;

	if (needs_raw_rows(windowed, aggregates))
		return SUM_IN_PARENT;
	if (windowed->kind->on_grid || !reads_bounds(windowed, (Node *) planner->quals))
		return SUM_IN_PANES;

	foreach (cell, aggregates)
		aggregate_bind(lfirst(cell), &inputs);
	if (!transitions_can_fail(aggregates))
	{
		if (!expressions_can_fail(inputs))
			return SUM_IN_PANES;
		if (errors_can_be_deferred(inputs) && !contain_subplans((Node *) windowed->keys))
			return SUM_DEFERRING_ERRORS;
	}

	/* A subquery needs a real plan node. */
	return contain_subplans((Node *) inputs) ? SUM_IN_PARENT : SUM_IN_WINDOWS;
}

/* Add an input for a row's deferred error, and min() of it as the last aggregate. */
static void
lay_out_errors(PanePlanner *planner, List **inputs)
{
	Const *none = makeNullConst(TEXTOID, -1, C_COLLATION_OID);
	Aggref *first = makeNode(Aggref);
	Var *error;

	*inputs = lappend(*inputs, none);
	error =
		makeVar(1, (AttrNumber) list_length(*inputs), TEXTOID, -1, C_COLLATION_OID, 0);
	first->aggfnoid = F_MIN_TEXT;
	first->aggkind = AGGKIND_NORMAL;
	first->aggtype = TEXTOID;
	first->aggargtypes = list_make1_oid(TEXTOID);
	first->inputcollid = C_COLLATION_OID;
	first->args = list_make1(makeTargetEntry((Expr *) error, 1, NULL, false));
	planner->settings.aggregates = lappend(planner->settings.aggregates, first);
	planner->scanned = lappend(planner->scanned, none);
}

/* Bind the aggregates, and add what they read to the plan's input. */
static void
lay_out_aggregates(PanePlanner *planner, List *aggregates, List **inputs)
{
	NodeSettings *settings = &planner->settings;
	List **computed = settings->summing == SUM_IN_WINDOWS ? &planner->summed : inputs;
	ListCell *cell;

	foreach (cell, aggregates)
		settings->aggregates =
			lappend(settings->aggregates, aggregate_bind(lfirst(cell), computed));

	if (settings->summing == SUM_DEFERRING_ERRORS)
		lay_out_errors(planner, inputs);
	else if (settings->summing == SUM_IN_WINDOWS)
	{
		List *columns = list_difference(
			collect_row_columns(&planner->windowed, planner->summed, NIL), planner->keys);

		/* set_plan_references() must find them in the scan tuple. */
		*inputs = list_concat(*inputs, columns);
		planner->scanned = list_concat(planner->scanned, columns);
	}
}

/* Decide whether a Window Filter must come before the plan's input is computed. */
static void
place_filter(PanePlanner *planner, List *conditions)
{
	const WindowedQuery *windowed = &planner->windowed;
	const NodeSettings *settings = &planner->settings;
	List *computed = list_difference(planner->input->exprs, list_make1(windowed->time));
	ListCell *cell;

	foreach (cell, conditions)
	{
		if (windowed->kind->on_grid || !reads_bounds(windowed, lfirst(cell)))
			planner->filter_quals = lappend(planner->filter_quals, lfirst(cell));
	}

	/* Panes itself keeps rows with no time from the transition functions. */
	planner->filters =
		expressions_can_fail(computed) ||
		(planner->filter_quals != NIL && settings->summing != SUM_IN_WINDOWS &&
		 transitions_can_fail(settings->aggregates));
}

/* Decide what each node reads and returns.  "joined" has the input of a stock Agg. */
static void
lay_out_columns(PanePlanner *planner, RelOptInfo *joined, List *aggregates)
{
	const WindowedQuery *windowed = &planner->windowed;
	NodeSettings *settings = &planner->settings;
	Node *computed = planner->outputs;
	List *bounds = list_make2(windowed->start, windowed->end);
	List *conditions = planner->quals;
	List *inputs;

	settings->generator = windowed->function;
	settings->order = windowed->order;
	if (settings->summing == SUM_IN_PARENT)
	{
		planner->keys = windowed->keys;
		planner->output = joined->reltarget;
		inputs = lappend(list_copy(planner->keys), windowed->time);
		inputs = collect_ungrouped(windowed, (Node *) joined->reltarget->exprs, inputs);
		planner->scanned = list_concat_copy(inputs, bounds);

		/* The planner may have promised aggregates an order that ours is not. */
		forget_presorted(computed, NULL);
	}
	else if (planner->regrouping != NULL)
	{
		planner->keys = windowed->keys;
		planner->output = pane_path_target(
			planner->root,
			lappend(list_copy(planner->regrouping->computed), pane_path_state_column()));
		settings->nconditions = list_length(conditions);
		settings->packs = true;
		inputs = lappend(list_copy(planner->keys), windowed->time);
		planner->scanned =
			lappend(list_concat_copy(planner->keys, bounds), pane_path_state_column());
		lay_out_aggregates(planner, aggregates, &inputs);
	}
	else
	{
		/* A column that is selected but not grouped depends on a grouped primary key. */
		planner->keys = collect_ungrouped(windowed, computed, list_copy(windowed->keys));
		planner->output = planner->grouped->reltarget;
		planner->quals = list_concat_copy(conditions, planner->having);
		settings->nconditions = list_length(conditions);
		inputs = lappend(list_copy(planner->keys), windowed->time);
		planner->scanned =
			list_concat(list_concat_copy(planner->keys, bounds), aggregates);
		lay_out_aggregates(planner, aggregates, &inputs);
	}
	settings->nkeys = list_length(planner->keys);
	planner->input = pane_path_target(planner->root, inputs);
	planner->input_order =
		pane_path_order(planner->root, lappend(list_copy(windowed->keys), windowed->time),
						windowed->order);
	place_filter(planner, conditions);
}

/* Does the primary key of a column's table lie among some expressions? */
static bool
depends_on_keys(PlannerInfo *root, const Var *column, List *keys)
{
	const RangeTblEntry *rte = root->simple_rte_array[column->varno];

	return rte->rtekind == RTE_RELATION &&
		   (!rte->inh || rte->relkind == RELKIND_PARTITIONED_TABLE) &&
		   check_functional_grouping(rte->relid, column->varno, 0, keys, &(List *){NIL});
}

/*
 * Before 16, the planner takes the columns that depend on a primary key out of the
 * query's own GROUP BY.  A copy has them back, so that they can still be compared with a
 * bound.
 */
static Query *
with_dependent_keys(PlannerInfo *root)
{
	Query *query = memcpy(palloc(sizeof(Query)), root->parse, sizeof(Query));
	List *keys = get_sortgrouplist_exprs(query->groupClause, query->targetList);
	ListCell *cell;

	foreach (cell, query->targetList)
	{
		const TargetEntry *entry = lfirst_node(TargetEntry, cell);
		const Var *column = (const Var *) entry->expr;
		SortGroupClause *clause;

		if (entry->ressortgroupref == 0 || !IsA(column, Var) ||
			list_member(keys, column) || !depends_on_keys(root, column, keys))
			continue;

		clause = makeNode(SortGroupClause);
		clause->tleSortGroupRef = entry->ressortgroupref;
		get_sort_group_operators(column->vartype, false, false, false, &clause->sortop,
								 &clause->eqop, NULL, NULL);
		if (OidIsValid(clause->sortop))
			query->groupClause = lappend(list_copy(query->groupClause), clause);
	}
	return query;
}

/*
 * Can the pane plan give the query's answer?  This also finds the keys, any regrouping,
 * and the conditions on a window.
 */
static bool
is_plannable(PanePlanner *planner, RelOptInfo *joined)
{
	WindowedQuery *windowed = &planner->windowed;
	RelOptInfo *generator = planner->root->simple_rel_array[windowed->generator];
	Node *arguments = (Node *) windowed->arguments;
	const Refusal *refusal;

	/* Attribute zero is the generator's whole row. */
	if (contain_var_clause(arguments) || contain_subplans(arguments) ||
		contain_volatile_functions(arguments) ||
		contain_volatile_functions((Node *) windowed->time) ||
		!bms_is_empty(generator->attr_needed[0 - generator->min_attr]) ||
		!rows_separable(planner->root, windowed))
		return false;
	refusal = match_grouping(windowed, with_dependent_keys(planner->root));
	planner->sorts_groups = refusal == &only_expressions && !windowed->kind->on_grid;
	if (refusal != NULL && (windowed->kind->on_grid || planner->sorts_groups))
	{
		WindowedQuery by_keys = *windowed;

		planner->regrouping = regroup_match(planner->root, &by_keys, planner->outputs);
		if (planner->regrouping != NULL)
			*windowed = by_keys;
	}
	if (refusal != NULL && planner->regrouping == NULL && !planner->sorts_groups)
		return false;

	planner->quals = rows_window_quals(planner->root, windowed, joined);
	return collect_ungrouped(windowed, (Node *) planner->quals, NIL) == NIL &&
		   !contain_volatile_functions((Node *) planner->quals);
}

/* Decide which node aggregates.  Returns false if the planner's own paths are better. */
static bool
choose_plan(PanePlanner *planner, List *aggregates)
{
	Summing *summing = &planner->settings.summing;

	*summing = choose_summing(planner, aggregates);
	if (!planner->windowed.kind->on_grid)
	{
		if (*summing != SUM_IN_PANES)
			planner->regrouping = NULL;
		planner->sorts_groups &= planner->regrouping == NULL;
		if (planner->sorts_groups)
			*summing = SUM_IN_PARENT;
		return true;
	}
	if (planner->regrouping != NULL)
		return *summing == SUM_IN_PANES &&
			   planner->rows * planner->overlap >= planner->panes * MIN_ROWS_TO_REGROUP;
	return *summing != SUM_IN_PARENT ||
		   planner->overlap >
			   (planner->root->numOrderedAggs > 0 ? 1 : MAX_OVERLAP_TO_HASH);
}

/*
 * Replace the grouping paths with a pane plan for one generator, or return false and
 * leave them.  Each stage fills in fields of the planner that the next one reads.
 */
static bool
plan_generator(PanePlanner *planner, RelOptInfo *joined)
{
	List *aggregates = collect_aggregates(planner->outputs, NIL);
	RelOptInfo *rows;
	Path *serial;

	if (!is_plannable(planner, joined))
		return false;

	if (!planner->windowed.kind->on_grid)
		citus_check_keys(planner->root, &planner->windowed);
	rows = rows_relation(planner->root, &planner->windowed, joined);
	serial = rows ? rows->cheapest_total_path
				  : (Path *) create_group_result_path(planner->root, joined,
													  create_empty_pathtarget(), NIL);
	if (serial->param_info != NULL)
		return false;

	planner->rows = Max(serial->rows, 1);
	estimate_panes(planner);
	if (planner->regrouping != NULL)
		aggregates = list_difference(aggregates, planner->regrouping->functions);
	if (!choose_plan(planner, aggregates))
		return false;
	lay_out_columns(planner, joined, aggregates);

	planner->grouped->pathlist = planner->grouped->partial_pathlist = NIL;
	pane_path_add(planner, serial, false);

	/* Only the process that has filled a bag can read it. */
	if (rows != NULL && rows->partial_pathlist != NIL &&
		planner->grouped->consider_parallel &&
		(planner->settings.summing >= SUM_IN_WINDOWS || aggregates_combine(aggregates)))
		pane_path_add(planner, linitial(rows->partial_pathlist), true);
	return true;
}

/* Try each generator of one sort: those on a grid, or the others. */
static bool
plan_any_generator(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *grouped,
				   List *having, bool on_grid)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		PanePlanner planner = {
			.root = root,
			.grouped = grouped,
			.having = having,
			.outputs = (Node *) list_concat_copy(grouped->reltarget->exprs, having)};
		FuncExpr *call;

		if (root->simple_rel_array[i] == NULL || !bms_is_member(i, joined->relids))
			continue;
		call = generator_call(root->simple_rte_array[i]);
		if (call == NULL)
			continue;
		match_generator(&planner.windowed, i, call);
		if (planner.windowed.kind->on_grid == on_grid && plan_generator(&planner, joined))
			return true;
	}
	return false;
}

static void
create_window_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
					RelOptInfo *output, void *extra)
{
	List *having;

	if (next_hook != NULL)
		next_hook(root, stage, input, output, extra);
	if (stage != UPPERREL_GROUP_AGG || IS_OTHER_REL(output) ||
		root->parse->groupClause == NIL || IS_DUMMY_REL(input))
		return;

	/* A grid can be left to run as a function, so the others come first. */
	having = (List *) ((GroupPathExtraData *) extra)->havingQual;
	if (!plan_any_generator(root, input, output, having, false) && enable_panes)
		plan_any_generator(root, input, output, having, true);
}

void
paths_init(void)
{
	DefineCustomBoolVariable(
		"windowing.enable_panes", "Enables the pane plan for tumble, hop and cumulate.",
		"If off, they run as plain functions, once for each row.", &enable_panes, true,
		PGC_USERSET, GUC_EXPLAIN, NULL, NULL, NULL);
	RegisterCustomScanMethods(&filter_scan_methods);
	RegisterCustomScanMethods(&panes_scan_methods);
	RegisterCustomScanMethods(&regroup_scan_methods);
	RegisterCustomScanMethods(&windows_scan_methods);
	next_hook = create_upper_paths_hook;
	create_upper_paths_hook = create_window_paths;
}
