/*
 * aggregation.c
 *	  Setting up the engine for a stream's query.
 *
 * A window keeps what its aggregates need, so that no change has to read its other rows:
 *
 *	- a state, for one that combines.  The common ones can also subtract;
 *	- a multiset of values, for a distinct count or sum, a percentile or a mode;
 *	- a multiset of rows, for any other.  The query's other aggregates then read that too.
 *
 * If a tumble's zone or origin varies, the engine cannot find the windows itself.
 * The evaluator finds each row's, and hands the engine its start as one more key
 * column and its end as the time, on a grid fine enough to keep ends apart.
 */
#include "postgres.h"

#include "catalog/pg_aggregate_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"

#include "engine/general.h"
#include "engine/numeric_sum.h"
#include "stream/aggregate/furthest.h"
#include "stream/aggregate/reversible.h"
#include "stream/input/aggregation.h"

/* Add a column that is filled in later.  No expression in a query equals it. */
static int
add_placeholder(Aggregation *aggregation, Oid type)
{
	int position = list_length(aggregation->columns);

	aggregation->columns =
		lappend(aggregation->columns, time_to_const(DT_NOBEGIN + 1 + position, type));
	return position;
}

/* count(*), or with an argument count(argument). */
static Aggref *
make_count(Expr *argument, Expr *filter)
{
	Aggref *count = makeNode(Aggref);

	count->aggfnoid = argument ? F_COUNT_ANY : F_COUNT_;
	count->aggtype = INT8OID;
	count->aggkind = AGGKIND_NORMAL;
	if (argument != NULL)
		count->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	count->aggfilter = filter;
	return count;
}

/* Make each column of an expression an input by itself. */
static Node *
bind_columns(Node *node, void *context)
{
	Aggregation *aggregation = context;
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_columns, context);
	if ((Index) column->varno == aggregation->query->windowed.generator)
		node = list_nth(aggregation->columns,
						aggregation->bounds_column + column->varattno - START_ATTNUM);
	return (Node *) inputs_bind(&aggregation->columns, (Expr *) node);
}

/*
 * For PostgreSQL to run it over kept rows.  A constant is not worth keeping in each.  An
 * argument such as ARRAY[ROW(a, b)] cannot be kept, but the columns that make it can.
 */
static Aggref *
bind_to_rows(Aggregation *aggregation, Aggref *aggref)
{
	const StreamQuery *query = aggregation->query;
	bool by_columns = reads_bounds(&query->windowed, (Node *) aggref);
	Aggref *bound;
	ListCell *cell;

	foreach (cell, aggref->args)
		by_columns |= !item_can_hold((Node *) lfirst_node(TargetEntry, cell)->expr,
									 query->query->rtable);
	if (by_columns)
		return (Aggref *) bind_columns((Node *) aggref, aggregation);

	bound = aggregate_bind(aggref, &aggregation->columns);
	bound->aggdirectargs =
		(List *) bind_columns((Node *) bound->aggdirectargs, aggregation);
	for (int i = 0; i < list_length(aggref->args); i++)
	{
		if (IsA(list_nth_node(TargetEntry, aggref->args, i)->expr, Const))
			lfirst(list_nth_cell(bound->args, i)) = list_nth(aggref->args, i);
	}
	return bound;
}

/*
 * The time comes first, so that aggregates with no ORDER BY see the rows in that order.
 */
static void
keep_rows(Aggregation *aggregation)
{
	const StreamQuery *query = aggregation->query;
	List *columns = list_make1_int(list_length(aggregation->columns) - 1);
	ListCell *cell;

	aggregation->bounds_column =
		add_placeholder(aggregation, query->windowed.start->vartype);
	add_placeholder(aggregation, query->windowed.end->vartype);
	for (int i = 0; i < list_length(query->aggregates); i++)
	{
		Aggref *bound = bind_to_rows(aggregation, list_nth(query->aggregates, i));

		aggregation->kept[i] = (Kept){bound, -1, 0};
		foreach (cell, pull_var_clause((Node *) bound, PVC_RECURSE_AGGREGATES))
		{
			int column = lfirst_node(Var, cell)->varattno - 1;

			if (column != aggregation->bounds_column &&
				column != aggregation->bounds_column + 1)
				columns = list_append_unique_int(columns, column);
		}
	}
	aggregation->sets = list_make1(value_set_of_rows(
		columns, aggregation->columns, query->query->rtable, &aggregation->types));
}

/* Is there an aggregate that can be computed only from whole rows? */
bool
aggregation_needs_rows(const StreamQuery *query)
{
	ListCell *cell;

	foreach (cell, query->aggregates)
	{
		if (!general_combines(lfirst(cell)) &&
			value_set_question(lfirst(cell), query->query->rtable) == ASKS_FOR_ROWS)
			return true;
	}
	return reads_bounds(&query->windowed, (Node *) query->aggregates);
}

