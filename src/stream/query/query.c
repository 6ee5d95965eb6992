/*
 * query.c
 *	  A plain query, checked and taken apart.
 *
 * This runs at creation, where it finds out if a query is plain, and again for every
 * step, which is cheap and leaves no cache to go stale.  What no stream could keep
 * current is refused with an error.  What only takes a composite stream is declined.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"

#include "engine/aggregate.h"
#include "stream/query/bounds.h"
#include "stream/query/expand.h"
#include "stream/query/flatten.h"
#include "stream/query/links.h"
#include "stream/query/outputs.h"
#include "stream/query/query.h"
#include "stream/query/repeatable.h"
#include "stream/query/sets.h"
#include "stream/query/tree.h"
#include "window/epoch.h"

/* Users are shown these only where no composite stream will do either. */
static const Refusal not_one_grouping = {
	"session() or sliding() is used other than in a grouped SELECT of its own",
	"Group by window_start and window_end in a subquery that reads nothing from outside it, and do the rest around that. To have each row with its session, use session(NULL::events, 'ts', '30 minutes', partition_by => '{user_id}')."};
static const Refusal two_generators = {
	"it gives one row to two window generators",
	"Group by the first generator's windows in a subquery, and give the second one a bound of that."};
static const Refusal nullable_generator = {
	"its generator is on the nullable side of an outer join",
	"Join the generator with a comma or CROSS JOIN. Fill gaps in a view, with window_series()."};
static const Refusal mixed_condition = {
	"a condition or a join mixes a window's bounds with columns of the rows",
	"Move the condition to a FILTER clause of each aggregate, or group in a subquery and join to that."};
static const Refusal anonymous_row = {
	"it groups by an anonymous row, or an aggregate returns one",
	"Cast the row to a composite type, or take its fields one by one."};

typedef struct Analysis
{
	StreamQuery *result;
	QueryRole role;
	bool is_new; /* if not, what takes long to check is known to hold */
} Analysis;

/* The first subquery that could be flattened to bring a generator nearer; or zero. */
static int
find_windowed_rows(const Query *query)
{
	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		if (flatten_can_pull_up(query, i) &&
			tree_has_generator(rt_fetch(i, query->rtable)->subquery))
			return i;
	}
	return 0;
}

static const Refusal *
find_generator(StreamQuery *result)
{
	Query *query = result->query;
	WindowedQuery *windowed = &result->windowed;
	bool was_nested = tree_generators(query) == NIL;
	RangeTblFunction *function;
	List *generators;
	int item;

	while ((generators = tree_generators(query)) == NIL &&
		   (item = find_windowed_rows(query)) != 0)
		flatten_pull_up(query, item);
	if (list_length(generators) != 1)
		return generators == NIL ? &not_one_grouping : &two_generators;
	item = linitial_int(generators);
	if (!list_member_int(inner_join_members((Node *) query->jointree), item))
		return &nullable_generator;

	function = linitial(rt_fetch(item, query->rtable)->functions);
	match_generator(windowed, item,
					castNode(FuncExpr, eval_const_expressions(NULL, function->funcexpr)));
	result->processing_time = expression_is_now((Node *) windowed->time);

	/* A row whose integer is out of range then has no time, and is no error. */
	windowed->time = epoch_make_clamping(windowed->time);

	/* From here on, a walk of the query meets the arguments but not that now(). */
	function->funcexpr = (Node *) list_concat_copy(
		windowed->arguments, result->processing_time ? NIL : list_make1(windowed->time));
	return was_nested && tree_has_generator(query) ? &not_one_grouping : NULL;
}

static void
make_spec(StreamQuery *result)
{
	WindowedQuery *windowed = &result->windowed;

	result->per_row = !match_constant_spec(windowed, false, &result->spec);
	if (result->per_row && !match_constant_spec(windowed, true, &result->spec))
		query_refuse(psprintf("the lengths given to %s() are NULL or not constants",
							  windowed->kind->name),
					 "Give constants, and make a stream for each length.");
	if (result->per_row && !windowed->kind->disjoint)
		query_refuse(
			psprintf("the timezone or origin given to %s() is not a constant",
					 windowed->kind->name),
			"Only tumble() can take them from columns in a stream. Make a stream for each zone.");
	result->longest = match_longest(windowed);
}

static bool
groups_by(const Query *query, const Var *bound)
{
	return list_member(get_sortgrouplist_exprs(query->groupClause, query->targetList),
					   bound);
}

/*
 * Add to GROUP BY each bound of which it has an expression.  With "must_try", do so only
 * if that expression proves to tell windows apart.
 */
