/*
 * forms.c
 *	  Replacing a table form, such as tumble(NULL::orders, 'placed_at', '1 hour'), with
 *	  the query that it stands for.
 *
 * This is done once, at creation.  The names that were text then follow renames.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "utils/lsyscache.h"

#include "engine/pack.h"
#include "function/table.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

static FuncExpr *
table_form_call(const RangeTblEntry *rte)
{
	FuncExpr *call;

	if (rte->rtekind != RTE_FUNCTION || list_length(rte->functions) != 1 ||
		rte->funcordinality)
		return NULL;
	call = (FuncExpr *) linitial_node(RangeTblFunction, rte->functions)->funcexpr;
	return IsA(call, FuncExpr) && function_is_table_form(call->funcid) ? call : NULL;
}

static Node *
bind_parameters(Node *node, void *context)
{
	ParamListInfo parameters = context;
	const ParamExternData *given;
	Storage storage;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, bind_parameters, context, 0);
	if (node == NULL || !IsA(node, Param))
		return expression_tree_mutator(node, bind_parameters, context);

	given = &parameters->params[((Param *) node)->paramid - 1];
	storage = storage_of(given->ptype);
	return (Node *) makeConst(given->ptype, -1, get_typcollation(given->ptype),
							  storage.length, given->value, given->isnull,
							  storage.by_value);
}

/* NULL if the item is no table form. */
Query *
table_form_as_query(const RangeTblEntry *rte)
{
	FuncExpr *call = table_form_call(rte);
	NullableDatum arguments[FUNC_MAX_ARGS];
	Oid types[MAX_WINDOW_ARGUMENTS];
	ParamListInfo parameters;
	char *source;
	ListCell *cell;

	if (call == NULL)
		return NULL;
	call = castNode(FuncExpr, eval_const_expressions(NULL, (Node *) call));
	foreach (cell, call->args)
	{
		Const *argument = lfirst(cell);

		if (!IsA(argument, Const))
			query_refuse(
				psprintf("the arguments of the table form of %s() are not constants",
						 get_func_name(call->funcid)),
				"Give constants, or join the table to the generator, as in FROM orders, tumble(placed_at, '1 hour').");
		arguments[foreach_current_index(cell)] =
			(NullableDatum){argument->constvalue, argument->constisnull};
	}

	source = table_form_for_stream(call->funcid, exprType(linitial(call->args)),
								   arguments, &parameters);
	for (int i = 0; i < parameters->numParams; i++)
		types[i] = parameters->params[i].ptype;
	return (Query *) bind_parameters((Node *) parse_analyze_fixedparams(
										 linitial(raw_parser(source, RAW_PARSE_DEFAULT)),
										 source, types, parameters->numParams, NULL),
									 parameters);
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
