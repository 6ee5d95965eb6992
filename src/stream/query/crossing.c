/*
 * crossing.c
 *	  Making sure that no part of a composite query crosses from one window to another.
 *
 * A step runs the query over the rows of just some windows, which it chooses by one of
 * their bounds.  That gives the right rows for those windows if every level keeps rows
 * with different values of that bound apart: it joins on the bound, groups by it,
 * partitions by it, and so on.  A subquery that is tied to the window of a row outside it
 * can do as it likes.
 *
 * We try the query with each bound, and choose among those that will do.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "stream/base/extension.h"
#include "stream/query/labels.h"
#include "stream/query/sets.h"
#include "stream/query/tree.h"

static const Refusal no_windows = {
	"it has no window generator, and reads no stream",
	"Write SELECT key, window_start, window_end, count(*) FROM events, tumble(ts, '5 minutes') GROUP BY key, window_start, window_end."};
static const Refusal limited = {
	"its LIMIT or OFFSET counts rows across windows",
	"To keep the first rows of each window, number them in a subquery with row_number() OVER (PARTITION BY window_start, window_end ORDER BY ...), and filter on that. To limit the whole result, do so in a view over the stream's table."};
static const Refusal grouped = {
	"its GROUP BY or an aggregate can combine rows of different windows",
	"Add window_start and window_end to GROUP BY, outside any ROLLUP or CUBE. For longer windows, group by those of a second generator over the stream or subquery w, as in tumble(w.window_start, '1 day')."};
static const Refusal partitioned = {
	"a window function (OVER) reads rows of different windows",
	"Add window_start and window_end to its PARTITION BY. To compare one window with the next, call the function in a view over the stream's table."};
static const Refusal distinct = {
	"its DISTINCT compares rows of different windows",
	"Select window_start and window_end, or add them to DISTINCT ON. To drop duplicates across windows, do so in a view over the stream's table."};
static const Refusal set_operation = {
	"its UNION, INTERSECT or EXCEPT compares rows of different windows",
	"Select window_start and window_end in the same columns of each branch, or use UNION ALL."};
static const Refusal branch_without_windows = {
	"a branch of its UNION, INTERSECT or EXCEPT has no windows",
	"Give each branch a generator, or combine the stream's table with that branch in a view."};
static const Refusal rows_without_windows = {
	"an outer join can give rows that are in no window",
	"Put the windowed side on the left of LEFT JOIN. Fill gaps in a view over the stream's table, with window_series()."};
static const Refusal loose_subquery = {
	"a subquery reads windows other than its row's own",
	"Add a condition to the subquery that its window_start and window_end equal those of the outer row. To compare with other windows, do so in a view over the stream's table."};
static const Refusal recursive = {
	"a recursive CTE reads windows",
	"Keep the windowed query as a stream, and write the recursion in a view over its table."};
static const Refusal mixed_types = {
	"some of its windows have bounds with a time zone, and others without",
	"Give every generator a timestamptz, as in tumble(ts AT TIME ZONE 'UTC', ...)."};
static const Refusal table_lacks_bound = {
	"the table of a stream that it reads lacks the bound that the query goes by",
	"Use the bound that the table has, or select both in that stream's query."};

static Level *check_level(Crossing *crossing, Query *query, Level *outer);

void
crossing_refuse(Crossing *crossing, const Refusal *refusal)
{
	if (crossing->refusal == NULL)
		crossing->refusal = refusal;
}

static void
make_part(Crossing *crossing, FromItem *item, BoundColumns columns, Oid type,
		  WindowSpec *grid)
{
	item->part = part_create(crossing);
	item->has_windows = true;
	for (int column = 1; column <= Max(columns.start, columns.end); column++)
		item->labels = lappend(
			item->labels, column == columns.start || column == columns.end
							  ? label_of_bound(item->part, type, column == columns.end)
							  : NULL);
	if ((crossing->by_end ? columns.end : columns.start) == InvalidAttrNumber)
		crossing_refuse(crossing, &table_lacks_bound);
	if (OidIsValid(crossing->type) && crossing->type != type)
		crossing_refuse(crossing, &mixed_types);
	crossing->type = type;
	crossing->grids = lappend(crossing->grids, grid);
}

/* Does either bound of a window tell the other? */
static bool
is_aligned(const WindowSpec *grid)
{
	return !grid->kind->shares_starts && !grid->shares_ends;
}

