/*
 * status.c
 *	  The rows of the view windowing.streams.
 *
 * A role sees the streams that it can read.  The last error can quote a source
 * row, so that is only for the owner, and for roles that may see others' queries.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "catalog/pg_class_d.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/ruleutils.h"

#include "stream/catalog.h"
#include "stream/internal.h"
#include "stream/queue.h"
#include "stream/wake.h"

PG_FUNCTION_INFO_V1(windowing_status);

enum
{
	STATUS_STREAM,
	STATUS_SOURCE,
	STATUS_QUERY,
	STATUS_OPTIONS,
	STATUS_PAUSED = STATUS_OPTIONS + USER_OPTION_COUNT,
	STATUS_STATE,
	STATUS_CLOCK,
	STATUS_PENDING_ROWS,
	STATUS_LAG,
	STATUS_ROWS_IN,
	STATUS_ROWS_LATE,
	STATUS_LAST_STEP_AT,
	STATUS_LAST_ERROR,
	STATUS_WORKER_PID,
	STATUS_LOAD_PROGRESS,
	STATUS_COLUMNS
};

typedef struct Status
{
	Oid stream;
	Datum values[STATUS_COLUMNS];
	bool nulls[STATUS_COLUMNS];
} Status;

static void
set(Status *status, int column, Datum value, bool present)
{
	status->values[column] = value;
	status->nulls[column] = !present;
}

/* Raises the error that the next step would, if it is one that can be foreseen. */
static void
describe_definition(void *arg)
{
	Status *status = arg;
	Definition *definition = stream_lock_definition(status->stream);
	Oid source = parts_source(status->stream);

	set(status, STATUS_SOURCE, ObjectIdGetDatum(source), OidIsValid(source));
	set(status, STATUS_QUERY,
		CStringGetTextDatum(pg_get_querydef(definition->parts[PART_QUERY], true)), true);
	for (int i = 0; i < USER_OPTION_COUNT; i++)
		set(status, STATUS_OPTIONS + i, definition->options.values[i].value,
			!definition->options.values[i].isnull);
	if (!OidIsValid(source))
		definition_damaged(status->stream, "Its source has no capture triggers.");
	(void) parts_check(definition, source, parts_triggers(status->stream));
}

static void
describe_progress(Status *status, const char *problem, bool privileged)
{
	Snapshot snapshot = catalog_snapshot();
	Progress progress = progress_read(status->stream, snapshot);
	Backlog backlog = queue_backlog(&progress, snapshot, false);
	Interval *lag = palloc0(sizeof(Interval));
	const char *no_worker;
	int pid = wake_worker_pid(&no_worker);

	catalog_release(snapshot);
	if (problem == NULL)
		problem = progress.last_error;
	if (problem == NULL && !progress.paused)
		problem = no_worker;
	if (backlog.rows > 0)
		lag->time = Max(GetCurrentTimestamp() - backlog.oldest, 0);

	set(status, STATUS_PAUSED, BoolGetDatum(progress.paused), true);
	set(status, STATUS_STATE,
		CStringGetTextDatum(progress.paused	  ? "paused"
							: problem		  ? "failing"
							: progress.loaded ? "running"
											  : "loading"),
		true);
	set(status, STATUS_CLOCK, TimestampTzGetDatum(progress.clock),
		progress.clock != DT_NOBEGIN);
	set(status, STATUS_PENDING_ROWS, Int64GetDatum(backlog.rows), true);
	set(status, STATUS_LAG, IntervalPGetDatum(lag), true);
	set(status, STATUS_ROWS_IN, Int64GetDatum(progress.rows_in), true);
	set(status, STATUS_ROWS_LATE, Int64GetDatum(progress.rows_late), true);
	set(status, STATUS_LAST_STEP_AT, TimestampTzGetDatum(progress.last_step_at),
		progress.last_step_at != DT_NOBEGIN);
	set(status, STATUS_LAST_ERROR, CStringGetTextDatum(problem ? problem : ""),
		problem != NULL && privileged);
	set(status, STATUS_WORKER_PID, Int32GetDatum(pid), pid != 0);
	set(status, STATUS_LOAD_PROGRESS,
		Float8GetDatum(progress.loaded ? 1 : progress.load_fraction), true);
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
		Status status = {.stream = lfirst_oid(cell)};
		bool privileged = has_privs_of_role(GetUserId(), stream_owner(status.stream)) ||
						  has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
		bool missing = false;
		ErrorData *error;

		if (!privileged && pg_class_aclcheck_ext(status.stream, GetUserId(), ACL_SELECT,
												 &missing) != ACLCHECK_OK)
			continue;
		memset(status.nulls, true, sizeof(status.nulls));
		set(&status, STATUS_STREAM, ObjectIdGetDatum(status.stream), true);
		error = guard_call(describe_definition, &status, true);

		/* It may have been dropped while we waited for it. */
		if (!OidIsValid(definition_rule(status.stream)))
			continue;
		describe_progress(&status, error ? error->message : NULL, privileged);
		tuplestore_putvalues(result->setResult, result->setDesc, status.values,
							 status.nulls);
	}
	return (Datum) 0;
}
