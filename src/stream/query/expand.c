/*
 * expand.c
 *	  Spelling out what a query abbreviates: its views, CTEs and table forms.
 *
 * Each of those becomes a subquery in FROM, and every Var then names the item that its
 * column really comes from.  So the other files here have few cases to think of.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "stream/base/relations.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

/* CTEs or views that each read the last one twice would otherwise exhaust memory. */
#define MAX_SUBQUERIES 1000

typedef struct Expander
{
	Expansion expansion;
	int subqueries;
} Expander;

typedef struct Inliner
{
	Expander *expander;
	const CommonTableExpr *cte;
	int depth; /* below the level that has it */
} Inliner;

static void expand_level(Expander *expander, Query *query);

static void
become_subquery(Expander *expander, RangeTblEntry *rte, Query *subquery)
{
	Alias *names = rte->eref;

	expander->subqueries += list_length(tree_levels(subquery));
	if (expander->subqueries > MAX_SUBQUERIES)
		ereport(ERROR, errcode(ERRCODE_STATEMENT_TOO_COMPLEX),
				errmsg("a stream's query can have at most %d subqueries", MAX_SUBQUERIES),
				errdetail("A view or a CTE counts each time that it is read."),
				errhint("Make a stream of a part that is read many times."));
	*rte = *tree_subquery(subquery, names->aliasname, false);

	/* A view may have gained columns since the query was stored. */
	rte->eref->colnames =
		list_concat_copy(names->colnames, list_copy_tail(rte->eref->colnames,
														 list_length(names->colnames)));
}

static bool
inline_references(Node *node, void *context)
{
	Inliner *inliner = context;
	RangeTblEntry *rte = (RangeTblEntry *) node;

	if (node != NULL && IsA(node, Query))
	{
		inliner->depth++;
		(void) query_tree_walker((Query *) node, inline_references, context,
								 QTW_EXAMINE_RTES_AFTER);
		inliner->depth--;
	}
	else if (node == NULL || !IsA(node, RangeTblEntry))
		(void) expression_tree_walker(node, inline_references, context);
	else if (rte->rtekind == RTE_CTE && (int) rte->ctelevelsup == inliner->depth &&
			 strcmp(rte->ctename, inliner->cte->ctename) == 0)
	{
		Node *body = copyObject(inliner->cte->ctequery);

		IncrementVarSublevelsUp(body, inliner->depth, 1);
		become_subquery(inliner->expander, rte, castNode(Query, body));
	}
	return false;
}

/* A recursive one stays as it is. */
static void
inline_ctes(Expander *expander, Query *query)
{
	ListCell *cell;

	foreach (cell, query->cteList)
	{
		CommonTableExpr *cte = lfirst_node(CommonTableExpr, cell);

		if (cte->cterecursive)
			continue;
		query->cteList = foreach_delete_current(query->cteList, cell);
		(void) inline_references((Node *) query, &(Inliner){expander, cte, -1});
	}
}

static void
resolve_aliases(Query *query)
{
	List *clauses = list_make3(query->targetList, query->havingQual, query->jointree);
	ListCell *cell;

	clauses = (List *) flatten_join_alias_vars(
		NULL, query, flatten_group_exprs(NULL, query, (Node *) clauses));
	query->targetList = linitial(clauses);
	query->havingQual = lsecond(clauses);
	query->jointree = lthird(clauses);
	query_forget_group_rte(query);

	foreach (cell, query->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (!rte->lateral)
			continue;
		clauses = (List *) flatten_join_alias_vars(
			NULL, query,
			(Node *) list_make4(rte->subquery, rte->functions, rte->values_lists,
								rte->tablefunc));
		rte->subquery = linitial(clauses);
		rte->functions = lsecond(clauses);
		rte->values_lists = lthird(clauses);
		rte->tablefunc = lfourth(clauses);
	}

	/* Nothing reads these now, and they would seem to read every column. */
	foreach (cell, query->rtable)
		lfirst_node(RangeTblEntry, cell)->joinaliasvars = NIL;
}

