/*
 * pane_path.c
 *	  Building the paths of a pane plan, once paths.c has decided on its nodes.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/typcache.h"

#include "compat.h"
#include "plan/pane_path.h"

/* A path's custom_private has the plan's fields, in this order. */
static Plan *
make_plan(CustomPath *path, List *tlist, List *children, const CustomScanMethods *methods)
{
	CustomScan *plan = makeNode(CustomScan);

	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.lefttree = linitial(children);
	plan->flags = path->flags;
	plan->methods = methods;
	plan->custom_private = linitial(path->custom_private);
	plan->custom_exprs = copyObject(lsecond(path->custom_private));
	plan->custom_scan_tlist = lthird(path->custom_private);
	plan->scan.plan.qual = lfourth(path->custom_private);
	return &plan->scan.plan;
}

static Plan *
plan_filter(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			List *clauses, List *children)
{
	return make_plan(path, tlist, children, &filter_scan_methods);
}

static Plan *
plan_panes(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		   List *clauses, List *children)
{
	return make_plan(path, tlist, children, &panes_scan_methods);
}

static Plan *
plan_windows(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			 List *clauses, List *children)
{
	return make_plan(path, tlist, children, &windows_scan_methods);
}

static Plan *
plan_regroup(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
			 List *clauses, List *children)
{
	return make_plan(path, tlist, children, &regroup_scan_methods);
}

static const CustomPathMethods regroup_path_methods = {.CustomName = "Regroup",
													   .PlanCustomPath = plan_regroup};
static const CustomPathMethods filter_path_methods = {.CustomName = "Window Filter",
													  .PlanCustomPath = plan_filter};
static const CustomPathMethods panes_path_methods = {.CustomName = "Panes",
													 .PlanCustomPath = plan_panes};
static const CustomPathMethods windows_path_methods = {.CustomName = "Windows",
													   .PlanCustomPath = plan_windows};

PathTarget *
pane_path_target(PlannerInfo *root, List *expressions)
{
	PathTarget *target = create_empty_pathtarget();

	target->exprs = expressions;
	return set_pathtarget_cost_width(root, target);
}

static CustomPath *
make_path(const PanePlanner *planner, const CustomPathMethods *methods, Path *input,
		  PathTarget *target, List *scanned, List *quals)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;

	*path = *input;
	path->type = T_CustomPath;
	path->pathtype = T_CustomScan;
	path->parent = planner->grouped;
	path->pathtarget = target;
	path->parallel_aware = false;
	path->parallel_safe =
		input->parallel_safe &&
		is_parallel_safe(planner->root,
						 (Node *) list_make4(planner->windowed.arguments, planner->summed,
											 target->exprs, quals));

	custom->methods = methods;
	custom->custom_paths = list_make1(input);
	custom->custom_private = list_make4(
		node_settings_to_list(&planner->settings),
		list_make2(planner->windowed.arguments, planner->summed),
		make_tlist_from_pathtarget(pane_path_target(planner->root, scanned)), quals);
	return custom;
}

/* Add the columns that expressions read, other than the bounds. */
List *
collect_row_columns(const WindowedQuery *windowed, List *expressions, List *found)
{
	WindowedQuery keyless = *windowed;

	keyless.keys = NIL;
	return collect_ungrouped(&keyless, (Node *) expressions, found);
}

/* Compute some expressions from just the rows that are in a window that passes. */
static Path *
filter_path(const PanePlanner *planner, Path *input, PathTarget *target)
{
	const WindowedQuery *windowed = &planner->windowed;
	PanePlanner filter = *planner;
	List *computed = list_difference(target->exprs, list_make1(windowed->time));
	List *columns =
		collect_row_columns(windowed, list_concat(computed, planner->filter_quals),
							list_make1(windowed->time));
	CustomPath *custom;

	filter.settings =
		(NodeSettings){.generator = windowed->function, .summing = SUM_IN_PARENT};
	filter.summed = NIL;
	input = (Path *) create_projection_path(planner->root, input->parent, input,
											pane_path_target(planner->root, columns));
	custom =
		make_path(&filter, &filter_path_methods, input, target,
				  list_concat_copy(columns, list_make2(windowed->start, windowed->end)),
				  copyObject(planner->filter_quals));
	custom->path.total_cost += target->cost.per_tuple * input->rows;
	return &custom->path;
}

/* Compute the plan's input.  A key that returns a set takes a node of its own. */
static Path *
input_path(const PanePlanner *planner, Path *path)
{
	PlannerInfo *root = planner->root;
	List *targets;
	List *return_sets;

	split_pathtarget_at_srfs(root, planner->input, NULL, &targets, &return_sets);
	for (int i = 0; i < list_length(targets); i++)
	{
		PathTarget *target = list_nth(targets, i);

		if (i == 0 && planner->filters)
			path = filter_path(planner, path, target);
		else if (list_nth_int(return_sets, i))
			path = (Path *) create_set_projection_path(root, path->parent, path, target);
		else
			path = (Path *) create_projection_path(root, path->parent, path, target);
	}
	return path;
}