static void
group_by_bounds_within(const StreamQuery *result, Query *query, bool must_try)
{
	const WindowedQuery *windowed = &result->windowed;
	bool is_fixed = windowed->kind->on_grid && !result->per_row;
	ListCell *cell;

	foreach (cell, get_sortgrouplist_exprs(query->groupClause, query->targetList))
	{
		Var *bound = bound_within(lfirst(cell));

		if (bound != NULL && reads_bounds(windowed, (Node *) bound) &&
			!groups_by(query, bound) &&
			(!must_try || bound_tells_apart(lfirst(cell), is_fixed ? &result->spec : NULL,
											bound->varattno == END_ATTNUM)))
			tree_group_by(query, tree_add_output(query, (Expr *) bound, NULL));
	}
}

static const Refusal *
check_grouping(WindowedQuery windowed, const Query *query)
{
	return match_grouping(&windowed, query);
}

static const Refusal *
find_grouping(const Analysis *analysis)
{
	StreamQuery *result = analysis->result;
	WindowedQuery *windowed = &result->windowed;
	Query *query = result->query;
	ListCell *cell;

	flatten_set_returning(query);
	if (query->hasTargetSRFs)
		return &not_one_grouping;

	/* Server versions differ on what a constant in a ROLLUP does to equal constants. */
	foreach (cell, sets_optional_keys(query))
	{
		if (reads_bounds(windowed, lfirst(cell)) || IsA(lfirst(cell), Const))
			return &not_one_grouping;
	}
	if (!tree_groups(query) && (!analysis->role.is_inner || !windowed->kind->on_grid))
		return &not_one_grouping;
	if (!tree_groups(query))
		outputs_keep_rows(result);
	result->nsets = sets_replace(query);

	/*
	 * GROUP BY window_start::date is as good as by window_start, if no two have one date.
	 */
	if (check_grouping(*windowed, query) != NULL)
	{
		Query *trial = copyObject(query);

		group_by_bounds_within(result, trial, analysis->is_new);
		if (check_grouping(*windowed, trial) != NULL)
			return check_grouping(*windowed, trial);
		group_by_bounds_within(result, query, false);
	}
	return match_grouping(windowed, query);
}

/* Move conditions on the bounds to HAVING.  Returns false if one cannot go there. */
static bool
split_conditions(StreamQuery *result, Node *jointree)
{
	JoinExpr *join = IsA(jointree, JoinExpr) ? (JoinExpr *) jointree : NULL;
	Node **quals;
	List *kept = NIL;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
		return true;
	foreach (cell, join ? list_make2(join->larg, join->rarg)
						: castNode(FromExpr, jointree)->fromlist)
	{
		if (!split_conditions(result, lfirst(cell)))
			return false;
	}

	quals = join ? &join->quals : &((FromExpr *) jointree)->quals;
	foreach (cell, tree_conjuncts(*quals))
	{
		if (!reads_bounds(&result->windowed, lfirst(cell)))
			kept = lappend(kept, lfirst(cell));
		else if ((join != NULL && join->jointype != JOIN_INNER) ||
				 collect_ungrouped(&result->windowed, lfirst(cell), NIL) != NIL)
			return false;
		else
			result->having = lappend(result->having, lfirst(cell));
	}
	*quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
	return true;
}

/* Does anything in FROM read the bounds, or anything at all the generator's whole row? */
static bool
joins_on_bounds(const StreamQuery *result)
{
	Index generator = result->windowed.generator;
	ListCell *item;
	ListCell *cell;

	foreach (item, result->query->rtable)
	{
		foreach (cell, tree_item_columns(lfirst(item)))
		{
			if ((Index) lfirst_node(Var, cell)->varno == generator)
				return true;
		}
	}
	foreach (cell, pull_vars_of_level((Node *) result->query, 0))
	{
		if ((Index) lfirst_node(Var, cell)->varno == generator &&
			lfirst_node(Var, cell)->varattno <= 0)
			return true;
	}
	return false;
}

/* Is there a subquery that would have to run for a window, not for a row? */
static bool
has_window_subquery(Node *node, void *context)
{
	const WindowedQuery *windowed = context;

	if (node == NULL || list_member(windowed->keys, node))
		return false;
	if (IsA(node, Aggref))
		return checkExprHasSubLink(reads_bounds(windowed, node)
									   ? node
									   : (Node *) ((Aggref *) node)->aggdirectargs);
	return IsA(node, SubLink) ||
		   expression_tree_walker(node, has_window_subquery, context);
}

