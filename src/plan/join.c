/*
 * join.c
 *	  Offering the planner a Window Join, wherever rows are joined to a grid's generator.
 *
 * Its own way is a nested loop, which for each row starts a function scan and fills a
 * tuplestore.  Ours costs about what a call to date_bin() does, and keeps the order of
 * the rows.  So it serves any query that the pane plan does not, grouped or otherwise.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "plan/join.h"
#include "plan/match.h"
#include "plan/paths.h"
#include "plan/rows.h"

static set_join_pathlist_hook_type next_hook;

typedef struct JoinPlanner
{
	RelOptInfo *rows;
	WindowedQuery windowed;
	bool is_left;
	List *quals;
	List *scanned; /* the columns of the rows, and the bounds, that the node reads */
} JoinPlanner;

static bool
is_bound(const WindowedQuery *windowed, const Node *node)
{
	const Var *column = (const Var *) node;

	return IsA(node, Var) && (Index) column->varno == windowed->generator &&
		   column->varattno > 0;
}

/*
 * Add the columns that an expression reads to the planner's "scanned".  Returns true if
 * the node cannot supply one of them.
 */
static bool
lacks_column(Node *node, void *context)
{
	JoinPlanner *planner = context;

	if (node == NULL)
		return false;

	/* EXPLAIN could not trace the fields of an anonymous row through our node. */
	if (IsA(node, Var) && ((Var *) node)->vartype == RECORDOID)
		return true;
	if (is_bound(&planner->windowed, node) ||
		list_member(planner->rows->reltarget->exprs, node))
	{
		planner->scanned = list_append_unique(planner->scanned, node);
		return false;
	}

	/* We can compute a placeholder, unless it is to be NULL where there is no window. */
	if (IsA(node, Var) || (IsA(node, PlaceHolderVar) && planner->is_left))
		return true;
	return expression_tree_walker(node, lacks_column, context);
}

/* As for any join, a table's rows are read as they are stored, and not projected. */
static void
spare_projection(PlannerInfo *root, RelOptInfo *rows, Plan *input)
{
	List *stored;
	ListCell *cell;

	if (!IsA(input, SeqScan) && !IsA(input, IndexScan) && !IsA(input, BitmapHeapScan))
		return;
	stored = build_physical_tlist(root, rows);
	foreach (cell, input->targetlist)
	{
		if (tlist_member(lfirst_node(TargetEntry, cell)->expr, stored) == NULL)
			return;
	}
	input->targetlist = stored;
}

static int
find_place(Expr *column, const Plan *input, Index generator)
{
	const TargetEntry *entry = tlist_member(column, input->targetlist);

	if (entry != NULL)
		return entry->resno - 1;
	if (!IsA(column, Var) || (Index) ((Var *) column)->varno != generator)
		return PLACE_COMPUTED;
	return ((Var *) column)->varattno == START_ATTNUM ? PLACE_START : PLACE_END;
}

/*
 * The path's custom_private has the call; the generator's index in the range table, with
 * whether it is a left join; the scanned columns; and the quals.
 */
static Plan *
plan_join(PlannerInfo *root, RelOptInfo *rel, CustomPath *path, List *tlist,
		  List *clauses, List *children)
{
	const FuncExpr *call = linitial(path->custom_private);
	List *numbers = lsecond(path->custom_private);
	Index generator = linitial_int(numbers);
	CustomScan *plan = makeNode(CustomScan);
	Plan *input = linitial(children);
	List *places = NIL;
	ListCell *cell;

	spare_projection(root, ((Path *) linitial(path->custom_paths))->parent, input);
	plan->scan.plan.targetlist = tlist;
	plan->scan.plan.qual = lfourth(path->custom_private);
	plan->scan.plan.lefttree = input;
	plan->flags = path->flags;
	plan->methods = &join_scan_methods;
	plan->custom_exprs = copyObject(call->args);
	plan->custom_scan_tlist = add_to_flat_tlist(NIL, lthird(path->custom_private));
	foreach (cell, plan->custom_scan_tlist)
		places = lappend_int(
			places, find_place(lfirst_node(TargetEntry, cell)->expr, input, generator));
	plan->custom_private = list_make3(
		list_make2_oid(call->funcid, getBaseType(exprType(linitial(call->args)))),
		list_make2_int(find_place(linitial(call->args), input, generator),
					   lsecond_int(numbers)),
		places);
	return &plan->scan.plan;
}

