/*
 * result.c
 *	  Between a window's state and its row in the table.
 *
 * A Row here has the query's columns, then is_final, then room for the feed's.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/datum.h"

#include "stream/catalog/columns.h"
#include "stream/output/answer.h"
#include "stream/output/result.h"
#include "stream/state/kind.h"
#include "stream/state/values.h"

/* The select list and HAVING, ready to run. */
typedef struct Compiled
{
	EState *estate; /* holds all this */
	int ncolumns;	/* of the query */
	Storage *storage;
	Accumulator *accumulator;
	Row finished;		/* what that gives */
	Answerer *answerer; /* NULL if all the aggregates combine */

	/* They read the key, the bounds and the aggregates. */
	List *scanned;
	int bounds_at;
	int aggregates_at;
	ExprContext *context;
	ExprState **columns;
	ExprState *having;
} Compiled;

struct ResultMaker
{
	const Aggregation *aggregation;
	Forest *forest;
	Timestamp since;
	MemoryContext memory;
	Compiled *compiled; /* NULL until needed */
};

static Node *
read_scanned(Node *node, void *context)
{
	Compiled *compiled = context;

	if (node != NULL && list_member(compiled->scanned, node))
		return (Node *) inputs_bind(&compiled->scanned, (Expr *) node);
	return expression_tree_mutator(node, read_scanned, context);
}

ExprState *
result_compile(Node *expression)
{
	return ExecInitExpr(expression_planner((Expr *) expression), NULL);
}

/* A context whose scan tuple has columns of the types of some expressions. */
ExprContext *
result_context_over(EState *estate, List *columns)
{
	ExprContext *context = CreateExprContext(estate);

	context->ecxt_scantuple = ExecStoreAllNullTuple(
		ExecInitExtraTupleSlot(estate, ExecTypeFromExprList(columns), &TTSOpsVirtual));
	return context;
}

/* Windows that start before "since" have no row. */
ResultMaker *
result_maker_create(Forest *forest, Timestamp since)
{
	ResultMaker *maker = palloc(sizeof(ResultMaker));

	*maker = (ResultMaker){forest_aggregation(forest), forest, since,
						   CurrentMemoryContext, NULL};
	return maker;
}

Forest *
result_maker_forest(const ResultMaker *maker)
{
	return maker->forest;
}

static Compiled *
get_compiled(ResultMaker *maker)
{
	const Aggregation *aggregation = maker->aggregation;
	const StreamQuery *query = aggregation->query;
	MemoryContext caller;
	Compiled *compiled = maker->compiled;
	EState *estate;
	List *columns;

	if (compiled != NULL)
		return compiled;

	caller = MemoryContextSwitchTo(maker->memory);
	estate = CreateExecutorState();
	MemoryContextSwitchTo(estate->es_query_cxt);
	compiled = palloc0(sizeof(Compiled));
	compiled->estate = estate;
	compiled->bounds_at = aggregation->grouping->ncolumns;
	compiled->scanned =
		list_truncate(list_copy(aggregation->columns), compiled->bounds_at);
	compiled->scanned =
		lappend(lappend(compiled->scanned, query->windowed.start), query->windowed.end);
	compiled->aggregates_at = list_length(compiled->scanned);
	compiled->scanned = list_concat(compiled->scanned, query->aggregates);
	compiled->context = result_context_over(estate, compiled->scanned);
	compiled->accumulator = accumulator_create(aggregation_compile(aggregation, estate));
	compiled->finished = row_create(compiled->accumulator->aggregates->count);
	if (aggregation->sets != NIL)
		compiled->answerer = answerer_create(aggregation);

	columns = get_tlist_exprs(query->outputs, false);
	compiled->ncolumns = list_length(columns);
	compiled->columns = palloc(compiled->ncolumns * sizeof(ExprState *));
	compiled->storage = palloc(compiled->ncolumns * sizeof(Storage));
	for (int i = 0; i < compiled->ncolumns; i++)
	{
		compiled->columns[i] =
			result_compile(read_scanned(list_nth(columns, i), compiled));
		compiled->storage[i] = storage_of(exprType(list_nth(columns, i)));
	}
	if (query->having != NIL)
		compiled->having = result_compile(
			read_scanned((Node *) make_ands_explicit(query->having), compiled));
	MemoryContextSwitchTo(caller);
	return maker->compiled = compiled;
}

/* Throw away the compiled expressions.  They are made again if needed. */
void
result_maker_reset(ResultMaker *maker)
{
	if (maker->compiled != NULL && maker->compiled->answerer != NULL)
		answerer_destroy(maker->compiled->answerer);
	if (maker->compiled != NULL)
		FreeExecutorState(maker->compiled->estate);
	maker->compiled = NULL;
}

