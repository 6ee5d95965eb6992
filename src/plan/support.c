/*
 * support.c
 *	  The generators' planner support function.
 *
 * Its first job is done by existing: to call it, the planner loads this library,
 * which installs our hook in time for the same query.
 *
 * Its second is to turn a condition on window_start or window_end into one on
 * the rows' time, so that "the last hour" of a big table can use an index and
 * prune partitions.  The planner simplifies the functions in FROM before it looks
 * at WHERE, which is our one chance to add to it without being preloaded.  The
 * added conditions are implied by the given ones, which stay.  They call nothing in
 * the schema "windowing", where the user may have no right to execute functions.
 *
 * Before that, it expands a call that is a shorthand; see shorthand.c.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "nodes/supportnodes.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "plan/match.h"
#include "plan/paths.h"
#include "plan/shorthand.h"
#include "window/epoch.h"

PG_FUNCTION_INFO_V1(windowing_support);
PG_FUNCTION_INFO_V1(windowing_shift);

/* No plan calls windowing.shift(), but the script of release 0.1.0 declares it. */
Datum
windowing_shift(PG_FUNCTION_ARGS)
{
	PG_RETURN_TIMESTAMP(time_clamp(time_add(PG_GETARG_TIMESTAMP(0), PG_GETARG_INT64(1))));
}

static Expr *
make_call(Oid function, Oid type, Expr *first, Expr *second)
{
	return (Expr *) makeFuncExpr(function, type, list_make2(first, second), InvalidOid,
								 InvalidOid, COERCE_EXPLICIT_CALL);
}

/*
 * An expression for "limit + shift" that cannot overflow.  Adding to a timestamptz
 * counts as only stable, so we add to a constant here, which lets the planner prune.
 */
static Expr *
shift_limit(PlannerInfo *root, Expr *limit, Oid type, int64 shift)
{
	bool zoned = type == TIMESTAMPTZOID;
	Interval *interval;

	limit = (Expr *) eval_const_expressions(root, (Node *) limit);
	if (IsA(limit, Const))
	{
		Const *constant = (Const *) limit;

		if (constant->constisnull)
			return limit;
		return time_to_const(
			time_clamp(time_add(DatumGetTimestamp(constant->constvalue), shift)), type);
	}

	/* The sum stops at the first or the last finite time, and no window lies beyond. */
	if (shift > 0)
		limit = make_call(zoned ? F_TIMESTAMPTZ_SMALLER : F_TIMESTAMP_SMALLER, type,
						  limit, time_to_const(END_TIMESTAMP - 1 - shift, type));
	else
		limit = make_call(zoned ? F_TIMESTAMPTZ_LARGER : F_TIMESTAMP_LARGER, type, limit,
						  time_to_const(MIN_TIMESTAMP - shift, type));

	/* With no days or months in the interval, the TimeZone setting does not matter. */
	interval = palloc0(sizeof(Interval));
	interval->time = shift;
	return make_call(zoned ? F_TIMESTAMPTZ_PL_INTERVAL : F_TIMESTAMP_PL_INTERVAL, type,
					 limit,
					 (Expr *) makeConst(INTERVALOID, -1, InvalidOid, sizeof(Interval),
										IntervalPGetDatum(interval), false, false));
}

