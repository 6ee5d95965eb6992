/*
 * split.c
 *	  Splitting a composite query into inner streams and an outer query over those.
 *
 * Each generator goes into an inner stream, with as much around it as the engine can
 * keep.  So a top ten,
 *
 *		SELECT * FROM (
 *			SELECT item, window_start,
 *				   rank() OVER (PARTITION BY window_start ORDER BY count(*))
 *			FROM sales, tumble(ts, '1 hour') GROUP BY 1, 2) ranked
 *		WHERE rank <= 10
 *
 * becomes a stream of the counts, and a query that ranks the rows of its table.  If a
 * generator's rows are not grouped, or not in a way that the engine can keep, the inner
 * stream has the rows themselves.  The outer query then does all the rest.
 */
#include "postgres.h"

#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "stream/base/plans.h"
#include "stream/query/bind.h"
#include "stream/query/prune.h"
#include "stream/query/query.h"
#include "stream/query/render.h"
#include "stream/query/split.h"
#include "stream/query/tree.h"

typedef struct Splitter
{
	InnerMaker make_inner;
	void *arg;
} Splitter;

/* Make an item a SELECT from a new inner stream, of the columns that its query has. */
static void
replace_with_inner(const Splitter *splitter, RangeTblEntry *rte, Query *inner,
				   bool may_be_composite)
{
	ParseState *parse = make_parsestate(NULL);
	Relation table;
	ParseNamespaceItem *item;
	List *columns;

	if (tree_reads_outer_level((Node *) inner))
		query_refuse(
			"the time or the rows of a generator depend on a row outside its subquery",
			"Give the generator a subquery that reads nothing from outside it, and join that on window_start and window_end.");
	table = table_open(
		splitter->make_inner(splitter->arg, render_query(inner), may_be_composite),
		NoLock);
	item = addRangeTableEntryForRelation(parse, table, AccessShareLock, NULL, true, true);
	table_close(table, NoLock);
	expandRTE(item->p_rte, 1, 0, VAR_RETURNING_DEFAULT, -1, false, NULL, &columns);
	*rte = *tree_subquery(
		plan_make_select(parse, list_truncate(columns, list_length(tree_outputs(inner))),
						 NIL),
		"windows", false);
}

/* A level's FROM and WHERE, with an empty select list. */
static Query *
copy_rows(const Query *query)
{
	Query *inner = makeNode(Query);

	inner->commandType = CMD_SELECT;
	inner->rtable = copyObject(query->rtable);
	inner->jointree = copyObject(query->jointree);
	inner->cteList = query->cteList;
	inner->hasRecursive = query->hasRecursive;
	return inner;
}

/* A level's FROM, WHERE and GROUP BY, with just what it groups by as its select list. */
static Query *
copy_grouping(const Query *query)
{
	Query *inner = copy_rows(query);
	ListCell *cell;

	inner->groupClause = query->groupClause;
	inner->groupingSets = query->groupingSets;
	inner->groupDistinct = query->groupDistinct;
	foreach (cell, query->groupClause)
	{
		TargetEntry *entry = get_sortgroupclause_tle(lfirst(cell), query->targetList);

		tree_add_output(inner, copyObject(entry->expr),
						psprintf("column_%d", foreach_current_index(cell) + 1))
			->ressortgroupref = entry->ressortgroupref;
	}
	return inner;
}

/* What the engine makes of a query; NULL if it is not one for an inner stream. */
static const StreamQuery *
try_inner(Query *inner)
{
	if (tree_count_generators(inner) != 1 || tree_reads_outer_level((Node *) inner))
		return NULL;
	return query_try_plain(render_query(inner), true, &(Refusal){0});
}

/* Have a level read nothing but a new inner stream, with some conditions. */
static void
read_inner(const Splitter *splitter, Query *query, Query *inner, List *conditions)
{
	RangeTblEntry *table = makeNode(RangeTblEntry);

	replace_with_inner(splitter, table, inner, false);
	query->rtable = list_make1(table);
	query->jointree =
		makeFromExpr(list_make1(tree_reference(1)),
					 conditions ? (Node *) make_ands_explicit(conditions) : NULL);
}

