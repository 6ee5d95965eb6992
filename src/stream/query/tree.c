/*
 * tree.c
 *	  Looking through a parsed query, and building pieces of one.
 *
 * A "level" is one SELECT, and an "item" is one entry of its range table.  None of these
 * functions looks into a view; see expand.c.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/heap.h"
#include "catalog/pg_class.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_clause.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "stream/base/extension.h"
#include "stream/base/plans.h"
#include "stream/query/tree.h"

void
query_refuse(const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot keep this query current: %s", reason), errhint("%s", hint));
}

static bool
collect_levels(Node *node, void *context)
{
	List **levels = context;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, collect_levels, context);
	*levels = lappend(*levels, node);
	return query_tree_walker((Query *) node, collect_levels, context,
							 QTW_IGNORE_JOINALIASES);
}

/* A query and all those within it, each before its own subqueries. */
List *
tree_levels(Query *query)
{
	List *levels = NIL;

	(void) collect_levels((Node *) query, &levels);
	return levels;
}

static bool
collect_subqueries(Node *node, void *context)
{
	List **subqueries = context;

	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, collect_subqueries, context);
	*subqueries = lappend(*subqueries, node);
	return false;
}

/* Just those that are one level down. */
List *
tree_subqueries(Query *query)
{
	List *subqueries = NIL;

	(void) query_tree_walker(query, collect_subqueries, &subqueries, 0);
	return subqueries;
}

/* The items of all levels that are tables.  A copy of a query has them in that order. */
List *
tree_tables(Query *query)
{
	List *tables = NIL;
	ListCell *level;
	ListCell *cell;

	foreach (level, tree_levels(query))
	{
		foreach (cell, lfirst_node(Query, level)->rtable)
		{
			RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

			/* What was a rule's action also names the rule's table, as OLD and NEW. */
			if (rte->rtekind == RTE_RELATION && rte->relkind != RELKIND_VIEW &&
				rte->inFromCl)
				tables = lappend(tables, rte);
		}
	}
	return tables;
}

/* The items of a level that are generators. */
List *
tree_generators(const Query *query)
{
	List *generators = NIL;
	ListCell *cell;

	foreach (cell, query->rtable)
	{
		if (generator_call(lfirst(cell)) != NULL)
			generators = lappend_int(generators, foreach_current_index(cell) + 1);
	}
	return generators;
}

/* Count the generators in a query and all its subqueries. */
int
tree_count_generators(Query *query)
{
	int count = 0;
	ListCell *level;

	foreach (level, tree_levels(query))
		count += list_length(tree_generators(lfirst(level)));
	return count;
}

bool
tree_has_generator(Query *query)
{
	return tree_count_generators(query) > 0;
}

/* Has it a generator, or does it read a stream's table? */
bool
tree_is_windowed(Query *query)
{
	ListCell *cell;

	foreach (cell, tree_tables(query))
	{
		if (OidIsValid(stream_rule(lfirst_node(RangeTblEntry, cell)->relid)))
			return true;
	}
	return tree_has_generator(query);
}

bool
tree_groups(const Query *query)
{
	return query->hasAggs || query->groupClause != NIL || query->groupingSets != NIL ||
		   query->havingQual != NULL;
}

/* Is each of a level's rows made from one row of its FROM clause, and no other? */
bool
tree_is_row_by_row(const Query *query)
{
	return !tree_groups(query) && !query->hasWindowFuncs &&
		   query->distinctClause == NIL && query->limitCount == NULL &&
		   query->limitOffset == NULL && query->setOperations == NULL &&
		   query->cteList == NIL;
}

static bool
only_appends(const Node *node)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;

	return !IsA(node, SetOperationStmt) ||
		   (operation->op == SETOP_UNION && operation->all &&
			only_appends(operation->larg) && only_appends(operation->rarg));
}

/* Are a level's set operations all UNION ALL? */
bool
tree_appends_only(const Query *query)
{
	return query->setOperations != NULL && only_appends(query->setOperations);
}

