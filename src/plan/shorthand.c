/*
 * shorthand.c
 *	  Overloads that stand for a call to another.
 *
 * An overload that takes an integer time or a window_origin is a shorthand, and never
 * runs.  When the call is simplified, for a plan or for a stream, it becomes one to the
 * overload that takes a time and a wall time, so nothing further on knows of it:
 *
 *		tumble(ts, size, zone, origin, unit => 'ms')
 *		tumble(window_time(ts, 'ms'), size, zone, window_wall_time(origin, zone))
 *
 * That evaluates the zone twice, unless the origin is a constant wall time.
 *
 * Shorthands order their parameters in several ways, for reasons that the SQL script
 * gives, so we go by the parameters' names.
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "catalog/pg_proc.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "engine/aggregate.h"
#include "function/origin.h"
#include "function/table.h"
#include "plan/shorthand.h"
#include "window/call.h"
#include "window/epoch.h"

PG_FUNCTION_INFO_V1(windowing_shorthand);

/* A shorthand's arguments.  Those that it does not have are NULL. */
typedef struct Arguments
{
	List *positional; /* at first just the time or table, and the lengths */
	Expr *zone;
	Expr *origin;
	Expr *unit;
	Expr *last;				  /* the slide of window_series() */
	Oid types[FUNC_MAX_ARGS]; /* of the positional ones, as declared */
} Arguments;

Datum
windowing_shorthand(PG_FUNCTION_ARGS)
{
	elog(ERROR, "call to %s() was not simplified", get_func_name(fcinfo->flinfo->fn_oid));
}

/* With no value, the argument is a NULL. */
static void
append_argument(Arguments *arguments, Node *value, Oid type)
{
	if (value == NULL)
		value = (Node *) makeNullConst(type, -1, get_typcollation(type));
	arguments->types[list_length(arguments->positional)] = type;
	arguments->positional = lappend(arguments->positional, value);
}

static void
sort_arguments(const FuncExpr *call, bool is_series, Arguments *arguments)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(call->funcid));
	Oid *types;
	char **names;
	char *modes;
	ListCell *cell;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", call->funcid);
	(void) get_func_arg_info(tuple, &types, &names, &modes);
	ReleaseSysCache(tuple);

	append_argument(arguments, linitial(call->args), types[0]);
	for_each_from (cell, call->args, 1)
	{
		const char *name = names[foreach_current_index(cell)];

		if (strcmp(name, "timezone") == 0)
			arguments->zone = lfirst(cell);
		else if (strcmp(name, "origin") == 0)
			arguments->origin = lfirst(cell);
		else if (strcmp(name, "unit") == 0)
			arguments->unit = lfirst(cell);
		else if (strcmp(name, "misplaced_unit") == 0)
			epoch_report_no_unit(window_kind_lookup(get_func_name(call->funcid)));
		else if (is_series && strcmp(name, "slide") == 0)
			arguments->last = lfirst(cell);
		else
			append_argument(arguments, lfirst(cell), types[foreach_current_index(cell)]);
	}
}

/* Take a value of one of our types as the built-in type whose form it shares. */
static Expr *
relabel(Expr *value, Oid type, Oid collation)
{
	return (Expr *) applyRelabelType((Node *) value, type, -1, collation,
									 COERCE_IMPLICIT_CAST, -1, false);
}

/* A window_epoch as a bigint.  Our casts give way to their built-in twins. */
static Expr *
as_bigint(Expr *count)
{
	FuncExpr *cast = (FuncExpr *) count;
	FmgrInfo function = {0};

	if (IsA(count, FuncExpr))
		fmgr_info(cast->funcid, &function);
	if (function.fn_addr != int28 && function.fn_addr != int48)
		return relabel(count, INT8OID, InvalidOid);
	return (Expr *) makeFuncExpr(function.fn_addr == int28 ? F_INT8_INT2 : F_INT8_INT4,
								 INT8OID, cast->args, InvalidOid, InvalidOid,
								 COERCE_IMPLICIT_CAST);
}

static Expr *
convert_time(Oid function, Expr *count, Expr *unit)
{
	unit = relabel(unit, TEXTOID, DEFAULT_COLLATION_OID);

	/* Report a bad unit even if there are no rows. */
	if (IsA(unit, Const) && ((Const *) unit)->constisnull)
		epoch_report_no_unit(window_kind_lookup(get_func_name(function)));
	if (IsA(unit, Const))
		(void) epoch_unit_lookup(((Const *) unit)->constvalue);
	return epoch_make_time(function, as_bigint(count), unit);
}

/*
 * The call that a shorthand stands for, or NULL if the function is none.  The arguments
 * must be simplified and in order, as they then are in the result.  "root" may be NULL.
 */
FuncExpr *
shorthand_expand(PlannerInfo *root, const FuncExpr *call)
{
	Arguments arguments = {NIL};
	const char *name;
	bool is_series;
	FuncExpr *expanded;

	if (!call_has_address(call->funcid, windowing_shorthand) &&
		!call_has_address(call->funcid, windowing_table_shorthand))
		return NULL;

	/* The executor will see only the other overload. */
	if (root != NULL)
		function_check_execute(call->funcid, OBJECT_FUNCTION);

	name = get_func_name(call->funcid);
	is_series = strcmp(name, "window_series") == 0;
	sort_arguments(call, is_series, &arguments);
	if (arguments.unit != NULL)
	{
		arguments.types[0] = TIMESTAMPTZOID;
		linitial(arguments.positional) = eval_const_expressions(
			root, (Node *) convert_time(call->funcid, linitial(arguments.positional),
										arguments.unit));
	}
	if (arguments.origin != NULL)
	{
		Expr *origin = arguments.origin;

		append_argument(&arguments, (Node *) arguments.zone, TEXTOID);
		if (getBaseType(exprType((Node *) origin)) != TIMESTAMPOID)
			origin =
				origin_make_wall_time(call->funcid, origin, llast(arguments.positional));
		append_argument(&arguments, eval_const_expressions(root, (Node *) origin),
						TIMESTAMPOID);
	}
	if (is_series)
		append_argument(&arguments, (Node *) arguments.last, INTERVALOID);

	expanded = makeNode(FuncExpr);
	*expanded = *call;
	expanded->args = arguments.positional;
	expanded->funcid = call_find_sibling(call->funcid, name, list_length(expanded->args),
										 arguments.types);
	return expanded;
}
