/*
 * origins.c
 *	  Which items in FROM a value comes from.
 *
 * Below, x.t comes from both x and r.  It does not come from d, which only says which
 * rows x has:
 *
 *	  FROM r, d, LATERAL (SELECT r.ts + skew AS t FROM skews WHERE id = d.id) x
 *
 * "levels" has a query and those that it is nested in, from the innermost out.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"

#include "stream/query/origins.h"

static Bitmapset *trace(List *levels, Node *expression);

/* Column zero is the whole row. */
static Bitmapset *
trace_output(List *outer_levels, Query *subquery, AttrNumber column)
{
	List *levels = lcons(subquery, list_copy(outer_levels));
	Bitmapset *items = NULL;
	ListCell *cell;

	if (subquery->setOperations == NULL)
		return trace(levels, column > 0
								 ? (Node *) get_tle_by_resno(subquery->targetList, column)
								 : (Node *) subquery->targetList);
	foreach (cell, subquery->rtable)
	{
		const RangeTblEntry *branch = lfirst_node(RangeTblEntry, cell);

		if (branch->rtekind == RTE_SUBQUERY)
			items = bms_join(items, trace_output(levels, branch->subquery, column));
	}
	return items;
}

/* For a column of the first of the levels. */
static Bitmapset *
trace_column(List *levels, const Var *column)
{
	const RangeTblEntry *rte =
		rt_fetch(column->varno, linitial_node(Query, levels)->rtable);
	bool is_outermost = list_length(levels) == 1;
	Bitmapset *items = is_outermost ? bms_make_singleton(column->varno) : NULL;

	if (rte->rtekind != RTE_SUBQUERY)
		return bms_join(
			items, trace(levels, (Node *) list_make3(rte->functions, rte->values_lists,
													 rte->tablefunc)));
	if (is_outermost && !rte->lateral)
		return items;
	return bms_join(items, trace_output(levels, rte->subquery, column->varattno));
}

static Bitmapset *
trace(List *levels, Node *expression)
{
	Bitmapset *items = NULL;
	ListCell *cell;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	for (int up = 0; up < list_length(levels); up++)
	{
		foreach (cell, list_concat_unique(NIL, pull_vars_of_level(expression, up)))
			items = bms_join(
				items, trace_column(list_copy_tail(levels, up), lfirst_node(Var, cell)));
	}
	return items;
}

/*
 * The query must have come from expand_query(), and the expression be of its top level.
 * For the items that can change the value in any way, see tree_items_read().
 */
Bitmapset *
origins_find(const Query *query, Node *expression)
{
	return trace(list_make1((Query *) query), expression);
}