static const CustomPathMethods join_path_methods = {.CustomName = "Window Join",
													.PlanCustomPath = plan_join};

static Path *
join_path(PlannerInfo *root, const JoinPlanner *planner, RelOptInfo *joined,
		  FuncExpr *call, Path *input)
{
	CustomPath *custom = makeNode(CustomPath);
	Path *path = &custom->path;
	double share = input->rows / Max(planner->rows->rows, 1); /* of a parallel worker */
	double windows =
		input->rows * root->simple_rel_array[planner->windowed.generator]->tuples;
	QualCost filter;

	cost_qual_eval(&filter, planner->quals, root);
	*path = *input;
	path->type = T_CustomPath;
	path->pathtype = T_CustomScan;
	path->parent = joined;
	path->pathtarget = joined->reltarget;
	path->parallel_aware = false;
	path->parallel_safe = input->parallel_safe && joined->consider_parallel;
	path->pathkeys = truncate_useless_pathkeys(root, joined, input->pathkeys);
	path->rows = clamp_row_est(joined->rows * share);
	path->startup_cost += filter.startup + joined->reltarget->cost.startup;
	path->total_cost += filter.startup + joined->reltarget->cost.startup +
						(cpu_operator_cost + filter.per_tuple) * windows +
						joined->reltarget->cost.per_tuple * path->rows;

	custom->flags = CUSTOMPATH_SUPPORT_PROJECTION;
	custom->methods = &join_path_methods;
	custom->custom_paths = list_make1(input);
	custom->custom_private = list_make4(
		call, list_make2_int((int) planner->windowed.generator, planner->is_left),
		planner->scanned, planner->quals);
	return path;
}

/* The call, if a relation is a grid's generator whose arguments come from some rows. */
static FuncExpr *
find_generator(PlannerInfo *root, RelOptInfo *generator, JoinPlanner *planner)
{
	FuncExpr *call = generator->reloptkind == RELOPT_BASEREL
						 ? generator_call(root->simple_rte_array[generator->relid])
						 : NULL;

	if (call == NULL || bms_is_empty(generator->lateral_relids) ||
		!bms_is_subset(generator->lateral_relids, planner->rows->relids))
		return NULL;
	match_generator(&planner->windowed, generator->relid, call);
	return planner->windowed.kind->on_grid ? call : NULL;
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *joined, RelOptInfo *outer,
			   RelOptInfo *inner, JoinType type, JoinPathExtraData *extra)
{
	JoinPlanner planner = {.rows = outer, .is_left = type == JOIN_LEFT};
	FuncExpr *call;
	ListCell *cell;

	if (next_hook != NULL)
		next_hook(root, joined, outer, inner, type, extra);
	if (!enable_panes || (type != JOIN_INNER && type != JOIN_LEFT) ||
		root->rowMarks != NIL || joined->reloptkind != RELOPT_JOINREL)
		return;
	call = find_generator(root, inner, &planner);
	if (call == NULL)
		return;

	planner.quals = rows_order_quals(
		root, list_concat_copy(inner->baserestrictinfo, extra->restrictlist));
	if ((planner.is_left && planner.quals != NIL) ||
		lacks_column(
			(Node *) list_make3(joined->reltarget->exprs, planner.quals, call->args),
			&planner))
		return;

	foreach (cell, outer->pathlist)
	{
		if (((Path *) lfirst(cell))->param_info == NULL)
			add_path(joined, join_path(root, &planner, joined, call, lfirst(cell)));
	}
	foreach (cell, joined->consider_parallel ? outer->partial_pathlist : NIL)
		add_partial_path(joined, join_path(root, &planner, joined, call, lfirst(cell)));
}

void
join_init(void)
{
	RegisterCustomScanMethods(&join_scan_methods);
	next_hook = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
}
