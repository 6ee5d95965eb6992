/*
 * wake.c
 *	  How backends, the launcher and the workers find each other.
 *
 * The board is small enough for the spare shared memory that every server has, so
 * we need not be preloaded.  It holds only hints: all that matters is in tables,
 * and a worker also looks at those every second.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "stream/guard.h"
#include "stream/wake.h"

/* How long to wait for a launcher that has been asked for, or for a free worker slot. */
#define LAUNCH_PATIENCE_MS 1000

static WakeBoard *board;
static bool wake_wanted;

WakeBoard *
wake_board(void)
{
	bool found;

	if (board != NULL)
		return board;
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	board = ShmemInitStruct("windowing", sizeof(WakeBoard), &found);
	if (!found)
	{
		memset(board, 0, sizeof(WakeBoard));
		SpinLockInit(&board->mutex);
	}
	LWLockRelease(AddinShmemInitLock);
	return board;
}

static void
attach(void *arg)
{
	(void) wake_board();
}

/* The lock table can use up the spare memory for good, which must not fail a writer. */
static bool
try_attach(void)
{
	static bool exhausted;

	if (board == NULL && !exhausted)
		exhausted = guard_call(attach, NULL, true) != NULL;
	return !exhausted;
}

/* The caller holds the mutex.  NULL if there is no such slot, or no room for one. */
WakeSlot *
wake_find_slot(Oid database, bool claim)
{
	WakeSlot *vacant = NULL;

	for (int i = 0; i < MAX_DATABASES; i++)
	{
		if (board->slots[i].database == database)
			return &board->slots[i];
		if (vacant == NULL && !OidIsValid(board->slots[i].database))
			vacant = &board->slots[i];
	}
	if (!claim || vacant == NULL)
		return NULL;
	*vacant = (WakeSlot){.database = database, .fresh = true};
	return vacant;
}

/* The launcher is restarted after a crash, and so brings the workers back. */
static BackgroundWorker
describe_launcher(void)
{
	return (BackgroundWorker){
		.bgw_name = "windowing launcher",
		.bgw_type = "windowing launcher",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = 1,
		.bgw_library_name = "windowing",
		.bgw_function_name = "windowing_launcher_main",
	};
}

void
wake_note_starved(bool starved)
{
	SpinLockAcquire(&board->mutex);
	board->starved = starved;
	SpinLockRelease(&board->mutex);
}

/* Cannot fail once the board is attached, as it runs after commit. */
void
wake_now(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Latch *latch = NULL;
	bool launch = false;
	WakeSlot *slot;

	if (!IsUnderPostmaster || IsBinaryUpgrade || RecoveryInProgress() || !try_attach())
		return;

	SpinLockAcquire(&board->mutex);
	slot = wake_find_slot(MyDatabaseId, true);
	if (slot != NULL && !slot->called)
	{
		slot->called = true;
		latch = slot->pid != 0 ? slot->latch : board->launcher_latch;
	}
	if (board->launcher_pid == 0 &&
		now - board->launcher_requested_at > LAUNCH_PATIENCE_MS * INT64CONST(1000))
	{
		board->launcher_requested_at = now;
		launch = true;
	}
	SpinLockRelease(&board->mutex);

	if (latch != NULL)
		SetLatch(latch);
	if (launch)
	{
		BackgroundWorker launcher = describe_launcher();

		/* With no slot free, a later call tries again. */
		wake_note_starved(!RegisterDynamicBackgroundWorker(&launcher, NULL));
	}
}

void
wake_at_commit(void)
{
	wake_wanted = try_attach();
}

/* A prepared transaction's rows are found by the worker's polling, once it runs. */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (wake_wanted && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE))
		wake_now();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE ||
		event == XACT_EVENT_ABORT)
		wake_wanted = false;
}

/* Of this database's worker; zero if it is not running.  If it cannot, says why. */
int
wake_worker_pid(const char **problem)
{
	WakeSlot *slot;
	bool starved;
	int pid;

	*problem =
		"the server has no shared memory to spare; restart it, or call windowing.refresh()";
	if (!try_attach())
		return 0;

	SpinLockAcquire(&board->mutex);
	slot = wake_find_slot(MyDatabaseId, false);
	pid = slot ? slot->pid : 0;
	starved = pid == 0 && board->starved;
	SpinLockRelease(&board->mutex);
	*problem =
		starved
			? "no background worker slot is free; raise max_worker_processes, or call windowing.refresh()"
			: NULL;
	return pid;
}

void
wake_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	if (process_shared_preload_libraries_in_progress && !IsBinaryUpgrade)
	{
		BackgroundWorker launcher = describe_launcher();

		RegisterBackgroundWorker(&launcher);
	}
}