static WindowedQuery
describe_generator(const RangeTblEntry *rte, int index)
{
	WindowedQuery windowed;

	match_generator(
		&windowed, index,
		castNode(FuncExpr, eval_const_expressions(NULL, (Node *) generator_call(rte))));
	return windowed;
}

static void
check_item(Crossing *crossing, Level *level, int index)
{
	RangeTblEntry *rte = rt_fetch(index, level->query->rtable);
	FromItem *item = &level->items[index];

	if (generator_call(rte) != NULL)
	{
		WindowedQuery windowed = describe_generator(rte, index);
		WindowSpec *grid = palloc0(sizeof(WindowSpec));
		bool is_fixed =
			windowed.kind->on_grid && match_constant_spec(&windowed, false, grid);

		make_part(crossing, item, (BoundColumns){START_ATTNUM, END_ATTNUM},
				  windowed.start->vartype, is_fixed ? grid : NULL);

		/* Sessions are made for each group of the other columns. */
		item->bounds_agree = windowed.kind->merges || (is_fixed && is_aligned(grid));
	}
	else if (rte->rtekind == RTE_RELATION && OidIsValid(stream_rule(rte->relid)) &&
			 !list_member_oid(crossing->lookups, rte->relid))
	{
		BoundColumns columns = crossing->find_bounds(rte->relid);

		make_part(crossing, item, columns,
				  get_atttype(rte->relid, Max(columns.start, columns.end)), NULL);
	}
	else if (rte->rtekind == RTE_SUBQUERY)
	{
		item->level = check_level(crossing, rte->subquery, level);
		item->part = item->level->part;
		item->labels = item->level->labels;
		item->has_windows = item->part != NO_PART && item->level->anchor == NO_PART;
	}
}

/* What a generator reads is only its source, whatever windows that has of its own. */
static void
check_items(Crossing *crossing, Level *level)
{
	List *rtable = level->query->rtable;
	Bitmapset *sources = NULL;
	ListCell *cell;

	level->items = palloc0((list_length(rtable) + 1) * sizeof(FromItem));
	foreach (cell, rtable)
	{
		level->items[foreach_current_index(cell) + 1].part = NO_PART;
		if (generator_call(lfirst(cell)) != NULL)
			sources =
				bms_join(sources, tree_items_read(level->query,
												  (Node *) generator_call(lfirst(cell))));
	}
	for (int i = 1; i <= list_length(rtable); i++)
	{
		if (!bms_is_member(i, sources))
			check_item(crossing, level, i);
	}
}

/* The label of an expression, if no row of its level lacks that. */
static Label *
sure_label(const Crossing *crossing, const Level *level, Node *expression)
{
	Label *label = label_of(crossing, level, expression);

	if (label == NULL || !items_cover(label->items, (Node *) level->query->jointree))
		return NULL;
	return label;
}

/* The same, once the level has grouped its rows. */
static Label *
output_label(const Crossing *crossing, const Level *level, Node *expression)
{
	return tree_contains(expression, sets_optional_keys(level->query))
			   ? NULL
			   : sure_label(crossing, level, expression);
}

/* Does a list of SortGroupClauses keep windows apart? */
static bool
has_window(Crossing *crossing, const Level *level, List *clauses)
{
	ListCell *cell;

	foreach (cell, get_sortgrouplist_exprs(clauses, level->query->targetList))
	{
		if (label_identifies(crossing, output_label(crossing, level, lfirst(cell))))
			return true;
	}
	return false;
}

/* Does a level group by a bound of its own generator that tells the other bound? */
static bool
groups_by_own_window(const Crossing *crossing, const Level *level)
{
	ListCell *cell;

	foreach (cell,
			 get_sortgrouplist_exprs(level->query->groupClause, level->query->targetList))
	{
		const Var *column = lfirst(cell);

		if (IsA(column, Var) && column->varlevelsup == 0 && column->varattno > 0 &&
			level->items[column->varno].bounds_agree &&
			output_label(crossing, level, lfirst(cell)) != NULL)
			return true;
	}
	return false;
}

