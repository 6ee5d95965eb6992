/*
 * status.c
 *	  The rows of the view windowing.streams.
 *
 * A role sees the streams that it can read.  The last error can quote a source
 * row, so that is only for the owner, and for roles that may see others' queries.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/local_time.h"
#include "stream/base/row.h"
#include "stream/base/system.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/triggers.h"
#include "stream/input/aggregation.h"

PG_FUNCTION_INFO_V1(windowing_status);
PG_FUNCTION_INFO_V1(windowing_details_of);

typedef struct Status
{
	Oid stream;
	TupleDesc desc;
	Row row;
	const pg_tz *zone; /* for local_to_instant() */
	Progress progress; /* zeroed until it has been read */
} Status;

/* The installed script may be of another release, and lack the column. */
static void
set(Status *status, const char *column, Datum value, bool present)
{
	int attnum = SPI_fnumber(status->desc, column);

	if (attnum <= 0)
		return;
	status->row.values[attnum - 1] = value;
	status->row.nulls[attnum - 1] = !present;
}

/* Until a stream has been prepared, it has no table in which to record why that fails. */
static void
rehearse_preparing(Oid relid)
{
	Stream *stream = stream_open(relid);

	(void) aggregation_create(stream->query, stream->estate, NULL);
	stream_close(stream);
}

/* Raises the error that the next step would, if it is one that can be foreseen. */
static void
describe_definition(void *arg)
{
	Status *status = arg;
	Definition *definition = stream_lock_definition(status->stream);
	List *sources = triggers_sources(status->stream);
	ListCell *member;
	ListCell *cell;

	set(status, "source", ObjectIdGetDatum(sources ? linitial_oid(sources) : InvalidOid),
		sources != NIL);
	set(status, "query",
		CStringGetTextDatum(pg_get_querydef(definition->parts[PART_QUERY], true)), true);
	for (OptionId i = 0; i < USER_OPTION_COUNT; i++)
		set(status, option_name(i), definition->options.values[i].value,
			!definition->options.values[i].isnull);
	status->zone = local_zone(definition_bound_type(definition));
	set(status, "since",
		TimestampTzGetDatum(local_to_instant(status->zone, definition->options.since)),
		!definition->options.values[OPTION_SINCE].isnull);

	extension_check_current();
	if (sources == NIL)
		definition_damaged(status->stream, "Its source has no capture triggers.");
	foreach (member, lappend_oid(stream_inner_streams(definition), status->stream))
	{
		List *triggers = triggers_read(lfirst_oid(member));

		foreach (cell, triggers_tables(lfirst_oid(member)))
			triggers_check(lfirst_oid(member), &(Source){.relid = lfirst_oid(cell)},
						   triggers);
	}
	if (definition->format != DEFINITION_FORMAT)
		rehearse_preparing(status->stream);
}

static void
describe_progress(void *arg)
{
	Status *status = arg;
	Bookkeeping books = bookkeeping_find(status->stream);
	Snapshot snapshot = snapshot_take();
	const Progress *progress = &status->progress;
	Interval *lag = palloc0(sizeof(Interval));
	Backlog backlog;
	ListCell *cell;

	status->progress = progress_read(&books, snapshot);
	set(status, "paused", BoolGetDatum(progress->paused), true);
	set(status, "clock",
		TimestampTzGetDatum(local_to_instant(
			status->zone, Min(progress->clock, progress->lagging_clock))),
		progress->clock != DT_NOBEGIN);
	set(status, "rows_in", Int64GetDatum(progress->rows_in), true);
	set(status, "rows_late", Int64GetDatum(progress->rows_late), true);
	set(status, "last_step_at", TimestampTzGetDatum(progress->last_step_at),
		progress->last_step_at != DT_NOBEGIN);
	set(status, "load_progress",
		Float8GetDatum(progress->loaded ? 1 : progress->load_fraction), true);

	backlog = queue_backlog(&books, progress, snapshot, false);

	/* Inner streams that read one table each have its rows. */
	foreach (cell, triggers_inner_streams(status->stream))
	{
		Bookkeeping inner = bookkeeping_find(lfirst_oid(cell));
		Progress theirs = progress_read(&inner, snapshot);
		Backlog waiting = queue_backlog(&inner, &theirs, snapshot, false);

		backlog = (Backlog){Max(backlog.rows, waiting.rows),
							Min(backlog.oldest, waiting.oldest)};
	}
	snapshot_release(snapshot);
	if (backlog.rows > 0)
		lag->time = Max(GetCurrentTimestamp() - backlog.oldest, 0);
	set(status, "pending_rows", Int64GetDatum(backlog.rows), true);
	set(status, "lag", IntervalPGetDatum(lag), true);
}

