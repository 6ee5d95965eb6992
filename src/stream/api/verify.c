/*
 * verify.c
 *	  windowing.verify(): the windows that differ from the source as it is now.
 *
 * This is a repair that only looks.  It writes nothing, and so runs on a standby.
 */
#include "postgres.h"

#include "access/xact.h"
#include "funcapi.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "stream/api/arguments.h"
#include "stream/api/verify.h"
#include "stream/base/local_time.h"
#include "stream/output/compare.h"
#include "stream/step/pair.h"

PG_FUNCTION_INFO_V1(windowing_verify);

typedef struct Verifier
{
	const Stream *stream;
	Pairing pairing;
	ResultMaker *results;
	const pg_tz *zone; /* for local_to_instant() */
	ReturnSetInfo *result;
	JsonWriter *row;
	JsonWriter *key;
	Comparer *comparer;
} Verifier;

/* Name the given columns as the table does. */
JsonWriter *
verify_writer_for(const Stream *stream, List *outputs)
{
	TupleDesc desc = CreateTemplateTupleDesc(list_length(outputs));

	for (int i = 0; i < desc->natts; i++)
	{
		Var *column = (Var *) list_nth_node(
						  TargetEntry, stream->definition->parts[PART_RESULT]->targetList,
						  list_nth_int(outputs, i))
						  ->expr;

		TupleDescInitEntry(desc, (AttrNumber) (i + 1),
						   get_attname(stream->relid, column->varattno, false),
						   column->vartype, column->vartypmod, 0);
	}
	return json_writer_create(desc, 0, desc->natts);
}

static void
verifier_init(Verifier *verifier)
{
	const Stream *stream = verifier->stream;
	int ncolumns = list_length(stream->query->outputs);
	List *all = NIL;

	/* This checks that the table's columns are the query's. */
	(void) columns_in_table(stream->definition, stream->query, PART_RESULT);

	verifier->comparer = comparer_create(stream->query, verifier->results);
	for (int i = 0; i < ncolumns; i++)
		all = lappend_int(all, i);
	verifier->row = verify_writer_for(stream, all);
	verifier->key = verify_writer_for(stream, stream->query->key_outputs);
}

static bool
is_emitted(const Clock *clock, Key key, Window window, const Row *stored)
{
	return clock_shows(clock, key, window) || clock_is_final(clock, key, window) ||
		   (stored != NULL && result_is_final(clock->query, stored));
}

/* "stored" and "expected" are NULL for a window that the table or the query lacks. */
static void
report(const Verifier *verifier, const OpenWindow *window, const Row *stored,
	   const Row *expected)
{
	Datum values[] = {
		TimestampTzGetDatum(local_to_instant(verifier->zone, window->bounds.start)),
		TimestampTzGetDatum(local_to_instant(verifier->zone, window->bounds.end)),
		json_write(verifier->key, (Row){window->key.values, window->key.nulls}),
		stored ? json_write(verifier->row, *stored) : (Datum) 0,
		expected ? json_write(verifier->row, *expected) : (Datum) 0};
	bool nulls[] = {false, false, false, stored == NULL, expected == NULL};

	tuplestore_putvalues(verifier->result->setResult, verifier->result->setDesc, values,
						 nulls);
}

static void
verify_pair(void *arg, Fold *computed, KnownWindow *known)
{
	Verifier *verifier = arg;
	const Pairing *pairing = &verifier->pairing;
	OpenWindow *window = computed ? window_create(computed->key, computed->window, 0)
								  : window_create(known->key, known->bounds, 0);
	const Row *stored = known ? target_fetch(target_get(pairing->targets, PART_RESULT),
											 known->place, pairing->sources->snapshot)
							  : NULL;
	Row row = result_create_row(verifier->stream->query);
	const Row *expected;

	if (pair_is_before(verifier->stream->options->since, computed, known) ||
		!is_emitted(pairing->clock, window->key, window->bounds, stored))
		return;
	window_replace_state(window, computed ? fold_state(computed) : NULL);
	expected =
		result_compute(verifier->results, window, window->state, row) ? &row : NULL;
	if (stored != NULL && expected != NULL
			? !rows_agree(verifier->comparer, stored, expected)
			: stored != expected)
		report(verifier, window, stored, expected);
}

static void
verify_range(Stream *stream, Progress *progress, Snapshot snapshot, Window range,
			 List *selections, const pg_tz *zone, ReturnSetInfo *result)
{
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);
	Sources sources = sources_create(aggregation, stream->definition->rule, snapshot, 0);
	Regions *regions = regions_create(aggregation->grouping);
	Clock *clock = clock_create(stream, progress, snapshot, NULL);
	Verifier verifier = {
		.stream = stream,
		.pairing = {.sources = &sources,
					.clock = clock,
					.targets = targets_begin(stream->definition, stream->query,
											 stream->estate, snapshot),
					.longest = progress->longest_window >= 0 ? progress->longest_window
															 : PG_INT64_MAX / 2,
					.ceiling = DT_NOEND},
		.results = result_maker_create(forest_open(NULL, aggregation, NULL),
									   stream->options->since),
		.zone = zone,
		.result = result,
	};
	Fold *fold;

	verifier_init(&verifier);
	sources.only =
		selector_create(selections, stream->definition, stream->query, aggregation);
	pair_add_times(stream->query, regions, NULL, range);
	pair_widen_to_sessions(&verifier.pairing, regions);
	fold = reread_regions(&sources, regions, false, NULL);
	pair_windows(&verifier.pairing, regions, fold, verify_pair, &verifier);
	fold_destroy(fold);
	clock_destroy(clock);
	result_maker_reset(verifier.results);
	targets_end(verifier.pairing.targets);
}

Datum
windowing_verify(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	const pg_tz *zone = session_timezone; /* opening the stream sets its own */
	List *selections;
	Stream *stream;
	Window range;
	Snapshot snapshot;
	Progress progress;

	stream_check_owner(relid);
	InitMaterializedSRF(fcinfo, 0);
	if (citus_forward(fcinfo, relid))
		return (Datum) 0;
	selections = argument_selections(fcinfo, relid);
	stream = stream_open(relid);
	(void) stream_check_capture(stream);
	if (local_zone(query_bound_type(stream->query)) == NULL)
		zone = NULL;
	range = argument_range(fcinfo, zone, stream->query->processing_time, "verify");

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	PushActiveSnapshot(snapshot);
	progress = progress_read(&stream->books, snapshot);

	/* Until the load is done, no window counts as emitted. */
	if (progress.loaded)
		(stream->query->composite ? verify_composite : verify_range)(
			stream, &progress, snapshot, range, selections, zone,
			(ReturnSetInfo *) fcinfo->resultinfo);

	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
	stream_close(stream);
	return (Datum) 0;
}