/* Before 16, a view's own query also names the view, as OLD and NEW. */
static bool
is_view(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION && rte->relkind == RELKIND_VIEW && rte->inFromCl;
}

/* Once a view's query is stored as ours, its tables are read with our own rights. */
static void
check_rights_alike(Oid view, Query *body)
{
	Oid owner = relation_owner(view);
	ListCell *cell;

	foreach (cell, owner != GetUserId() ? tree_tables(body) : NIL)
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;

		if (check_enable_rls(table, owner, true) == RLS_ENABLED ||
			check_enable_rls(table, InvalidOid, true) == RLS_ENABLED)
			query_refuse(
				psprintf(
					"the windows of view \"%s\", which has another owner, read \"%s\" under row-level security",
					get_rel_name(view), get_rel_name(table)),
				"Make a stream of the view alone, and a second one over its table.");
	}
}

static void
expand_view(Expander *expander, Query *query, RangeTblEntry *rte)
{
	Relation view = table_open(rte->relid, AccessShareLock);
	Query *body = copyObject(get_view_query(view));
	RangeTblEntry *original = copyObject(rte);
	bool is_barrier = RelationIsSecurityView(view);

	table_close(view, NoLock);

	/* A step must hold the tables behind it before it takes its snapshot. */
	AcquireRewriteLocks(body, true, false);
	expand_level(expander, body);
	if (expander->expansion == EXPAND_TO_STORE && !tree_is_windowed(body))
		return;
	if (expander->expansion == EXPAND_TO_STORE)
		check_rights_alike(rte->relid, body);
	become_subquery(expander, rte, body);
	rte->security_barrier = is_barrier;

	/* The executor checks the rights on every item, even one that nothing reads. */
	original->inFromCl = false;
	query->rtable = lappend(query->rtable, original);
}

/* LIMIT ALL and OFFSET 0 do nothing, and people write them to steer the planner. */
static void
drop_idle_limits(Query *query)
{
	const Const *count = (Const *) eval_const_expressions(NULL, query->limitCount);
	const Const *offset = (Const *) eval_const_expressions(NULL, query->limitOffset);

	if (count != NULL && IsA(count, Const) && count->constisnull)
		query->limitCount = NULL;
	if (offset != NULL && IsA(offset, Const) &&
		(offset->constisnull || DatumGetInt64(offset->constvalue) == 0))
		query->limitOffset = NULL;
}

static bool
expand_subqueries(Node *node, void *expander)
{
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, expand_subqueries, expander);
	expand_level(expander, (Query *) node);
	return false;
}

static void
expand_level(Expander *expander, Query *query)
{
	check_stack_depth();
	resolve_aliases(query);
	inline_ctes(expander, query);
	drop_idle_limits(query);
	for (int i = 0;
		 expander->expansion == EXPAND_TO_STORE && i < list_length(query->rtable); i++)
	{
		RangeTblEntry *rte = list_nth_node(RangeTblEntry, query->rtable, i);
		Query *form = table_form_as_query(rte);

		if (form != NULL)
			become_subquery(expander, rte, form);
	}
	(void) query_tree_walker(query, expand_subqueries, expander, 0);

	for (int i = 0; i < list_length(query->rtable); i++)
	{
		if (is_view(list_nth(query->rtable, i)))
			expand_view(expander, query, list_nth(query->rtable, i));
	}
}

/*
 * Returns a copy, having locked all that it reads.  One that is to be stored must go
 * through render_query(), since it is not whole enough to be printed.
 */
Query *
expand_query(const Query *query, Expansion expansion)
{
	Query *copy = copyObject((Query *) query);

	if (copy->commandType != CMD_SELECT || copy->hasModifyingCTE)
		query_refuse(
			"it is not a plain SELECT",
			"Leave out the INSERT, UPDATE or DELETE. The stream writes its own table.");
	AcquireRewriteLocks(copy, true, false);
	expand_level(&(Expander){expansion}, copy);
	return copy;
}
