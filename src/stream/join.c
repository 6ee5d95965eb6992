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
#include "stream/internal.h"

struct Joiner
{
	Stream *stream;
	PlannedStmt *plan;
	QueryEnvironment *environment;
	EphemeralNamedRelation input;
	TupleTableSlot *input_slot;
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
	const Pipeline *pipeline = &joiner->stream->pipeline;
	ParseState *parse = make_parsestate(NULL);
	List *columns = NIL;

	run_add_rows(parse, pipeline->raw_desc, &joiner->input);
	joiner->environment = parse->p_queryEnv;

	for (int attnum = 1; attnum <= pipeline->source_columns + RAW_EXTRA_COLUMNS; attnum++)
	{
		Var *raw = pipeline_raw_column(pipeline, attnum);

		columns = lappend(columns, raw ? (Expr *) raw
									   : (Expr *) makeNullConst(BOOLOID, -1, InvalidOid));
	}
	return run_make_select(parse, columns, NIL);
}

static PlannedStmt *
plan_join(Joiner *joiner)
{
	const StreamQuery *stream_query = joiner->stream->query;
	const Pipeline *pipeline = &joiner->stream->pipeline;
	Query *query = copyObject(stream_query->query);
	Const *no_bound =
		makeNullConst(stream_query->windowed.start->vartype, -1, InvalidOid);
	SortGroupClause *in_order = makeNode(SortGroupClause);

	replace_with_subquery(query, stream_query->source_index, source_stand_in(joiner));
	replace_with_subquery(
		query, stream_query->windowed.generator,
		run_make_select(make_parsestate(NULL), list_make2(no_bound, no_bound), NIL));

	/* Keep each writer's order, and the images of an update together. */
	query->targetList = run_make_target_list(pipeline->inputs);
	get_sort_group_operators(INT8OID, true, true, false, &in_order->sortop,
							 &in_order->eqop, NULL, NULL);
	in_order->tleSortGroupRef = 1;
	get_tle_by_resno(query->targetList,
					 (AttrNumber) (pipeline->raw_column +
								   pipeline->layout->header.ncolumns + RAW_EVENT + 1))
		->ressortgroupref = 1;
	query->sortClause = list_make1(in_order);

	query->groupClause = NIL;
	query->havingQual = NULL;
	query->hasAggs = false;
	query->querySource = QSRC_ORIGINAL;
	query->canSetTag = true;
	query->queryId = 0;
	return run_plan(linitial_node(Query, QueryRewrite(query)), joiner->stream->snapshot);
}

static TupleTableSlot *
next_output(void *arg)
{
	Joiner *joiner = arg;

	tuplestore_gettupleslot(joiner->output, true, false, joiner->output_slot);
	return joiner->output_slot;
}

Joiner *
joiner_create(Stream *stream)
{
	Joiner *joiner = palloc0(sizeof(Joiner));

	joiner->stream = stream;
	joiner->plan = plan_join(joiner);
	joiner->input_slot =
		MakeSingleTupleTableSlot(stream->pipeline.raw_desc, &TTSOpsVirtual);
	joiner->run_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing join",
											   ALLOCSET_DEFAULT_SIZES);
	joiner->output = tuplestore_begin_heap(false, false, work_mem);
	joiner->output_slot =
		MakeSingleTupleTableSlot(stream->pipeline.input_desc, &TTSOpsMinimalTuple);
	joiner->reader = row_reader_create(stream->pipeline.input_desc, next_output, joiner);
	return joiner;
}

/* Join a batch, in place of any before it.  May be called again after an error. */
void
joiner_run(Joiner *joiner, const Batch *raw)
{
	MemoryContext caller = MemoryContextSwitchTo(joiner->run_memory);
	QueryDesc *running;
	TupleTableSlot *slot;

	MemoryContextReset(joiner->run_memory);
	ExecClearTuple(joiner->output_slot);
	tuplestore_clear(joiner->output);

	joiner->input->reldata = tuplestore_begin_heap(false, false, work_mem);
	for (int i = 0; i < raw->count; i++)
	{
		batch_to_slot(raw, raw->rows[i], joiner->input_slot);
		tuplestore_puttupleslot(joiner->input->reldata, joiner->input_slot);
	}

	running = run_start(joiner->plan, joiner->environment, joiner->stream->snapshot);
	while (slot = ExecProcNode(running->planstate), !TupIsNull(slot))
		tuplestore_puttupleslot(joiner->output, slot);
	run_end(running);
	tuplestore_end(joiner->input->reldata);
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
