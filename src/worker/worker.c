/*
 * worker.c
 *	  The process that keeps one database's streams current.
 *
 * Each round it asks which streams have work, and gives each one step.  A commit
 * wakes it.  It also looks every second, since COMMIT PREPARED tells no one.  After
 * a step, a stream rests for as long as the step took, so none can hog the worker.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/system.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/triggers.h"
#include "worker/attempt.h"

#define POLL_INTERVAL USECS_PER_SEC

/* Under steady commits, rounds come no closer than this, and so take many at once. */
#define ROUND_INTERVAL (USECS_PER_SEC / 33)

/* A busy queue would grow by gigabytes between visits from autovacuum. */
#define VACUUM_AFTER_BYTES (INT64CONST(32) * 1024 * 1024)

PGDLLEXPORT void windowing_worker_main(Datum arg);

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
typedef struct Question
{
	const Job *job;
	Snapshot snapshot;
	TimestampTz answer;
} Question;

static WakeSlot *slot;

/* The streams, in TopMemoryContext.  Listed again after any relation changes. */
static List *jobs;
static bool jobs_valid;

/* Until ALTER EXTENSION UPDATE, we only wait. */
static bool updated;

static void
invalidate(Datum arg, Oid relation)
{
	jobs_valid = false;
}

/* What we know of a stream, if anything. */
static Job
recall(Oid stream)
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
	List *members = lcons_oid(stream, triggers_inner_streams(stream));
	Job *job = palloc(sizeof(Job));

	*job = recall(stream);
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
	updated = extension_exists() && extension_is_current();
	foreach (cell, extension_exists() ? definition_list() : NIL)
		listed = lappend(listed, describe_job(lfirst_oid(cell)));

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
answer(void *arg)
{
	Question *question = arg;
	const Job *job = question->job;
	Progress progress;
	bool at_once;

	/* We must not wait for one stream's tables, or the others would wait too. */
	for (int i = 0; i < job->nbooks; i++)
	{
		if (!bookkeeping_try_lock(&job->books[i], PROGRESS_TABLE) ||
			!bookkeeping_try_lock(&job->books[i], QUEUE_TABLE))
		{
			question->answer = DT_NOEND;
			return;
		}
	}
	progress = progress_read(job->books, question->snapshot);
	at_once = (job->disturbed && !progress.paused) ||
			  has_work(job->books, &progress, progress.paused, question->snapshot);
	for (int i = 1; !at_once && i < job->nbooks; i++)
	{
		Progress inner = progress_read(&job->books[i], question->snapshot);

		at_once = has_work(&job->books[i], &inner, progress.paused, question->snapshot);
	}
	question->answer = Max(at_once			 ? DT_NOBEGIN
						   : progress.paused ? DT_NOEND
											 : progress.wake_at,
						   progress.not_before);
}

/* When a stream should next take a step.  If that cannot be told, a step will say why. */
static TimestampTz
next_step_at(const Job *job, Snapshot snapshot)
{
	Question question = {job, snapshot, DT_NOBEGIN};

	if (!updated)
		return DT_NOEND;
	(void) guard_call(answer, &question, BLAME_SERVER);
	return Max(question.answer, job->rest_until);
}

/* DROP DATABASE ... WITH (FORCE) ends only the processes that its caller may end. */
static void
belong_to_database_owner(void)
{
	MyProc->roleId = GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba,
									 ObjectIdGetDatum(MyDatabaseId));
}

/* Mark the streams that are due, and lower a time to the earliest at which one is. */
static bool
survey(void *arg)
{
	TimestampTz *next = arg;
	Snapshot snapshot;
	ListCell *cell;

	belong_to_database_owner();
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
	return true;
}

static void
step_due_streams(void)
{
	ListCell *cell;

	foreach (cell, jobs)
	{
		Job *job = lfirst(cell);
		TimestampTz start = GetCurrentTimestamp();
		int64 rest;

		if (!job->due)
			continue;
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

static void
leave_registry(int code, Datum arg)
{
	WorkerRegistry *registry = wake_registry();

	SpinLockAcquire(&registry->mutex);
	if (slot != NULL && slot->pid == MyProcPid)
	{
		slot->pid = 0;
		slot->called = false;
	}
	SpinLockRelease(&registry->mutex);
}

/* Returns false if the database has a worker already. */
static bool
join_registry(WorkerRegistry *registry, Oid database)
{
	before_shmem_exit(leave_registry, (Datum) 0);
	SpinLockAcquire(&registry->mutex);
	slot = wake_find_slot(database, false);
	if (slot != NULL && slot->pid == 0)
	{
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
	}
	else
		slot = NULL;
	SpinLockRelease(&registry->mutex);
	return slot != NULL;
}

/* Note that we are about to look.  With no streams and no call, give up the slot. */
static bool
answer_calls(WorkerRegistry *registry, bool has_streams)
{
	bool stay;

	SpinLockAcquire(&registry->mutex);
	stay = has_streams || slot->called;
	slot->called = false;
	if (!stay)
		*slot = (WakeSlot){0};
	SpinLockRelease(&registry->mutex);
	return stay;
}

static bool
was_called(WorkerRegistry *registry)
{
	bool called;

	SpinLockAcquire(&registry->mutex);
	called = slot->called;
	SpinLockRelease(&registry->mutex);
	return called;
}

static void
sleep_until(TimestampTz round, TimestampTz next)
{
	TimestampTz now = GetCurrentTimestamp();

	if (now < round + ROUND_INTERVAL && now >= round)
		pg_usleep(round + ROUND_INTERVAL - now);
	if (next > round)
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(TimestampDifferenceMilliseconds(GetCurrentTimestamp(), next),
							 POLL_INTERVAL / 1000),
						 PG_WAIT_EXTENSION);
}

static void
fix_settings(void)
{
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET,
					PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);
	disable_transaction_timeout();
}

void
windowing_worker_main(Datum arg)
{
	WorkerRegistry *registry = wake_registry();
	MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "windowing round",
												 ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!join_registry(registry, DatumGetObjectId(arg)))
		return;
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(arg), InvalidOid, 0);
	pgstat_report_appname("windowing worker");
	fix_settings();
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);

	for (bool has_streams = true; answer_calls(registry, has_streams);
		 has_streams = jobs != NIL || !jobs_valid)
	{
		TimestampTz round = GetCurrentTimestamp();
		TimestampTz next = round + POLL_INTERVAL;

		MemoryContextReset(memory);
		MemoryContextSwitchTo(memory);
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		if (attempt_work(survey, &next))
			step_due_streams();
		else
			jobs_valid = false;
		pgstat_report_activity(STATE_IDLE, NULL);
		pgstat_report_stat(false);

		/* A wait for a lock may have used up a caller's setting of the latch. */
		if (jobs != NIL || !jobs_valid)
			sleep_until(round, was_called(registry) ? round : next);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
