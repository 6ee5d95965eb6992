/*
 * inline.c
 *	  Letting the planner see through the table forms.
 *
 * A function in FROM is run to its end before its first row is read.  So we put the query
 * that it stands for in its place, as the planner does for a function in SQL.  LIMIT, a
 * condition on a bound and GROUP BY then work as if that query had been written.
 *
 * We are called while the planner is simplifying one of the calls, and holds on to its
 * entry in the range table.  So we leave that entry alone, and have the range table list
 * another.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/planmain.h"
#include "rewrite/rewriteHandler.h"
#include "utils/syscache.h"

#include "citus/citus.h"
#include "compat.h"
#include "function/table.h"
#include "plan/inline.h"
#include "plan/shorthand.h"

/* What eval_const_expressions() would make of a call, without coming back to us. */
static FuncExpr *
simplify_call(PlannerInfo *root, const FuncExpr *given)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(given->funcid));
	FuncExpr *call = (FuncExpr *) copyObject(given);
	FuncExpr *expanded;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", given->funcid);
	call->args =
		expand_function_arguments(call->args, false, call->funcresulttype, tuple);
	ReleaseSysCache(tuple);
	call->args = (List *) eval_const_expressions(root, (Node *) call->args);
	expanded = shorthand_expand(root, call);
	return expanded ? expanded : call;
}

/* Has the rewriter applied row security to any table in a query? */
static bool
has_policies(Node *node, void *context)
{
	if (node != NULL && IsA(node, RangeTblEntry))
		return ((RangeTblEntry *) node)->securityQuals != NIL;
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, has_policies, context,
								 QTW_EXAMINE_RTES_BEFORE);
	return expression_tree_walker(node, has_policies, context);
}

/* NULL if the function has to run, whether to do its work or to raise an error. */
static Query *
find_query(PlannerInfo *root, const RangeTblEntry *rte)
{
	const FuncExpr *call = table_form_call(rte);
	Query *query;

	if (call == NULL || object_aclcheck(ProcedureRelationId, call->funcid, GetUserId(),
										ACL_EXECUTE) != ACLCHECK_OK)
		return NULL;
	query = table_form_query(simplify_call(root, call), FORM_FOR_PLAN);
	if (query == NULL)
		return NULL;

	query = linitial_node(Query, QueryRewrite(query));

	/* A cached plan is made again for another role, but not if row_security changes. */
	if (has_policies((Node *) query, NULL))
		return NULL;

	/* Citus has been through the statement already, and would leave us an empty shell. */
	if (citus_is_read_by(query))
		return NULL;

	/* The planner has decided about parallel plans, and did not see inside any view. */
	if (root->glob->parallelModeOK && max_parallel_hazard(query) != PROPARALLEL_SAFE)
		return NULL;
	record_plan_function_dependency(root, call->funcid);
	root->glob->dependsOnRole = true;
	return query;
}

void
inline_table_forms(PlannerInfo *root)
{
	ListCell *cell;

	foreach (cell, root->parse->rowMarks == NIL ? root->parse->rtable : NIL)
	{
		Query *query = find_query(root, lfirst(cell));
		RangeTblEntry *rte;

		if (query == NULL)
			continue;
		rte = copyObject(lfirst_node(RangeTblEntry, cell));
		rte->rtekind = RTE_SUBQUERY;
		rte->subquery = query;
		rte->functions = NIL;
		rte->lateral = false;
		lfirst(cell) = rte;
	}
}