static void
check_clauses(Crossing *crossing, Level *level)
{
	const Query *query = level->query;
	ListCell *cell;

	if (!items_cover(level_windowed_items(level), (Node *) query->jointree))
		crossing_refuse(crossing, &rows_without_windows);
	if (tree_groups(query) && !has_window(crossing, level, query->groupClause) &&
		!groups_by_own_window(crossing, level))
		crossing_refuse(crossing, &grouped);
	foreach (cell, tree_windows_used(query))
	{
		if (!has_window(crossing, level,
						lfirst_node(WindowClause, cell)->partitionClause))
			crossing_refuse(crossing, &partitioned);
	}
	if (query->distinctClause != NIL &&
		!has_window(crossing, level, query->distinctClause))
		crossing_refuse(crossing, &distinct);
}

/* The labels that two branches have in common. */
static List *
common_labels(List *labels, List *others)
{
	List *common = NIL;
	ListCell *a;
	ListCell *b;

	forboth (a, labels, b, others)
		common = lappend(common, lfirst(a) != NULL && lfirst(b) != NULL &&
										 equal(((Label *) lfirst(a))->form,
											   ((Label *) lfirst(b))->form)
									 ? lfirst(a)
									 : NULL);
	return common;
}

/* Each branch's rows are in windows of their own, so the whole is like one part. */
static void
check_branches(Crossing *crossing, Level *level)
{
	bool has_window_column = false;
	int branches = 0;
	int windowed = 0;
	int anchored = 0;
	ListCell *cell;

	for (int i = 1; i <= list_length(level->query->rtable); i++)
	{
		const FromItem *item = &level->items[i];

		if (item->level == NULL)
			continue;
		level->labels =
			branches++ == 0 ? item->labels : common_labels(level->labels, item->labels);
		windowed += item->has_windows;
		if (item->level->anchor == NO_PART)
			continue;
		if (anchored++ > 0 && level->anchor != item->level->anchor)
			crossing_refuse(crossing, &loose_subquery);
		level->anchor = item->level->anchor;
	}
	level->part = windowed > 0 ? part_create(crossing) : level->anchor;
	if (windowed == 0)
		return;

	level->anchor = NO_PART;
	if (windowed < branches)
		crossing_refuse(crossing, &branch_without_windows);
	foreach (cell, level->labels)
		has_window_column |= label_identifies(crossing, lfirst(cell));
	if (!has_window_column && !tree_appends_only(level->query))
		crossing_refuse(crossing, &set_operation);
}

typedef struct SubqueryCheck
{
	Crossing *crossing;
	Level *level;
} SubqueryCheck;

/* Is it like (window_start, key) IN (SELECT window_start, key ...)? */
static bool
is_matched_by_window(const SubqueryCheck *check, const SubLink *link, const Level *inner)
{
	ListCell *cell;

	foreach (cell,
			 link->subLinkType == ANY_SUBLINK ? tree_conjuncts(link->testexpr) : NIL)
	{
		const OpExpr *comparison = lfirst(cell);
		const Param *column = is_opclause(comparison) ? llast(comparison->args) : NULL;
		Label *theirs = column != NULL && IsA(column, Param)
							? list_nth(inner->labels, column->paramid - 1)
							: NULL;
		Label *ours = theirs ? output_label(check->crossing, check->level,
											linitial(comparison->args))
							 : NULL;

		if (ours != NULL && operator_is_equality(comparison) &&
			equal(ours->form, theirs->form) && label_identifies(check->crossing, ours))
			return true;
	}
	return false;
}

static bool
check_subqueries(Node *node, void *context)
{
	SubqueryCheck *check = context;
	const SubLink *link = (const SubLink *) node;
	const Refusal *earlier = check->crossing->refusal;
	Level *inner;

	if (node == NULL || !IsA(node, SubLink))
		return expression_tree_walker(node, check_subqueries, context);
	inner = check_level(check->crossing, castNode(Query, link->subselect), check->level);

	/* Whatever else is wrong inside such a subquery, tying it would put that right. */
	if (inner->part != NO_PART && inner->anchor == NO_PART && earlier == NULL &&
		!is_matched_by_window(check, link, inner))
		check->crossing->refusal = &loose_subquery;
	return check_subqueries(link->testexpr, context);
}

