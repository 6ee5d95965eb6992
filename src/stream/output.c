/*
 * output.c
 *	  Between a window's state and its row in the table.
 *
 * A Row here has the query's columns, then is_final, then room for the feed's.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/datum.h"

#include "stream/internal.h"

/* What a condition can read, after the table's columns. */
enum
{
	COUNTER_EMISSIONS,
	COUNTER_NEW_ROWS,
	COUNTER_WAITED,
	COUNTER_COUNT
};

/* The engine's aggregates start with these many of our own. */
#define HIDDEN_AGGREGATES 2

typedef struct Output
{
	Stream *stream;
	EState *estate; /* holds all this */
	int ncolumns;	/* of the query */
	Storage *storage;
	Accumulator *accumulator;

	/* The select list and HAVING read the key, the bounds and the aggregates. */
	List *scanned;
	int bounds_at;
	int aggregates_at;
	ExprContext *context;
	ExprState **columns;
	ExprState *having;

	const Query *condition; /* being compiled */
	ExprState *conditions[PART_COUNT];
	ExprContext *condition_context;
	bool reads_row;
	bool reads_time;
	Interval waited;
} Output;

static Node *
read_scanned(Node *node, void *context)
{
	Output *output = context;

	if (node != NULL && list_member(output->scanned, node))
		return (Node *) inputs_bind(&output->scanned, (Expr *) node);
	return expression_tree_mutator(node, read_scanned, context);
}

static ExprState *
compile(Node *expression)
{
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

static ExprContext *
context_over(EState *estate, List *columns)
{
	ExprContext *context = CreateExprContext(estate);

	context->ecxt_scantuple = ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(estate, ExecTypeFromExprList(columns), &TTSOpsVirtual));
	return context;
}

/* A condition was parsed over the stream's table and a subquery of the counters. */
static Node *
read_row(Node *node, void *context)
{
	Output *output = context;
	List *columns = output->stream->definition->parts[PART_RESULT]->targetList;
	Var *column = (Var *) node;
	int position = -1;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, read_row, context);

	if (rt_fetch(column->varno, output->condition->rtable)->rtekind == RTE_SUBQUERY &&
		column->varattno > 0 && column->varattno <= COUNTER_COUNT)
	{
		position = output->ncolumns + column->varattno;
		output->reads_time |= column->varattno - 1 == COUNTER_WAITED;
	}
	else
	{
		for (int i = 0; i < list_length(columns); i++)
		{
			if (castNode(Var, list_nth_node(TargetEntry, columns, i)->expr)->varattno ==
				column->varattno)
				position = i;
		}
		output->reads_row = true;
	}
	if (position < 0 || position >= output->condition_context->ecxt_scantuple->tts_nvalid)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("a condition reads a column that the stream's query does not give"),
			errhint("Use the query's columns, emissions, new_rows and waited."));
	return (Node *) makeVar(1, (AttrNumber) (position + 1), column->vartype,
							column->vartypmod, column->varcollid, 0);
}

static void
compile_conditions(Output *output, List *columns)
{
	Stream *stream = output->stream;
	static const Oid more[] = {BOOLOID, INT8OID, INT8OID, INTERVALOID};

	for (size_t i = 0; i < lengthof(more); i++)
		columns = lappend(columns, makeNullConst(more[i], -1, InvalidOid));
	output->condition_context = context_over(output->estate, columns);

	for (DefinitionPart part = PART_EARLY; part <= PART_CLOSE_WHEN; part++)
	{
		Node *condition = stream->definition->parts[part]->jointree->quals;

		output->condition = stream->definition->parts[part];
		if (condition == NULL)
			continue;
		if (output->condition->hasSubLinks ||
			definition_table(stream->definition, PART_RESULT) != stream->relid)
			definition_damaged(stream->relid, "Its rule has been replaced.");
		output->conditions[part] = compile(read_row(condition, output));
		output->reads_time |= contain_mutable_functions(condition);
	}
}