/* Is a level nothing but a UNION ALL?  If so, each of its subqueries is a branch. */
bool
tree_is_union_all(const Query *query)
{
	return tree_appends_only(query) && query->limitCount == NULL &&
		   query->limitOffset == NULL && query->cteList == NIL;
}

static bool
contains(Node *node, void *sought)
{
	return node != NULL &&
		   (list_member(sought, node) || expression_tree_walker(node, contains, sought));
}

/* Is any of some expressions a part of another, its subqueries aside? */
bool
tree_contains(Node *expression, List *sought)
{
	return contains(expression, sought);
}

/* Does an expression, or a subquery, read anything from outside its own level? */
bool
tree_reads_outer_level(Node *expression)
{
	Node *moved = copyObject(expression);

	IncrementVarSublevelsUp(moved, 1, 1);
	return !equal(moved, expression);
}

static bool
uses_window(Node *node, void *clause)
{
	if (node != NULL && IsA(node, WindowFunc) &&
		((WindowFunc *) node)->winref == ((WindowClause *) clause)->winref)
		return true;
	return expression_tree_walker(node, uses_window, clause);
}

/* The WindowClauses that a level's window functions go by. */
List *
tree_windows_used(const Query *query)
{
	List *used = NIL;
	ListCell *cell;

	foreach (cell, query->windowClause)
	{
		if (uses_window((Node *) query->targetList, lfirst(cell)))
			used = lappend(used, lfirst(cell));
	}
	return used;
}

/* The conditions that must all hold for one to. */
List *
tree_conjuncts(Node *condition)
{
	List *conjuncts = NIL;
	ListCell *cell;

	if (!is_andclause(condition))
		return make_ands_implicit((Expr *) condition);
	foreach (cell, ((BoolExpr *) condition)->args)
		conjuncts = list_concat(conjuncts, tree_conjuncts(lfirst(cell)));
	return conjuncts;
}

/* Returns how many items a join tree has, and adds its conditions to a list. */
int
tree_collect_conditions(const Query *rows, Node *jointree, List **conditions)
{
	List *members;
	int count = 0;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
		return rt_fetch(((RangeTblRef *) jointree)->rtindex, rows->rtable)->rtekind !=
			   RTE_RESULT;
	members = IsA(jointree, FromExpr) ? ((FromExpr *) jointree)->fromlist
									  : list_make2(((JoinExpr *) jointree)->larg,
												   ((JoinExpr *) jointree)->rarg);
	foreach (cell, members)
		count += tree_collect_conditions(rows, lfirst(cell), conditions);
	*conditions =
		list_concat(*conditions, tree_conjuncts(IsA(jointree, FromExpr)
													? ((FromExpr *) jointree)->quals
													: ((JoinExpr *) jointree)->quals));
	return count;
}

/* The TargetEntries of the select list proper. */
List *
tree_outputs(const Query *query)
{
	List *outputs = NIL;
	ListCell *cell;

	foreach (cell, query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			outputs = lappend(outputs, lfirst(cell));
	}
	return outputs;
}

/* The Vars by which an item reads earlier ones, as with LATERAL. */
List *
tree_item_columns(const RangeTblEntry *rte)
{
	if (rte->rtekind == RTE_SUBQUERY)
		return pull_vars_of_level((Node *) rte->subquery, 1);
	return pull_vars_of_level(
		(Node *) list_make3(rte->functions, rte->values_lists, rte->tablefunc), 0);
}

/* The items of a level that an expression reads, and those that they read in turn. */
Bitmapset *
tree_items_read(const Query *query, Node *expression)
{
	List *columns = pull_vars_of_level(expression, 0);
	Bitmapset *items = NULL;

	for (int i = 0; i < list_length(columns); i++)
	{
		int item = list_nth_node(Var, columns, i)->varno;

		if (!bms_is_member(item, items))
			columns =
				list_concat(columns, tree_item_columns(rt_fetch(item, query->rtable)));
		items = bms_add_member(items, item);
	}
	return items;
}