Row
result_create_row(const StreamQuery *query)
{
	return row_create(query_final_column(query) + 1 + FEED_COLUMNS);
}

static void
load_aggregates(ResultMaker *maker, const OpenWindow *window, const bytea *state,
				TupleTableSlot *slot)
{
	Compiled *compiled = maker->compiled;
	const Kept *kept = maker->aggregation->kept;
	Row results = {slot->tts_values + compiled->aggregates_at,
				   slot->tts_isnull + compiled->aggregates_at};
	MemoryContext caller;
	OpenWindow part;

	accumulator_reset(compiled->accumulator);
	if (state != NULL)
		accumulator_merge(compiled->accumulator, VARDATA(state));
	accumulator_finish(compiled->accumulator, compiled->finished.values,
					   compiled->finished.nulls);
	for (int i = 0; i < slot->tts_nvalid - compiled->aggregates_at; i++)
	{
		if (kept[i].set >= 0)
			continue;
		results.values[i] = compiled->finished.values[kept[i].position];
		results.nulls[i] = compiled->finished.nulls[kept[i].position];
	}
	if (compiled->answerer == NULL)
		return;

	part = state == window->state ? *window : window_delta(window);
	caller = MemoryContextSwitchTo(compiled->context->ecxt_per_tuple_memory);
	answerer_run(compiled->answerer,
				 values_read(maker->forest, &part, compiled->accumulator), window->bounds,
				 compiled->context, results);
	MemoryContextSwitchTo(caller);
}

/*
 * Compute the query's columns from a state, in the current memory context.  If it
 * is the window's own, returns false for a window that the query does not give.
 * The only other is its delta, which is NULL if it has no rows.
 */
bool
result_compute(ResultMaker *maker, const OpenWindow *window, const bytea *state, Row row)
{
	Compiled *compiled = get_compiled(maker);
	TupleTableSlot *slot = compiled->context->ecxt_scantuple;
	bool whole = state == window->state;
	bool isnull;

	if (whole && (state == NULL || window->bounds.start < maker->since))
		return false;

	ResetExprContext(compiled->context);
	key_to_slot(maker->aggregation->grouping, window->key, slot);
	slot->tts_values[compiled->bounds_at] = TimestampGetDatum(window->bounds.start);
	slot->tts_values[compiled->bounds_at + 1] = TimestampGetDatum(window->bounds.end);
	slot->tts_isnull[compiled->bounds_at] = slot->tts_isnull[compiled->bounds_at + 1] =
		false;
	load_aggregates(maker, window, state, slot);

	if (whole && compiled->having != NULL &&
		(!DatumGetBool(
			 ExecEvalExprSwitchContext(compiled->having, compiled->context, &isnull)) ||
		 isnull))
		return false;
	for (int i = 0; i < compiled->ncolumns; i++)
	{
		row.values[i] = ExecEvalExprSwitchContext(compiled->columns[i], compiled->context,
												  &row.nulls[i]);
		if (!row.nulls[i] && !compiled->storage[i].by_value)
			row.values[i] = datumCopy(row.values[i], false, compiled->storage[i].length);
	}
	return true;
}

/* Set the columns by which a window's row is found. */
void
result_identify(const StreamQuery *query, Key key, Window window, Row row)
{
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
result_key(const Aggregation *aggregation, const Row *row, Key key)
{
	List *outputs = aggregation->query->key_outputs;

	for (int i = 0; i < aggregation->grouping->ncolumns; i++)
	{
		int column = i < list_length(outputs) ? list_nth_int(outputs, i) : -1;

		key.values[i] = column >= 0 ? row->values[column] : (Datum) 0;
		key.nulls[i] = column < 0 || row->nulls[column];
	}
}

/* A row's window.  If the row has just one bound, the other may be a guess. */
Window
result_window(const StreamQuery *query, const Row *row)
{
	if (query->start_output < 0 || query->end_output < 0)
		return kind_guess_bounds(
			query,
			DatumGetTimestamp(row->values[Max(query->start_output, query->end_output)]));
	return (Window){DatumGetTimestamp(row->values[query->start_output]),
					DatumGetTimestamp(row->values[query->end_output])};
}

/* Do two rows have the same images in the query's columns? */
bool
result_equal(ResultMaker *maker, const Row *a, const Row *b)
{
	Compiled *compiled = get_compiled(maker);

	for (int i = 0; i < compiled->ncolumns; i++)
	{
		if (a->nulls[i] != b->nulls[i] ||
			(!a->nulls[i] &&
			 !datum_image_eq(a->values[i], b->values[i], compiled->storage[i].by_value,
							 compiled->storage[i].length)))
			return false;
	}
	return true;
}
