/*
 * match.c
 *	  Recognising a windowed query, and taking it apart.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "plan/match.h"
#include "window/zone.h"

static const Refusal no_bound = {"it does not group by window_start or window_end",
								 "Add window_start and window_end to GROUP BY."};
const Refusal only_expressions = {
	"it groups by an expression of a bound, but by no bound",
	"Add window_start and window_end to GROUP BY."};
const Refusal shared_bound = {
	"several of its windows can share the one bound that it groups by",
	"Group by both window_start and window_end."};
static const Refusal grouping_sets = {
	"it uses GROUPING SETS, ROLLUP or CUBE",
	"Group by the finest set, and sum that up in a view."};
static const Refusal unsortable = {"it groups by a value that cannot be sorted",
								   "Cast the value to a type that can be, such as text."};
static const Refusal unstable_key = {"it groups by a volatile expression",
									 "Store the value in a column."};
static const Refusal mixed_key = {
	"it groups by an expression that mixes a window's bounds with columns of the rows, or makes a set of them",
	"Group by those columns and the bounds separately."};

typedef struct Collection
{
	const WindowedQuery *windowed;
	List *found;
} Collection;

/*
 * The call in a range table entry, if it is to a generator.  We know these by
 * their support function, so the extension's schema does not matter.
 */
FuncExpr *
generator_call(const RangeTblEntry *rte)
{
	FuncExpr *call = call_in_from(rte);
	Oid support = call ? get_func_support(call->funcid) : InvalidOid;

	return OidIsValid(support) && call_has_address(support, windowing_support) ? call
																			   : NULL;
}

/* The call must have its arguments in order, with defaults filled in. */
void
match_generator(WindowedQuery *windowed, Index generator, const FuncExpr *call)
{
	Oid time_type = getBaseType(exprType(linitial(call->args)));
	Oid bound_type = time_bound_type(time_type);

	*windowed = (WindowedQuery){
		.generator = generator,
		.function = call->funcid,
		.kind = window_kind_lookup(get_func_name(call->funcid)),
		.time = linitial(call->args),
		.time_type = time_type,
		.arguments = list_copy_tail(call->args, 1),
		.start = makeVar((int) generator, START_ATTNUM, bound_type, -1, InvalidOid, 0),
		.end = makeVar((int) generator, END_ATTNUM, bound_type, -1, InvalidOid, 0),
	};
}

static bool
names_one_window(const WindowedQuery *windowed)
{
	WindowSpec spec;

	if (windowed->start_grouped)
		return windowed->end_grouped || !windowed->kind->shares_starts;
	if (windowed->kind->slide_name == NULL)
		return true;
	return match_constant_spec(windowed, false, &spec) && !spec.shares_ends;
}

/* Sort GROUP BY into bounds and keys.  Returns NULL if each group is a key's window. */
const Refusal *
match_grouping(WindowedQuery *windowed, const Query *query)
{
	List *derived = NIL;
	ListCell *cell;

	if (query->groupingSets != NIL)
		return &grouping_sets;

	foreach (cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);
		Node *expression = get_sortgroupclause_expr(clause, query->targetList);

		if (!OidIsValid(clause->sortop))
			return &unsortable;
		if (contain_volatile_functions(expression))
			return &unstable_key;

		if (equal(expression, windowed->start))
			windowed->start_grouped = clause;
		else if (equal(expression, windowed->end))
			windowed->end_grouped = clause;
		else if (reads_bounds(windowed, expression))
			derived = lappend(derived, expression);
		else
		{
			windowed->keys = lappend(windowed->keys, expression);
			windowed->order = lappend(windowed->order, clause);
		}
	}

	if (collect_ungrouped(windowed, (Node *) derived, NIL) != NIL ||
		expression_returns_set((Node *) derived))
		return &mixed_key;
	if (windowed->start_grouped == NULL && windowed->end_grouped == NULL)
		return derived != NIL ? &only_expressions : &no_bound;
	return names_one_window(windowed) ? NULL : &shared_bound;
}

