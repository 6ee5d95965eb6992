/*
 * run.c
 *	  Starting the step of a stream, whether it is plain or composite.
 *
 * The caller holds the stream's lock, and is in READ COMMITTED.
 */
#include "postgres.h"

#include "access/xact.h"

#include "stream/base/guard.h"
#include "stream/state/trace.h"
#include "stream/step/family.h"

const StepRequest ordinary_request = {.advance_to = DT_NOBEGIN};
const StepRequest request_by_hand = {.by_hand = true, .advance_to = DT_NOBEGIN};

static bool stepping;

static void
take_step(Oid relid, const StepRequest *request)
{
	Stream *stream = stream_open(relid);
	int64 lowered;

	trace_begin(relid);
	lowered = stream->query->composite ? family_step(stream, request)
									   : step_plain(stream, request, NULL).lowered;
	if (lowered > 0)
		ereport(
			WARNING,
			errmsg_plural("the repair has lowered %lld window whose rows were purged",
						  "the repair has lowered %lld windows whose rows were purged",
						  lowered, (long long) lowered),
			errhint(
				"If that was not meant, roll back. windowing.verify() shows what a repair would change."));
	trace_end();
	stream_close(stream);
}

void
step_run(Oid relid, const StepRequest *request)
{
	Assert(!IsolationUsesXactSnapshot());
	if (stepping)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot step a stream from within a step"),
				errhint("A stream over another stream's table follows it by itself."));

	stepping = true;
	PG_TRY();
	{
		take_step(relid, request);
	}
	PG_FINALLY();
	{
		stepping = false;
	}
	PG_END_TRY();
}

typedef struct Attempt
{
	Oid stream;
	const StepRequest *request;
} Attempt;

static void
attempt_step(void *arg)
{
	step_run(((Attempt *) arg)->stream, ((Attempt *) arg)->request);
}

/* Queued rows whose sum overflows must not stop the call that would put them right. */
void
step_run_past_bad_rows(Oid relid, StepRequest request)
{
	if (guard_call(attempt_step, &(Attempt){relid, &request}, BLAME_ROW) == NULL)
		return;
	request.counts_only = true;
	step_run(relid, &request);
}
