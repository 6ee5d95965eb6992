/*
 * fallible.c
 *	  Whether computing something for a row can raise an error.
 *
 * What cannot fail may be computed for rows that the query goes on to remove,
 * which is quicker than finding those rows first.  Anything that we do not know
 * to be safe is taken to fail.  Running out of memory does not count.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_language_d.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "engine/general.h"
#include "engine/holistic.h"
#include "engine/kernel.h"
#include "plan/fallible.h"

/* How many digits a numeric can have before the point, with a precision and without. */
#define MAX_DECLARED_DIGITS 2000
#define MAX_NUMERIC_DIGITS 131072

static bool
is_number(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == FLOAT4OID ||
		   type == FLOAT8OID || type == NUMERICOID;
}

static bool
is_quantity(Oid type)
{
	return is_number(type) || type == BOOLOID || type == INTERVALOID || type == DATEOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID;
}

/* Is this a built-in C function that only computes with numbers and times? */
static bool
is_arithmetic(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	Form_pg_proc form;
	bool result;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	form = (Form_pg_proc) GETSTRUCT(tuple);
	result = function < FirstGenbkiObjectId && form->prolang == INTERNALlanguageId &&
			 form->provolatile == PROVOLATILE_IMMUTABLE && is_quantity(form->prorettype);
	for (int i = 0; i < form->pronargs; i++)
		result &= is_quantity(form->proargtypes.values[i]);
	ReleaseSysCache(tuple);
	return result;
}

static bool
function_can_fail(Oid function, void *spares_arithmetic)
{
	switch (function)
	{
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
			return false;
		default:
			break;
	}

	/* A leakproof function raises no error that depends on its arguments. */
	return !get_func_leakproof(function) &&
		   !(*(bool *) spares_arithmetic && is_arithmetic(function));
}

static bool
parses_number(const CoerceViaIO *cast)
{
	Oid source = exprType((Node *) cast->arg);

	return is_number(cast->resulttype) && (source == TEXTOID || source == VARCHAROID);
}

/*
 * At most how many digits come before the point, in sums and products of integers
 * and of numeric columns with a declared precision.  Anything else has no limit.
 */
static int
most_digits(Node *node)
{
	Oid function = InvalidOid;
	List *arguments = NIL;

	check_stack_depth();
	if (IsA(node, Var) && exprType(node) == NUMERICOID && exprTypmod(node) >= 0)
		return MAX_DECLARED_DIGITS;
	if (IsA(node, FuncExpr))
	{
		function = ((FuncExpr *) node)->funcid;
		arguments = ((FuncExpr *) node)->args;
	}
	else if (IsA(node, OpExpr))
	{
		function = get_opcode(((OpExpr *) node)->opno);
		arguments = ((OpExpr *) node)->args;
	}

	if (function == F_NUMERIC_INT2 || function == F_NUMERIC_INT4 ||
		function == F_NUMERIC_INT8)
		return expressions_can_fail(arguments) ? MAX_NUMERIC_DIGITS : MAX_DECLARED_DIGITS;
	if (function == F_NUMERIC_ADD || function == F_NUMERIC_SUB ||
		function == F_NUMERIC_MUL)
	{
		int digits = most_digits(linitial(arguments)) + most_digits(lsecond(arguments));

		return Min(digits, MAX_NUMERIC_DIGITS);
	}
	return MAX_NUMERIC_DIGITS;
}

/* The context points to a bool, which says whether to overlook errors in arithmetic. */
static bool
can_fail_walker(Node *node, void *spares_arithmetic)
{
	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Var:
		case T_PlaceHolderVar:
		case T_Const:
		case T_CaseTestExpr:
			return false;
		case T_Param:
			/* It may stand for a subquery, which runs when its value is first read. */
			return ((Param *) node)->paramkind == PARAM_EXEC;
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
			if (most_digits(node) < MAX_NUMERIC_DIGITS)
				return false;
			if (check_functions_in_node(node, function_can_fail, spares_arithmetic))
				return true;
			break;
		case T_CoerceViaIO:
			if (!*(bool *) spares_arithmetic || !parses_number((CoerceViaIO *) node))
				return true;
			break;
		case T_List:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_NullTest:
		case T_CaseExpr:
		case T_CoalesceExpr:
		case T_RelabelType:
		case T_RowExpr:
		case T_FieldSelect:
			break;
		default:
			return true;
	}
	return expression_tree_walker(node, can_fail_walker, spares_arithmetic);
}

bool
expressions_can_fail(List *expressions)
{
	return can_fail_walker((Node *) expressions, &(bool){false});
}

/*
 * Can only arithmetic and the parsing of numbers fail?  Those hold no lock, pin or
 * cache entry as they do, so their errors can be caught without a subtransaction.
 */
bool
errors_can_be_deferred(List *expressions)
{
	return !can_fail_walker((Node *) expressions, &(bool){true});
}

static bool
transition_can_fail(const Aggref *aggref)
{
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid function = form->aggtransfn;
	bool is_built_in_extreme =
		OidIsValid(form->aggsortop) && aggref->aggfnoid < FirstGenbkiObjectId;

	ReleaseSysCache(tuple);
	switch (function)
	{
		case F_INT2_ACCUM:
		case F_INT4_ACCUM:
		case F_INT8_ACCUM:
		case F_NUMERIC_ACCUM:
		case F_NUMERIC_AVG_ACCUM:
		case F_ARRAY_AGG_TRANSFN:
		case F_STRING_AGG_TRANSFN:
			return false;
		default:
			break;
	}

	/* Kernels, bags and our own aggregates fail only when they are finished. */
	return !is_built_in_extreme && kernel_lookup(aggref->aggfnoid) == NULL &&
		   !holistic_supports(aggref) &&
		   get_func_namespace(function) != get_namespace_oid("windowing", false);
}

/* Can adding a row to one of these aggregates fail, once its inputs are computed? */
bool
transitions_can_fail(List *aggrefs)
{
	ListCell *cell;

	foreach (cell, aggrefs)
	{
		if (transition_can_fail(lfirst_node(Aggref, cell)))
			return true;
	}
	return false;
}
