/*
 * control.c
 *	  The calls that drive a stream: refresh, advance, repair, pause and resume.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "stream/stream.h"
#include "stream/wake.h"

PG_FUNCTION_INFO_V1(windowing_refresh);
PG_FUNCTION_INFO_V1(windowing_advance);
PG_FUNCTION_INFO_V1(windowing_repair);
PG_FUNCTION_INFO_V1(windowing_pause);
PG_FUNCTION_INFO_V1(windowing_resume);

static Oid
stream_argument(FunctionCallInfo fcinfo)
{
	return PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
}

static StreamQuery *
query_of(Oid relid)
{
	stream_check_owner(relid);
	return query_analyze(stream_lock_definition(relid)->parts[PART_QUERY]);
}

/* The streams of a chain, from the top, as far up as the caller owns them. */
static List *
chain_to(Oid relid)
{
	List *chain = list_make1_oid(relid);

	stream_check_owner(relid);
	for (;;)
	{
		relid = parts_source(relid);
		if (!OidIsValid(definition_rule(relid)) ||
			!object_ownercheck(RelationRelationId, relid, GetUserId()) ||
			list_member_oid(chain, relid))
			return chain;
		chain = lcons_oid(relid, chain);
	}
}

/* Step each stream of a chain.  Only the top has a clock of its own to advance. */
static void
step_chain(List *chain, const char *call, Timestamp advance_to)
{
	ListCell *cell;

	if (IsolationUsesXactSnapshot())
		ereport(ERROR, errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("%s needs isolation level READ COMMITTED", call),
				errhint("Call it in a transaction of its own, at that level."));
	foreach (cell, chain)
	{
		StepRequest request = {.whole_load = true, .advance_to = DT_NOBEGIN};

		stream_take(lfirst_oid(cell), call);
		step_run(lfirst_oid(cell), &request);
		if (advance_to != DT_NOBEGIN && !query_of(lfirst_oid(cell))->chained)
		{
			request.advance_to = advance_to;
			step_run(lfirst_oid(cell), &request);
		}
	}

	/* Retention upstream waits for the streams below, which have now moved on. */
	for (int i = list_length(chain) - 2; i >= 0; i--)
	{
		if (definition_read(list_nth_oid(chain, i))->options.retention != NULL)
			step_run(list_nth_oid(chain, i), &plain_step);
	}

	/* The step may have left a timer running. */
	wake_at_commit();
}

Datum
windowing_refresh(PG_FUNCTION_ARGS)
{
	step_chain(chain_to(stream_argument(fcinfo)), "windowing.refresh()", DT_NOBEGIN);
	PG_RETURN_VOID();
}

Datum
windowing_advance(PG_FUNCTION_ARGS)
{
	List *chain = chain_to(stream_argument(fcinfo));

	if (PG_ARGISNULL(1) || TIMESTAMP_NOT_FINITE(PG_GETARG_TIMESTAMPTZ(1)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("to_ts must be a finite time"),
			errhint(
				"The clock never goes back, so after infinity every row would be late."));
	if (query_of(linitial_oid(chain))->chained)
		stream_check_owner(parts_source(linitial_oid(chain)));
	step_chain(chain, "windowing.advance()", PG_GETARG_TIMESTAMPTZ(1));
	PG_RETURN_VOID();
}

Datum
windowing_repair(PG_FUNCTION_ARGS)
{
	Oid relid = stream_argument(fcinfo);
	List *chain = chain_to(relid);
	StepRequest request = {.whole_load = true, .advance_to = DT_NOBEGIN};

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("from_ts is required"),
				errdetail("Windows whose rows have been purged would be emptied."),
				errhint("To repair all of them, give '-infinity'."));
	request.repair = stream_range_arguments(fcinfo, query_of(relid), "repair");

	step_chain(list_delete_last(chain), "windowing.repair()", DT_NOBEGIN);
	stream_take(relid, "windowing.repair()");
	step_run(relid, &request);
	PG_RETURN_VOID();
}

static void
set_paused(Oid relid, bool paused, const char *call)
{
	Progress progress;

	stream_take(relid, call);
	(void) definition_read(relid);
	progress = progress_read_latest(relid);
	progress.paused = paused;
	progress.not_before = DT_NOBEGIN;
	progress_write(&progress);
	wake_at_commit();
}

Datum
windowing_pause(PG_FUNCTION_ARGS)
{
	set_paused(stream_argument(fcinfo), true, "windowing.pause()");
	PG_RETURN_VOID();
}

Datum
windowing_resume(PG_FUNCTION_ARGS)
{
	set_paused(stream_argument(fcinfo), false, "windowing.resume()");
	PG_RETURN_VOID();
}
