/*
 * repeatable.c
 *	  Whether a query gives the same answer for the same rows at any time.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/query/repeatable.h"
#include "stream/query/tree.h"

bool
expression_is_now(const Node *node)
{
	if (IsA(node, FuncExpr))
	{
		Oid function = ((FuncExpr *) node)->funcid;

		return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
			   function == F_STATEMENT_TIMESTAMP || function == F_CLOCK_TIMESTAMP;
	}
	return IsA(node, SQLValueFunction) &&
		   ((SQLValueFunction *) node)->type == TIMESTAMPTZOID;
}

static bool
is_volatile(Oid function, void *name)
{
	if (func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;
	*(char **) name = get_func_name(function);
	return true;
}

static bool
check_node(Node *node, void *context)
{
	char *name;

	if (node == NULL)
		return false;
	if (expression_is_now(node) ||
		(IsA(node, SQLValueFunction) && ((SQLValueFunction *) node)->type != NAMEOID) ||
		(IsA(node, FuncExpr) && (((FuncExpr *) node)->funcid == F_AGE_TIMESTAMPTZ ||
								 ((FuncExpr *) node)->funcid == F_AGE_TIMESTAMP)))
		query_refuse(
			"it reads now() or the like other than as the generator's time",
			"Filter on the current time in a view over the stream's table, or use the options since and retention.");
	if (check_functions_in_node(node, is_volatile, &name))
		query_refuse(
			psprintf("it calls the volatile function %s()", name),
			"Store the value in a column of the source, or declare the function STABLE or IMMUTABLE if it is.");
	if (IsA(node, TableSampleClause))
		query_refuse("it uses TABLESAMPLE",
					 "Sample with a condition on a hash of the primary key.");
	if (!IsA(node, Query))
		return expression_tree_walker(node, check_node, context);

	if (((Query *) node)->rowMarks != NIL)
		query_refuse("it uses FOR UPDATE or FOR SHARE, which would block writers",
					 "Leave that out. A step reads all its tables with one snapshot.");
	return query_tree_walker((Query *) node, check_node, context, 0);
}

/* Refuse whatever in an expanded query could give another answer later. */
void
repeatable_check(Query *query)
{
	(void) check_node((Node *) query, NULL);
}

/* A step fixes the settings that PostgreSQL's own stable functions go by. */
static bool
may_read_other_data(Oid function, void *context)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE &&
		   (function >= FirstNormalObjectId || function == F_CURRENT_SETTING_TEXT ||
			function == F_CURRENT_SETTING_TEXT_BOOL);
}

static bool
reads_other_data(Node *node, void *context)
{
	if (node != NULL && IsA(node, Query))
		return query_tree_walker((Query *) node, reads_other_data, context, 0);
	return node != NULL && (check_functions_in_node(node, may_read_other_data, context) ||
							expression_tree_walker(node, reads_other_data, context));
}

/* Is there a function that may go by a table or a setting, whose changes we never see? */
bool
repeatable_reads_other_data(Node *node)
{
	return reads_other_data(node, NULL);
}
