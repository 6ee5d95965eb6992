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

	if (!IsUnderPostmaster || IsBinaryUpgrade || RecoveryInProgress())
		return;

	wake_board();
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
	wake_board();
	wake_wanted = true;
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

/* Of this database's worker; zero if it is not running. */
int
wake_worker_pid(bool *starved)
{
	WakeSlot *slot;
	int pid;

	wake_board();
	SpinLockAcquire(&board->mutex);
	slot = wake_find_slot(MyDatabaseId, false);
	pid = slot ? slot->pid : 0;
	*starved = pid == 0 && board->starved;
	SpinLockRelease(&board->mutex);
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