/* Returns how many of the engine's aggregates that takes, the hidden ones included. */
static int
keep_states_and_values(Aggregation *aggregation)
{
	const StreamQuery *query = aggregation->query;
	int position = HIDDEN_AGGREGATES;

	for (int i = 0; i < list_length(query->aggregates); i++)
	{
		Aggref *aggref = list_nth(query->aggregates, i);
		Kept *kept = &aggregation->kept[i];
		const ValueSet *set;

		*kept = (Kept){aggregate_bind(aggref, &aggregation->columns), -1, -1};
		if (general_combines(aggref))
		{
			kept->position = position++;
			continue;
		}
		function_check_execute(aggref->aggfnoid, OBJECT_AGGREGATE);
		set = value_set_for(&aggregation->sets, aggref, kept->bound, query->query->rtable,
							&aggregation->types);
		for (kept->set = 0; list_nth(aggregation->sets, kept->set) != set; kept->set++)
			continue;
	}
	return position;
}

static void
bind_aggregates(Aggregation *aggregation)
{
	int position = HIDDEN_AGGREGATES;
	ListCell *cell;

	aggregation->kept =
		palloc(list_length(aggregation->query->aggregates) * sizeof(Kept));
	aggregation->keeps_rows = aggregation_needs_rows(aggregation->query);
	if (aggregation->keeps_rows)
		keep_rows(aggregation);
	else
		position = keep_states_and_values(aggregation);
	foreach (cell, aggregation->sets)
		((ValueSet *) lfirst(cell))->position = position++;
}

static void
make_groupings(Aggregation *aggregation, int nkeys)
{
	const WindowedQuery *windowed = &aggregation->query->windowed;
	TupleDesc folded = ExecTypeFromExprList(
		list_truncate(list_copy(aggregation->columns), aggregation->nfolded));

	aggregation->grouping = aggregation->fold_grouping =
		grouping_create(folded, nkeys, windowed->order);
	aggregation->fold_spec = aggregation->query->spec;
	if (aggregation->query->per_row)
	{
		SortGroupClause *by_start = makeNode(SortGroupClause);

		get_sort_group_operators(windowed->start->vartype, true, true, false,
								 &by_start->sortop, &by_start->eqop, NULL, NULL);
		aggregation->fold_grouping =
			grouping_create(folded, nkeys, lappend(list_copy(windowed->order), by_start));
		window_spec_init(&aggregation->fold_spec, &tumble_kind,
						 &(WindowArguments){.size = &(Interval){.time = 1}});
	}
}

static List *
hidden_aggregates(const Aggregation *aggregation)
{
	Var *doubt = makeVar(1, (AttrNumber) (aggregation->doubt_column + 1), BOOLOID, -1,
						 InvalidOid, 0);

	return list_make2(make_count(NULL, NULL), make_count((Expr *) doubt, NULL));
}

/* The best way that there is to run an aggregate which combines. */
static Implementation
implement(const StreamQuery *query, const Aggref *original, Aggref *bound, EState *estate,
		  List **types)
{
	Implementation how = {reversible_lookup(bound->aggfnoid)};

	if (how.kernel == NULL)
		how.reducer = numeric_sum_create(bound, types);
	if (how.kernel == NULL && how.reducer == NULL)
		how.reducer = furthest_create(original, bound, query->query->rtable, types);
	if (how.kernel == NULL && how.reducer == NULL)
		how.reducer = general_create(bound, estate, types);
	return how;
}

Keeping
aggregation_keeping(const Aggregation *aggregation, int number, EState *estate)
{
	const StreamQuery *query = aggregation->query;
	const Aggref *aggref = list_nth(query->aggregates, number);
	const Kept *kept = &aggregation->kept[number];
	List *types = list_copy(aggregation->types);
	Implementation how;
	Oid input;

	if (kept->set >= 0)
		return aggregation->keeps_rows ? KEEPS_ROWS : KEEPS_VALUES;
	how = implement(query, aggref, kept->bound, estate, &types);
	if (how.kernel ? how.kernel->kernel->subtract == NULL
				   : how.reducer->methods->subtract == NULL)
		return KEEPS_STATE;
	if (furthest_create(aggref, kept->bound, query->query->rtable, &types) != NULL)
		return KEEPS_EXTREME;
	input = aggref->aggargtypes && aggref->aggfnoid != F_COUNT_ANY
				? linitial_oid(aggref->aggargtypes)
				: InvalidOid;
	return input == FLOAT4OID || input == FLOAT8OID ? KEEPS_FLOAT_TOTAL : KEEPS_TOTAL;
}

