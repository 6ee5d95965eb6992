/*
 * old_state.c
 *	  Reading the packed states of release 0.1.0.
 *
 * That release ran a stream's aggregates as a query still does, after the same two
 * counts.  Those that can now subtract have other states, which are filled in here from
 * the old ones.  It kept no values for aggregates that do not combine, so such a stream's
 * cannot be read.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "libpq/pqformat.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/numeric.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

#include "engine/general.h"
#include "engine/numeric_sum.h"
#include "function/extreme.h"
#include "stream/aggregate/furthest.h"
#include "stream/aggregate/reversible.h"
#include "stream/state/shape.h"
#include "stream/step/old_state.h"

struct OldStates
{
	const Aggregation *aggregation;
	Accumulator *old;
	StringInfoData serialized;
};

/* The query's aggregates must combine.  The release had only kernels and general ones. */
OldStates *
old_states_create(const Aggregation *aggregation, EState *estate)
{
	OldStates *states = palloc(sizeof(OldStates));
	List *bound = aggregation->aggregates->bound;
	Implementation *how = palloc0(list_length(bound) * sizeof(Implementation));

	Assert(aggregation->query->combines);
	states->aggregation = aggregation;
	for (int i = 0; i < list_length(bound); i++)
	{
		how[i].kernel = kernel_lookup(list_nth_node(Aggref, bound, i)->aggfnoid);
		if (how[i].kernel == NULL)
			how[i].reducer = general_create(list_nth(bound, i), estate, NULL);
	}
	states->old = accumulator_create(aggregates_assemble(bound, how, estate));
	initStringInfo(&states->serialized);
	return states;
}

static void
describe_support(StringInfo out, const Aggref *aggref)
{
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool isnull;
	Datum initial =
		SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);

	shape_describe_type(out, form->aggtranstype);
	appendStringInfo(out, " %u %u %u %u %u %s", form->aggtransfn, form->aggcombinefn,
					 form->aggserialfn, form->aggdeserialfn, form->aggfinalfn,
					 isnull ? "NULL" : quote_literal_cstr(TextDatumGetCString(initial)));
	ReleaseSysCache(tuple);
}