static const Refusal *
find_aggregates(StreamQuery *result)
{
	Node *computed = (Node *) list_concat_copy(result->outputs, result->having);
	WindowedQuery known = result->windowed;
	ListCell *cell;

	if (has_window_subquery(computed, &result->windowed))
		return &not_one_grouping;

	result->aggregates = collect_aggregates(computed, NIL);
	known.keys = list_concat_copy(known.keys, result->carried);
	result->carried = collect_ungrouped(&known, computed, result->carried);
	foreach (cell, list_concat_copy(result->windowed.keys, result->aggregates))
	{
		if (get_typtype(exprType(lfirst(cell))) != TYPTYPE_PSEUDO)
			continue;

		/* Only on a grid can a composite stream keep the rows instead. */
		if (!result->spec.kind->on_grid)
			query_refuse(anonymous_row.reason, anonymous_row.hint);
		return &anonymous_row;
	}
	result->combines = aggregates_combine(result->aggregates) &&
					   !reads_bounds(&result->windowed, (Node *) result->aggregates);
	return NULL;
}

/* Work out what can be known of a row that has been evaluated before. */
static void
judge_sources(StreamQuery *result, List *followed)
{
	const Source *first = linitial(result->sources);
	ListCell *cell;

	foreach (cell, followed)
		result->followed = lappend(result->followed, source_create(lfirst_oid(cell)));
	foreach (cell, sources_joined_tables(result))
		result->has_lookups |=
			!list_member_oid(followed, lfirst_node(RangeTblEntry, cell)->relid);

	/* Other kinds of window are too costly to recompute for all keys. */
	foreach (cell, followed != NIL && result->spec.kind->on_grid ? result->sources : NIL)
		result->keys_follow |= links_reach_keys(result, lfirst(cell));

	result->repeatable = !result->has_lookups;
	foreach (cell, result->sources)
		result->repeatable &=
			!repeatable_reads_other_data((Node *) ((Source *) lfirst(cell))->rows);
	result->keeps_recent = window_is_row_aligned(result->spec.kind) &&
						   result->repeatable && list_length(result->sources) == 1 &&
						   !first->joined && !first->whole_row;

	if (result->processing_time &&
		(!result->combines || window_is_row_aligned(result->spec.kind)))
		query_refuse(
			"on processing time, a window cannot be recomputed from the source, as sliding() and aggregates that do not combine need",
			"Use a timestamp column with DEFAULT now() as the time.");
}

static const Refusal *
analyze(const Analysis *analysis, const Query *parsed)
{
	StreamQuery *result = analysis->result;
	Query *query = flatten_selection(expand_query(parsed, EXPAND_TO_RUN));
	const Refusal *refusal;

	result->query = query;
	result->copies_output = -1;
	if (query->setOperations != NULL || query->limitCount != NULL ||
		query->limitOffset != NULL || query->distinctClause != NIL ||
		query->hasWindowFuncs)
		return &not_one_grouping;

	refusal = find_generator(result);
	if (refusal != NULL)
		return refusal;
	make_spec(result);
	refusal = find_grouping(analysis);
	if (refusal != NULL)
		return refusal;
	if (!split_conditions(result, (Node *) query->jointree) || joins_on_bounds(result))
		return &mixed_condition;

	result->having = list_concat(result->having, tree_conjuncts(query->havingQual));
	outputs_find(result, analysis->role.is_inner);
	refusal = find_aggregates(result);
	if (refusal == NULL)
		refusal = sources_find(result);
	if (refusal != NULL)
		return refusal;

	repeatable_check(query);
	judge_sources(result, analysis->role.followed);
	return NULL;
}

/* For a new stream.  If the query is not plain, returns NULL and says why. */
StreamQuery *
query_try_plain(const Query *parsed, bool is_inner, Refusal *refusal)
{
	Analysis analysis = {palloc0(sizeof(StreamQuery)), {is_inner}, true};
	const Refusal *declined = analyze(&analysis, parsed);

	if (declined == NULL)
		return analysis.result;
	*refusal = *declined;
	return NULL;
}

StreamQuery *
query_analyze(const Query *stored, QueryRole role)
{
	Analysis analysis = {palloc0(sizeof(StreamQuery)), role, false};
	const Refusal *declined = analyze(&analysis, stored);

	if (declined != NULL)
		query_refuse(declined->reason, declined->hint);
	return analysis.result;
}

Oid
query_bound_type(const StreamQuery *query)
{
	return exprType(
		(Node *) list_nth_node(TargetEntry, query->outputs, query_bound_column(query))
			->expr);
}

/*
 * No window that a row from a given time on could be in starts before this, bar a session
 * that is there already.
 */
Timestamp
query_earliest_start(const StreamQuery *query, Timestamp time)
{
	if (query->per_row)
		return time_add(time, -query->longest);
	if (!query->spec.kind->on_grid)
		return time_add(time, -query->spec.size.usecs);
	return window_reach(&query->spec, (Window){time, time}).start;
}
