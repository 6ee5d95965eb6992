/*
 * bind.c
 *	  Moving a level's expressions to the select list of an inner stream.
 *
 * Each is replaced with a Var that reads the inner stream's table.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "stream/query/bind.h"
#include "stream/query/tree.h"

static bool
is_value_of_row(Node *expression)
{
	return contain_var_clause(expression) && !checkExprHasSubLink(expression) &&
		   !tree_reads_outer_level(expression) && !contain_agg_clause(expression) &&
		   !contain_window_function(expression) && !expression_returns_set(expression) &&
		   get_typtype(exprType(expression)) != TYPTYPE_PSEUDO;
}

/* The expressions that a level computes for every row that passes its WHERE. */
List *
bind_find_computed(const Query *query)
{
	List *candidates = tree_groups(query) ? get_sortgrouplist_exprs(query->groupClause,
																	query->targetList)
										  : get_tlist_exprs(query->targetList, true);
	List *computed = NIL;
	ListCell *cell;

	foreach (cell, candidates)
	{
		if (is_value_of_row(lfirst(cell)))
			computed = lappend(computed, lfirst(cell));
	}
	return computed;
}

static Node *bind_expression(Binding *binding, Node *expression);

/* No table can have a subquery's whole row as a column, so it is made again. */
static Node *
bind_anonymous_row(Binding *binding, const Var *whole)
{
	RowExpr *row = makeNode(RowExpr);
	ListCell *cell;

	expandRTE(rt_fetch(whole->varno, binding->inner->rtable), whole->varno,
			  (int) whole->varlevelsup, VAR_RETURNING_DEFAULT, -1, false, &row->colnames,
			  &row->args);
	foreach (cell, row->args)
		lfirst(cell) = bind_expression(binding, lfirst(cell));
	row->row_typeid = RECORDOID;
	return (Node *) row;
}

/* A Var for an expression, which is given a column of the inner stream if it has none. */
static Node *
bind_expression(Binding *binding, Node *expression)
{
	Query *inner = binding->inner;
	Var *column = (Var *) expression;
	TargetEntry *entry;

	if (IsA(column, Var) && column->varattno == InvalidAttrNumber &&
		column->vartype == RECORDOID)
		return bind_anonymous_row(binding, column);

	expression = copyObject(expression);
	IncrementVarSublevelsUp(expression, -(int) binding->depth, (int) binding->depth);
	entry = tlist_member((Expr *) expression, inner->targetList);
	if (entry == NULL)
		entry =
			tree_add_output(inner, (Expr *) expression,
							psprintf("column_%d", list_length(inner->targetList) + 1));
	column = makeVarFromTargetEntry(binding->item, entry);
	column->varlevelsup = binding->depth;
	return (Node *) column;
}

static bool
is_moved(const Binding *binding, Node *node)
{
	if (IsA(node, Aggref))
		return binding->has_aggregates &&
			   ((Aggref *) node)->agglevelsup == binding->depth;
	if (IsA(node, GroupingFunc))
		return binding->has_aggregates &&
			   ((GroupingFunc *) node)->agglevelsup == binding->depth;
	if (IsA(node, Var))
		return ((Var *) node)->varlevelsup == binding->depth;
	return binding->depth == 0 && list_member(binding->whole, node);
}

/* Returns a copy of an expression that reads the inner stream in place of all items. */
Node *
bind_columns(Node *node, void *binding)
{
	if (node == NULL)
		return NULL;
	if (is_moved(binding, node))
		return bind_expression(binding, node);
	if (!IsA(node, Query))
		return expression_tree_mutator(node, bind_columns, binding);
	((Binding *) binding)->depth++;
	node = (Node *) query_tree_mutator((Query *) node, bind_columns, binding, 0);
	((Binding *) binding)->depth--;
	return node;
}

static Node *
bind_column(Var *column, replace_rte_variables_context *context)
{
	Binding *binding = context->callback_arg;

	binding->depth = column->varlevelsup;
	return bind_expression(binding, (Node *) column);
}

/* Have all of a level read the inner stream in place of just one item. */
void
bind_item(Query *query, int item, Binding *binding)
{
	*query = *(Query *) replace_rte_variables((Node *) query, item, 0, bind_column,
											  binding, NULL);
}