/* If the engine can keep a level's groups, have it do so.  Returns false if not. */
static bool
split_off_groups(const Splitter *splitter, Query *query)
{
	Query *inner = copy_grouping(query);
	Binding binding = {inner, 1,
					   get_sortgrouplist_exprs(query->groupClause, query->targetList),
					   .has_aggregates = true};
	List *outputs = (List *) bind_columns((Node *) query->targetList, &binding);
	List *conditions = NIL;
	ListCell *cell;

	foreach (cell, tree_conjuncts(query->havingQual))
	{
		if (checkExprHasSubLink(lfirst(cell)) || tree_reads_outer_level(lfirst(cell)))
			conditions = lappend(conditions, bind_columns(lfirst(cell), &binding));
		else
			inner->havingQual = make_and_qual(inner->havingQual, lfirst(cell));
	}
	if (query->groupClause == NIL || try_inner(inner) == NULL)
		return false;

	read_inner(splitter, query, inner, conditions);
	query->targetList = outputs;
	query->groupClause = query->groupingSets = NIL;
	query->havingQual = NULL;
	query->hasAggs = query->groupDistinct = false;
	return true;
}

static bool
reads_generator(const Query *query, Node *expression)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level(expression, 0))
	{
		if (generator_call(rt_fetch(lfirst_node(Var, cell)->varno, query->rtable)) !=
			NULL)
			return true;
	}
	return false;
}

/*
 * Have the engine keep the rows that pass a level's FROM and WHERE, or return false if it
 * cannot.  Then only those rows move the clock, and a row on which an expression fails is
 * set aside, as in a plain stream.
 */
static bool
split_off_rows(const Splitter *splitter, Query *query)
{
	Query *inner = copy_rows(query);
	Binding binding = {inner, 1};
	List *conditions = NIL;
	const StreamQuery *plain;
	List *clauses;
	ListCell *cell;

	inner->jointree->quals = NULL;
	foreach (cell, tree_conjuncts(query->jointree->quals))
	{
		if (reads_generator(query, lfirst(cell)) || tree_reads_outer_level(lfirst(cell)))
			conditions = lappend(conditions, lfirst(cell));
		else
			inner->jointree->quals = make_and_qual(inner->jointree->quals, lfirst(cell));
	}

	/* Nothing may be computed for a row that a condition has yet to remove. */
	if (conditions == NIL)
		binding.whole = bind_find_computed(query);
	clauses = (List *) bind_columns(
		(Node *) list_make3(query->targetList, query->havingQual, conditions), &binding);
	plain = try_inner(inner);
	if (plain == NULL || plain->copies_output < 0)
		return false;

	read_inner(splitter, query, inner, lthird(clauses));
	query->targetList = linitial(clauses);
	query->havingQual = lsecond(clauses);
	return true;
}

/*
 * Cross join all that has come before to the first item of a join, under any LEFT JOIN.
 */
static Node *
join_after(Node *before, Node *jointree)
{
	JoinExpr *join = (JoinExpr *) jointree;

	if (IsA(jointree, JoinExpr) &&
		(join->jointype == JOIN_INNER || join->jointype == JOIN_LEFT))
	{
		join->larg = join_after(before, join->larg);
		return jointree;
	}
	join = makeNode(JoinExpr);
	join->larg = before;
	join->rarg = jointree;
	return (Node *) join;
}

/*
 * Make one join of a level's FROM list, so that each ON clause can read its first item.
 */
static void
join_from_list(Query *query)
{
	Node *joined = NULL;
	ListCell *cell;

	foreach (cell, query->jointree->fromlist)
		joined = joined ? join_after(joined, lfirst(cell)) : lfirst(cell);
	query->jointree->fromlist = list_make1(joined);
}

/* Does some join have all of some items, with no outer join between them? */
static bool
are_inner_joined(Node *jointree, const Bitmapset *items)
{
	List *members = inner_join_members(jointree);
	bool has_all = true;

	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
		has_all &= list_member_int(members, item);
	return has_all || (IsA(jointree, JoinExpr) &&
					   (are_inner_joined(((JoinExpr *) jointree)->larg, items) ||
						are_inner_joined(((JoinExpr *) jointree)->rarg, items)));
}

/* Move to an inner stream the conditions of WHERE that read only its source. */
static void
move_conditions(Query *query, Query *inner, const Bitmapset *source)
{
	List *kept = NIL;
	ListCell *cell;

	if (!list_member_int(inner_join_members((Node *) query->jointree),
						 bms_next_member(source, -1)))
		return;
	foreach (cell, tree_conjuncts(query->jointree->quals))
	{
		if (bms_is_subset(tree_items_read(query, lfirst(cell)), source) &&
			!checkExprHasSubLink(lfirst(cell)) && !tree_reads_outer_level(lfirst(cell)))
			inner->jointree->quals = make_and_qual(inner->jointree->quals, lfirst(cell));
		else
			kept = lappend(kept, lfirst(cell));
	}
	query->jointree->quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
}

