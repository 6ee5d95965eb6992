/*
 * jobs.c
 *	  What a worker knows of its database's streams, and which of them are due.
 *
 * After a step, a stream rests for as long as the step took, so none can hog the worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/snapshots.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/triggers.h"
#include "worker/attempt.h"
#include "worker/jobs.h"

/* A busy queue would grow by gigabytes between visits from autovacuum. */
#define VACUUM_AFTER_BYTES (INT64CONST(32) * 1024 * 1024)

/* What the worker knows of one stream. */
typedef struct Job
{
	Oid stream;
	Bookkeeping *books; /* its own, and then those of any inner streams */
	int nbooks;
	bool disturbed; /* are its triggers in need of a look? */
	bool due;
	Attempts attempts;
	TimestampTz rest_until;
	int64 garbage; /* in its queues, since we last vacuumed those */
} Job;

/* Finding out when a stream should next take a step. */
typedef struct DueCheck
{
	const Job *job;
	Snapshot snapshot;
	TimestampTz due_at;
} DueCheck;

/* The streams, in TopMemoryContext.  Listed again after any relation changes. */
static List *jobs;
static bool jobs_valid;

/* Is the installed extension this library's version?  If not, no stream is due. */
static bool extension_updated;

static void
invalidate(Datum arg, Oid relation)
{
	jobs_valid = false;
}

void
jobs_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
}

/* Have the next survey list the streams again. */
void
jobs_invalidate(void)
{
	jobs_valid = false;
}

/* As of the last survey. */
int
jobs_count(void)
{
	return list_length(jobs);
}

bool
jobs_may_exist(void)
{
	return jobs != NIL || !jobs_valid;
}

/* What we know of a stream, if anything. */
static Job
find_job(Oid stream)
{
	ListCell *cell;

	foreach (cell, jobs)
	{
		if (((Job *) lfirst(cell))->stream == stream)
			return *(Job *) lfirst(cell);
	}
	return (Job){.stream = stream, .rest_until = DT_NOBEGIN};
}

static Job *
describe_job(Oid stream)
{
	List *members = lcons_oid(stream, flow_inner_streams(stream));
	Job *job = palloc(sizeof(Job));

	*job = find_job(stream);
	job->nbooks = list_length(members);
	job->books = palloc(job->nbooks * sizeof(Bookkeeping));
	job->disturbed = false;
	for (int i = 0; i < job->nbooks; i++)
	{
		job->books[i] = bookkeeping_find(list_nth_oid(members, i));
		job->disturbed |= triggers_are_disturbed(list_nth_oid(members, i));
	}
	return job;
}

/* A copy that is all one allocation. */
static Job *
copy_job(const Job *job)
{
	Size bytes = job->nbooks * sizeof(Bookkeeping);
	Job *copy = palloc(sizeof(Job) + bytes);

	*copy = *job;
	copy->books = memcpy(copy + 1, job->books, bytes);
	return copy;
}

static void
list_jobs(void)
{
	List *listed = NIL;
	MemoryContext caller;
	ListCell *cell;

	jobs_valid = true;
	extension_updated = extension_exists() && extension_is_current();
	foreach (cell, extension_exists() ? definition_list() : NIL)
	{
		if (!citus_has_table(lfirst_oid(cell)))
			listed = lappend(listed, describe_job(lfirst_oid(cell)));
	}

	list_free_deep(jobs);
	jobs = NIL;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	foreach (cell, listed)
		jobs = lappend(jobs, copy_job(lfirst(cell)));
	MemoryContextSwitchTo(caller);
}

/* Has a stream, or one of its inner streams, anything to do at once? */
static bool
has_work(const Bookkeeping *books, const Progress *progress, bool paused,
		 Snapshot snapshot)
{
	if (!books->tied)
		return true;
	if (paused)
		return queue_has_spare(books->stream, snapshot);
	return progress_awaits_restore(progress) ||
		   queue_backlog(books, progress, snapshot, true).oldest != DT_NOEND;
}

static void
find_due_time(void *arg)
{
	DueCheck *check = arg;
	const Job *job = check->job;
	Progress progress;
	bool at_once;

	/* We must not wait for one stream's tables, or the others would wait too. */
	for (int i = 0; i < job->nbooks; i++)
	{
		if (!bookkeeping_try_lock(&job->books[i], PROGRESS_TABLE) ||
			!bookkeeping_try_lock(&job->books[i], QUEUE_TABLE))
		{
			check->due_at = DT_NOEND;
			return;
		}
	}
	progress = progress_read(job->books, check->snapshot);
	at_once = (job->disturbed && !progress.paused) ||
			  has_work(job->books, &progress, progress.paused, check->snapshot);
	for (int i = 1; !at_once && i < job->nbooks; i++)
	{
		Progress inner = progress_read(&job->books[i], check->snapshot);

		at_once = has_work(&job->books[i], &inner, progress.paused, check->snapshot);
	}
	check->due_at = Max(at_once			  ? DT_NOBEGIN
						: progress.paused ? DT_NOEND
										  : progress.wake_at,
						progress.not_before);
}

/* When a stream should next take a step.  If that cannot be told, a step will say why. */
static TimestampTz
next_step_at(const Job *job, Snapshot snapshot)
{
	DueCheck check = {job, snapshot, DT_NOBEGIN};

	if (!extension_updated)
		return DT_NOEND;
	(void) guard_call(find_due_time, &check, BLAME_SERVER);
	return Max(check.due_at, job->rest_until);
}

/* Mark the streams that are due, and lower a time to the earliest at which one is. */
void
jobs_survey(TimestampTz *next)
{
	Snapshot snapshot;
	ListCell *cell;

	if (!jobs_valid)
		list_jobs();
	snapshot = snapshot_take();
	foreach (cell, jobs)
	{
		Job *job = lfirst(cell);
		TimestampTz at = next_step_at(job, snapshot);

		job->due = at <= GetCurrentStatementStartTimestamp();
		*next = Min(*next, at);
	}
	snapshot_release(snapshot);
}

/* Step the streams that the last survey found due, each in its own transaction. */
void
jobs_step_due(void (*before_step)(void))
{
	ListCell *cell;

	foreach (cell, jobs)
	{
		Job *job = lfirst(cell);
		TimestampTz start = GetCurrentTimestamp();
		int64 rest;

		if (!job->due)
			continue;
		before_step();
		queue_garbage = 0;
		rest = attempt_step(job->stream, &job->attempts);
		job->rest_until = 2 * GetCurrentTimestamp() - start + rest;

		job->garbage += queue_garbage;
		if (job->garbage >= VACUUM_AFTER_BYTES)
		{
			for (int i = 0; i < job->nbooks; i++)
				attempt_vacuum(job->books[i].tables[QUEUE_TABLE]);
			job->garbage = 0;
		}
		CHECK_FOR_INTERRUPTS();
	}
}
