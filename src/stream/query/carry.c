/*
 * carry.c
 *	  Passing a bound up through the levels of a composite query that leave it out.
 *
 * The levels have been checked, so all the rows that go into one of a level's rows have
 * the same bound.  To select it, or to group by it as well, then changes nothing else.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "stream/query/labels.h"
#include "stream/query/sets.h"
#include "stream/query/tree.h"

static const Refusal bound_left_out = {
	"a subquery whose whole row is read, or a grouping set, leaves out a bound of its windows",
	"Select window_start and window_end in each subquery, and group by them in every set."};

static int add_bound(Crossing *crossing, Level *level);

static bool
is_read_whole(Query *query, int item)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) query, 0))
	{
		if (lfirst_node(Var, cell)->varno == item &&
			lfirst_node(Var, cell)->varattno == InvalidAttrNumber)
			return true;
	}
	return false;
}

/* Have a subquery select the bound as its last column. */
static int
add_to_item(Crossing *crossing, Level *level, int index)
{
	FromItem *item = &level->items[index];
	Alias *names = rt_fetch(index, level->query->rtable)->eref;
	int position = add_bound(crossing, item->level);

	if (is_read_whole(level->query, index))
		crossing_refuse(crossing, &bound_left_out);
	names->colnames = lappend(names->colnames, makeString("windowing_bound"));
	item->labels = item->level->labels;
	return position;
}

static Expr *
bound_of_item(Crossing *crossing, Level *level, int index)
{
	const FromItem *item = &level->items[index];
	int position = labels_find_bound(item->labels, crossing->by_end);

	if (position < 0)
		position = add_to_item(crossing, level, index);
	return (Expr *) makeVar(index, (AttrNumber) (position + 1),
							exprType(((Label *) list_nth(item->labels, position))->form),
							-1, InvalidOid, 0);
}

/* Every row of the join tree is in some window. */
static Expr *
bound_of_rows(Crossing *crossing, Level *level, Node *jointree)
{
	const JoinExpr *join = (const JoinExpr *) jointree;
	CoalesceExpr *either;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
		return bound_of_item(crossing, level, ((RangeTblRef *) jointree)->rtindex);
	foreach (cell, IsA(jointree, FromExpr)		  ? ((FromExpr *) jointree)->fromlist
				   : join->jointype == JOIN_RIGHT ? list_make1(join->rarg)
				   : join->jointype == JOIN_FULL  ? NIL
												  : list_make2(join->larg, join->rarg))
	{
		if (items_cover(level_windowed_items(level), lfirst(cell)))
			return bound_of_rows(crossing, level, lfirst(cell));
	}

	either = makeNode(CoalesceExpr);
	either->args = list_make2(bound_of_rows(crossing, level, join->larg),
							  bound_of_rows(crossing, level, join->rarg));
	either->coalescetype = exprType(linitial(either->args));
	return (Expr *) either;
}

/* Each branch gets the column, and the first one's stands for them all. */
static Expr *
bound_of_branches(Crossing *crossing, Level *level)
{
	Expr *bound = NULL;

	for (int i = list_length(level->query->rtable); i >= 1; i--)
	{
		if (level->items[i].level == NULL)
			continue;
		(void) add_to_item(crossing, level, i);
		bound = (Expr *) makeVarFromTargetEntry(
			i, llast(tree_outputs(level->items[i].level->query)));
	}
	return bound;
}

/* Returns the position of the new column. */
static int
add_bound(Crossing *crossing, Level *level)
{
	Query *query = level->query;
	Expr *bound = query->setOperations != NULL
					  ? bound_of_branches(crossing, level)
					  : bound_of_rows(crossing, level, (Node *) query->jointree);
	bool is_grouped = list_member(
		get_sortgrouplist_exprs(query->groupClause, query->targetList), bound);
	TargetEntry *entry = tree_add_output(
		query, bound,
		tree_unused_name(query->targetList,
						 crossing->by_end ? "window_end" : "window_start"));

	if (list_member(sets_optional_keys(query), bound))
		crossing_refuse(crossing, &bound_left_out);
	if (tree_groups(query) && !is_grouped)
		tree_group_by(query, entry);
	level->labels =
		lappend(level->labels,
				label_of_bound(level->part, exprType((Node *) bound), crossing->by_end));
	return entry->resno - 1;
}

/* The position of the bound in a level's select list, to which it is added if need be. */
int
carry_bound(Crossing *crossing, Level *level)
{
	int position = labels_find_bound(level->labels, crossing->by_end);

	return position >= 0 ? position : add_bound(crossing, level);
}
