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

#include "citus/citus.h"
#include "stream/base/relations.h"
#include "stream/catalog/flow.h"
#include "stream/state/trace.h"
#include "stream/step/prepare.h"
#include "stream/step/step.h"
#include "worker/attempt.h"

/* The wait after a failure doubles from the first of these to the second. */
#define FIRST_RETRY (USECS_PER_SEC / 4)
#define LAST_RETRY (16 * USECS_PER_SEC)

/* After a step that ended the worker, it grows fourfold each time up to this. */
#define LAST_RETRY_AFTER_EXIT USECS_PER_HOUR

/* How long to leave a stream that is held or locked. */
#define BUSY_REST (USECS_PER_SEC / 10)

typedef struct Attempt
{
	Oid stream;
	bool may_rest; /* false once we have put off the next try ourselves */
	ErrorData *error;
	Failure failure; /* if that came up in a step */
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

/*
 * Lock a stream, and find its bookkeeping and progress.  Returns false if it is someone
 * else's for now, or is no more.
 */
static bool
take_up(Oid stream, Bookkeeping *books, Progress *progress)
{
	if (!stream_try_lock(stream) || !citus_hold_shard(stream))
		return false;
	flow_lock_sources(stream, AccessShareLock);
	LockRelationOid(stream, AccessShareLock);
	*books = bookkeeping_find(stream);
	if (!OidIsValid(stream_rule(stream)) || (!books->tied && restore_is_running()))
		return false;
	*progress = progress_read_latest(books);
	return !(progress_awaits_restore(progress) && restore_is_running());
}

/* Another worker may have stepped a stream since we found it to be due. */
static bool
is_resting(const Attempt *attempt, const Progress *progress)
{
	return attempt->may_rest && progress->not_before > GetCurrentTimestamp();
}

/*
 * A paused stream takes no step.  It is due only to have its bookkeeping prepared, which
 * moves its rows out of the shared tables, as those are not dumped.
 */
static bool
step(void *arg)
{
	Attempt *attempt = arg;
	Bookkeeping books;
	Progress progress;

	if (!take_up(attempt->stream, &books, &progress) || is_resting(attempt, &progress))
		return false;
	pgstat_report_activity(
		STATE_RUNNING, psprintf("step of %s", relation_qualified_name(attempt->stream)));
	if (progress.paused)
		prepare_only(attempt->stream);
	else
		step_run(attempt->stream, &ordinary_request);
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
	Attempt *attempt = arg;
	Bookkeeping books;
	Progress progress;

	if (!take_up(attempt->stream, &books, &progress) || is_resting(attempt, &progress))
		return false;
	attempt->may_rest = false;

	/* A row of ours would get in the way of one that is yet to be restored. */
	if (progress.paused || !ItemPointerIsValid(&progress.place))
		return true;
	if (progress.unfinished > 0)
		progress.not_before =
			GetCurrentTimestamp() +
			Min(FIRST_RETRY << 2 * Min(progress.unfinished, 16), LAST_RETRY_AFTER_EXIT);
	if (progress.unfinished > 1)
		progress.last_error =
			"the worker keeps ending during this stream's step; see the server log";
	progress.unfinished++;
	progress_write(&books, &progress);
	ForceSyncCommit();
	return true;
}

static char *
describe_failure(const Attempt *attempt)
{
	const ErrorData *error = attempt->error;
	char *message = error->detail ? psprintf("%s: %s", error->message, error->detail)
								  : error->message;

	return attempt->failure.window[0]
			   ? psprintf("%s (in %s)", message, attempt->failure.window)
			   : message;
}

static void
log_failure(const Attempt *attempt, const char *name)
{
	ereport(LOG, errcode(attempt->error->sqlerrcode),
			errmsg("stream %s is failing: %s", name, describe_failure(attempt)),
			errhint("It will be retried. See windowing.streams."));
}

static bool
record_failure(void *arg)
{
	const Attempt *attempt = arg;
	Bookkeeping books;
	Progress progress;

	if (!take_up(attempt->stream, &books, &progress))
		return false;

	progress.not_before = GetCurrentTimestamp() +
						  Min(FIRST_RETRY << Min(progress.failures, 16), LAST_RETRY);
	progress.wake_at = DT_NOBEGIN;
	progress.failures++;
	progress.unfinished = 0;
	progress.last_error = describe_failure(attempt);

	/*
	 * If a row broke an aggregate, deleting the row must put that right, even though its
	 * insert and its delete are both still in the queue.
	 */
	progress.counts_only |=
		attempt->failure.aggregating ||
		ERRCODE_TO_CATEGORY(attempt->error->sqlerrcode) == ERRCODE_DATA_EXCEPTION;
	progress_write(&books, &progress);

	/* Say it once, however long it goes on. */
	if (progress.failures == 1)
		log_failure(attempt, relation_qualified_name(attempt->stream));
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

/*
 * Try to step a stream, and return how long to leave it beyond its usual rest.  A failure
 * is recorded in the stream's progress, which then says when to try again.  If even that
 * fails, the wait that we return is the longest.
 */
int64
attempt_step(Oid stream, Attempts *attempts)
{
	Attempt attempt = {stream, true};
	ErrorData *unrecorded = NULL;

	attempts->started =
		attempts->started || transact(record_start, &attempt, &attempt.error);
	if (attempts->started && transact(step, &attempt, &attempt.error))
	{
		attempts->complained = false;
		return 0;
	}
	attempt.failure = trace_take_failure();
	if (!is_failure(attempt.error))
		return BUSY_REST;

	(void) transact(record_failure, &attempt, &unrecorded);
	if (!is_failure(unrecorded))
		return BUSY_REST;
	if (!attempts->complained)
		log_failure(&attempt, psprintf("with OID %u", stream));
	attempts->complained = true;
	return LAST_RETRY;
}

static bool
vacuum_table(void *table)
{
	VacuumStmt *statement;

	pgstat_report_activity(STATE_RUNNING, "VACUUM of a queue");
	MemoryContextSwitchTo(PortalContext);
	statement = makeNode(VacuumStmt);
	statement->is_vacuumcmd = true;
	statement->options = list_make1(makeDefElem("skip_locked", NULL, -1));
	statement->rels = list_make1(makeVacuumRelation(NULL, *(Oid *) table, NIL));
	ExecVacuum(make_parsestate(NULL), statement, true);

	/* It commits transactions of its own, and leaves a new one with no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	return true;
}

/* The OID is invalid if the table was missing when the streams were last listed. */
void
attempt_vacuum(Oid table)
{
	/* Given no OID, VACUUM would look for a name, and we give it none. */
	if (!OidIsValid(table))
		return;

	/* VACUUM keeps its own memory under this, which outside a portal we must supply. */
	PortalContext = CurrentMemoryContext;
	(void) attempt_work(vacuum_table, &table);
	PortalContext = NULL;
}
