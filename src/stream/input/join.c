/*
 * join.c
 *	  Evaluating source rows with the executor, when the query reads other tables.
 *
 * The stream's FROM and WHERE are planned with a tuplestore in the place of the source,
 * and run for each batch.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parsetree.h"
#include "utils/memutils.h"

#include "engine/plan_reader.h"
#include "stream/base/plans.h"
#include "stream/input/join.h"
#include "stream/input/scan.h"

struct Joiner
{
	const Input *input;
	Snapshot snapshot;
	Earlier *earlier; /* NULL if the other tables are to be read as they are */
	PlannedStmt *plan;
	int planned_rows;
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

	parse->p_queryEnv = joiner->environment;
	plan_add_rows(parse, input->image_desc, &joiner->images)->p_rte->enrtuples =
		joiner->planned_rows;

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
	Query *query = input_make_query(input);
	Const *no_bound =
		makeNullConst(stream_query->windowed.start->vartype, -1, InvalidOid);

	joiner->environment = create_queryEnv();
	if (joiner->earlier != NULL)
		earlier_replace_tables(joiner->earlier, query, joiner->environment,
							   joiner->planned_rows);
	replace_with_subquery(query, input->source->index, source_stand_in(joiner));
	replace_with_subquery(
		query, stream_query->windowed.generator,
		plan_make_select(make_parsestate(NULL), list_make2(no_bound, no_bound), NIL));

	/* Keep each writer's order, and the images of an update together. */
	plan_sort_by(query, input->image_column + IMAGE_EVENT + 1);
	return plan_stored_query(query, joiner->snapshot);
}

static TupleTableSlot *
next_output(void *arg)
{
	Joiner *joiner = arg;

	tuplestore_gettupleslot(joiner->output, true, false, joiner->output_slot);
	return joiner->output_slot;
}

Joiner *
joiner_create(const Input *input, Snapshot snapshot, Earlier *earlier)
{
	Joiner *joiner = palloc0(sizeof(Joiner));
	ListCell *cell;

	foreach (cell, input->aggregation->query->followed)
		scan_check_no_pending_capture(lfirst(cell));
	joiner->input = input;
	joiner->snapshot = snapshot;
	joiner->earlier = earlier;
	joiner->image_slot = MakeSingleTupleTableSlot(input->image_desc, &TTSOpsVirtual);
	joiner->run_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing join",
											   ALLOCSET_DEFAULT_SIZES);
	joiner->output = tuplestore_begin_heap(false, false, work_mem);
	joiner->output_slot = MakeSingleTupleTableSlot(input->desc, &TTSOpsMinimalTuple);
	joiner->reader = row_reader_create(input->desc, next_output, joiner);
	return joiner;
}

/* Call before joining a batch.  A plan for a few rows may be a bad one for many. */
void
joiner_plan(Joiner *joiner, int count)
{
	if (joiner->plan != NULL && count <= 4 * joiner->planned_rows)
		return;
	joiner->planned_rows = Max(count, 1);
	joiner->plan = plan_join(joiner);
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

	if (joiner->earlier != NULL)
		earlier_fill_tables(joiner->earlier, images);
	running = plan_start(joiner->plan, joiner->environment, joiner->snapshot);
	while (slot = ExecProcNode(running->planstate), !TupIsNull(slot))
		tuplestore_puttupleslot(joiner->output, slot);
	plan_end(running);
	tuplestore_end(joiner->images->reldata);
	if (joiner->earlier != NULL)
		earlier_empty_tables(joiner->earlier);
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
