/*
 * join.c
 *	  Evaluating source rows with the executor, when the query reads other tables.
 *
 * The stream's FROM and WHERE are planned once for each use, with a tuplestore in
 * the place of the source, and run for each batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_oper.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "utils/memutils.h"

#include "engine/plan_reader.h"
#include "stream/base/plans.h"
#include "stream/input/join.h"

struct Joiner
{
	const Input *input;
	Snapshot snapshot;
	PlannedStmt *plan;
	QueryEnvironment *environment;
	EphemeralNamedRelation images;
	TupleTableSlot *image_slot;
	MemoryContext run_memory;

	Tuplestorestate *output;
	TupleTableSlot *output_slot;
	Reader *reader;
};

static void
replace_with_subquery(Query *query, Index index, Query *subquery)
{
	lfirst(list_nth_cell(query->rtable, (int) index - 1)) =
		addRangeTableEntryForSubquery(make_parsestate(NULL), subquery,
									  makeAlias("source", NIL), false, true)
			->p_rte;
}

/* A subquery over the tuplestore, with the source's columns in their usual places. */
static Query *
source_stand_in(Joiner *joiner)
{
	const Input *input = joiner->input;
	ParseState *parse = make_parsestate(NULL);
	List *columns = NIL;

	plan_add_rows(parse, input->image_desc, &joiner->images);
	joiner->environment = parse->p_queryEnv;

	for (int attnum = 1; attnum <= input->source_columns + IMAGE_CAPTURED; attnum++)
	{
		Var *column = input_image_column(input, attnum);

		columns =
			lappend(columns, column ? (Expr *) column
									: (Expr *) makeNullConst(BOOLOID, -1, InvalidOid));
	}
	return plan_make_select(parse, columns, NIL);
}

static PlannedStmt *
plan_join(Joiner *joiner)
{
	const StreamQuery *stream_query = joiner->input->aggregation->query;
	const Input *input = joiner->input;
	Query *query = copyObject(stream_query->query);
	Const *no_bound =
		makeNullConst(stream_query->windowed.start->vartype, -1, InvalidOid);
	SortGroupClause *in_order = makeNode(SortGroupClause);

	replace_with_subquery(query, input->source->index, source_stand_in(joiner));
	replace_with_subquery(
		query, stream_query->windowed.generator,
		plan_make_select(make_parsestate(NULL), list_make2(no_bound, no_bound), NIL));

	/* Keep each writer's order, and the images of an update together. */
	query->targetList = plan_make_target_list(input->columns);
	get_sort_group_operators(INT8OID, true, true, false, &in_order->sortop,
							 &in_order->eqop, NULL, NULL);
	in_order->tleSortGroupRef = 1;
	get_tle_by_resno(query->targetList,
					 (AttrNumber) (input->image_column + IMAGE_EVENT + 1))
		->ressortgroupref = 1;
	query->sortClause = list_make1(in_order);

	query->groupClause = NIL;
	query->havingQual = NULL;
	query->hasAggs = false;
	query->querySource = QSRC_ORIGINAL;
	query->canSetTag = true;
	query->queryId = 0;
	return plan_query(linitial_node(Query, QueryRewrite(query)), joiner->snapshot);
}

static TupleTableSlot *
next_output(void *arg)
{
	Joiner *joiner = arg;

	tuplestore_gettupleslot(joiner->output, true, false, joiner->output_slot);
	return joiner->output_slot;
}

Joiner *
joiner_create(const Input *input, Snapshot snapshot)
{
	Joiner *joiner = palloc0(sizeof(Joiner));

	joiner->input = input;
	joiner->snapshot = snapshot;
	joiner->plan = plan_join(joiner);
	joiner->image_slot = MakeSingleTupleTableSlot(input->image_desc, &TTSOpsVirtual);
	joiner->run_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing join",
											   ALLOCSET_DEFAULT_SIZES);
	joiner->output = tuplestore_begin_heap(false, false, work_mem);
	joiner->output_slot = MakeSingleTupleTableSlot(input->desc, &TTSOpsMinimalTuple);
	joiner->reader = row_reader_create(input->desc, next_output, joiner);
	return joiner;
}

/* Join a batch, in place of any before it.  May be called again after an error. */
void
joiner_run(Joiner *joiner, const Batch *images)
{
	MemoryContext caller = MemoryContextSwitchTo(joiner->run_memory);
	QueryDesc *running;
	TupleTableSlot *slot;

	MemoryContextReset(joiner->run_memory);
	ExecClearTuple(joiner->output_slot);
	tuplestore_clear(joiner->output);

	joiner->images->reldata = tuplestore_begin_heap(false, false, work_mem);
	for (int i = 0; i < images->count; i++)
	{
		batch_to_slot(images, images->rows[i], joiner->image_slot);
		tuplestore_puttupleslot(joiner->images->reldata, joiner->image_slot);
	}

	running = plan_start(joiner->plan, joiner->environment, joiner->snapshot);
	while (slot = ExecProcNode(running->planstate), !TupIsNull(slot))
		tuplestore_puttupleslot(joiner->output, slot);
	plan_end(running);
	tuplestore_end(joiner->images->reldata);
	MemoryContextSwitchTo(caller);
}

/* The next of the last run's batches, or NULL. */
const Batch *
joiner_read(Joiner *joiner)
{
	return joiner->reader->read(joiner->reader);
}

void
joiner_destroy(Joiner *joiner)
{
	tuplestore_end(joiner->output);
}
