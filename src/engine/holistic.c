/*
 * holistic.c
 *	  A query's distinct counts and sums, percentiles and modes.
 *
 * These need all of a window's values, so PostgreSQL cannot combine them.  We can, since
 * their state is a bag.  So no rows are sorted by key and time, and a window's values are
 * put in only as much order as its answer takes.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "utils/lsyscache.h"

#include "engine/holistic.h"
#include "engine/ordering.h"
#include "engine/percentile.h"

typedef struct Holistic
{
	BagReducer bag;
	const Aggref *aggref;
	Question question;
	ExprState *fraction; /* of a percentile */
} Holistic;

/* Going through the distinct values in order. */
typedef struct Runs
{
	Ordering *ordering;
	bool more;
	Datum ahead;
} Runs;

bool
holistic_supports(const Aggref *aggref)
{
	Node *direct = (Node *) aggref->aggdirectargs;
	Oid type = list_length(aggref->args) == 1
				   ? exprType((Node *) linitial_node(TargetEntry, aggref->args)->expr)
				   : RECORDOID;
	Question question = get_typtype(type) == TYPTYPE_PSEUDO
							? ASKS_FOR_ROWS
							: value_set_question(aggref, NIL);

	/* PostgreSQL has its own rounding and overflow for a sum of floats. */
	if (question == ASKS_SUM)
		return addition_lookup(aggref->aggfnoid)->type != FLOAT8OID;
	return question != ASKS_FOR_ROWS && !contain_subplans(direct);
}

static Runs
runs_begin(Ordering *ordering)
{
	Runs runs = {ordering};

	runs.more = ordering_next(ordering, &runs.ahead);
	return runs;
}

static inline void
release(const ValueSet *set, Datum value)
{
	if (!set->item.storage.by_value)
		pfree(DatumGetPointer(value));
}

/* Take the next distinct value, and return how many rows have it; zero at the end. */
static int64
runs_next(Runs *runs, Datum *value)
{
	const ValueSet *set = runs->ordering->set;
	int64 rows = runs->more;

	*value = runs->ahead;
	while ((runs->more = ordering_next(runs->ordering, &runs->ahead)) &&
		   ApplySortComparator(*value, false, runs->ahead, false,
							   (SortSupport) &set->order) == 0)
	{
		release(set, runs->ahead);
		rows++;
	}
	return rows;
}

static int64
count_distinct(Ordering *ordering)
{
	int64 count = 0;
	Datum value;

	/* Equal integers have equal words, whereas a float has two words for zero. */
	if (ordering->sort == NULL && ordering->set->words.kind == WORDS_INTEGER)
		return words_count_distinct(&ordering->words);
	for (Runs runs = runs_begin(ordering); runs_next(&runs, &value) > 0; count++)
		release(ordering->set, value);
	return count;
}

/* Of the values that tie, the first in order wins. */
static Datum
find_mode(Ordering *ordering)
{
	Runs runs = runs_begin(ordering);
	Datum mode;
	int64 most = runs_next(&runs, &mode);
	Datum value;
	int64 rows;

	while ((rows = runs_next(&runs, &value)) > 0)
	{
		release(ordering->set, rows > most ? mode : value);
		mode = rows > most ? value : mode;
		most = Max(most, rows);
	}
	return mode;
}

static Datum
sum_distinct(Ordering *ordering, Oid aggregate)
{
	const Addition *addition = ordering->set->addition;
	bool by_value = ordering->set->sum_item.storage.by_value;
	Runs runs = runs_begin(ordering);
	int64 count = 0;
	Datum sum = 0;
	Datum value;

	for (; runs_next(&runs, &value) > 0; count++)
	{
		Datum term =
			addition->widen ? DirectFunctionCall1(addition->widen, value) : value;
		Datum before = sum;

		sum = count == 0 ? term : DirectFunctionCall2(addition->plus, before, term);
		if (count > 0 && !by_value)
		{
			pfree(DatumGetPointer(before));
			pfree(DatumGetPointer(term));
		}
	}
	return addition_finish(addition, aggregate, sum, count);
}

static Datum
answer(const Holistic *holistic, Ordering *ordering, bool *isnull, ExprContext *memory)
{
	NullableDatum fraction;

	if (holistic->fraction != NULL)
	{
		fraction.value = ExecEvalExpr(holistic->fraction, memory, &fraction.isnull);
		return percentile_compute(
			holistic->aggref,
			&(Ranking){ordering->set, ordering->count, ordering_nth, ordering},
			holistic->question, fraction, isnull);
	}
	*isnull = ordering->count == 0 && holistic->question != ASKS_COUNT;
	if (ordering->count == 0)
		return Int64GetDatum(0);
	if (holistic->question == ASKS_COUNT)
		return Int64GetDatum(count_distinct(ordering));
	return holistic->question == ASKS_MODE
			   ? find_mode(ordering)
			   : sum_distinct(ordering, holistic->aggref->aggfnoid);
}

static Datum
holistic_finish(Reducer *reducer, void *state, bool *isnull, ExprContext *memory)
{
	const Holistic *holistic = (Holistic *) reducer;
	Ordering ordering = ordering_begin(&((Bag *) state)->added, holistic->bag.set,
									   holistic->bag.spool, holistic->fraction != NULL);
	Datum result = answer(holistic, &ordering, isnull, memory);

	ordering_end(&ordering);
	return result;
}

/* A bag has no order, so it serves any question about the same input. */
static bool
holistic_can_share(const Reducer *a, const Reducer *b)
{
	return true;
}

static const ReducerMethods holistic_methods = {
	.size = sizeof(Bag),
	.add = bag_add,
	.pack = bag_pack,
	.merge = bag_merge,
	.finish = holistic_finish,
	.can_share = holistic_can_share,
};

/* The Aggref must have come from aggregate_bind(). */
Reducer *
holistic_create(const Aggref *bound, Spool *spool)
{
	Holistic *holistic = palloc(sizeof(Holistic));

	*holistic = (Holistic){{{&holistic_methods},
							value_set_for(&(List *){NIL}, bound, bound, NIL, NULL),
							spool},
						   bound,
						   value_set_question(bound, NIL)};
	initStringInfo(&holistic->bag.piece);
	if (bound->aggdirectargs != NIL)
		holistic->fraction = ExecInitExpr(linitial(bound->aggdirectargs), NULL);
	return &holistic->bag.reducer;
}
