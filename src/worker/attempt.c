/*
 * attempt.c
 *	  The worker's transactions: steps, which may fail, and the rest.
 *
 * A failed step is rolled back whole, so its rows are still in the queue.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/vacuum.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "pgstat.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timeout.h"

#include "stream/catalog.h"
#include "stream/queue.h"
#include "stream/stream.h"
#include "worker/attempt.h"

/* The wait after a failure doubles from the first of these to the second. */
#define FIRST_RETRY (USECS_PER_SEC / 4)
#define LAST_RETRY (16 * USECS_PER_SEC)

/* After a step that ended the worker, it grows fourfold each time up to this. */
#define LAST_RETRY_AFTER_EXIT USECS_PER_HOUR

#define VACUUM_AFTER_BYTES (INT64CONST(32) * 1024 * 1024)

typedef struct Attempt
{
	Oid stream;
	ErrorData *error;
} Attempt;

/* A parallel restore can finish a stream's definition before its data. */
static bool
restore_is_running(void)
{
	bool running;

	SPI_connect();
	if (SPI_execute(
			"SELECT FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'pg_restore'",
			true, 1) != SPI_OK_SELECT)
		elog(ERROR, "could not read pg_stat_activity");
	running = SPI_processed > 0;
	SPI_finish();
	return running;
}

/* Returns false if the stream is someone else's for now, or is no more. */
static bool
hold(Oid stream)
{
	if (!progress_try_lock(stream))
		return false;
	(void) parts_lock_source(stream, AccessShareLock);
	LockRelationOid(stream, AccessShareLock);
	return OidIsValid(definition_rule(stream));
}

/* Hold a stream and read its progress.  Returns false if it is not to be stepped now. */
static bool
take_up(Oid stream, Progress *progress)
{
	if (!hold(stream))
		return false;
	*progress = progress_read_latest(stream);
	return !progress->paused &&
		   !(progress_awaits_restore(progress) && restore_is_running());
}

static bool
step(void *arg)
{
	Oid stream = ((Attempt *) arg)->stream;
	Progress progress;

	if (!take_up(stream, &progress))
		return false;
	pgstat_report_activity(STATE_RUNNING,
						   psprintf("step of %s", stream_qualified_name(stream)));
	step_run(stream, &plain_step);
	return true;
}

/*
 * A step that crashes the server cannot record its failure, and would be tried again
 * at once, for ever.  Each such try is a new worker's first for the stream.  So that
 * one is recorded as unfinished beforehand, which any outcome puts right.
 */
static bool
record_start(void *arg)
{
	Progress progress;

	if (!take_up(((Attempt *) arg)->stream, &progress))
		return false;

	/* A row of ours would get in the way of one that is yet to be restored. */
	if (!ItemPointerIsValid(&progress.place))
		return true;
	if (progress.unfinished > 0)
		progress.not_before =
			GetCurrentTimestamp() +
			Min(FIRST_RETRY << 2 * Min(progress.unfinished, 16), LAST_RETRY_AFTER_EXIT);
	if (progress.unfinished > 1)
		progress.last_error =
			"the worker keeps ending during this stream's step; see the server log";
	progress.unfinished++;
	progress_write(&progress);
	ForceSyncCommit();
	return true;
}

static bool
record_failure(void *arg)
{
	Oid stream = ((Attempt *) arg)->stream;
	const ErrorData *error = ((Attempt *) arg)->error;
	char *message = error->detail ? psprintf("%s: %s", error->message, error->detail)
								  : error->message;
	Progress progress;

	if (!hold(stream))
		return false;
	progress = progress_read_latest(stream);

	/* Say it once, however long it goes on. */
	if (progress.failures == 0)
		ereport(
			LOG, errcode(error->sqlerrcode),
			errmsg("stream %s is failing: %s", stream_qualified_name(stream), message),
			errhint("It will be retried. See windowing.streams."));

	progress.not_before = GetCurrentTimestamp() +
						  Min(FIRST_RETRY << Min(progress.failures, 16), LAST_RETRY);
	progress.wake_at = DT_NOBEGIN;
	progress.failures++;
	progress.unfinished = 0;
	progress.last_error = message;

	/* If a sum overflowed, deleting the row must put it right, though both are queued. */
	progress.recount |= ERRCODE_TO_CATEGORY(error->sqlerrcode) == ERRCODE_DATA_EXCEPTION;
	progress_write(&progress);
	return true;
}

