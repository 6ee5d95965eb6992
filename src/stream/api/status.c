/*
 * status.c
 *	  The rows of the view windowing.streams.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/ruleutils.h"

#include "citus/citus.h"
#include "stream/api/health.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/local_time.h"
#include "stream/base/row.h"
#include "stream/base/wake.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/stream.h"

PG_FUNCTION_INFO_V1(windowing_status);
PG_FUNCTION_INFO_V1(windowing_details_of);

typedef struct Status
{
	Oid stream;
	TupleDesc desc;
	Row row;
	const pg_tz *zone; /* for local_to_instant() */
} Status;

/*
 * What windowing_details_of() wants of a stream's health, which may be costly to learn.
 */
typedef struct Figures
{
	Oid stream;
	int64 last_step_time;
	int64 rows_reread;
} Figures;

/*
 * Those that windowing_status() last found, in TopMemoryContext, and in which statement.
 */
static List *figures;
static TimestampTz figures_at;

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

static void
set_interval(Status *status, const char *column, int64 time, bool present)
{
	Interval *interval = palloc0(sizeof(Interval));

	interval->time = time;
	set(status, column, IntervalPGetDatum(interval), present);
}

static void
describe_definition(void *arg)
{
	Status *status = arg;
	Definition *definition = stream_lock_definition(status->stream);
	List *sources = flow_sources(status->stream);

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
}

static void
describe_health(Status *status, const Health *health)
{
	int pid =
		citus_has_table(status->stream) ? 0 : wake_worker_pid(&(const char *){NULL});

	set(status, "state",
		CStringGetTextDatum(health->paused	  ? "paused"
							: health->problem ? "failing"
							: health->loaded  ? "running"
											  : "loading"),
		true);
	set(status, "last_error", CStringGetTextDatum(health->problem ? health->problem : ""),
		health->problem != NULL && health_is_privileged(status->stream));
	set(status, "worker_pid", Int32GetDatum(pid), pid != 0);
	if (!health->is_known)
		return;

	set(status, "paused", BoolGetDatum(health->paused), true);
	set(status, "clock",
		TimestampTzGetDatum(local_to_instant(status->zone, health->clock)),
		health->clock != DT_NOBEGIN);
	set(status, "rows_in", Int64GetDatum(health->rows_in), true);
	set(status, "rows_late", Int64GetDatum(health->rows_late), true);
	set(status, "last_step_at", TimestampTzGetDatum(health->last_step_at),
		health->last_step_at != DT_NOBEGIN);
	set(status, "load_progress", Float8GetDatum(health->load_fraction), true);
	set(status, "pending_rows", Int64GetDatum(health->pending_rows), true);
	set_interval(status, "lag", health->lag, true);
}

static void
keep_figures(Oid stream, const Health *health)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	figures = lappend(figures, palloc(sizeof(Figures)));
	*(Figures *) llast(figures) =
		(Figures){stream, health->last_step_time, health->rows_reread};
	MemoryContextSwitchTo(caller);
}

/* Shards are left out, since the coordinator reports a distributed stream as a whole. */
Datum
windowing_status(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	List *streams = definition_list();
	ListCell *cell;

	InitMaterializedSRF(fcinfo, 0);
	if (streams != NIL)
		wake_now();
	list_free_deep(figures);
	figures = NIL;
	figures_at = GetCurrentStatementStartTimestamp();

	foreach (cell, streams)
	{
		Status status = {lfirst_oid(cell), result->setDesc,
						 row_create(result->setDesc->natts)};
		Health health;

		if (!health_may_see(status.stream) || citus_is_shard(status.stream))
			continue;
		memset(status.row.nulls, true, result->setDesc->natts);
		set(&status, "stream", ObjectIdGetDatum(status.stream), true);
		(void) guard_call(describe_definition, &status, BLAME_SERVER);
		health = health_of(status.stream);

		/* It may have been dropped while we waited for it. */
		if (!OidIsValid(stream_rule(status.stream)))
			continue;
		describe_health(&status, &health);
		if (health.is_known)
			keep_figures(status.stream, &health);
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
	ListCell *cell;

	for (OptionId i = OPTION_LOOKUPS; i < USER_OPTION_COUNT; i++)
		set(status, option_name(i), options->values[i].value, !options->values[i].isnull);
	foreach (cell, figures_at == GetCurrentStatementStartTimestamp() ? figures : NIL)
	{
		const Figures *kept = lfirst(cell);

		if (kept->stream != status->stream)
			continue;
		set_interval(status, "last_step_time", kept->last_step_time,
					 kept->last_step_time > 0);
		set(status, "rows_reread", Int64GetDatum(kept->rows_reread), true);
	}
}

/*
 * The further columns of windowing.streams.  The view has just called windowing_status(),
 * which reports any problem with the stream, so here an error only leaves them NULL.
 */
Datum
windowing_details_of(PG_FUNCTION_ARGS)
{
	Status status = {PG_GETARG_OID(0)};

	(void) get_call_result_type(fcinfo, NULL, &status.desc);
	status.row = row_create(status.desc->natts);
	memset(status.row.nulls, true, status.desc->natts);
	if (OidIsValid(stream_rule(status.stream)) && health_may_see(status.stream))
		(void) guard_call(describe_details, &status, BLAME_SERVER);
	return HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(status.desc),
											 status.row.values, status.row.nulls));
}
