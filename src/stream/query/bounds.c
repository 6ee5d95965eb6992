/*
 * bounds.c
 *	  Whether an expression of a bound, such as window_start::date, tells windows apart.
 *
 * That depends on the windows, and on the rules of a zone.  Days in London have different
 * dates in London, and yet on one day in spring two of them have the same date in UTC.
 * So we try the expression, which must give a greater value for each later window.  A few
 * thousand windows in a row show if it rounds, every half hour of two years shows if it
 * follows a clock that is put back, and every year of a century shows if it comes round.
 *
 * That takes some milliseconds, and so is done only at creation.
 */
#include "postgres.h"

#include "access/transam.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteManip.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "engine/pack.h"
#include "stream/base/guard.h"
#include "stream/query/bounds.h"

#define USECS_PER_YEAR (366 * USECS_PER_DAY)

typedef struct Trial
{
	Node *expression;
	const WindowSpec *grid;
	bool is_end;
	ExprState *compiled;
	ExprContext *context;
	bool rises;
} Trial;

static bool
is_user_defined(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

/* Returns true at whatever could behave otherwise at a time that is not tried. */
static bool
find_column(Node *node, void *context)
{
	Var **found = context;

	if (node == NULL || IsA(node, Const))
		return false;
	if (IsA(node, Var))
	{
		bool is_second = *found != NULL && !equal(*found, node);

		*found = (Var *) node;
		return is_second;
	}
	if (!IsA(node, FuncExpr) && !IsA(node, OpExpr) && !IsA(node, RelabelType) &&
		!IsA(node, CoerceViaIO))
		return true;
	return expression_returns_set(node) ||
		   check_functions_in_node(node, is_user_defined, NULL) ||
		   expression_tree_walker(node, find_column, context);
}

/*
 * The one column of an expression that is all built-in functions and constants; or NULL.
 */
Var *
bound_within(Node *expression)
{
	Var *found = NULL;

	return find_column(expression, &found) ? NULL : found;
}

static Node *
read_case_value(Node *node, void *context)
{
	CaseTestExpr *value;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_case_value, context);
	value = makeNode(CaseTestExpr);
	value->typeId = exprType(node);
	value->typeMod = -1;
	return (Node *) value;
}

/* The bound of the first window that holds a time. */
static Timestamp
bound_at(const Trial *trial, Timestamp time)
{
	WindowCursor cursor;

	if (trial->grid == NULL)
		return time;
	trial->grid->kind->seek(trial->grid, time, &cursor);
	return trial->is_end ? cursor.window.end : cursor.window.start;
}

/* Try the windows at some times that are evenly spaced, from the year 2000 on. */
static void
try_times(Trial *trial, int64 spacing, int count)
{
	TypeCacheEntry *type =
		lookup_type_cache(exprType(trial->expression), TYPECACHE_CMP_PROC_FINFO);
	MemoryContext caller = MemoryContextSwitchTo(trial->context->ecxt_per_tuple_memory);
	Timestamp last_bound = DT_NOBEGIN;
	Datum last = (Datum) 0;

	trial->rises &= OidIsValid(type->cmp_proc_finfo.fn_oid);
	for (int i = 0; trial->rises && i < count && i * spacing <= 100 * USECS_PER_YEAR; i++)
	{
		Timestamp bound = bound_at(trial, i * spacing);
		Datum value;
		bool isnull;

		CHECK_FOR_INTERRUPTS();
		if (bound == last_bound)
			continue;
		trial->context->caseValue_datum = TimestampGetDatum(bound);
		value = ExecEvalExpr(trial->compiled, trial->context, &isnull);
		trial->rises =
			!isnull &&
			(i == 0 || DatumGetInt32(FunctionCall2Coll(&type->cmp_proc_finfo,
													   exprCollation(trial->expression),
													   last, value)) < 0);
		last = isnull ? last : datumCopy(value, type->typbyval, type->typlen);
		last_bound = bound;
	}
	MemoryContextSwitchTo(caller);
	ResetExprContext(trial->context);
}

static void
run_trial(void *arg)
{
	Trial *trial = arg;

	trial->compiled = ExecInitExpr(
		expression_planner((Expr *) read_case_value(trial->expression, NULL)), NULL);
	trial->context = CreateStandaloneExprContext();
	trial->context->caseValue_isNull = false;
	try_times(trial, trial->grid ? period_shortest(trial->grid->slide) : 1, 4000);
	try_times(trial, USECS_PER_HOUR / 2, 2 * 366 * 48);
}

static void
try_century(void *trial)
{
	try_times(trial, USECS_PER_YEAR, 100);
}

/*
 * The expression must be one that bound_within() takes.  "grid" is NULL if windows can
 * begin or end at any time.
 */
bool
bound_tells_apart(Node *expression, const WindowSpec *grid, bool is_end)
{
	Trial trial = {expression, grid, is_end, .rises = true};

	if (IsA(expression, Var))
		return true;
	if (guard_call(run_trial, &trial, BLAME_ROW) != NULL)
		return false;

	/* An epoch that outgrows its integer gives an error, and so no wrong row. */
	(void) guard_call(try_century, &trial, BLAME_ROW);
	return trial.rises;
}