/*
 * The columns of a table that a query reads anywhere.  As in pull_varattnos(), their
 * numbers are offset by FirstLowInvalidHeapAttributeNumber, and zero is the whole row.
 */
Bitmapset *
tree_columns_read(Query *query, Oid table)
{
	Bitmapset *read = NULL;
	ListCell *level;
	ListCell *cell;

	foreach (level, tree_levels(query))
	{
		foreach (cell, pull_vars_of_level(lfirst(level), 0))
		{
			Var *column = lfirst_node(Var, cell);
			RangeTblEntry *rte =
				rt_fetch(column->varno, lfirst_node(Query, level)->rtable);

			if (rte->rtekind == RTE_RELATION && rte->relid == table)
				read = bms_add_member(read, column->varattno -
												FirstLowInvalidHeapAttributeNumber);
		}
	}
	return read;
}

RangeTblRef *
tree_reference(int index)
{
	RangeTblRef *reference = makeNode(RangeTblRef);

	reference->rtindex = index;
	return reference;
}

RangeTblEntry *
tree_subquery(Query *subquery, const char *alias, bool lateral)
{
	return addRangeTableEntryForSubquery(make_parsestate(NULL), subquery,
										 makeAlias(alias, NIL), lateral, true)
		->p_rte;
}

/* An item that gives one row of no columns, to stand where another was. */
RangeTblEntry *
tree_empty_row(void)
{
	return tree_subquery(plan_make_select(make_parsestate(NULL), NIL, NIL), "empty",
						 false);
}

/* Add an item at the end of a level's FROM clause, and return its index. */
int
tree_add_item(Query *query, RangeTblEntry *rte)
{
	query->rtable = lappend(query->rtable, rte);
	query->jointree->fromlist =
		lappend(query->jointree->fromlist, tree_reference(list_length(query->rtable)));
	return list_length(query->rtable);
}

/* Add a column at the end of the select list.  With no name, it is only for grouping. */
TargetEntry *
tree_add_output(Query *query, Expr *expression, const char *name)
{
	TargetEntry *entry =
		makeTargetEntry(expression, 0, name ? pstrdup(name) : NULL, name == NULL);
	ListCell *cell;

	query->targetList = list_insert_nth(
		query->targetList, list_length(name ? tree_outputs(query) : query->targetList),
		entry);
	foreach (cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resno =
			(AttrNumber) (foreach_current_index(cell) + 1);
	return entry;
}

/* Add one of a level's columns to GROUP BY, and so to every grouping set. */
void
tree_group_by(Query *query, TargetEntry *entry)
{
	SortGroupClause *clause = makeNode(SortGroupClause);

	clause->tleSortGroupRef = assignSortGroupRef(entry, query->targetList);
	get_sort_group_operators(exprType((Node *) entry->expr), true, true, false,
							 &clause->sortop, &clause->eqop, NULL, &clause->hashable);
	query->groupClause = lappend(query->groupClause, clause);
	if (query->groupingSets != NIL)
		query->groupingSets =
			lappend(query->groupingSets,
					makeGroupingSet(GROUPING_SET_SIMPLE,
									list_make1_int((int) clause->tleSortGroupRef), -1));
}

static bool
has_name(List *entries, const char *name)
{
	ListCell *cell;

	foreach (cell, entries)
	{
		const char *taken = lfirst_node(TargetEntry, cell)->resname;

		if (taken != NULL && strcmp(taken, name) == 0)
			return true;
	}
	return strcmp(name, "is_final") == 0 || SystemAttributeByName(name) != NULL;
}

/* A name for a column of a stream's table that none of some TargetEntries has. */
char *
tree_unused_name(List *entries, const char *wanted)
{
	char *name = pstrdup(wanted);

	for (int i = 2; has_name(entries, name); i++)
		name = makeObjectName(wanted, NULL, psprintf("%d", i));
	return name;
}
