/*
 * flatten.c
 *	  Merging a query's levels, so that its generator and its source are in one.
 *
 * The planner does much the same, but only as a part of making a plan.  What comes out
 * here can be planned, and cannot be printed.  Items keep their places in the range
 * table.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "stream/base/plans.h"
#include "stream/query/flatten.h"
#include "stream/query/tree.h"

/* Expressions, and the Vars that are to take their places. */
typedef struct Substitution
{
	List *expressions;
	int item;
} Substitution;

/* A barrier must hide the rows of the tables that it joins to the source. */
static bool
hides_rows(const RangeTblEntry *rte)
{
	List *members = rte->subquery->jointree->fromlist;

	return rte->security_barrier &&
		   (list_length(members) != 1 || !IsA(linitial(members), RangeTblRef));
}

/* Does a condition of an outer join, or one below it, read the level above? */
static bool
outer_join_reads_above(Node *node, void *context)
{
	if (node != NULL && IsA(node, JoinExpr) &&
		((JoinExpr *) node)->jointype != JOIN_INNER)
		return contain_vars_of_level(node, 1);
	return expression_tree_walker(node, outer_join_reads_above, context);
}

bool
flatten_has_lateral_outer_join(const RangeTblEntry *rte)
{
	return rte->lateral && outer_join_reads_above((Node *) rte->subquery->jointree, NULL);
}

/* Take out the conditions of a join tree that are under no outer join. */
static List *
take_conditions(Node *jointree)
{
	JoinExpr *join = IsA(jointree, JoinExpr) ? (JoinExpr *) jointree : NULL;
	Node **quals;
	List *taken;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef) || (join != NULL && join->jointype != JOIN_INNER))
		return NIL;
	quals = join ? &join->quals : &((FromExpr *) jointree)->quals;
	taken = tree_conjuncts(*quals);
	*quals = NULL;
	foreach (cell, join ? list_make2(join->larg, join->rarg)
						: ((FromExpr *) jointree)->fromlist)
		taken = list_concat(taken, take_conditions(lfirst(cell)));
	return taken;
}

bool
flatten_can_pull_up(const Query *query, int item)
{
	const RangeTblEntry *rte = rt_fetch(item, query->rtable);

	/* One that does nothing but call a set-returning function is as flat as can be. */
	return rte->rtekind == RTE_SUBQUERY && tree_is_row_by_row(rte->subquery) &&
		   !(rte->subquery->hasTargetSRFs && rte->subquery->jointree->fromlist == NIL) &&
		   !hides_rows(rte) && !flatten_has_lateral_outer_join(rte) &&
		   list_member_int(inner_join_members((Node *) query->jointree), item);
}

static Node *
substitute(Node *node, void *context)
{
	Substitution *substitution = context;
	ListCell *cell;

	foreach (cell, substitution->expressions)
	{
		if (equal(lfirst(cell), node))
			return (Node *) makeVar(
				substitution->item, (AttrNumber) (foreach_current_index(cell) + 1),
				exprType(node), exprTypmod(node), exprCollation(node), 0);
	}
	return expression_tree_mutator(node, substitute, context);
}

/*
 * Move to FROM the set-returning functions of a select list that run before any grouping.
 * They go into one subquery, and so still keep in step with each other.
 */
void
flatten_set_returning(Query *query)
{
	Substitution moved = {NIL};
	Query *functions;
	ListCell *cell;

	foreach (cell, query->hasTargetSRFs ? query->targetList : NIL)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);

		if (expression_returns_set((Node *) entry->expr) &&
			(!tree_groups(query) ||
			 get_sortgroupref_clause_noerr(entry->ressortgroupref, query->groupClause)))
			moved.expressions = list_append_unique(moved.expressions, entry->expr);
	}
	if (moved.expressions == NIL)
		return;

	functions = plan_make_select(make_parsestate(NULL), moved.expressions, NIL);
	functions->hasTargetSRFs = true;
	functions->hasSubLinks = query->hasSubLinks;
	IncrementVarSublevelsUp((Node *) functions->targetList, 1, 0);
	moved.item = tree_add_item(query, tree_subquery(functions, "functions", true));
	query->targetList = (List *) substitute((Node *) query->targetList, &moved);
	query->hasTargetSRFs = expression_returns_set((Node *) query->targetList);
}

/* Returns the join tree with another in the place of one item. */
static Node *
graft(Node *jointree, int item, Node *replacement)
{
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
		return ((RangeTblRef *) jointree)->rtindex == item ? replacement : jointree;
	if (IsA(jointree, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) jointree;

		join->larg = graft(join->larg, item, replacement);
		join->rarg = graft(join->rarg, item, replacement);
		return jointree;
	}
	foreach (cell, castNode(FromExpr, jointree)->fromlist)
		lfirst(cell) = graft(lfirst(cell), item, replacement);
	return jointree;
}

static Node *
select_fields(Node *node, void *context)
{
	FieldSelect *field = (FieldSelect *) node;
	Node *row;

	if (node == NULL || !IsA(node, FieldSelect))
		return expression_tree_mutator(node, select_fields, context);
	row = select_fields((Node *) field->arg, context);
	if (IsA(row, Var) && ((Var *) row)->varattno == InvalidAttrNumber &&
		((Var *) row)->varlevelsup == 0 &&
		rt_fetch(((Var *) row)->varno, (List *) context)->rtekind == RTE_RELATION)
	{
		Var *column = (Var *) row;

		column->varattno = column->varattnosyn = field->fieldnum;
		column->vartype = field->resulttype;
		column->vartypmod = field->resulttypmod;
		column->varcollid = field->resultcollid;
		return row;
	}
	if (IsA(row, RowExpr) && field->fieldnum <= list_length(((RowExpr *) row)->args))
		return list_nth(((RowExpr *) row)->args, field->fieldnum - 1);
	return expression_tree_mutator(node, select_fields, context);
}

