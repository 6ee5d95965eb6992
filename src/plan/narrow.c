/*
 * narrow.c
 *	  Turning a condition on window_start or window_end into one on the rows' time.
 *
 * So "the last hour" of a big table can use an index, and prune partitions.  The added
 * conditions are implied by the given ones, which stay.  They call nothing in the schema
 * "windowing", where the user may have no right to execute functions.
 *
 * The planner simplifies a function in FROM twice.  By the second time it has merged
 * views and subqueries into the query, and has made a list of each WHERE and ON, but has
 * not yet looked into those.  That is when we add to them.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/prep.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "plan/match.h"
#include "plan/narrow.h"
#include "window/epoch.h"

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
	Oid comparison =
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
				   make_opclause(comparison, BOOLOID, false, copyObject(windowed->time),
								 limit, InvalidOid, InvalidOid));
}

static bool
is_fixed(Node *node)
{
	return !contain_vars_of_level(node, 0) && !contain_aggs_of_level(node, 0) &&
		   !contain_subplans(node) && !contain_volatile_functions(node);
}

/*
 * A table form gives a timestamp bound as "bound AT TIME ZONE INTERVAL '0'".  If that is
 * what is compared, take the bare bound, and convert the limit instead.
 */
static void
undo_utc(Node **bound, Expr **limit)
{
	const FuncExpr *call = (FuncExpr *) *bound;
	Const *zone = IsA(call, FuncExpr) && call->funcid == F_TIMEZONE_INTERVAL_TIMESTAMP
					  ? linitial(call->args)
					  : NULL;

	if (zone == NULL || !IsA(zone, Const) || zone->constisnull ||
		exprType((Node *) *limit) != TIMESTAMPTZOID ||
		memcmp(DatumGetIntervalP(zone->constvalue), &(Interval){0}, sizeof(Interval)) !=
			0)
		return;
	*bound = lsecond(call->args);
	*limit =
		make_call(F_TIMEZONE_INTERVAL_TIMESTAMPTZ, TIMESTAMPOID, (Expr *) zone, *limit);
}

/* A row's time is in [start, end), and neither is further from it than "longest". */
static List *
imply(PlannerInfo *root, List *implied, const WindowedQuery *windowed, Node *qual,
	  int64 longest)
{
	OpExpr *op = (OpExpr *) qual;
	ListCell *cell;

	if (IsA(qual, List))
	{
		foreach (cell, (List *) qual)
			implied = imply(root, implied, windowed, lfirst(cell), longest);
		return implied;
	}
	if (!is_opclause(qual) || list_length(op->args) != 2)
		return implied;

	for (int side = 0; side < 2; side++)
	{
		Node *bound = list_nth(op->args, side);
		Expr *limit = list_nth(op->args, 1 - side);
		bool is_start;
		int strategy;

		undo_utc(&bound, &limit);
		is_start = equal(bound, windowed->start);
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

/* Add to a list of conditions, of WHERE or of an inner join's ON, what some imply. */
static void
narrow_quals(PlannerInfo *root, const WindowedQuery *windowed, Node **quals, Node *given)
{
	ListCell *cell;

	if (given == NULL || !IsA(given, List) || (*quals != NULL && !IsA(*quals, List)))
		return;
	foreach (cell, imply(root, NIL, windowed, given, match_longest(windowed)))
		*quals = (Node *) list_append_unique(list_copy((List *) *quals),
											 eval_const_expressions(root, lfirst(cell)));
}

/*
 * Does a part of the join tree have both the table and the generator, with no outer join
 * that could make the bounds NULL?
 */
static bool
joins_both(Node *jointree, const WindowedQuery *windowed, const Var *time)
{
	return list_member_int(inner_join_members(jointree), (int) windowed->generator) &&
		   bms_is_member(time->varno, get_relids_in_jointree(jointree, false, false));
}

static void
narrow_jointree(PlannerInfo *root, const WindowedQuery *windowed, const Var *time,
				Node *jointree)
{
	FromExpr *from = IsA(jointree, FromExpr) ? (FromExpr *) jointree : NULL;
	JoinExpr *join = IsA(jointree, JoinExpr) ? (JoinExpr *) jointree : NULL;
	Node **quals = from									  ? &from->quals
				   : join && join->jointype == JOIN_INNER ? &join->quals
														  : NULL;
	ListCell *cell;

	check_stack_depth();
	if (quals != NULL && joins_both(jointree, windowed, time))
		narrow_quals(root, windowed, quals, *quals);
	foreach (cell, from	  ? from->fromlist
				   : join ? list_make2(join->larg, join->rarg)
						  : NIL)
		narrow_jointree(root, windowed, time, lfirst(cell));
}

static void
narrow_generator(PlannerInfo *root, Index generator, const FuncExpr *given)
{
	Query *query = root->parse;
	FuncExpr call = *given;
	WindowedQuery windowed;
	Epoch epoch;
	Var *time;

	/* Such a call has been through the planner already, and gives no constant bounds. */
	if (contain_subplans((Node *) call.args))
		return;
	call.args = (List *) eval_const_expressions(
		root, flatten_join_alias_vars(root, query, (Node *) call.args));
	match_generator(&windowed, generator, &call);
	time = (Var *) (epoch_match(windowed.time, &epoch) ? epoch.count : windowed.time);
	if (!windowed.kind->on_grid || !IsA(time, Var) || time->varlevelsup > 0)
		return;

	narrow_jointree(root, &windowed, time, (Node *) query->jointree);
	if (query->groupingSets == NIL &&
		joins_both((Node *) query->jointree, &windowed, time))
		narrow_quals(root, &windowed, &query->jointree->quals,
					 flatten_group_exprs(root, query, query->havingQual));
}

/* Has the planner got as far as making lists of the conditions? */
static bool
has_listed_quals(Node *node, void *context)
{
	Node *quals = node == NULL			? NULL
				  : IsA(node, FromExpr) ? ((FromExpr *) node)->quals
				  : IsA(node, JoinExpr) ? ((JoinExpr *) node)->quals
										: NULL;

	return (quals != NULL && IsA(quals, List)) ||
		   expression_tree_walker(node, has_listed_quals, context);
}

/*
 * Add the implied conditions for each call in FROM to this generator.  This does nothing
 * the first time that the planner simplifies the call.
 */
void
narrow_scans(PlannerInfo *root, Oid function)
{
	const Query *query = root->parse;
	ListCell *cell;

	if (!has_listed_quals((Node *) query->jointree, NULL) &&
		(query->havingQual == NULL || !IsA(query->havingQual, List)))
		return;
	foreach (cell, query->rtable)
	{
		const FuncExpr *call = generator_call(lfirst(cell));

		if (call != NULL && call->funcid == function)
			narrow_generator(root, foreach_current_index(cell) + 1, call);
	}
}
