/*
 * verify_rows.c
 *	  windowing.verify() for a composite stream, whose rows have no key.
 *
 * This runs the whole query over the real sources, so it checks the inner streams too.
 * Each row that only the table has, or only the query, is reported by itself.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/api/verify.h"
#include "stream/base/local_time.h"
#include "stream/base/plans.h"
#include "stream/input/selector.h"
#include "stream/output/compare.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"
#include "stream/step/composite.h"

typedef struct Verifier
{
	const Stream *stream;
	Window range;
	const pg_tz *zone; /* for local_to_instant() */
	Comparer *comparer;
	const Selector *only;
	JsonWriter *row;
	JsonWriter *key;
	ReturnSetInfo *result;
} Verifier;

/*
 * The columns that must agree byte for byte.  Floats and numerics are left to the
 * comparer, since they may have been added in another order.  So are rows, whose type may
 * have gained a field since they were stored.
 */
static List *
exact_columns(const StreamQuery *query)
{
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, get_tlist_exprs(query->outputs, false))
	{
		Oid type = getBaseType(exprType(lfirst(cell)));

		if (type != FLOAT4OID && type != FLOAT8OID && type != FLOAT4ARRAYOID &&
			type != FLOAT8ARRAYOID && type != NUMERICOID && !type_is_rowtype(type) &&
			!type_is_rowtype(get_element_type(type)))
			columns = lappend_int(columns, foreach_current_index(cell));
	}
	return columns;
}

static void
add_expected(Differ *differ, const Stream *stream, Window bounds, Snapshot snapshot)
{
	Query *whole = stream->definition->parts[PART_REWRITTEN];
	ParseState *parse = make_parsestate(NULL);
	List *columns;
	QueryDesc *running;
	TupleTableSlot *row;

	if (whole == NULL)
		definition_replaced(stream->relid);
	parse->p_rtable =
		list_make1(tree_subquery(expand_query(whole, EXPAND_TO_RUN), "query", false));
	expandRTE(linitial(parse->p_rtable), 1, 0, VAR_RETURNING_DEFAULT, -1, false, NULL,
			  &columns);
	if (list_length(columns) != list_length(stream->query->outputs))
		definition_replaced(stream->relid);
	for (int i = 0; i < list_length(columns); i++)
	{
		if (exprType(list_nth(columns, i)) !=
			exprType(
				(Node *) list_nth_node(TargetEntry, stream->query->outputs, i)->expr))
			definition_replaced(stream->relid);
	}

	running = plan_start(
		plan_stored_query(
			plan_make_select(
				parse, columns,
				plan_time_within(list_nth(columns, query_bound_column(stream->query)),
								 bounds)),
			snapshot),
		NULL, snapshot);
	while (row = ExecProcNode(running->planstate), !TupIsNull(row))
	{
		slot_getallattrs(row);
		differ_add_computed(differ, row);
	}
	plan_end(running);
}

/* A bound that the table lacks is NULL, unless all windows have one length. */
static NullableDatum
find_bound(const StreamQuery *query, const Row *row, bool is_end)
{
	int own = is_end ? query->end_output : query->start_output;
	int64 length = query->division.length;

	if (own >= 0)
		return (NullableDatum){row->values[own], row->nulls[own]};
	return (NullableDatum){TimestampGetDatum(time_add(
							   DatumGetTimestamp(row->values[query_bound_column(query)]),
							   is_end ? length : -length)),
						   length == 0};
}