static Aggregates *
compile(const Aggregation *aggregation, EState *estate, List **types)
{
	const StreamQuery *query = aggregation->query;
	List *bound = hidden_aggregates(aggregation);
	Implementation *how = palloc0((HIDDEN_AGGREGATES + list_length(query->aggregates)) *
								  sizeof(Implementation));
	Aggregates *aggregates;
	ListCell *cell;

	for (int i = 0; i < HIDDEN_AGGREGATES; i++)
		how[i].kernel = kernel_lookup(F_COUNT_);
	for (int i = 0; i < list_length(query->aggregates); i++)
	{
		const Kept *kept = &aggregation->kept[i];

		if (kept->set >= 0)
			continue;
		how[kept->position] =
			implement(query, list_nth(query->aggregates, i), kept->bound, estate, types);
		bound = lappend(bound, kept->bound);
	}

	/* Of the Aggref that stands for a bag, only the filter matters. */
	foreach (cell, aggregation->sets)
	{
		const ValueSet *set = lfirst(cell);

		how[set->position].reducer = bag_create(set, aggregation->spool);
		bound = lappend(bound, make_count(NULL, set->filter));
	}
	aggregates = aggregates_assemble(bound, how, estate);
	aggregates->for_storage = true;
	return aggregates;
}

/* A copy of the aggregation's aggregates, which can be thrown away after an error. */
Aggregates *
aggregation_compile(const Aggregation *aggregation, EState *estate)
{
	List *types = list_copy(aggregation->types);

	return compile(aggregation, estate, &types);
}

/* Set up the engine for a plain query.  "zones" is as for zones_create(). */
Aggregation *
aggregation_create(const StreamQuery *query, EState *estate, const char *zones)
{
	Aggregation *aggregation = palloc0(sizeof(Aggregation));
	int nkeys;

	aggregation->query = query;
	aggregation->zones = zones_create(zones);

	aggregation->columns = list_copy(query->windowed.keys);
	if (query->per_row)
		add_placeholder(aggregation, query->windowed.start->vartype);
	aggregation->columns = list_concat(aggregation->columns, query->carried);
	nkeys = list_length(aggregation->columns);
	if (query->per_row)
		add_placeholder(aggregation, query->windowed.end->vartype);
	else
		aggregation->columns = lappend(aggregation->columns, query->windowed.time);
	bind_aggregates(aggregation);
	aggregation->nfolded = list_length(aggregation->columns);

	aggregation->doubt_column = list_length(aggregation->columns);
	aggregation->columns =
		lappend(aggregation->columns, makeNullConst(BOOLOID, -1, InvalidOid));
	aggregation->spool = spool_create(estate);
	aggregation->counts = aggregates_create(hidden_aggregates(aggregation), estate);
	aggregation->aggregates = compile(aggregation, estate, &aggregation->types);
	aggregation->merger = accumulator_create(aggregation->aggregates);
	make_groupings(aggregation, nkeys);
	return aggregation;
}

bytea *
state_copy(const bytea *state)
{
	return memcpy(palloc(VARSIZE(state)), state, VARSIZE(state));
}

/* Merge two states, of which the first may be NULL, into a new one. */
bytea *
aggregation_merge(const Aggregation *aggregation, const bytea *state, const bytea *other)
{
	Assert(other != NULL);
	if (state == NULL)
		return state_copy(other);
	accumulator_reset(aggregation->merger);
	accumulator_merge(aggregation->merger, VARDATA(state));
	accumulator_merge(aggregation->merger, VARDATA(other));
	return state_copy(accumulator_pack(aggregation->merger));
}

/*
 * Replace a state with one that has some rows more and some fewer.  Any of the three may
 * be NULL.  Returns false, and leaves it alone, if only the remaining rows could tell the
 * result.
 */
bool
aggregation_subtract(const Aggregation *aggregation, bytea **state, const bytea *added,
					 const bytea *removed)
{
	int64 left =
		state_count_rows(*state) + state_count_rows(added) - state_count_rows(removed);

	if (left < 0)
		return false;
	if (left == 0)
	{
		*state = NULL;
		return true;
	}

	accumulator_reset(aggregation->merger);
	if (*state != NULL)
		accumulator_merge(aggregation->merger, VARDATA(*state));
	if (added != NULL)
		accumulator_merge(aggregation->merger, VARDATA(added));
	if (removed != NULL && !accumulator_subtract(aggregation->merger, VARDATA(removed)))
		return false;
	*state = state_copy(accumulator_pack(aggregation->merger));
	return true;
}

/* The state of some rows of which nothing is known but their number. */
bytea *
aggregation_doubtful_state(const Aggregation *aggregation, int64 rows)
{
	accumulator_reset(aggregation->merger);
	*(int64 *) accumulator_part(aggregation->merger, COUNT_OF_ROWS) = rows;
	*(int64 *) accumulator_part(aggregation->merger, COUNT_OF_DOUBTFUL) = 1;
	return state_copy(accumulator_pack(aggregation->merger));
}

/* Every state starts with the hidden counts.  NULL is that of no rows. */
static int64
hidden_count(const bytea *state, int which)
{
	int64 count = 0;

	if (state != NULL)
		memcpy(&count, VARDATA(state) + which * sizeof(int64), sizeof(int64));
	return count;
}

int64
state_count_rows(const bytea *state)
{
	return hidden_count(state, COUNT_OF_ROWS);
}

int64
state_count_doubtful(const bytea *state)
{
	return hidden_count(state, COUNT_OF_DOUBTFUL);
}
