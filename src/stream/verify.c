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

#include "stream/internal.h"
#include "stream/json.h"

PG_FUNCTION_INFO_V1(windowing_verify);

/* Sums of floats depend on their order.  These are relative, or absolute below one. */
#define FLOAT8_TOLERANCE 1e-9
#define FLOAT4_TOLERANCE 1e-4

typedef struct Verifier
{
	Stream *stream;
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
	return json_writer_create(desc, desc->natts);
}

static void
verifier_init(Verifier *verifier)
{
	Stream *stream = verifier->stream;
	int ncolumns = list_length(stream->query->outputs);
	List *all = NIL;

	/* This checks that the table's columns are the query's. */
	(void) target_get(stream, PART_RESULT);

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
	if (output_equal(verifier->stream, a, b))
		return true;
	for (int i = 0; i < list_length(verifier->stream->query->outputs); i++)
	{
		/* The keys are equal, however they are spelled. */
		if (!list_member_int(verifier->stream->query->key_outputs, i) &&
			!json_is_close(DatumGetJsonbP(json_write(verifier->columns[i], a->values + i,
													 a->nulls + i)),
						   DatumGetJsonbP(json_write(verifier->columns[i], b->values + i,
													 b->nulls + i)),
						   verifier->tolerances[i]))
			return false;
	}
	return true;
}

static bool
is_emitted(const Stream *stream, Window window, const Row *stored)
{
	if (stream->options->emit == EMIT_CONTINUOUS ||
		stream_is_final(stream, window, stream->progress.horizon))
		return true;
	if (stored != NULL &&
		DatumGetBool(stored->values[list_length(stream->query->outputs)]))
		return true;
	return stream->options->emit == EMIT_ON_TIME && stream->progress.clock >= window.end;
}

static void
verify_pair(void *arg, Fold *computed, StoredWindow *found)
{
	Verifier *verifier = arg;
	Stream *stream = verifier->stream;
	OpenWindow *window = computed ? window_create(stream, computed->key, computed->window)
								  : window_create(stream, found->key, found->window);
	const Row *stored = found ? target_fetch(target_get(stream, PART_RESULT),
											 &found->place, stream->snapshot)
							  : NULL;
	Row expected = output_create_row(stream);
	Datum values[5] = {TimestampGetDatum(window->window.start),
					   TimestampGetDatum(window->window.end)};
	bool nulls[5] = {[3] = stored == NULL};

	if (window->window.start < stream->options->since ||
		!is_emitted(stream, window->window, stored))
		return;
	window->state = computed ? fold_state(computed) : NULL;
	nulls[4] = !output_compute(stream, window, window->state, expected);
	if (stored == NULL ? nulls[4] : !nulls[4] && rows_agree(verifier, stored, &expected))
		return;

	values[2] = json_write(verifier->key, window->key.values, window->key.nulls);
	values[3] =
		nulls[3] ? (Datum) 0 : json_write(verifier->row, stored->values, stored->nulls);
	values[4] =
		nulls[4] ? (Datum) 0 : json_write(verifier->row, expected.values, expected.nulls);
	tuplestore_putvalues(verifier->result->setResult, verifier->result->setDesc, values,
						 nulls);
}

Datum
windowing_verify(PG_FUNCTION_ARGS)
{
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	Verifier verifier = {.result = (ReturnSetInfo *) fcinfo->resultinfo};
	Stream *stream;
	Window range;

	stream_check_owner(relid);
	InitMaterializedSRF(fcinfo, 0);
	stream = verifier.stream = stream_open(relid);
	range = stream_range_arguments(fcinfo, stream->query, "verify");

	CommandCounterIncrement();
	stream->snapshot = RegisterSnapshot(GetTransactionSnapshot());
	PushActiveSnapshot(stream->snapshot);
	stream->progress = progress_read(relid, stream->snapshot);
	clock_start(stream);
	pipeline_build(stream);
	targets_begin(stream);
	verifier_init(&verifier);

	/* Until the load is done, no window counts as emitted. */
	if (stream->progress.loaded)
	{
		Regions *regions = regions_create(stream);
		Fold *fold;

		regions_add_times(regions, NULL, range);
		pair_widen_to_sessions(stream, regions, FROM_ALL_ROWS);
		fold = recompute_scan(stream, regions, false, NULL, NULL, NULL);
		pair_windows(stream, regions, FROM_ALL_ROWS, fold, verify_pair, &verifier);
		fold_destroy(fold);
	}

	targets_end(stream);
	PopActiveSnapshot();
	UnregisterSnapshot(stream->snapshot);
	stream_close(stream);
	return (Datum) 0;
}
