/*
 * control.c
 *	  The calls that drive a stream: refresh, advance, repair, pause and resume.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "miscadmin.h"

#include "stream/api/admit.h"
#include "stream/api/arguments.h"
#include "stream/base/local_time.h"
#include "stream/base/wake.h"
#include "stream/catalog/flow.h"
#include "stream/step/prepare.h"
#include "stream/step/step.h"

PG_FUNCTION_INFO_V1(windowing_refresh);
PG_FUNCTION_INFO_V1(windowing_advance);
PG_FUNCTION_INFO_V1(windowing_repair);
PG_FUNCTION_INFO_V1(windowing_pause);
PG_FUNCTION_INFO_V1(windowing_resume);

/* What moves a stream's clock. */
typedef enum TimeSource
{
	TIME_FROM_ROWS,
	TIME_FROM_SERVER,
	TIME_FROM_UPSTREAM
} TimeSource;

/* Add a stream to a list, after those above it, as far up as the caller owns them. */
static List *
add_with_upstream(List *chain, List *below, Oid relid)
{
	ListCell *cell;

	check_stack_depth();
	foreach (cell, flow_sources(relid))
	{
		Oid source = lfirst_oid(cell);

		if (OidIsValid(stream_rule(source)) && !list_member_oid(below, source) &&
			object_ownercheck(RelationRelationId, source, GetUserId()))
			chain =
				add_with_upstream(chain, lappend_oid(list_copy(below), relid), source);
	}
	return list_append_unique_oid(chain, relid);
}

/* Lock the streams of a chain from the top, before any of their tables, and list them. */
static List *
take_chain(Oid relid, const char *call)
{
	List *chain;
	ListCell *cell;

	stream_check_owner(relid);
	require_read_committed(call);
	chain = add_with_upstream(NIL, NIL, relid);
	foreach (cell, chain)
		take_stream(lfirst_oid(cell), call);
	return chain;
}

/* What a call must know in order to give a stream a time. */
typedef struct Timing
{
	TimeSource source;
	const pg_tz *zone; /* the caller's, if the stream is on local times */
} Timing;

/* Analysing a query can run its owner's functions, and so is done as the owner. */
static Timing
timing_of(Oid relid)
{
	Stream *stream = stream_open(relid);
	Oid type = query_bound_type(stream->query);
	TimeSource source = stream->query->processing_time ? TIME_FROM_SERVER
						: stream->query->has_clock	   ? TIME_FROM_ROWS
													   : TIME_FROM_UPSTREAM;

	stream_close(stream);
	return (Timing){source, local_zone(type)};
}

static void
advance_own_clock(Oid relid, TimestampTz to)
{
	Timing timing = timing_of(relid);

	if (timing.source != TIME_FROM_UPSTREAM)
		step_run(relid,
				 &(StepRequest){.by_hand = true,
								.advance_to = local_from_instant(timing.zone, to)});
}

/* Step each stream of a chain.  Only one at the top has a clock of its own to advance. */
static void
step_chain(List *chain, TimestampTz advance_to)
{
	ListCell *cell;

	foreach (cell, chain)
	{
		step_run(lfirst_oid(cell), &request_by_hand);
		if (advance_to != DT_NOBEGIN)
			advance_own_clock(lfirst_oid(cell), advance_to);
	}

	/* Retention upstream waits for the streams below, which have now moved on. */
	for (int i = list_length(chain) - 2; i >= 0; i--)
	{
		if (definition_read(list_nth_oid(chain, i))->options.retention != NULL)
			step_run(list_nth_oid(chain, i), &ordinary_request);
	}

	/* The step may have left a timer running. */
	wake_at_commit();
}

Datum
windowing_refresh(PG_FUNCTION_ARGS)
{
	if (!leave_to_shards(fcinfo, "windowing.refresh()"))
		step_chain(take_chain(argument_stream(fcinfo), "windowing.refresh()"),
				   DT_NOBEGIN);
	PG_RETURN_VOID();
}

Datum
windowing_advance(PG_FUNCTION_ARGS)
{
	NullableDatum to = argument_named(fcinfo, "to_ts");
	List *chain;
	ListCell *cell;

	if (leave_to_shards(fcinfo, "windowing.advance()"))
		PG_RETURN_VOID();
	chain = take_chain(argument_stream(fcinfo), "windowing.advance()");
	if (to.isnull || TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(to.value)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("to_ts must be a finite time"),
			errhint(
				"The clock never goes back, so after infinity every row would be late."));

	/* If the chain goes on above what the caller owns, so does its clock. */
	if (timing_of(linitial_oid(chain)).source == TIME_FROM_UPSTREAM)
	{
		foreach (cell, flow_sources(linitial_oid(chain)))
			stream_check_owner(lfirst_oid(cell));
	}
	step_chain(chain, DatumGetTimestampTz(to.value));
	PG_RETURN_VOID();
}

Datum
windowing_repair(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	StepRequest request = request_by_hand;
	List *chain;
	Timing timing;

	if (leave_to_shards(fcinfo, "windowing.repair()"))
		PG_RETURN_VOID();
	chain = take_chain(relid, "windowing.repair()");
	if (argument_named(fcinfo, "from_ts").isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("from_ts is required"),
				errdetail("Windows whose rows have been purged would be emptied."),
				errhint("To repair all of them, give '-infinity'."));
	timing = timing_of(relid);
	request.selections = argument_selections(fcinfo, relid);
	request.repair =
		argument_range(fcinfo, timing.zone, timing.source == TIME_FROM_SERVER, "repair");

	step_chain(list_delete_last(chain), DT_NOBEGIN);
	step_run_past_bad_rows(relid, request);
	PG_RETURN_VOID();
}

/* A stream whose query no longer makes sense can still be paused. */
static void
set_paused(FunctionCallInfo fcinfo, bool paused, const char *call)
{
	Oid relid = argument_stream(fcinfo);
	Bookkeeping books;
	Progress progress;

	if (leave_to_shards(fcinfo, call))
		return;
	take_stream(relid, call);
	if (!bookkeeping_find(relid).tied)
		prepare_only(relid);
	(void) definition_read(relid);
	books = bookkeeping_find(relid);
	progress = progress_read_latest(&books);
	progress.paused = paused;
	progress.not_before = DT_NOBEGIN;
	progress_write(&books, &progress);
	wake_at_commit();
}

Datum
windowing_pause(PG_FUNCTION_ARGS)
{
	set_paused(fcinfo, true, "windowing.pause()");
	PG_RETURN_VOID();
}

Datum
windowing_resume(PG_FUNCTION_ARGS)
{
	set_paused(fcinfo, false, "windowing.resume()");
	PG_RETURN_VOID();
}