static Output *
output_get(Stream *stream)
{
	const StreamQuery *query = stream->query;
	MemoryContext caller;
	Output *output = stream->output;
	EState *estate;
	List *columns;

	if (output != NULL)
		return output;

	caller = MemoryContextSwitchTo(stream->memory);
	estate = CreateExecutorState();
	MemoryContextSwitchTo(estate->es_query_cxt);
	output = palloc0(sizeof(Output));
	output->stream = stream;
	output->estate = estate;
	output->bounds_at = stream->pipeline.grouping->ncolumns;
	output->scanned =
		list_truncate(list_copy(stream->pipeline.inputs), output->bounds_at);
	output->scanned =
		lappend(lappend(output->scanned, query->windowed.start), query->windowed.end);
	for (int i = 0; i < HIDDEN_AGGREGATES; i++)
		output->scanned = lappend(output->scanned, makeVar(0, (AttrNumber) (i + 1),
														   INT8OID, -1, InvalidOid, 0));
	output->aggregates_at = list_length(output->scanned);
	output->scanned = list_concat(output->scanned, query->aggregates);
	output->context = context_over(estate, output->scanned);
	if (query->combines)
		output->accumulator = accumulator_create(
			aggregates_create(stream->pipeline.aggregates->bound, estate));

	columns = get_tlist_exprs(query->outputs, false);
	output->ncolumns = list_length(columns);
	output->columns = palloc(output->ncolumns * sizeof(ExprState *));
	output->storage = palloc(output->ncolumns * sizeof(Storage));
	for (int i = 0; i < output->ncolumns; i++)
	{
		output->columns[i] = compile(read_scanned(list_nth(columns, i), output));
		output->storage[i] = storage_of(exprType(list_nth(columns, i)));
	}
	if (query->having != NIL)
		output->having =
			compile(read_scanned((Node *) make_ands_explicit(query->having), output));
	if (stream_has_conditions(stream))
		compile_conditions(output, columns);
	MemoryContextSwitchTo(caller);
	return stream->output = output;
}

/* Throw away the compiled expressions.  They are made again if needed. */
void
output_close(Stream *stream)
{
	if (stream->output != NULL)
		FreeExecutorState(stream->output->estate);
	stream->output = NULL;
}

Row
output_create_row(const Stream *stream)
{
	int count = list_length(stream->query->outputs) + 1 + FEED_COLUMNS;
	Datum *values = palloc0(count * (sizeof(Datum) + sizeof(bool)));

	return (Row){values, (bool *) (values + count)};
}

static void
load_aggregates(Output *output, const bytea *state, TupleTableSlot *slot)
{
	const char *in = state ? VARDATA(state) : NULL;

	if (output->accumulator != NULL)
	{
		int first = output->aggregates_at - HIDDEN_AGGREGATES;

		accumulator_reset(output->accumulator);
		if (state != NULL)
			accumulator_merge(output->accumulator, in);
		accumulator_finish(output->accumulator, slot->tts_values + first,
						   slot->tts_isnull + first);
		return;
	}

	in += sizeof(int64);
	for (int i = output->aggregates_at; i < slot->tts_nvalid; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		slot->tts_values[i] = unpack_nullable(
			&in, &slot->tts_isnull[i], (Storage){column->attlen, column->attbyval});
	}
}

/*
 * Compute the query's columns from a state, in the current memory context.  If it
 * is the window's own, returns false for a window that the query does not give.
 * Any other is a part of that, and NULL is the empty part.
 */
bool
output_compute(Stream *stream, const OpenWindow *window, const bytea *state, Row row)
{
	Output *output = output_get(stream);
	TupleTableSlot *slot = output->context->ecxt_scantuple;
	bool whole = state == window->state;
	bool isnull;

	if (whole && (state == NULL || window->window.start < stream->options->since))
		return false;

	ResetExprContext(output->context);
	key_to_slot(stream->pipeline.grouping, window->key, slot);
	slot->tts_values[output->bounds_at] = TimestampGetDatum(window->window.start);
	slot->tts_values[output->bounds_at + 1] = TimestampGetDatum(window->window.end);
	slot->tts_isnull[output->bounds_at] = slot->tts_isnull[output->bounds_at + 1] = false;
	load_aggregates(output, state, slot);

	if (whole && output->having != NULL &&
		(!DatumGetBool(
			 ExecEvalExprSwitchContext(output->having, output->context, &isnull)) ||
		 isnull))
		return false;
	for (int i = 0; i < output->ncolumns; i++)
	{
		row.values[i] =
			ExecEvalExprSwitchContext(output->columns[i], output->context, &row.nulls[i]);
		if (!row.nulls[i] && !output->storage[i].by_value)
			row.values[i] = datumCopy(row.values[i], false, output->storage[i].length);
	}
	return true;
}

/* Set the columns by which a window's row is found. */
void
output_identify(const Stream *stream, Key key, Window window, Row row)
{
	const StreamQuery *query = stream->query;
	ListCell *cell;

	foreach (cell, query->index_outputs)
		row.nulls[lfirst_int(cell)] = false;
	if (query->start_output >= 0)
		row.values[query->start_output] = TimestampGetDatum(window.start);
	if (query->end_output >= 0)
		row.values[query->end_output] = TimestampGetDatum(window.end);
	foreach (cell, query->key_outputs)
	{
		row.values[lfirst_int(cell)] = key.values[foreach_current_index(cell)];
		row.nulls[lfirst_int(cell)] = key.nulls[foreach_current_index(cell)];
	}
}

