/*
 * regroup.c
 *	  Queries whose groups are made of whole windows.
 *
 * Such a query groups by an expression of a bound, by a bound that windows share, or by
 * no bound at all; or it has grouping sets.  For example,
 *
 *		GROUP BY window_start::date, ROLLUP (shop)
 *
 * has a window for each shop, and makes its groups by merging the states of those.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "compat.h"
#include "plan/regroup.h"

/*
 * Divide what the query groups by into keys and expressions of the bounds.  Returns false
 * if some column is neither, or cannot be sorted.
 */
static bool
find_columns(PlannerInfo *root, WindowedQuery *windowed, Regrouping *regrouping)
{
	const Query *query = root->parse;
	List *derived = NIL;
	ListCell *cell;

	foreach (cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *column = get_sortgroupclause_expr(clause, query->targetList);
		Node *computed = forget_grouping_nulls(root, column);

		/*
		 * With grouping sets, a column is made NULL wherever the select list has its
		 * expression.  So it must not be a constant, or the same as another column.
		 */
		if (!OidIsValid(clause->sortop) || contain_volatile_functions(computed) ||
			(query->groupingSets != NIL && (!contain_var_clause(computed) ||
											list_member(regrouping->computed, computed))))
			return false;
		regrouping->columns = lappend(regrouping->columns, column);
		regrouping->computed = lappend(regrouping->computed, computed);
		regrouping->order = lappend(regrouping->order, clause);
		if (reads_bounds(windowed, computed))
			derived = lappend(derived, computed);
		else
		{
			windowed->keys = lappend(windowed->keys, computed);
			windowed->order = lappend(windowed->order, clause);
		}
	}

	/*
	 * An expression may read only the bounds.  Keys that are equal may look different, as
	 * 1.0 and 1.00 do, and a window keeps just one of them.
	 */
	return collect_ungrouped(
			   &(WindowedQuery){.start = windowed->start, .end = windowed->end},
			   (Node *) derived, NIL) == NIL &&
		   !expression_returns_set((Node *) derived);
}

/* GROUPING() has a bit for each argument, which is set if the set lacks that. */
static int
grouping_value(const GroupingFunc *function, List *set)
{
	int value = 0;
	ListCell *cell;

	foreach (cell, function->refs)
		value = value << 1 | !list_member_int(set, lfirst_int(cell));
	return value;
}

/* The set is a list of the numbers by which the query refers to its columns. */
static void
add_set(Regrouping *regrouping, List *set)
{
	List *lacking = NIL;
	List *values = NIL;
	ListCell *cell;

	foreach (cell, regrouping->order)
	{
		if (!list_member_int(set,
							 (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef))
			lacking = lappend_int(lacking, foreach_current_index(cell));
	}
	foreach (cell, regrouping->functions)
		values = lappend_int(values, grouping_value(lfirst(cell), set));
	regrouping->sets = lappend(regrouping->sets, lacking);
	regrouping->groupings = lappend(regrouping->groupings, values);
}

/*
 * Give "windowed" its keys.  "outputs" is all that is computed for a group.  Returns NULL
 * if the groups are not made of whole windows.
 */
Regrouping *
regroup_match(PlannerInfo *root, WindowedQuery *windowed, Node *outputs)
{
	Regrouping *regrouping = palloc0(sizeof(Regrouping));
	List *all = NIL;
	ListCell *cell;

	windowed->keys = windowed->order = NIL;
	windowed->start_grouped = windowed->end_grouped = NULL;
	if (!find_columns(root, windowed, regrouping) ||
		collect_ungrouped(&(WindowedQuery){.keys = regrouping->columns}, outputs, NIL) !=
			NIL)
		return NULL;

	foreach (cell, collect_aggregates(outputs, NIL))
	{
		if (IsA(lfirst(cell), GroupingFunc))
			regrouping->functions = lappend(regrouping->functions, lfirst(cell));
	}

	/* By now the planner has spelt out any ROLLUP or CUBE. */
	foreach (cell, regrouping->order)
		all = lappend_int(all, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	foreach (cell,
			 root->parse->groupingSets ? root->parse->groupingSets : list_make1(all))
		add_set(regrouping, lfirst(cell));
	return regrouping;
}
