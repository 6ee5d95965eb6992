/*
 * plan_reader.c
 *	  Reading the output of a plan node in batches.
 *
 * Any node can be read a row at a time.  The nodes that make up a scan of a
 * plain or partitioned table are instead run by us, a page at a time, with their
 * own quals and target lists, and credited with the rows for EXPLAIN ANALYZE.
 * They keep all of the scan's state, so ExecReScan() restarts a reader that has
 * run to its end.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "executor/instrument.h"
#include "optimizer/tlist.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "engine/heap_reader.h"
#include "engine/plan_reader.h"
#include "engine/projection.h"

typedef struct RowReader
{
	Reader reader;
	RowSource source;
	void *arg;
	bool at_end; /* the source has ended, and we have yet to say so */
	MemoryContext values;
	Batch batch;
} RowReader;

typedef struct NodeReader
{
	Reader reader;
	PlanState *node;
	Reader **inputs;		/* one, or one for each child of an Append */
	Projection *projection; /* NULL for an Append */
} NodeReader;

static const Batch *
row_reader_read(Reader *base)
{
	RowReader *reader = (RowReader *) base;

	MemoryContextReset(reader->values);
	batch_clear(&reader->batch);
	while (!reader->at_end && reader->batch.count < BATCH_ROWS &&
		   reader->values->mem_allocated < BATCH_BYTES)
	{
		TupleTableSlot *slot = reader->source(reader->arg);

		reader->at_end = TupIsNull(slot);
		if (!reader->at_end)
		{
			MemoryContext caller = MemoryContextSwitchTo(reader->values);

			batch_append_slot(&reader->batch, slot);
			MemoryContextSwitchTo(caller);
		}
	}
	if (reader->batch.count > 0)
		return &reader->batch;
	reader->at_end = false;
	return NULL;
}

Reader *
row_reader_create(TupleDesc desc, RowSource source, void *arg)
{
	RowReader *reader = palloc0(sizeof(RowReader));

	reader->reader.read = row_reader_read;
	reader->source = source;
	reader->arg = arg;
	reader->values = AllocSetContextCreate(CurrentMemoryContext, "windowing batch",
										   ALLOCSET_DEFAULT_SIZES);
	batch_init_filled(&reader->batch, desc->natts);
	return &reader->reader;
}

/* The RowSource of a PlanState. */
TupleTableSlot *
plan_next_row(void *node)
{
	return ExecProcNode(node);
}

static const Batch *
read_projected(NodeReader *reader)
{
	const Batch *input = reader->inputs[0]->read(reader->inputs[0]);
	const Batch *output;

	if (input == NULL)
		return NULL;
	output = projection_apply(reader->projection, input);
	InstrCountFiltered1(reader->node, input->count - output->count);
	return output;
}

/* As ExecAppend(), whose chooser does the pruning and shares out parallel work. */
static const Batch *
read_appended(NodeReader *reader)
{
	AppendState *append = (AppendState *) reader->node;

	if (!append->as_begun &&
		(append->as_nplans == 0 || !append->choose_next_subplan(append)))
		return NULL;
	append->as_begun = true;
	do
	{
		Reader *child = reader->inputs[append->as_whichplan];
		const Batch *batch = child->read(child);

		if (batch != NULL)
			return batch;
	} while (append->choose_next_subplan(append));
	return NULL;
}

/* Does for a batch what ExecProcNode() does for a row. */
static const Batch *
node_reader_read(Reader *base)
{
	NodeReader *reader = (NodeReader *) base;
	PlanState *node = reader->node;
	const Batch *batch;

	if (node->chgParam != NULL)
		ExecReScan(node);
	if (node->instrument)
		InstrStartNode(node->instrument);
	batch = reader->projection ? read_projected(reader) : read_appended(reader);
	if (node->instrument)
		InstrStopNode(node->instrument, batch ? batch->count : 0);
	return batch;
}

static NodeReader *
node_reader_create(PlanState *node, int ninputs, TupleDesc projected)
{
	NodeReader *reader = palloc0(sizeof(NodeReader));

	reader->reader.read = node_reader_read;
	reader->node = node;
	reader->inputs = palloc(ninputs * sizeof(Reader *));
	if (projected != NULL)
		reader->projection =
			projection_create(projected, node->plan->qual,
							  get_tlist_exprs(node->plan->targetlist, true), node->state);
	return reader;
}

Reader *
plan_reader_create(PlanState *node)
{
	bool simple = projection_supports(node->plan->qual) &&
				  projection_supports(node->plan->targetlist);
	NodeReader *reader;

	if (simple && IsA(node, SeqScanState) && heap_reader_supports((SeqScanState *) node))
	{
		SeqScanState *scan = (SeqScanState *) node;

		reader =
			node_reader_create(node, 1, RelationGetDescr(scan->ss.ss_currentRelation));
		reader->inputs[0] =
			heap_reader_create(scan, projection_inputs(reader->projection));
	}
	else if (simple && IsA(node, ResultState) && outerPlanState(node) != NULL &&
			 ((ResultState *) node)->resconstantqual == NULL)
	{
		reader = node_reader_create(node, 1, ExecGetResultType(outerPlanState(node)));
		reader->inputs[0] = plan_reader_create(outerPlanState(node));
	}
	else if (IsA(node, AppendState) && ((AppendState *) node)->as_nasyncplans == 0)
	{
		AppendState *append = (AppendState *) node;

		reader = node_reader_create(node, append->as_nplans, NULL);
		for (int i = 0; i < append->as_nplans; i++)
			reader->inputs[i] = plan_reader_create(append->appendplans[i]);
	}
	else
		return row_reader_create(ExecGetResultType(node), plan_next_row, node);
	return &reader->reader;
}