/* The key of a row, without the columns that it only carries. */
void
output_key(const Stream *stream, const Row *row, Key key)
{
	for (int i = 0; i < stream->pipeline.grouping->ncolumns; i++)
	{
		int column = i < list_length(stream->query->key_outputs)
						 ? list_nth_int(stream->query->key_outputs, i)
						 : -1;

		key.values[i] = column >= 0 ? row->values[column] : (Datum) 0;
		key.nulls[i] = column < 0 || row->nulls[column];
	}
}

/* A row's window.  If it has one bound and the other cannot be known, the shortest. */
Window
output_window(const Stream *stream, const Row *row)
{
	const StreamQuery *query = stream->query;
	const WindowSpec *spec = stream->spec;
	bool has_start = query->start_output >= 0;
	Timestamp bound = DatumGetTimestamp(
		row->values[has_start ? query->start_output : query->end_output]);
	Timestamp inside = has_start ? bound : time_add(bound, -1);
	WindowCursor cursor;

	if (has_start && query->end_output >= 0)
		return (Window){bound, DatumGetTimestamp(row->values[query->end_output])};
	if (query->per_row || !spec->kind->on_grid || !IS_VALID_TIMESTAMP(inside))
		return has_start ? (Window){bound, time_add(bound, period_shortest(spec->size))}
						 : (Window){time_add(bound, -period_shortest(spec->size)), bound};
	if (has_start && !spec->kind->disjoint)
		return (Window){
			bound, grid_add(&spec->starts, grid_floor(&spec->starts, bound), spec->size)};

	/* The first window to hold a time is the one that ends soonest after it. */
	spec->kind->seek(spec, inside, &cursor);
	return has_start ? (Window){bound, cursor.window.end}
					 : (Window){cursor.window.start, bound};
}

/* Do two rows have the same images in the query's columns? */
bool
output_equal(Stream *stream, const Row *a, const Row *b)
{
	Output *output = output_get(stream);

	for (int i = 0; i < output->ncolumns; i++)
	{
		if (a->nulls[i] != b->nulls[i] ||
			(!a->nulls[i] &&
			 !datum_image_eq(a->values[i], b->values[i], output->storage[i].by_value,
							 output->storage[i].length)))
			return false;
	}
	return true;
}

/* Merge two states that combine, of which the first may be NULL, into a new one. */
bytea *
output_merge(Stream *stream, const bytea *state, const bytea *other)
{
	if (state != NULL)
	{
		Accumulator *accumulator = output_get(stream)->accumulator;

		accumulator_reset(accumulator);
		accumulator_merge(accumulator, VARDATA(state));
		accumulator_merge(accumulator, VARDATA(other));
		other = accumulator_pack(accumulator);
	}
	return memcpy(palloc(VARSIZE(other)), other, VARSIZE(other));
}

bool
output_conditions_read_row(Stream *stream)
{
	return stream_has_conditions(stream) && output_get(stream)->reads_row;
}

bool
output_conditions_read_time(Stream *stream)
{
	return stream_has_conditions(stream) && output_get(stream)->reads_time;
}

/* Does a condition hold?  The state need be up to date only if it reads the row. */
bool
output_test(Stream *stream, DefinitionPart condition, const OpenWindow *window)
{
	Output *output = output_get(stream);
	ExprContext *context = output->condition_context;
	Row row;
	Datum *counters;
	MemoryContext caller;
	bool holds;
	bool isnull;

	if (output->conditions[condition] == NULL)
		return false;

	row = (Row){context->ecxt_scantuple->tts_values, context->ecxt_scantuple->tts_isnull};
	counters = row.values + output->ncolumns + 1;
	output->waited.time = stream->now - window->waiting_since;
	counters[-1] = BoolGetDatum(false);
	counters[COUNTER_EMISSIONS] = Int64GetDatum(window->emissions);
	counters[COUNTER_NEW_ROWS] = Int64GetDatum(window->new_rows);
	counters[COUNTER_WAITED] = IntervalPGetDatum(&output->waited);
	memset(row.nulls + output->ncolumns, false, 1 + COUNTER_COUNT);

	if (!context->ecxt_per_tuple_memory->isReset)
		ResetExprContext(context);
	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	holds = (!output->reads_row || output_compute(stream, window, window->state, row)) &&
			DatumGetBool(ExecEvalExpr(output->conditions[condition], context, &isnull)) &&
			!isnull;
	MemoryContextSwitchTo(caller);
	return holds;
}