/*
 * If neither a level's groups nor its rows can be split off, have an inner stream keep
 * the rows of one generator and of what it reads.  Its table takes the place of the first
 * of those items, and an empty row that of each of the others.
 */
static void
split_off_generator(const Splitter *splitter, Query *query, int generator)
{
	Node *call = (Node *) generator_call(rt_fetch(generator, query->rtable));
	Bitmapset *source = tree_items_read(query, call);
	Bitmapset *items;
	Query *inner = plan_make_select(make_parsestate(NULL), NIL, NIL);
	Binding binding = {inner};

	/* On processing time, the generator reads nothing. */
	if (bms_is_empty(source))
		source = bms_make_singleton(
			linitial_int(inner_join_members((Node *) query->jointree)));
	items = bms_add_member(bms_copy(source), generator);
	binding.item = bms_next_member(items, -1);
	join_from_list(query);
	if (!are_inner_joined(linitial(query->jointree->fromlist), items))
		query_refuse(
			"an outer join comes between its generator and the table that this reads",
			"Make that an inner join, since a row with no time is in no window. Fill gaps in a view, with window_series().");

	inner->rtable = copyObject(query->rtable);
	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		if (!bms_is_member(i, items))
			lfirst(list_nth_cell(inner->rtable, i - 1)) = tree_empty_row();
		else
		{
			if (i != binding.item &&
				tree_item_columns(rt_fetch(i, query->rtable)) == NIL && i != generator)
				query_refuse(
					"its generator reads columns of more than one table",
					"Join those tables in a subquery, and give the generator columns of that.");
			inner->jointree->fromlist =
				lappend(inner->jointree->fromlist, tree_reference(i));
		}
	}
	move_conditions(query, inner, source);

	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
		lfirst(list_nth_cell(query->rtable, item - 1)) = tree_empty_row();
	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
		bind_item(query, item, &binding);
	replace_with_inner(splitter, rt_fetch(binding.item, query->rtable), inner, false);
}

/* Windows of windows: a generator can read a stream's table, but no windowed subquery. */
static void
split_off_source(const Splitter *splitter, RangeTblEntry *rte)
{
	Query *source = rte->subquery;
	Alias *names = rte->eref;
	ListCell *cell;

	if (rte->rtekind != RTE_SUBQUERY || !tree_is_windowed(source))
		return;
	if (tree_generators(source) != NIL ||
		!(tree_is_row_by_row(source) || tree_is_union_all(source)) ||
		tree_count_generators(source) > 1)
	{
		replace_with_inner(splitter, rte, source, true);
		rte->eref = names;
		return;
	}
	foreach (cell, source->rtable)
		split_off_source(splitter, lfirst(cell));
}

static void
split_off_sources(const Splitter *splitter, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	foreach (cell, query->rtable)
	{
		Bitmapset *items = tree_items_read(query, (Node *) generator_call(lfirst(cell)));

		for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
			split_off_source(splitter, rt_fetch(item, query->rtable));
	}
	foreach (cell, tree_subqueries(query))
		split_off_sources(splitter, lfirst(cell));
}

static void
split_level(const Splitter *splitter, Query *query)
{
	ListCell *cell;

	check_stack_depth();
	if (query->setOperations == NULL && !split_off_groups(splitter, query) &&
		!split_off_rows(splitter, query))
	{
		for (int i = list_length(query->rtable); i >= 1; i--)
		{
			if (generator_call(rt_fetch(i, query->rtable)) != NULL)
				split_off_generator(splitter, query, i);
		}
	}
	foreach (cell, tree_subqueries(query))
		split_level(splitter, lfirst(cell));
}

/* Returns the outer query of one that has been through crossing_check(). */
Query *
split_query(const Query *checked, InnerMaker make_inner, void *arg)
{
	Splitter splitter = {make_inner, arg};
	Query *outer = copyObject((Query *) checked);

	prune_query(outer);
	split_off_sources(&splitter, outer);
	split_level(&splitter, outer);

	/* A table has no order. */
	if (!outer->hasDistinctOn)
		outer->sortClause = NIL;
	return render_query(outer);
}
