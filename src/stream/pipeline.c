/*
 * pipeline.c
 *	  Setting up the engine for a stream's query.
 *
 * If a tumble's zone or origin varies, the engine cannot find the windows itself.
 * The evaluator finds each row's, and hands the engine its start as one more key
 * column and its end as the time, on a grid fine enough to keep ends apart.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_aggregate_d.h"
#include "common/hashfn.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stream/internal.h"

/* Add a column that is filled in later.  No expression in a query equals it. */
static int
add_placeholder(Pipeline *pipeline, Oid type)
{
	int position = list_length(pipeline->inputs);

	pipeline->inputs =
		lappend(pipeline->inputs,
				makeConst(type, -1, InvalidOid, sizeof(Timestamp),
						  TimestampGetDatum(DT_NOBEGIN + 1 + position), false, true));
	return position;
}

static Expr *
row_time(const Stream *stream)
{
	if (!stream->query->processing_time)
		return stream->query->windowed.time;
	return (Expr *) makeConst(TIMESTAMPTZOID, -1, InvalidOid, sizeof(Timestamp),
							  TimestampGetDatum(Max(stream->now, stream->progress.clock)),
							  false, true);
}

static AttrNumber
count_source_columns(const Stream *stream)
{
	Relation source = table_open(stream->query->source, NoLock);
	int natts = RelationGetNumberOfAttributes(source);

	table_close(source, NoLock);
	return (AttrNumber) natts;
}

/* A Var for each raw column.  The extra ones are numbered after the source's own. */
static List *
raw_columns(const Stream *stream)
{
	const Pipeline *pipeline = &stream->pipeline;
	int ncolumns = pipeline->layout->header.ncolumns;
	List *columns = NIL;

	for (int i = 0; i < pipeline->raw_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(pipeline->raw_desc, i);
		int attnum = i < ncolumns ? pipeline->layout->columns[i].attnum
								  : pipeline->source_columns + 1 + i - ncolumns;

		columns = lappend(columns, makeVar((int) stream->query->source_index,
										   (AttrNumber) attnum, column->atttypid,
										   column->atttypmod, column->attcollation, 0));
	}
	return columns;
}

/* count(*), or with an argument count(argument). */
static Aggref *
make_count(Pipeline *pipeline, Expr *argument)
{
	Aggref *count = makeNode(Aggref);

	count->aggfnoid = argument ? F_COUNT_ANY : F_COUNT_;
	count->aggtype = INT8OID;
	count->aggkind = AGGKIND_NORMAL;
	if (argument != NULL)
		count->args = list_make1(makeTargetEntry(argument, 1, NULL, false));
	return aggregate_bind(count, &pipeline->inputs);
}

/* Make each column of an expression an input by itself. */
static Node *
bind_columns(Node *node, void *context)
{
	Stream *stream = context;
	Pipeline *pipeline = &stream->pipeline;
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_columns, context);
	if ((Index) column->varno == stream->query->windowed.generator)
		node = list_nth(pipeline->inputs,
						pipeline->bounds_column + column->varattno - START_ATTNUM);
	return (Node *) inputs_bind(&pipeline->inputs, (Expr *) node);
}

static void
bind_aggregates(Stream *stream)
{
	const WindowedQuery *windowed = &stream->query->windowed;
	Pipeline *pipeline = &stream->pipeline;
	ListCell *cell;

	if (!stream->query->combines)
	{
		pipeline->bounds_column = add_placeholder(pipeline, windowed->start->vartype);
		add_placeholder(pipeline, windowed->end->vartype);
	}
	foreach (cell, stream->query->aggregates)
	{
		Aggref *bound;

		if (reads_bounds(windowed, lfirst(cell)))
			bound = (Aggref *) bind_columns(lfirst(cell), stream);
		else
		{
			bound = aggregate_bind(lfirst(cell), &pipeline->inputs);
			bound->aggdirectargs =
				(List *) bind_columns((Node *) bound->aggdirectargs, stream);
		}
		pipeline->bound = lappend(pipeline->bound, bound);
	}
}

static void
make_groupings(Stream *stream, int nkeys)
{
	const WindowedQuery *windowed = &stream->query->windowed;
	Pipeline *pipeline = &stream->pipeline;
	TupleDesc folded = ExecTypeFromExprList(
		list_truncate(list_copy(pipeline->inputs), pipeline->nfolded));

	pipeline->grouping = pipeline->fold_grouping =
		grouping_create(folded, nkeys, windowed->order);
	pipeline->fold_spec = *stream->spec;
	if (stream->query->per_row)
	{
		SortGroupClause *by_start = makeNode(SortGroupClause);

		get_sort_group_operators(windowed->start->vartype, true, true, false,
								 &by_start->sortop, &by_start->eqop, NULL, NULL);
		pipeline->fold_grouping =
			grouping_create(folded, nkeys, lappend(list_copy(windowed->order), by_start));
		window_spec_init(&pipeline->fold_spec, &tumble_kind,
						 &(WindowArguments){.size = &(Interval){.time = 1}});
	}

	pipeline->hashers = palloc0(list_length(windowed->order) * sizeof(FmgrInfo *));
	for (int i = 0; i < list_length(windowed->order); i++)
	{
		SortGroupClause *clause = list_nth(windowed->order, i);
		RegProcedure hasher;

		if (clause->hashable && get_op_hash_functions(clause->eqop, &hasher, NULL))
			fmgr_info(hasher, pipeline->hashers[i] = palloc(sizeof(FmgrInfo)));
	}
}

