/*
 * answer.c
 *	  The results of aggregates that do not combine, from a window's multisets.
 *
 * A distinct count or sum, a percentile or a mode is read off the tree.  If whole rows
 * are kept, PostgreSQL itself aggregates them.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "engine/percentile.h"
#include "stream/base/plans.h"
#include "stream/output/answer.h"

struct Answerer
{
	const Aggregation *aggregation;

	/* For each of the query's aggregates that has a multiset of its values. */
	Question *questions;
	ExprState **fractions; /* of a percentile */

	/* For kept rows. */
	Tuplestorestate *rows; /* for ... */
	QueryDesc *aggregator; /* ... SELECT aggregates FROM rows */
	Row row;
};

static void
plan_over_rows(Answerer *answerer)
{
	const Aggregation *aggregation = answerer->aggregation;
	TupleDesc desc = aggregation->fold_grouping->desc;
	ParseState *parse = make_parsestate(NULL);
	EphemeralNamedRelation relation;
	List *aggregates = NIL;
	Query *query;

	answerer->rows = tuplestore_begin_heap(false, false, work_mem);
	answerer->row = row_create(desc->natts);
	memset(answerer->row.nulls, true, desc->natts);

	for (int i = 0; i < list_length(aggregation->query->aggregates); i++)
		aggregates = lappend(aggregates, aggregation->kept[i].bound);
	plan_add_rows(parse, desc, &relation);
	relation->reldata = answerer->rows;
	query = plan_make_select(parse, aggregates, NIL);
	query->hasAggs = true;
	answerer->aggregator = plan_start(plan_query(query, GetActiveSnapshot()),
									  parse->p_queryEnv, GetActiveSnapshot());
}

Answerer *
answerer_create(const Aggregation *aggregation)
{
	const StreamQuery *query = aggregation->query;
	int count = list_length(query->aggregates);
	Answerer *answerer = palloc0(sizeof(Answerer));

	answerer->aggregation = aggregation;
	if (aggregation->keeps_rows)
	{
		plan_over_rows(answerer);
		return answerer;
	}

	answerer->questions = palloc(count * sizeof(Question));
	answerer->fractions = palloc0(count * sizeof(ExprState *));
	for (int i = 0; i < count; i++)
	{
		Aggref *aggref = list_nth(query->aggregates, i);

		answerer->questions[i] = value_set_question(aggref, query->query->rtable);
		if (aggref->aggdirectargs != NIL)
			answerer->fractions[i] =
				ExecInitExpr(expression_planner(linitial(aggref->aggdirectargs)), NULL);
	}
	return answerer;
}

void
answerer_destroy(Answerer *answerer)
{
	if (answerer->aggregator == NULL)
		return;
	plan_end(answerer->aggregator);
	tuplestore_end(answerer->rows);
}

static void
add_rows(void *arg, Datum value, int64 rows)
{
	Answerer *answerer = arg;
	const ValueSet *set = linitial(answerer->aggregation->sets);
	HeapTupleData tuple = {.t_data = DatumGetHeapTupleHeader(value)};

	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	for (int i = 0; i < list_length(set->columns); i++)
	{
		int column = list_nth_int(set->columns, i);

		answerer->row.values[column] =
			heap_getattr(&tuple, i + 1, set->item.fields, &answerer->row.nulls[column]);
	}
	for (; rows > 0; rows--)
	{
		CHECK_FOR_INTERRUPTS();
		tuplestore_putvalues(answerer->rows, answerer->aggregation->fold_grouping->desc,
							 answerer->row.values, answerer->row.nulls);
	}
}

static void
aggregate_rows(Answerer *answerer, const Multiset *multiset, Window bounds, Row results)
{
	int at = answerer->aggregation->bounds_column;
	PlanState *plan = answerer->aggregator->planstate;
	MemoryContext caller;
	TupleTableSlot *slot;

	answerer->row.values[at] = TimestampGetDatum(bounds.start);
	answerer->row.values[at + 1] = TimestampGetDatum(bounds.end);
	answerer->row.nulls[at] = answerer->row.nulls[at + 1] = false;
	tuplestore_clear(answerer->rows);
	if (!multiset_walk(multiset, add_rows, answerer))
		item_is_malformed();

	caller = MemoryContextSwitchTo(plan->state->es_query_cxt);
	ExecReScan(plan);
	slot = ExecProcNode(plan);
	MemoryContextSwitchTo(caller);
	slot_getallattrs(slot);
	for (int i = 0; i < slot->tts_nvalid; i++)
	{
		results.nulls[i] = slot->tts_isnull[i];
		results.values[i] = MakeExpandedObjectReadOnly(
			slot->tts_values[i], slot->tts_isnull[i],
			TupleDescAttr(slot->tts_tupleDescriptor, i)->attlen);
	}
}

static Datum
nth_in_multiset(void *multiset, int64 rank)
{
	return multiset_nth(multiset, rank);
}

static Datum
answer(const Answerer *answerer, int number, const Multiset *multiset,
	   ExprContext *context, bool *isnull)
{
	const Aggref *aggref = answerer->aggregation->kept[number].bound;
	Question question = answerer->questions[number];
	TreeEntry all = node_summarize(multiset->set, &multiset->root);
	NullableDatum fraction;

	if (answerer->fractions[number] != NULL)
	{
		fraction.value =
			ExecEvalExpr(answerer->fractions[number], context, &fraction.isnull);
		return percentile_compute(
			aggref,
			&(Ranking){multiset->set, all.rows, nth_in_multiset, (void *) multiset},
			question, fraction, isnull);
	}
	*isnull = all.rows == 0 && question != ASKS_COUNT;
	if (*isnull || question == ASKS_COUNT)
		return Int64GetDatum(all.distinct);
	if (question == ASKS_SUM)
		return addition_finish(multiset->set->addition, aggref->aggfnoid, all.sum,
							   all.distinct);
	return multiset_mode(multiset);
}

/*
 * Of the results of the query's aggregates, set those that come from multisets.  The
 * current memory context is the per-tuple one of "context", and they last until it is
 * reset.
 */
void
answerer_run(Answerer *answerer, const Multiset *multisets, Window bounds,
			 ExprContext *context, Row results)
{
	const Aggregation *aggregation = answerer->aggregation;

	if (aggregation->keeps_rows)
	{
		aggregate_rows(answerer, multisets, bounds, results);
		return;
	}
	for (int i = 0; i < list_length(aggregation->query->aggregates); i++)
	{
		if (aggregation->kept[i].set >= 0)
			results.values[i] = answer(answerer, i, &multisets[aggregation->kept[i].set],
									   context, &results.nulls[i]);
	}
}
