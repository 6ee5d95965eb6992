/*
 * forms.c
 *	  Replacing a table form, such as tumble(NULL::orders, 'placed_at', '1 hour'), with
 *	  the query that it stands for.
 *
 * This is done once, at creation.  The names that were text then follow renames.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "compat.h"
#include "function/table.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

/* NULL if the item is no table form. */
Query *
table_form_as_query(const RangeTblEntry *rte)
{
	FuncExpr *call = table_form_call(rte);
	ListCell *cell;

	if (call == NULL)
		return NULL;
	call = castNode(FuncExpr, eval_const_expressions(NULL, (Node *) call));
	foreach (cell, call->args)
	{
		if (!IsA(lfirst(cell), Const))
			query_refuse(
				psprintf("the arguments of the table form of %s() are not constants",
						 get_func_name(call->funcid)),
				"Give constants, or join the table to the generator, as in FROM orders, tumble(placed_at, '1 hour').");
	}
	return table_form_query(call, FORM_FOR_STREAM);
}

/* In a query, or in any view that it reads. */
bool
table_forms_are_used(const Query *query)
{
	ListCell *level;
	ListCell *cell;

	foreach (level, tree_levels(expand_query(query, EXPAND_TO_RUN)))
	{
		foreach (cell, lfirst_node(Query, level)->rtable)
		{
			if (table_form_call(lfirst(cell)) != NULL)
				return true;
		}
	}
	return false;
}
