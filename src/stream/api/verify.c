/*
 * verify.c
 *	  windowing.verify(): the windows that differ from the source as it is now.
 *
 * This is a repair that only looks.  It writes nothing, and so runs on a standby.
 */
#include "postgres.h"

#include <math.h>

#include "access/xact.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/api/arguments.h"
#include "stream/base/json.h"
#include "stream/catalog/stream.h"
#include "stream/output/result.h"
#include "stream/step/pair.h"

PG_FUNCTION_INFO_V1(windowing_verify);

/* Sums of floats depend on their order.  These are relative, or absolute below one. */
#define FLOAT8_TOLERANCE 1e-9
#define FLOAT4_TOLERANCE 1e-4

typedef struct Verifier
{
	const Stream *stream;
	Pairing pairing;
	ResultMaker *results;
	ReturnSetInfo *result;
	JsonWriter *row;
	JsonWriter *key;
	JsonWriter **columns;
	double *tolerances;
} Verifier;

/* Name the given columns as the table does. */
static JsonWriter *
writer_for(const Stream *stream, List *outputs)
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

	verifier->columns = palloc(ncolumns * sizeof(JsonWriter *));
	verifier->tolerances = palloc(ncolumns * sizeof(double));
	for (int i = 0; i < ncolumns; i++)
	{
		Oid type = getBaseType(exprType(
			(Node *) list_nth_node(TargetEntry, stream->query->outputs, i)->expr));

		verifier->tolerances[i] =
			type == FLOAT8OID || type == FLOAT8ARRAYOID	  ? FLOAT8_TOLERANCE
			: type == FLOAT4OID || type == FLOAT4ARRAYOID ? FLOAT4_TOLERANCE
														  : 0;
		verifier->columns[i] = writer_for(stream, list_make1_int(i));
		all = lappend_int(all, i);
	}
	verifier->row = writer_for(stream, all);
	verifier->key = writer_for(stream, stream->query->key_outputs);
}

static bool
json_is_close(Jsonb *a, Jsonb *b, double tolerance)
{
	JsonbIterator *left = JsonbIteratorInit(&a->root);
	JsonbIterator *right = JsonbIteratorInit(&b->root);
	JsonbIteratorToken token;

	do
	{
		JsonbValue x;
		JsonbValue y;

		token = JsonbIteratorNext(&left, &x, false);
		if (token != JsonbIteratorNext(&right, &y, false))
			return false;
		if (token != WJB_VALUE && token != WJB_ELEM)
			continue;
		if (x.type == jbvNumeric && y.type == jbvNumeric && tolerance > 0)
		{
			double u = DatumGetFloat8(
				DirectFunctionCall1(numeric_float8, NumericGetDatum(x.val.numeric)));
			double v = DatumGetFloat8(
				DirectFunctionCall1(numeric_float8, NumericGetDatum(y.val.numeric)));

			if (fabs(u - v) > tolerance * Max(1, Max(fabs(u), fabs(v))))
				return false;
		}
		else if (compareJsonbContainers(&JsonbValueToJsonb(&x)->root,
										&JsonbValueToJsonb(&y)->root) != 0)
			return false;
	} while (token != WJB_DONE);
	return true;
}

/* Values are compared as JSON, which every type can be, and in which 1.0 is 1.00. */
static bool
rows_agree(const Verifier *verifier, const Row *a, const Row *b)
{
	if (result_equal(verifier->results, a, b))
		return true;
	for (int i = 0; i < list_length(verifier->stream->query->outputs); i++)
	{
		Row left = {a->values + i, a->nulls + i};
		Row right = {b->values + i, b->nulls + i};

		/* The keys are equal, however they are spelled. */
		if (!list_member_int(verifier->stream->query->key_outputs, i) &&
			!json_is_close(DatumGetJsonbP(json_write(verifier->columns[i], left)),
						   DatumGetJsonbP(json_write(verifier->columns[i], right)),
						   verifier->tolerances[i]))
			return false;
	}
	return true;
}

static bool
is_emitted(const Clock *clock, Window window, const Row *stored)
{
	if (clock->options->emit == EMIT_CONTINUOUS || clock_is_final(clock, window) ||
		(stored != NULL && result_is_final(clock->query, stored)))
		return true;
	return clock->options->emit == EMIT_ON_TIME && clock_has_reached_end(clock, window);
}

/* "stored" and "expected" are NULL for a window that the table or the query lacks. */
static void
report(const Verifier *verifier, const OpenWindow *window, const Row *stored,
	   const Row *expected)
{
	Datum values[] = {
		TimestampGetDatum(window->bounds.start), TimestampGetDatum(window->bounds.end),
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
											 &known->place, pairing->sources->snapshot)
							  : NULL;
	Row row = result_create_row(verifier->stream->query);
	const Row *expected;

	if (window->bounds.start < verifier->stream->options->since ||
		!is_emitted(pairing->clock, window->bounds, stored))
		return;
	window_replace_state(window, computed ? fold_state(computed) : NULL);
	expected =
		result_compute(verifier->results, window, window->state, row) ? &row : NULL;
	if (stored != NULL && expected != NULL ? !rows_agree(verifier, stored, expected)
										   : stored != expected)
		report(verifier, window, stored, expected);
}

static void
verify_range(Stream *stream, Progress *progress, Snapshot snapshot, Window range,
			 ReturnSetInfo *result)
{
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);
	Sources sources = sources_create(aggregation, stream->definition->rule, snapshot, 0);
	Regions *regions = regions_create(aggregation->grouping);
	Verifier verifier = {
		.stream = stream,
		.pairing = {.sources = &sources,
					.clock =
						clock_create(stream->query, stream->options, progress, snapshot),
					.targets = targets_begin(stream->definition, stream->query,
											 stream->estate, snapshot),
					.longest = progress->longest_window >= 0 ? progress->longest_window
															 : PG_INT64_MAX / 2,
					.ceiling = DT_NOEND},
		.results = result_maker_create(aggregation, stream->options->since),
		.result = result,
	};
	Fold *fold;

	verifier_init(&verifier);
	pair_add_times(stream->query, regions, NULL, range);
	pair_widen_to_sessions(&verifier.pairing, regions);
	fold = reread_regions(&sources, regions, false, NULL);
	pair_windows(&verifier.pairing, regions, fold, verify_pair, &verifier);
	fold_destroy(fold);
	result_maker_reset(verifier.results);
	targets_end(verifier.pairing.targets);
}

Datum
windowing_verify(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	Stream *stream;
	Window range;
	Snapshot snapshot;
	Progress progress;

	stream_check_owner(relid);
	InitMaterializedSRF(fcinfo, 0);
	stream = stream_open(relid);
	(void) stream_check_capture(stream);
	range = argument_range(fcinfo, stream->query->processing_time, "verify");

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(GetTransactionSnapshot());
	PushActiveSnapshot(snapshot);
	progress = progress_read(&stream->books, snapshot);

	/* Until the load is done, no window counts as emitted. */
	if (progress.loaded)
		verify_range(stream, &progress, snapshot, range,
					 (ReturnSetInfo *) fcinfo->resultinfo);

	PopActiveSnapshot();
	UnregisterSnapshot(snapshot);
	stream_close(stream);
	return (Datum) 0;
}