/* Do some work in a transaction.  If it fails, return false and set "error". */
static bool
transact(bool (*work)(void *arg), void *arg, ErrorData **error)
{
	MemoryContext caller = CurrentMemoryContext;
	volatile bool done = false;

	PG_TRY();
	{
		bool worked;

		SetCurrentStatementStartTimestamp();
		StartTransactionCommand();
		PushActiveSnapshot(GetTransactionSnapshot());

		/* Give way long before a deadlock with us could be blamed on someone else. */
		(void) set_config_option("lock_timeout", "100ms", PGC_USERSET, PGC_S_SESSION,
								 GUC_ACTION_LOCAL, true, 0, false);
		worked = work(arg);
		PopActiveSnapshot();
		CommitTransactionCommand();
		done = worked;
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		*error = CopyErrorData();
		HOLD_INTERRUPTS();
		disable_all_timeouts(false);
		QueryCancelPending = false;
		AbortOutOfAnyTransaction();
		FlushErrorState();
		RESUME_INTERRUPTS();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(caller);
	return done;
}

/* Losing out to another transaction is no failure. */
static bool
is_failure(const ErrorData *error)
{
	return error != NULL && error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE &&
		   ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_TRANSACTION_ROLLBACK;
}

/* Do some work that is no stream's.  An error is logged, and gives false. */
bool
attempt_work(bool (*work)(void *arg), void *arg)
{
	ErrorData *error = NULL;
	bool done = transact(work, arg, &error);

	/* The extension may have been dropped under us. */
	if (is_failure(error) && error->sqlerrcode != ERRCODE_UNDEFINED_SCHEMA &&
		error->sqlerrcode != ERRCODE_UNDEFINED_TABLE)
		ereport(LOG, errcode(error->sqlerrcode),
				errmsg("windowing worker: %s", error->message));
	return done;
}

/* Returns false if no step was taken.  "started" is ours to keep, and false at first. */
bool
attempt_step(Oid stream, bool *started)
{
	Attempt attempt = {stream, NULL};

	*started = *started || attempt_work(record_start, &attempt);
	if (!*started)
		return false;
	if (transact(step, &attempt, &attempt.error))
		return true;
	if (is_failure(attempt.error))
		(void) attempt_work(record_failure, &attempt);
	return false;
}

static bool
vacuum_queue(void *arg)
{
	VacuumStmt *statement;

	pgstat_report_activity(STATE_RUNNING, "VACUUM windowing.queue");
	MemoryContextSwitchTo(PortalContext);
	statement = makeNode(VacuumStmt);
	statement->is_vacuumcmd = true;
	statement->options = list_make1(makeDefElem("skip_locked", NULL, -1));
	statement->rels =
		list_make1(makeVacuumRelation(NULL, catalog_relation("queue"), NIL));
	ExecVacuum(make_parsestate(NULL), statement, true);

	/* It commits transactions of its own, and leaves a new one with no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	return true;
}

/* A busy queue would grow by gigabytes between visits from autovacuum. */
void
attempt_vacuum(void)
{
	if (queue_garbage < VACUUM_AFTER_BYTES)
		return;
	queue_garbage = 0;

	/* VACUUM keeps its own memory under this, which outside a portal we must supply. */
	PortalContext = CurrentMemoryContext;
	(void) attempt_work(vacuum_queue, NULL);
	PortalContext = NULL;
}