static Level *
check_level(Crossing *crossing, Query *query, Level *outer)
{
	Level *level = palloc(sizeof(Level));
	SubqueryCheck check = {crossing, level};
	ListCell *cell;

	check_stack_depth();
	*level =
		(Level){query, outer, NULL, list_length(crossing->leaders), NO_PART, NO_PART};
	check_items(crossing, level);
	if (query->setOperations != NULL)
		check_branches(crossing, level);
	else
	{
		joins_check(crossing, level);
		if (level->part != NO_PART && level->anchor == NO_PART)
			check_clauses(crossing, level);
		foreach (cell, tree_outputs(query))
			level->labels =
				lappend(level->labels,
						output_label(crossing, level,
									 (Node *) lfirst_node(TargetEntry, cell)->expr));
	}
	if (level->part != NO_PART && level->anchor == NO_PART &&
		(query->limitCount != NULL || query->limitOffset != NULL))
		crossing_refuse(crossing, &limited);

	/* Those CTEs that have not been expanded are recursive. */
	foreach (cell, query->cteList)
	{
		if (tree_is_windowed(
				castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery)))
			crossing_refuse(crossing, &recursive);
	}
	(void) query_tree_walker(query, check_subqueries, &check, QTW_IGNORE_RC_SUBQUERIES);
	return level;
}

/* Find out if all the parts are on one grid. */
static void
survey(Crossing *crossing, const Query *expanded)
{
	ListCell *cell;

	(void) check_level(crossing, copyObject((Query *) expanded), NULL);
	if (crossing->refusal == &recursive)
		query_refuse(recursive.reason, recursive.hint);
	if (crossing->grids == NIL)
		query_refuse(no_windows.reason, no_windows.hint);
	crossing->grid = linitial(crossing->grids);
	foreach (cell, crossing->grids)
	{
		if (lfirst(cell) == NULL || crossing->grid == NULL ||
			!specs_are_equal(lfirst(cell), crossing->grid))
			crossing->grid = NULL;
	}
	crossing->aligned = crossing->grid != NULL && is_aligned(crossing->grid);
	crossing->surveyed = true;
}

/* The query as a stream that goes by one bound; NULL if it cannot. */
static StreamQuery *
try_bound(Crossing *crossing, const Query *expanded, bool by_end)
{
	StreamQuery *result = palloc0(sizeof(StreamQuery));
	const WindowSpec *grid = crossing->grid;
	Level *top;

	crossing->by_end = by_end;
	crossing->leaders = NIL;
	crossing->refusal = NULL;
	result->query = copyObject((Query *) expanded);
	result->nselected = list_length(tree_outputs(result->query));
	top = check_level(crossing, result->query, NULL);
	if (top->part == NO_PART)
		crossing_refuse(crossing, &loose_subquery);
	if (crossing->refusal == NULL)
		result->index_outputs = list_make1_int(carry_bound(crossing, top));
	if (crossing->refusal != NULL)
		return NULL;

	result->composite = true;
	result->outputs = tree_outputs(result->query);
	result->start_output = labels_find_bound(top->labels, false);
	result->end_output = labels_find_bound(top->labels, true);
	result->copies_output = -1;
	result->division = (Division){by_end, crossing->aligned};
	if (crossing->aligned && period_shortest(grid->size) == window_longest(grid))
		result->division.length = window_longest(grid);
	return result;
}

/*
 * Refuse a query from expand_query() if it crosses windows.  Otherwise return it as a
 * composite stream's, with a bound added to its columns if it has none that will do.  A
 * stream's table that is among the "lookups" counts as any other table.
 *
 * The end tells exactly when a window is final, and is the better choice as a rule.  On
 * one grid the start does too, and it is what people search the table by.
 */
StreamQuery *
crossing_check(const Query *expanded, List *lookups, BoundFinder find_bounds)
{
	Crossing crossing = {lookups, find_bounds};
	StreamQuery *by_end;
	StreamQuery *by_start;
	const Refusal *refusal;

	survey(&crossing, expanded);
	by_end = try_bound(&crossing, expanded, true);
	refusal = crossing.refusal;
	by_start = try_bound(&crossing, expanded, false);
	if (by_end == NULL && by_start == NULL)
	{
		/*
		 * Report what is wrong with the bound that the query is likelier to have meant.
		 */
		if (crossing.refusal != &table_lacks_bound)
			refusal = crossing.refusal;
		query_refuse(refusal->reason, refusal->hint);
	}
	if (by_end == NULL || by_start == NULL)
		return by_end ? by_end : by_start;
	return crossing.aligned &&
				   list_length(by_start->outputs) <= list_length(by_end->outputs)
			   ? by_start
			   : by_end;
}