static void
describe_aggregate(StringInfo out, const Aggregation *aggregation, Aggref *aggref)
{
	ListCell *cell;

	appendStringInfo(out, "; %u %u %d", aggref->aggfnoid, aggref->inputcollid,
					 aggref->aggfilter != NULL);
	shape_describe_type(out, aggref->aggtype);
	if (aggref->aggfnoid >= FirstGenbkiObjectId)
		describe_support(out, aggref);
	foreach (cell,
			 pull_var_clause((Node *) list_make2(aggref->args, aggref->aggfilter), 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		appendStringInfo(out, ", %d", column);

		/* A kernel, such as count(), keeps none of its input. */
		if (kernel_lookup(aggref->aggfnoid) == NULL)
			shape_describe_input(out, list_nth(aggregation->columns, column));
	}
}

/* The text that the release stored, if the query's aggregates are still as they were. */
char *
old_states_describe(const OldStates *states)
{
	const Aggregation *aggregation = states->aggregation;
	const StreamQuery *query = aggregation->query;
	StringInfo out = makeStringInfo();
	ListCell *cell;

	appendStringInfo(out, "%s 1 %d %d", query->spec.kind->name,
					 states->old->aggregates->flat_size, states->old->aggregates->size);
	foreach (cell, query->carried)
		shape_describe_input(out, lfirst(cell));
	for (int i = 0; i < list_length(query->aggregates); i++)
		describe_aggregate(out, aggregation, aggregation->kept[i].bound);
	return out->data;
}

static Oid
function_at(const OldStates *states, int position)
{
	return list_nth_node(Aggref, states->old->aggregates->bound, position)->aggfnoid;
}

/* Do the states hold only numbers, which mean the same on another server? */
bool
old_states_are_portable(const OldStates *states)
{
	for (int i = 0; i < states->old->aggregates->count; i++)
	{
		Oid function = function_at(states, i);

		if (kernel_lookup(function) == NULL && function != F_SUM_NUMERIC &&
			function != F_AVG_NUMERIC && function != F_MIN_NUMERIC &&
			function != F_MAX_NUMERIC && function != F_SUM_FLOAT4 &&
			function != F_AVG_FLOAT4)
			return false;
	}
	return true;
}

/* The serialized states of numeric's and interval's sums start with their count. */
static StringInfo
serialize(OldStates *states, int position)
{
	Reducer *reducer = aggregates_reducer(states->old->aggregates, position);
	StringInfo bytes = &states->serialized;

	resetStringInfo(bytes);
	reducer->methods->pack(reducer, accumulator_part(states->old, position), bytes,
						   states->old->memory);
	bytes->cursor = 1 + VARHDRSZ;
	return bytes;
}

/*
 * Returns false if it does not know the rows' scales, or which of them were not finite.
 */
static bool
convert_numeric(OldStates *states, int position, Datum old, void *state)
{
	int64 rows = pq_getmsgint64(serialize(states, position));
	Datum sum = DirectFunctionCall1(numeric_sum, old);

	numeric_sum_take(state, sum, Max(rows, 1), states->aggregation->merger->memory);
	return !numeric_is_nan(DatumGetNumeric(sum)) && !numeric_is_inf(DatumGetNumeric(sum));
}

#if PG_VERSION_NUM >= 170000
static bool
convert_interval(OldStates *states, int position, Datum old, IntervalSum *state)
{
	StringInfo in = serialize(states, position);

	state->count = pq_getmsgint64(in);
	state->time = pq_getmsgint64(in);
	state->days = (int32) pq_getmsgint(in, sizeof(int32));
	state->months = (int32) pq_getmsgint(in, sizeof(int32));
	state->infinities[1] = pq_getmsgint64(in);
	state->infinities[0] = pq_getmsgint64(in);
	state->count += state->infinities[0] + state->infinities[1];
	return true;
}
#else
/*
 * That of sum() is the sum.  That of avg() is an array of the sum and, as a time, the
 * count.
 */
static bool
convert_interval(OldStates *states, int position, Datum old, IntervalSum *state)
{
	bool is_average = function_at(states, position) == F_AVG_INTERVAL;
	const Interval *values = is_average
								 ? (Interval *) ARR_DATA_PTR(DatumGetArrayTypeP(old))
								 : DatumGetIntervalP(old);

	if (!is_average && state->count > 0)
		return true;
	*state = (IntervalSum){0};
	interval_sum_take(state, &values[0]);
	if (is_average)
		state->count = values[1].time;
	return is_average;
}
#endif

/* That of avg() is an array of the count and the sum. */
static bool
convert_real(Oid function, Datum old, TrackedSum *state)
{
	const float8 *values = function == F_AVG_FLOAT4
							   ? (float8 *) ARR_DATA_PTR(DatumGetArrayTypeP(old))
							   : NULL;

	if (values != NULL)
		state->total = (FloatSum){values[1], (int64) values[0]};
	else if (state->total.count == 0)
		state->total = (FloatSum){DatumGetFloat4(old), 1};
	state->mass = fabs(state->total.sum);
	return values != NULL;
}

/* For an aggregate that now has a state of ours.  Returns false if that is not exact. */
static bool
convert_general(OldStates *states, int position, Datum old, void *state)
{
	Accumulator *new = states->aggregation->merger;
	Reducer *reducer = aggregates_reducer(new->aggregates, position);
	Oid function = function_at(states, position);
	NullableDatum value = {old, false};

	switch (function)
	{
		case F_SUM_NUMERIC:
		case F_AVG_NUMERIC:
			return convert_numeric(states, position, old, state);
		case F_SUM_INTERVAL:
		case F_AVG_INTERVAL:
			return convert_interval(states, position, old, state);
		case F_SUM_FLOAT4:
		case F_AVG_FLOAT4:
			return convert_real(function, old, state);
		case F_SUM_MONEY:
			*(IntegerSum *) state = (IntegerSum){DatumGetInt64(old), 1};
			return false;
		default:
			if (get_func_nargs(function) == 2)
				old = extreme_take_apart(old, &value);
			furthest_take(reducer, state, old, value, new->memory);
			return true;
	}
}

/*
 * Sets "coarse" if the new state gives the right results, but is not fit to subtract
 * from.
 */
bytea *
old_states_convert(OldStates *states, const bytea *packed, bool *coarse)
{
	Accumulator *new = states->aggregation->merger;
	List *done = NIL;

	accumulator_reset(states->old);
	accumulator_merge(states->old, VARDATA(packed));
	accumulator_reset(new);
	for (int i = 0; i < new->aggregates->count; i++)
	{
		Oid function = function_at(states, i);
		const KernelAggregate *kernel = kernel_lookup(function);
		const GeneralState *old = accumulator_part(states->old, i);
		void *state = accumulator_part(new, i);

		/*
		 * Aggregates may share a state.  Only some of those of kernels tell more than
		 * others.
		 */
		if (aggregates_reducer(new->aggregates, i) != NULL &&
			list_member_ptr(done, state))
			continue;
		done = lappend(done, state);
		if (kernel != NULL)
			memcpy(state, old, kernel->kernel->size);
		else if (general_is(aggregates_reducer(new->aggregates, i)))
			*(GeneralState *) state = *old;
		else if (!old->isnull)
			*coarse |= !convert_general(states, i, old->value, state);
		if (function == F_SUM_FLOAT8 || function == F_AVG_FLOAT8)
			((TrackedSum *) state)->mass = fabs(((TrackedSum *) state)->total.sum);
	}
	return state_copy(accumulator_pack(new));
}