/* "error" is one that came up in describing the stream, or NULL. */
static void
describe_state(Status *status, const ErrorData *error, bool privileged)
{
	const Progress *progress = &status->progress;
	const char *problem = error ? error->message : progress->last_error;
	const char *no_worker;
	int pid = wake_worker_pid(&no_worker);

	if (problem == NULL && !progress->paused)
		problem = no_worker;
	set(status, "state",
		CStringGetTextDatum(progress->paused   ? "paused"
							: problem		   ? "failing"
							: progress->loaded ? "running"
											   : "loading"),
		true);
	set(status, "last_error", CStringGetTextDatum(problem ? problem : ""),
		problem != NULL && privileged);
	set(status, "worker_pid", Int32GetDatum(pid), pid != 0);
}

static bool
is_privileged(Oid stream)
{
	return has_privs_of_role(GetUserId(), relation_owner(stream)) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

static bool
may_see(Oid stream)
{
	return is_privileged(stream) || pg_class_aclcheck_ext(stream, GetUserId(), ACL_SELECT,
														  &(bool){false}) == ACLCHECK_OK;
}

Datum
windowing_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *streams = definition_list();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (streams != NIL)
		wake_now();

	foreach (cell, streams)
	{
		Status status = {lfirst_oid(cell), result->setDesc,
						 row_create(result->setDesc->natts)};
		ErrorData *definition_error;
		ErrorData *progress_error;

		if (!may_see(status.stream))
			continue;
		memset(status.row.nulls, true, result->setDesc->natts);
		set(&status, "stream", ObjectIdGetDatum(status.stream), true);
		definition_error = guard_call(describe_definition, &status, BLAME_SERVER);
		progress_error = guard_call(describe_progress, &status, BLAME_SERVER);

		/* It may have been dropped while we waited for it. */
		if (!OidIsValid(stream_rule(status.stream)))
			continue;
		describe_state(&status, definition_error ? definition_error : progress_error,
					   is_privileged(status.stream));
		tuplestore_putvalues(result->setResult, result->setDesc, status.row.values,
							 status.row.nulls);
	}
	return (Datum) 0;
}

static void
describe_details(void *arg)
{
	Status *status = arg;
	const Options *options = &stream_lock_definition(status->stream)->options;
	Bookkeeping books = bookkeeping_find(status->stream);
	Progress progress = progress_read_latest(&books);
	Interval *took = palloc0(sizeof(Interval));

	took->time = progress.last_step_time;
	for (OptionId i = OPTION_LOOKUPS; i < USER_OPTION_COUNT; i++)
		set(status, option_name(i), options->values[i].value, !options->values[i].isnull);
	set(status, "last_step_time", IntervalPGetDatum(took), took->time > 0);
	set(status, "rows_reread", Int64GetDatum(progress.rows_reread), true);
}

/*
 * All NULL for a stream that cannot be read, as it is for windowing_status() to say why.
 */
Datum
windowing_details_of(PG_FUNCTION_ARGS)
{
	Status status = {PG_GETARG_OID(0)};

	(void) get_call_result_type(fcinfo, NULL, &status.desc);
	status.row = row_create(status.desc->natts);
	memset(status.row.nulls, true, status.desc->natts);
	if (OidIsValid(stream_rule(status.stream)) && may_see(status.stream))
		(void) guard_call(describe_details, &status, BLAME_SERVER);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(status.desc),
											 status.row.values, status.row.nulls));
}