/* Make the spec, if the arguments (or just the lengths) are constants that give one. */
bool
match_constant_spec(const WindowedQuery *windowed, bool lengths_only, WindowSpec *spec)
{
	NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
	ListCell *cell;

	foreach (cell, windowed->arguments)
	{
		Const *argument = lfirst(cell);
		NullableDatum *value = &arguments[foreach_current_index(cell)];

		if (lengths_only && exprType((Node *) argument) != INTERVALOID)
			*value = (NullableDatum){.isnull = true};
		else if (IsA(argument, Const))
			*value = (NullableDatum){argument->constvalue, argument->constisnull};
		else
			return false;
	}
	return call_make_spec(spec, windowed->kind, windowed->time_type, arguments);
}

/* No window is longer than this, in any zone that a row may give; -1 if unknown. */
int64
match_longest(const WindowedQuery *windowed)
{
	WindowSpec spec;

	if (match_constant_spec(windowed, false, &spec))
		return window_longest(&spec);
	if (match_constant_spec(windowed, true, &spec))
		return window_longest(&spec) + ZONE_REACH;
	return -1;
}

bool
reads_bounds(const WindowedQuery *windowed, Node *expression)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level(expression, 0))
	{
		if (IsA(lfirst(cell), Var) &&
			(Index) lfirst_node(Var, cell)->varno == windowed->generator)
			return true;
	}
	return false;
}

static bool
ungrouped_walker(Node *node, void *context)
{
	Collection *collection = context;
	const WindowedQuery *windowed = collection->windowed;

	if (node == NULL || IsA(node, Aggref) || IsA(node, GroupingFunc) ||
		equal(node, windowed->start) || equal(node, windowed->end) ||
		list_member(windowed->keys, node))
		return false;
	if (!IsA(node, Var) && !IsA(node, PlaceHolderVar))
		return expression_tree_walker(node, ungrouped_walker, context);
	collection->found = list_append_unique(collection->found, node);
	return false;
}

/* Add the columns that an expression reads outside bounds, keys and aggregates. */
List *
collect_ungrouped(const WindowedQuery *windowed, Node *expression, List *found)
{
	Collection collection = {windowed, found};

	ungrouped_walker(expression, &collection);
	return collection.found;
}

/* Add an expression's Aggrefs, and any GROUPING(). */
List *
collect_aggregates(Node *expression, List *found)
{
	ListCell *cell;

	foreach (cell, pull_var_clause(expression, PVC_INCLUDE_AGGREGATES |
												   PVC_RECURSE_WINDOWFUNCS |
												   PVC_INCLUDE_PLACEHOLDERS))
	{
		if (IsA(lfirst(cell), Aggref) || IsA(lfirst(cell), GroupingFunc))
			found = list_append_unique(found, lfirst(cell));
	}
	return found;
}

/* The range table indexes in a join tree that no outer join can replace with NULLs. */
List *
inner_join_members(Node *jointree)
{
	List *members = NIL;
	ListCell *cell;

	check_stack_depth();
	if (IsA(jointree, RangeTblRef))
		return list_make1_int(((RangeTblRef *) jointree)->rtindex);
	if (IsA(jointree, FromExpr))
	{
		foreach (cell, ((FromExpr *) jointree)->fromlist)
			members = list_concat(members, inner_join_members(lfirst(cell)));
	}
	else
	{
		JoinExpr *join = castNode(JoinExpr, jointree);

		if (join->jointype != JOIN_RIGHT && join->jointype != JOIN_FULL)
			members = inner_join_members(join->larg);
		if (join->jointype == JOIN_INNER || join->jointype == JOIN_RIGHT)
			members = list_concat(members, inner_join_members(join->rarg));
	}
	return members;
}

/* Find one of our own functions, whatever the user may look up. */
Oid
windowing_function(const char *name, int nargs, const Oid *types)
{
	Oid function =
		GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						PointerGetDatum(buildoidvector(types, nargs)),
						ObjectIdGetDatum(get_namespace_oid("windowing", false)));

	if (!OidIsValid(function))
		elog(ERROR, "function windowing.%s does not exist", name);
	return function;
}