/* Never called: it names the column of packed states, here and in EXPLAIN. */
Expr *
pane_path_state_column(void)
{
	return (Expr *) makeFuncExpr(windowing_function("pane_state", 0, NULL), BYTEAOID, NIL,
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Path *
panes_path(const PanePlanner *planner, Path *input)
{
	List *columns = list_concat_copy(
		planner->keys, list_make2(planner->windowed.time, pane_path_state_column()));
	Path *path = &make_path(planner, &panes_path_methods, input,
							pane_path_target(planner->root, columns), columns, NIL)
					  ->path;
	int operations =
		list_length(planner->keys) + 1 + list_length(planner->settings.aggregates);

	path->pathkeys = planner->input_order;
	path->rows = Min(planner->panes, input->rows);
	path->startup_cost = input->total_cost + cpu_operator_cost * operations * input->rows;
	path->total_cost = path->startup_cost + cpu_tuple_cost * path->rows;
	return path;
}

/* Pathkeys for expressions, sorted by their clauses, and past those ascending. */
List *
pane_path_order(PlannerInfo *root, List *expressions, List *clauses)
{
	List *tlist = NIL;
	List *numbered = NIL;

	for (int i = 0; i < list_length(expressions); i++)
	{
		TargetEntry *entry =
			makeTargetEntry(list_nth(expressions, i), (AttrNumber) (i + 1), NULL, false);
		SortGroupClause *clause = makeNode(SortGroupClause);

		if (i < list_length(clauses))
			*clause = *list_nth_node(SortGroupClause, clauses, i);
		else
		{
			TypeCacheEntry *type = lookup_type_cache(exprType((Node *) entry->expr),
													 TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);

			clause->eqop = type->eq_opr;
			clause->sortop = type->lt_opr;
		}
		clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
		tlist = lappend(tlist, entry);
		numbered = lappend(numbered, clause);
	}
	return make_pathkeys_for_sortclauses(root, numbered, tlist);
}

static Path *
windows_path(const PanePlanner *planner, Path *input)
{
	const WindowedQuery *windowed = &planner->windowed;
	CustomPath *custom = make_path(planner, &windows_path_methods, input, planner->output,
								   planner->scanned, planner->quals);
	Path *path = &custom->path;
	List *sorted = list_copy(windowed->keys);
	double rows =
		input->rows * (planner->settings.summing == SUM_IN_PARENT ? planner->overlap : 1);
	QualCost filter;

	if (windowed->start_grouped)
		sorted = lappend(sorted, windowed->start);
	if (windowed->start_grouped && windowed->end_grouped)
		sorted = lappend(sorted, windowed->end);
	cost_qual_eval(&filter, planner->quals, planner->root);

	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path->pathkeys = pane_path_order(planner->root, sorted, windowed->order);
	path->parallel_workers = 0;
	path->rows =
		clamp_row_est(rows * clauselist_selectivity(planner->root, planner->quals, 0,
													JOIN_INNER, NULL));
	path->total_cost += (cpu_tuple_cost + filter.per_tuple) * rows +
						planner->output->cost.per_tuple * path->rows;
	return path;
}

static Path *
regroup_path(const PanePlanner *planner, Path *input)
{
	const Regrouping *regrouping = planner->regrouping;
	PanePlanner regroup = *planner;
	List *aggregates =
		list_difference(collect_aggregates(planner->outputs, NIL), regrouping->functions);
	List *scanned = list_concat(
		list_concat_copy(regrouping->columns, regrouping->functions), aggregates);
	CustomPath *custom;
	Path *path;

	regroup.windowed.arguments = NIL;
	regroup.settings = (NodeSettings){.generator = planner->windowed.function,
									  .nkeys = list_length(regrouping->columns),
									  .order = regrouping->order,
									  .sets = regrouping->sets,
									  .groupings = regrouping->groupings};
	custom = make_path(&regroup, &regroup_path_methods, input,
					   planner->grouped->reltarget, scanned, planner->having);
	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	path = &custom->path;
	path->pathkeys =
		planner->root->parse->groupingSets
			? NIL
			: pane_path_order(planner->root, regrouping->columns, regrouping->order);
	path->startup_cost =
		input->total_cost + cpu_tuple_cost * input->rows * list_length(regrouping->sets);
	path->total_cost = path->startup_cost +
					   (cpu_tuple_cost + path->pathtarget->cost.per_tuple) * path->rows;
	return path;
}

/* WHERE may pin every key, and leave nothing to sort by. */
static Path *
sort_into_groups(PlannerInfo *root, Path *path)
{
	List *order = make_pathkeys_for_sortclauses(root, root->processed_groupClause,
												root->processed_tlist);

	return order != NIL ? (Path *) create_sort_path(root, path->parent, path, order, -1)
						: path;
}

/* Finish the plan over one way to read the rows, which may be partial. */
void
pane_path_add(const PanePlanner *planner, Path *path, bool partial)
{
	PlannerInfo *root = planner->root;
	RelOptInfo *grouped = planner->grouped;
	bool sorts_rows = planner->settings.summing == SUM_IN_WINDOWS ||
					  planner->settings.summing == SUM_IN_PARENT;

	path = input_path(planner, path);
	if (!sorts_rows)
		path = panes_path(planner, path);
	else if (!pathkeys_contained_in(planner->input_order, path->pathkeys))
		path = (Path *) create_sort_path(root, grouped, path, planner->input_order, -1);

	if (partial)
	{
		double rows = path->rows * (path->parallel_workers + 1);

		if (!path->parallel_safe || planner->input_order == NIL)
			return;
		path = (Path *) create_gather_merge_path(root, grouped, path, path->pathtarget,
												 planner->input_order, NULL, &rows);
		path->rows = Min(rows, sorts_rows ? planner->rows : planner->panes);
	}

	path = windows_path(planner, path);
	if (planner->regrouping != NULL)
		path = regroup_path(planner, path);
	if (planner->sorts_groups)
		path = sort_into_groups(root, path);
	if (planner->settings.summing == SUM_IN_PARENT)
	{
		AggClauseCosts costs = {0};

		get_agg_clause_costs(root, AGGSPLIT_SIMPLE, &costs);
		path = (Path *) create_agg_path(
			root, grouped, path, grouped->reltarget, AGG_SORTED, AGGSPLIT_SIMPLE,
			root->processed_groupClause, planner->having, &costs, planner->panes);
	}
	add_path(grouped, path);
}
