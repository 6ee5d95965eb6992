/*
 * lineage.c
 *	  Which columns of its tables a query's column stands for.
 *
 * Two columns stand for the same thing if one is selected as the other, or if a condition
 * has them equal.  So in
 *
 *	SELECT o.customer FROM orders o JOIN visits v ON v.visitor = o.customer
 *
 * the first column stands for both orders.customer and visits.visitor.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "stream/query/lineage.h"
#include "stream/query/tree.h"

/* A column of an item of some level of the query. */
typedef struct Spot
{
	const Query *level;
	int item; /* zero for the level's own outputs */
	int column;
} Spot;

typedef struct Tracing
{
	List *levels; /* the one in hand, and then those around it */
	List *ties;	  /* Spots, in pairs that stand for the same */
} Tracing;

static Spot *
make_spot(const Query *level, int item, int column)
{
	Spot *spot = palloc(sizeof(Spot));

	*spot = (Spot){level, item, column};
	return spot;
}

/* The columns whose value an expression has, unless it is NULL. */
static List *
spots_of(const Tracing *tracing, Node *node, const SubLink *sublink)
{
	List *spots = NIL;
	ListCell *cell;

	node = strip_implicit_coercions(node);
	if (node == NULL)
		return NIL;
	if (IsA(node, Var))
		return list_make1(
			make_spot(list_nth(tracing->levels, (int) ((Var *) node)->varlevelsup),
					  ((Var *) node)->varno, ((Var *) node)->varattno));
	if (IsA(node, Param) && sublink != NULL)
		return list_make1(
			make_spot((Query *) sublink->subselect, 0, ((Param *) node)->paramid));

	/* This is what a key of some grouping sets has become. */
	if (IsA(node, CaseExpr) && list_length(((CaseExpr *) node)->args) == 1 &&
		IsA(((CaseExpr *) node)->defresult, Const) &&
		((Const *) ((CaseExpr *) node)->defresult)->constisnull)
		return spots_of(
			tracing, (Node *) linitial_node(CaseWhen, ((CaseExpr *) node)->args)->result,
			sublink);

	/*
	 * And this is a column of FULL JOIN ... USING.  In coalesce(c, 1), a 1 may be no c.
	 */
	foreach (cell, IsA(node, CoalesceExpr) ? ((CoalesceExpr *) node)->args : NIL)
	{
		List *more = spots_of(tracing, lfirst(cell), sublink);

		if (more == NIL)
			return NIL;
		spots = list_concat(spots, more);
	}
	return spots;
}

static void
tie(Tracing *tracing, List *spots, List *others)
{
	ListCell *one;
	ListCell *other;

	foreach (one, spots)
	{
		foreach (other, others)
			tracing->ties = lappend(lappend(tracing->ties, lfirst(one)), lfirst(other));
	}
}

static void
tie_equals(Tracing *tracing, Node *condition, const SubLink *sublink)
{
	ListCell *cell;

	foreach (cell, tree_conjuncts(condition))
	{
		const OpExpr *op = lfirst(cell);

		if (is_opclause(op) && list_length(op->args) == 2 &&
			op_mergejoinable(op->opno, exprType(linitial(op->args))))
			tie(tracing, spots_of(tracing, linitial(op->args), sublink),
				spots_of(tracing, lsecond(op->args), sublink));
	}
}

static void
tie_items(Tracing *tracing, const Query *level)
{
	ListCell *item;
	ListCell *cell;

	foreach (item, level->rtable)
	{
		const RangeTblEntry *rte = lfirst(item);
		int index = foreach_current_index(item) + 1;

		foreach (cell, rte->rtekind == RTE_JOIN ? rte->joinaliasvars : NIL)
			tie(tracing,
				list_make1(make_spot(level, index, foreach_current_index(cell) + 1)),
				spots_of(tracing, lfirst(cell), NULL));
		foreach (cell, rte->rtekind == RTE_SUBQUERY ? rte->subquery->targetList : NIL)
		{
			int column = foreach_current_index(cell) + 1;

			tie(tracing, list_make1(make_spot(rte->subquery, 0, column)),
				list_make1(make_spot(level, level->setOperations ? 0 : index, column)));
			if (level->setOperations != NULL)
				tie(tracing, list_make1(make_spot(level, index, column)),
					list_make1(make_spot(level, 0, column)));
		}
	}
}

static bool
find_ties(Node *node, void *context)
{
	Tracing *tracing = context;
	Query *level = (Query *) node;
	ListCell *cell;

	if (node == NULL)
		return false;
	if (IsA(node, FromExpr) || IsA(node, JoinExpr))
		tie_equals(tracing,
				   IsA(node, FromExpr) ? ((FromExpr *) node)->quals
									   : ((JoinExpr *) node)->quals,
				   NULL);
	if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == ANY_SUBLINK)
		tie_equals(tracing, ((SubLink *) node)->testexpr, (SubLink *) node);
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_ties, context);

	tracing->levels = lcons(level, tracing->levels);
	foreach (cell, level->targetList)
		tie(tracing, list_make1(make_spot(level, 0, foreach_current_index(cell) + 1)),
			spots_of(tracing, (Node *) lfirst_node(TargetEntry, cell)->expr, NULL));
	tie_items(tracing, level);
	(void) query_tree_walker(level, find_ties, context, 0);
	tracing->levels = list_delete_first(tracing->levels);
	return false;
}

static bool
same_spot(const Spot *a, const Spot *b)
{
	return a->level == b->level && a->item == b->item && a->column == b->column;
}

static bool
has_spot(List *spots, const Spot *sought)
{
	ListCell *cell;

	foreach (cell, spots)
	{
		if (same_spot(lfirst(cell), sought))
			return true;
	}
	return false;
}

/*
 * The Origins of an expression of a query's top level, nearest first.  Views must be
 * expanded.
 */
List *
lineage_find(Query *query, Node *expression)
{
	Tracing tracing = {0};
	List *origins = NIL;
	List *reached;

	(void) find_ties((Node *) query, &tracing);
	tracing.levels = list_make1(query);
	reached = spots_of(&tracing, expression, NULL);
	for (int i = 0; i < list_length(reached); i++)
	{
		const Spot *spot = list_nth(reached, i);
		const RangeTblEntry *rte =
			spot->item > 0 ? rt_fetch(spot->item, spot->level->rtable) : NULL;

		CHECK_FOR_INTERRUPTS();
		if (rte != NULL && rte->rtekind == RTE_RELATION && spot->column > 0)
		{
			origins = lappend(origins, palloc(sizeof(Origin)));
			*(Origin *) llast(origins) = (Origin){rte->relid, (AttrNumber) spot->column};
		}
		for (int end = 0; end < list_length(tracing.ties); end++)
		{
			if (same_spot(list_nth(tracing.ties, end), spot) &&
				!has_spot(reached, list_nth(tracing.ties, end ^ 1)))
				reached = lappend(reached, list_nth(tracing.ties, end ^ 1));
		}
	}
	return origins;
}
