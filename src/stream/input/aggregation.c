/*
 * aggregation.c
 *	  Setting up the engine for a stream's query.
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
make_count(Aggregation *aggregation, Expr *argument)
{
	Aggref *count = makeNode(Aggref);

	count->aggfnoid = argument ? F_COUNT_ANY : F_COUNT_;
	count->aggtype = INT8OID;
	count->aggkind = AGGKIND_NORMAL;
	if (argument != NULL)
		count->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	return aggregate_bind(count, &aggregation->columns);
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

static void
bind_aggregates(Aggregation *aggregation)
{
	const WindowedQuery *windowed = &aggregation->query->windowed;
	ListCell *cell;

	if (!aggregation->query->combines)
	{
		aggregation->bounds_column =
			add_placeholder(aggregation, windowed->start->vartype);
		add_placeholder(aggregation, windowed->end->vartype);
	}
	foreach (cell, aggregation->query->aggregates)
	{
		Aggref *bound;

		if (reads_bounds(windowed, lfirst(cell)))
			bound = (Aggref *) bind_columns(lfirst(cell), aggregation);
		else
		{
			bound = aggregate_bind(lfirst(cell), &aggregation->columns);
			bound->aggdirectargs =
				(List *) bind_columns((Node *) bound->aggdirectargs, aggregation);
		}
		aggregation->bound = lappend(aggregation->bound, bound);
	}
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

static void
make_aggregates(Aggregation *aggregation, EState *estate)
{
	Expr *removed = (Expr *) makeVar(0, 1, BOOLOID, -1, InvalidOid, 0);
	List *counts = list_make1(make_count(aggregation, NULL));

	aggregation->removed_column = list_length(aggregation->columns);
	counts = lappend(counts, make_count(aggregation, removed));
	aggregation->counts = aggregates_create(counts, estate);
	if (!aggregation->query->combines)
		return;
	aggregation->aggregates =
		aggregates_create(list_concat_copy(counts, aggregation->bound), estate);
	aggregation->merger = accumulator_create(aggregation->aggregates);
}

/*
 * "zones" is as for zones_create().  The order of the columns is part of a state's shape.
 */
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

	make_aggregates(aggregation, estate);
	make_groupings(aggregation, nkeys);
	return aggregation;
}

/* Merge two states that combine, of which the first may be NULL, into a new one. */
bytea *
aggregation_merge(const Aggregation *aggregation, const bytea *state, const bytea *other)
{
	Assert(aggregation->query->combines && other != NULL);
	if (state != NULL)
	{
		accumulator_reset(aggregation->merger);
		accumulator_merge(aggregation->merger, VARDATA(state));
		accumulator_merge(aggregation->merger, VARDATA(other));
		other = accumulator_pack(aggregation->merger);
	}
	return memcpy(palloc(VARSIZE(other)), other, VARSIZE(other));
}

/* Every state starts with COUNT_OF_ROWS.  NULL is that of no rows. */
int64
state_count_rows(const bytea *state)
{
	int64 count = 0;

	if (state != NULL)
		memcpy(&count, VARDATA(state), sizeof(int64));
	return count;
}