static Oid
time_family(void)
{
	return lookup_type_cache(TIMESTAMPTZOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
}

/* Add "time <strategy> limit + shift". */
static List *
add_condition(PlannerInfo *root, List *implied, const WindowedQuery *windowed,
			  int strategy, Expr *limit, int64 shift)
{
	Oid type = getBaseType(exprType((Node *) limit));
	Oid operator=
		get_opfamily_member(time_family(), windowed->time_type, type, (int16) strategy);
	Epoch epoch;

	limit = copyObject(limit);
	if (epoch_match(windowed->time, &epoch))
		return lappend(
			implied,
			epoch_compare(&epoch, strategy,
						  (Expr *) eval_const_expressions(root, (Node *) limit), shift));
	if (shift != 0 && type != windowed->start->vartype)
		return implied;
	if (shift != 0)
		limit = shift_limit(root, limit, type, shift);
	return lappend(implied,
				   make_opclause(operator, BOOLOID, false, copyObject(windowed->time),
								 limit, InvalidOid, InvalidOid));
}

static bool
is_fixed(Node *node)
{
	return !contain_vars_of_level(node, 0) && !contain_aggs_of_level(node, 0) &&
		   !checkExprHasSubLink(node) && !contain_volatile_functions(node);
}

/* A row's time is in [start, end), and neither is further from it than "longest". */
static List *
imply(PlannerInfo *root, List *implied, const WindowedQuery *windowed, Node *qual,
	  int64 longest)
{
	OpExpr *op = (OpExpr *) qual;
	ListCell *cell;

	if (is_andclause(qual))
	{
		foreach (cell, ((BoolExpr *) qual)->args)
			implied = imply(root, implied, windowed, lfirst(cell), longest);
		return implied;
	}
	if (!is_opclause(qual) || list_length(op->args) != 2)
		return implied;

	for (int side = 0; side < 2; side++)
	{
		Node *bound = list_nth(op->args, side);
		Expr *limit = list_nth(op->args, 1 - side);
		bool is_start = equal(bound, windowed->start);
		int strategy;

		if (!(is_start || equal(bound, windowed->end)) || !is_fixed((Node *) limit))
			continue;
		strategy = get_op_opfamily_strategy(
			side == 0 ? op->opno : get_commutator(op->opno), time_family());

		/* Across time zones, comparisons need not be transitive. */
		if (strategy == InvalidStrategy ||
			(getBaseType(exprType((Node *) limit)) == TIMESTAMPTZOID &&
			 windowed->time_type != TIMESTAMPTZOID))
			continue;
		if (strategy >= BTEqualStrategyNumber && (is_start || longest >= 0))
			implied = add_condition(root, implied, windowed, BTGreaterEqualStrategyNumber,
									limit, is_start ? 0 : -longest);
		if (strategy <= BTEqualStrategyNumber && (!is_start || longest >= 0))
			implied = add_condition(root, implied, windowed, BTLessStrategyNumber, limit,
									is_start ? longest : 0);
	}
	return implied;
}

/* The range table index of the only call in FROM to a function, or zero. */
static Index
find_call(const Query *query, Oid function)
{
	Index found = 0;

	for (int i = 0; i < list_length(query->rtable); i++)
	{
		RangeTblEntry *rte = list_nth_node(RangeTblEntry, query->rtable, i);
		FuncExpr *call = generator_call(rte);

		if (rte->rtekind == RTE_FUNCTION && call == NULL &&
			(list_length(rte->functions) > 1 || rte->funcordinality))
			return 0;
		if (call == NULL || call->funcid != function)
			continue;
		if (found != 0)
			return 0;
		found = i + 1;
	}
	return found;
}

/* "function" is the one in the range table, which may be a shorthand for the call's. */
static void
narrow_scan(PlannerInfo *root, Oid function, const FuncExpr *call)
{
	Query *query = root->parse;
	Node *where = query->jointree->quals;
	Node *having = query->groupingSets ? NULL : query->havingQual;
	WindowedQuery windowed;
	Index generator;
	Epoch epoch;
	List *implied;
	ListCell *cell;

	/* Once the planner has made lists of the conditions, it is too late. */
	if ((where == NULL && having == NULL) || (where && IsA(where, List)) ||
		(having && IsA(having, List)) || query->hasTargetSRFs ||
		query->commandType != CMD_SELECT)
		return;

	generator = find_call(query, function);
	if (!list_member_int(inner_join_members((Node *) query->jointree), (int) generator))
		return;
	match_generator(&windowed, generator, call);
	if (!windowed.kind->on_grid ||
		!IsA(epoch_match(windowed.time, &epoch) ? epoch.count : windowed.time, Var))
		return;

	implied = imply(root, NIL, &windowed, where, match_longest(&windowed));
	implied = imply(root, implied, &windowed, flatten_group_exprs(NULL, query, having),
					match_longest(&windowed));
	foreach (cell, implied)
	{
		List *given = make_ands_implicit((Expr *) query->jointree->quals);

		query->jointree->quals = (Node *) make_ands_explicit(
			list_append_unique(list_copy(given), lfirst(cell)));
	}
}

Datum
windowing_support(PG_FUNCTION_ARGS)
{
	SupportRequestSimplify *request = (SupportRequestSimplify *) PG_GETARG_POINTER(0);
	PlannerInfo *root;
	FuncExpr *expanded;

	if (!IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(NULL);
	root = request->root;
	expanded = shorthand_expand(root, request->fcall);

	/* Outside the planner proper there is no query, or only a dummy. */
	if (enable_panes && root != NULL && root->parse != NULL &&
		root->parse->jointree != NULL)
		narrow_scan(root, request->fcall->funcid, expanded ? expanded : request->fcall);
	PG_RETURN_POINTER(expanded);
}