void
pipeline_build(Stream *stream)
{
	const StreamQuery *query = stream->query;
	Pipeline *pipeline = &stream->pipeline;
	List *raw;
	List *counts;
	int nkeys;

	pipeline->layout =
		layout_create(stream->relid, stream->definition->rule, query->source);
	pipeline->raw_desc = layout_describe(pipeline->layout);
	pipeline->source_columns = count_source_columns(stream);
	raw = raw_columns(stream);

	pipeline->inputs = list_copy(query->windowed.keys);
	if (query->per_row)
		add_placeholder(pipeline, query->windowed.start->vartype);
	pipeline->inputs = list_concat(pipeline->inputs, query->carried);
	nkeys = list_length(pipeline->inputs);
	if (query->per_row)
		add_placeholder(pipeline, query->windowed.end->vartype);
	else
		pipeline->inputs = lappend(pipeline->inputs, row_time(stream));
	bind_aggregates(stream);
	pipeline->nfolded = list_length(pipeline->inputs);

	pipeline->time_column =
		inputs_bind(&pipeline->inputs, row_time(stream))->varattno - 1;
	pipeline->argument_column = list_length(pipeline->inputs);
	if (query->per_row)
		pipeline->inputs = list_concat(pipeline->inputs, query->windowed.arguments);
	pipeline->raw_column = list_length(pipeline->inputs);
	pipeline->inputs = list_concat(pipeline->inputs, raw);

	counts = list_make1(make_count(pipeline, NULL));
	counts = lappend(
		counts, make_count(pipeline, list_nth(raw, pipeline->layout->header.ncolumns +
													   RAW_REMOVED)));
	pipeline->input_desc = ExecTypeFromExprList(pipeline->inputs);
	pipeline->counts = aggregates_create(counts, stream->estate);
	if (query->combines)
		pipeline->aggregates =
			aggregates_create(list_concat_copy(counts, pipeline->bound), stream->estate);
	make_groupings(stream, nkeys);
}

/* A Var for the column of a raw row that holds one of the source's, or NULL. */
Var *
pipeline_raw_column(const Pipeline *pipeline, int attnum)
{
	for (int i = 0; i < pipeline->raw_desc->natts; i++)
	{
		Var *column = list_nth(pipeline->inputs, pipeline->raw_column + i);

		if (column->varattno == attnum)
			return makeVar(1, (AttrNumber) (i + 1), column->vartype, column->vartypmod,
						   column->varcollid, 0);
	}
	return NULL;
}

static Node *
renumber(Node *node, void *context)
{
	Var *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber, context);
	column =
		pipeline_raw_column(&((Stream *) context)->pipeline, ((Var *) node)->varattno);
	if (column == NULL)
		elog(ERROR, "column %d of the source is not captured", ((Var *) node)->varattno);
	return (Node *) column;
}

/* Make an expression over the source's columns ready to run over raw rows. */
Node *
pipeline_over_raw(const Stream *stream, Node *expression)
{
	return (Node *) expression_planner((Expr *) renumber(expression, (void *) stream));
}

/* Equal keys have equal hashes, whatever their images. */
uint32
pipeline_hash(const Stream *stream, Key key)
{
	const Grouping *grouping = stream->pipeline.grouping;
	uint32 hash = 0;

	for (int i = 0; i < grouping->ncompared; i++)
	{
		FmgrInfo *hasher = stream->pipeline.hashers[i];

		if (hasher != NULL && !key.nulls[i])
			hash = hash_combine(hash, DatumGetUInt32(FunctionCall1Coll(
										  hasher, grouping->comparators[i].ssup_collation,
										  key.values[i])));
	}
	return hash;
}

/* Point a key at that of an evaluated row. */
void
pipeline_key(const Stream *stream, const Batch *batch, int row, Key key)
{
	for (int i = 0; i < stream->pipeline.grouping->ncolumns; i++)
	{
		key.values[i] = batch->columns[i]->values[row];
		key.nulls[i] = batch->columns[i]->nulls[row];
	}
}

/* Go to the first window that holds an evaluated row, on a grid. */
void
pipeline_seek(const Stream *stream, const Batch *batch, int row, Timestamp time,
			  WindowCursor *cursor)
{
	const Grouping *grouping = stream->pipeline.grouping;

	if (stream->query->per_row)
		cursor->window =
			(Window){DatumGetTimestamp(batch->columns[grouping->ncompared]->values[row]),
					 DatumGetTimestamp(batch->columns[grouping->ncolumns]->values[row])};
	else
		stream->spec->kind->seek(stream->spec, time, cursor);
}