static void
report(const Verifier *verifier, const Row *row, bool is_stored)
{
	NullableDatum start = find_bound(verifier->stream->query, row, false);
	NullableDatum end = find_bound(verifier->stream->query, row, true);
	Datum json = json_write(verifier->row, *row);
	Datum values[] = {TimestampTzGetDatum(local_to_instant(
						  verifier->zone, DatumGetTimestamp(start.value))),
					  TimestampTzGetDatum(
						  local_to_instant(verifier->zone, DatumGetTimestamp(end.value))),
					  json_write(verifier->key, *row), json, json};
	bool nulls[] = {start.isnull, end.isnull, false, !is_stored, is_stored};

	if (!selector_has_row(verifier->only, row))
		return;
	if (!start.isnull &&
		(DatumGetTimestamp(start.value) >= verifier->range.end ||
		 DatumGetTimestamp(start.value) < verifier->stream->options->since))
		return;
	if (end.isnull || DatumGetTimestamp(end.value) > verifier->range.start)
		tuplestore_putvalues(verifier->result->setResult, verifier->result->setDesc,
							 values, nulls);
}

static bool
agree(const Verifier *verifier, const Row *stored, const ComparedRow *computed)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(CurrentMemoryContext);
	return rows_agree(verifier->comparer, stored, &computed->row);
}

/*
 * Both lists are in the order of their bytes, so a row's match is mostly the first to be
 * tried.  The current memory context is reset as this goes.
 */
static void
verify_matches(const Verifier *verifier, const Matches *matches)
{
	List *unmatched = matches->computed;
	ListCell *cell;

	for (int position = list_length(matches->stored) - 1; position >= 0; position--)
	{
		const Row *stored = &((ComparedRow *) list_nth(matches->stored, position))->row;
		int i = list_length(unmatched) - 1;

		while (i >= 0 && !agree(verifier, stored, list_nth(unmatched, i)))
			i--;
		if (i >= 0)
			unmatched = list_delete_nth_cell(unmatched, i);
		else
			report(verifier, stored, true);
		MemoryContextReset(CurrentMemoryContext);
	}
	foreach (cell, unmatched)
	{
		report(verifier, &((ComparedRow *) lfirst(cell))->row, false);
		MemoryContextReset(CurrentMemoryContext);
	}
}

/* Windows that are not shown yet, or not whole any more, are left out. */
static Window
choose_bounds(const Stream *stream, const Progress *progress, Window range,
			  Snapshot snapshot)
{
	const StreamQuery *query = stream->query;
	Window bounds = composite_bounds_of(query, progress, range);
	Timestamp since = stream->options->since;

	if (query->start_output < 0)
		since = time_add(since, Max(progress->longest_window, query->division.length));
	return (Window){
		Max(Max(bounds.start, since),
			composite_intact_from(query, progress, outer_tables(query, snapshot))),
		Min(bounds.end, composite_surely_shown_before(
							stream->options, composite_frontier(query, progress)))};
}

void
verify_composite(Stream *stream, Progress *progress, Snapshot snapshot, Window range,
				 List *selections, const pg_tz *zone, ReturnSetInfo *result)
{
	const StreamQuery *query = stream->query;
	Window bounds = choose_bounds(stream, progress, range, snapshot);
	Targets *targets;
	Verifier verifier = {stream,
						 range,
						 zone,
						 comparer_create(query, NULL),
						 selector_create(selections, stream->definition, query, NULL),
						 .result = result};
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing verify", ALLOCSET_DEFAULT_SIZES);
	List *all = NIL;
	Differ *differ;
	const Matches *matches;

	if (bounds.start >= bounds.end)
		return;
	targets = targets_begin(stream->definition, query, stream->estate, snapshot);
	differ = differ_create(query, exact_columns(query));
	differ_add_stored(differ, target_get(targets, PART_RESULT),
					  &(Ranges){&bounds, 1, 1, true}, snapshot);
	add_expected(differ, stream, bounds, snapshot);

	for (int i = 0; i < query_final_column(query); i++)
		all = lappend_int(all, i);
	verifier.row = verify_writer_for(stream, all);
	verifier.key = verify_writer_for(stream, NIL);
	while ((matches = differ_next(differ)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		verify_matches(&verifier, matches);
		MemoryContextSwitchTo(caller);
	}
	differ_destroy(differ);
	targets_end(targets);
}
