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

#include "stream/catalog.h"
#include "stream/queue.h"
#include "stream/stream.h"
#include "stream/wake.h"
#include "worker/attempt.h"

#define POLL_INTERVAL USECS_PER_SEC

/* Under a stream of commits, rounds come no closer than this, and so take many at once.
 */
#define ROUND_INTERVAL (USECS_PER_SEC / 33)

/* How long to leave a stream that is held or locked. */
#define BUSY_REST (USECS_PER_SEC / 10)

PGDLLEXPORT void windowing_worker_main(Datum arg);

typedef struct Charge
{
	Oid stream;
	bool disturbed; /* are its triggers in need of a look? */
	bool due;
	bool started; /* see attempt_step() */
	TimestampTz rest_until;
} Charge;

static WakeSlot *slot;

/* The streams, in TopMemoryContext.  Listed again after any relation changes. */
static List *charges;
static bool charges_valid;

static void
invalidate(Datum arg, Oid relation)
{
	charges_valid = false;
}

/* What we know of a stream, if anything. */
static Charge
recall(Oid stream)
{
	ListCell *cell;

	foreach (cell, charges)
	{
		if (((Charge *) lfirst(cell))->stream == stream)
			return *(Charge *) lfirst(cell);
	}
	return (Charge){.stream = stream, .rest_until = DT_NOBEGIN};
}

static void
list_charges(void)
{
	List *listed = NIL;
	MemoryContext caller;
	ListCell *cell;

	charges_valid = true;
	foreach (cell, catalog_exists() ? definition_list() : NIL)
	{
		Charge *charge = palloc(sizeof(Charge));

		*charge = recall(lfirst_oid(cell));
		charge->disturbed = parts_are_disturbed(charge->stream);
		listed = lappend(listed, charge);
	}

	list_free_deep(charges);
	charges = NIL;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	foreach (cell, listed)
		charges = lappend(charges,
						  memcpy(palloc(sizeof(Charge)), lfirst(cell), sizeof(Charge)));
	MemoryContextSwitchTo(caller);
}

/* When a stream should next take a step, going by what is known now. */
static TimestampTz
next_step_at(const Charge *charge, Snapshot snapshot)
{
	Progress progress = progress_read(charge->stream, snapshot);
	TimestampTz wanted = progress.wake_at;

	if (progress.paused)
		return DT_NOEND;
	if (charge->disturbed || progress.home != catalog_home(charge->stream) ||
		queue_backlog(&progress, snapshot, true).oldest != DT_NOEND)
		wanted = DT_NOBEGIN;
	return Max(wanted, Max(progress.not_before, charge->rest_until));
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
	if (!charges_valid)
		list_charges();
	snapshot = catalog_snapshot();
	foreach (cell, charges)
	{
		Charge *charge = lfirst(cell);
		TimestampTz at = next_step_at(charge, snapshot);

		charge->due = at <= GetCurrentStatementStartTimestamp();
		*next = Min(*next, at);
	}
	catalog_release(snapshot);
	return true;
}

static void
step_due_streams(void)
{
	ListCell *cell;

	foreach (cell, charges)
	{
		Charge *charge = lfirst(cell);
		TimestampTz start = GetCurrentTimestamp();
		bool stepped;

		if (!charge->due)
			continue;
		stepped = attempt_step(charge->stream, &charge->started);
		charge->rest_until =
			2 * GetCurrentTimestamp() - start + (stepped ? 0 : BUSY_REST);
		CHECK_FOR_INTERRUPTS();
	}
}

static void
leave_board(int code, Datum arg)
{
	WakeBoard *board = wake_board();

	SpinLockAcquire(&board->mutex);
	if (slot != NULL && slot->pid == MyProcPid)
	{
		slot->pid = 0;
		slot->called = false;
	}
	SpinLockRelease(&board->mutex);
}

/* Returns false if the database has a worker already. */
static bool
join_board(WakeBoard *board, Oid database)
{
	before_shmem_exit(leave_board, (Datum) 0);
	SpinLockAcquire(&board->mutex);
	slot = wake_find_slot(database, false);
	if (slot != NULL && slot->pid == 0)
	{
		slot->pid = MyProcPid;
		slot->latch = MyLatch;
	}
	else
		slot = NULL;
	SpinLockRelease(&board->mutex);
	return slot != NULL;
}

/* Note that we are about to look.  With no streams and no call, give up the slot. */
static bool
answer_calls(WakeBoard *board, bool has_streams)
{
	bool stay;

	SpinLockAcquire(&board->mutex);
	stay = has_streams || slot->called;
	slot->called = false;
	if (!stay)
		*slot = (WakeSlot){0};
	SpinLockRelease(&board->mutex);
	return stay;
}

static bool
was_called(WakeBoard *board)
{
	bool called;

	SpinLockAcquire(&board->mutex);
	called = slot->called;
	SpinLockRelease(&board->mutex);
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
	WakeBoard *board = wake_board();
	MemoryContext memory = AllocSetContextCreate(TopMemoryContext, "windowing round",
												 ALLOCSET_DEFAULT_SIZES);

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	if (!join_board(board, DatumGetObjectId(arg)))
		return;
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(arg), InvalidOid, 0);
	pgstat_report_appname("windowing worker");
	fix_settings();
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);

	for (bool has_streams = true; answer_calls(board, has_streams);
		 has_streams = charges != NIL || !charges_valid)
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
			charges_valid = false;
		attempt_vacuum();
		pgstat_report_activity(STATE_IDLE, NULL);
		pgstat_report_stat(false);

		/* A wait for a lock may have used up a caller's setting of the latch. */
		if (charges != NIL || !charges_valid)
			sleep_until(round, was_called(board) ? round : next);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