/* Make a plain column of each field of a whole row, as in (event).amount. */
Node *
flatten_fields(const Query *query, Node *node)
{
	return select_fields(node, query->rtable);
}

/*
 * Put a subquery's FROM and WHERE in the place of its item, and its select list in that
 * of its columns.  The item stays behind, as one that gives a single empty row.
 */
void
flatten_pull_up(Query *query, int item)
{
	RangeTblEntry *rte = rt_fetch(item, query->rtable);
	RangeTblEntry original = *rte;
	Query *subquery = rte->subquery;
	bool has_sublinks = query->hasSubLinks || subquery->hasSubLinks;
	ListCell *cell;

	Assert(flatten_can_pull_up(query, item));
	flatten_set_returning(subquery);
	OffsetVarNodes((Node *) subquery, list_length(query->rtable), 0);
	IncrementVarSublevelsUp((Node *) subquery, -1, 1);
	if (subquery->jointree->fromlist == NIL)
		subquery->jointree->fromlist = list_make1(tree_reference(item));
	foreach (cell, subquery->rtable)
	{
		RangeTblEntry *member = lfirst_node(RangeTblEntry, cell);

		member->lateral |=
			original.lateral &&
			(member->rtekind == RTE_SUBQUERY || member->rtekind == RTE_FUNCTION ||
			 member->rtekind == RTE_TABLEFUNC || member->rtekind == RTE_VALUES);
	}

	*rte = (RangeTblEntry){
		.type = T_RangeTblEntry, .rtekind = RTE_RESULT, .eref = makeAlias("row", NIL)};
	*query = *(Query *) ReplaceVarsFromTargetList(
		(Node *) query, item, 0, &original, subquery->targetList, 0,
		REPLACEVARS_REPORT_ERROR, 0, &has_sublinks);
	query->hasSubLinks = has_sublinks;
	query_append_items(query, subquery);

	/* A condition may read items to its left, which are in reach only at the top. */
	foreach (cell, original.lateral ? take_conditions((Node *) subquery->jointree) : NIL)
		query->jointree->quals = make_and_qual(query->jointree->quals, lfirst(cell));
	(void) graft((Node *) query->jointree, item, (Node *) subquery->jointree);

	query->targetList = (List *) flatten_fields(query, (Node *) query->targetList);
	query->havingQual = flatten_fields(query, query->havingQual);
	query->jointree = (FromExpr *) flatten_fields(query, (Node *) query->jointree);
	foreach (cell, query->rtable)
	{
		rte = lfirst_node(RangeTblEntry, cell);
		rte->functions = (List *) flatten_fields(query, (Node *) rte->functions);
	}
}

/* The item that a level does no more than select from, or zero. */
static int
find_selected(const Query *query)
{
	List *members = query->jointree->fromlist;
	const Query *inner;
	int item;

	if (!tree_is_row_by_row(query) || query->hasSubLinks || query->hasTargetSRFs ||
		list_length(members) != 1 || !IsA(linitial(members), RangeTblRef))
		return 0;
	item = linitial_node(RangeTblRef, members)->rtindex;
	inner = rt_fetch(item, query->rtable)->subquery;
	if (inner == NULL || rt_fetch(item, query->rtable)->security_barrier ||
		inner->hasWindowFuncs || inner->hasTargetSRFs || inner->distinctClause != NIL ||
		inner->limitCount != NULL || inner->limitOffset != NULL ||
		inner->setOperations != NULL)
		return 0;
	return item;
}

/* Give a level that groups the select list of the one around it. */
static void
adopt_outputs(Query *inner, List *outputs)
{
	List *grouped = inner->targetList;
	ListCell *cell;

	inner->targetList = NIL;
	inner->sortClause = NIL;
	foreach (cell, outputs)
		(void) tree_add_output(inner, lfirst_node(TargetEntry, cell)->expr,
							   lfirst_node(TargetEntry, cell)->resname);
	foreach (cell, inner->groupClause)
	{
		TargetEntry *old = get_sortgroupclause_tle(lfirst(cell), grouped);
		TargetEntry *entry = tlist_member(old->expr, inner->targetList);

		if (entry == NULL || entry->ressortgroupref != 0)
			entry = tree_add_output(inner, old->expr, NULL);
		entry->ressortgroupref = old->ressortgroupref;
	}
}

/*
 * SELECT a FROM (SELECT ... GROUP BY ...) WHERE b is the subquery itself, with another
 * select list and one more condition in HAVING.  Returns that, or else the query.
 */
Query *
flatten_selection(Query *query)
{
	int item = find_selected(query);
	RangeTblEntry *rte = item != 0 ? rt_fetch(item, query->rtable) : NULL;
	Query *inner = rte ? flatten_selection(rte->subquery) : NULL;
	List *clauses;

	if (inner == NULL || !tree_groups(inner))
		return query;
	clauses = (List *) ReplaceVarsFromTargetList(
		(Node *) list_make2(tree_outputs(query), query->jointree->quals), item, 0, rte,
		inner->targetList, 0, REPLACEVARS_REPORT_ERROR, 0, &inner->hasSubLinks);
	adopt_outputs(inner, linitial(clauses));
	inner->havingQual = make_and_qual(inner->havingQual, lsecond(clauses));

	/* The others are there for their rights to be checked. */
	query->rtable = list_delete_nth_cell(query->rtable, item - 1);
	query_append_items(inner, query);
	return inner;
}
