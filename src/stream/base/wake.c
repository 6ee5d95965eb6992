/*
 * wake.c
 *	  How backends, the launcher and the workers find each other.
 *
 * The registry is small enough for the spare shared memory that every server has, so
 * we need not be preloaded.  It holds only hints: all that matters is in tables,
 * and a worker also looks at those every second.
 */
#include "postgres.h"

#include <signal.h>

#include "access/xact.h"
#include "access/xlog.h"
#include "miscadmin.h"
#include "postmaster/bgworker.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/timestamp.h"

#include "stream/base/guard.h"
#include "stream/base/wake.h"

/* How long to wait for a launcher that has been asked for, or for a free worker slot. */
#define LAUNCH_PATIENCE_MS 1000

static WorkerRegistry *registry;
static bool wake_wanted;

WorkerRegistry *
wake_registry(void)
{
	bool found;

	if (registry != NULL)
		return registry;
	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	registry = ShmemInitStruct("windowing", sizeof(WorkerRegistry), &found);
	if (!found)
	{
		memset(registry, 0, sizeof(WorkerRegistry));
		SpinLockInit(&registry->mutex);
	}
	LWLockRelease(AddinShmemInitLock);
	return registry;
}

static void
attach(void *arg)
{
	(void) wake_registry();
}

/* The lock table can use up the spare memory for good, which must not fail a writer. */
static bool
try_attach(void)
{
	static bool exhausted;

	if (registry == NULL && !exhausted)
		exhausted = guard_call(attach, NULL, BLAME_SERVER) != NULL;
	return !exhausted;
}

/* The caller holds the mutex.  NULL if there is no such slot, or no room for one. */
WakeSlot *
wake_find_slot(Oid database, bool claim)
{
	WakeSlot *vacant = NULL;

	for (int i = 0; i < MAX_DATABASES; i++)
	{
		if (registry->slots[i].database == database)
			return &registry->slots[i];
		if (vacant == NULL && !OidIsValid(registry->slots[i].database))
			vacant = &registry->slots[i];
	}
	if (!claim || vacant == NULL)
		return NULL;
	*vacant = (WakeSlot){.database = database, .fresh = true};
	return vacant;
}

/* This database's slot, or NULL.  Its fields may be read only with the mutex. */
WakeSlot *
wake_own_slot(void)
{
	WakeSlot *slot;

	if (!try_attach())
		return NULL;
	SpinLockAcquire(&registry->mutex);
	slot = wake_find_slot(MyDatabaseId, false);
	SpinLockRelease(&registry->mutex);
	return slot;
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
	SpinLockAcquire(&registry->mutex);
	registry->starved = starved;
	SpinLockRelease(&registry->mutex);
}

/*
 * Wake this database's worker, and start the launcher if there is none.  This also runs
 * after commit, and so must not fail once the registry is attached.
 */
void
wake_now(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Latch *latch = NULL;
	bool launch = false;
	WakeSlot *slot;

	if (!IsUnderPostmaster || IsBinaryUpgrade || RecoveryInProgress() || !try_attach())
		return;

	SpinLockAcquire(&registry->mutex);
	slot = wake_find_slot(MyDatabaseId, true);
	if (slot != NULL && !slot->called)
	{
		slot->called = true;
		latch = slot->pid != 0 ? slot->latch : registry->launcher_latch;
	}
	if (registry->launcher_pid == 0 &&
		now - registry->launcher_requested_at > LAUNCH_PATIENCE_MS * INT64CONST(1000))
	{
		registry->launcher_requested_at = now;
		launch = true;
	}
	SpinLockRelease(&registry->mutex);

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

/*
 * After PREPARE, this session's next commit is most likely COMMIT PREPARED, so that wakes
 * the worker again.  If another session does it, the worker's polling finds the rows.
 */
static void
at_transaction_end(XactEvent event, void *arg)
{
	if (wake_wanted && (event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE))
		wake_now();
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT)
		wake_wanted = false;
}

/*
 * The process ID of this database's worker, or zero if it is not running.  "problem" is
 * set to the reason if no worker can be started, and otherwise to NULL.
 */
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

	SpinLockAcquire(&registry->mutex);
	slot = wake_find_slot(MyDatabaseId, false);
	pid = slot ? slot->pid : 0;
	starved = pid == 0 && registry->starved;
	SpinLockRelease(&registry->mutex);
	*problem =
		starved
			? "no background worker slot is free; raise max_worker_processes, or call windowing.refresh()"
			: NULL;
	return pid;
}

/*
 * End this database's workers and the launcher, so that they start again with the library
 * that is now installed.
 */
void
wake_replace_worker(void)
{
	const char *problem;
	int pid = wake_worker_pid(&problem);

	if (pid != 0)
		(void) kill(pid, SIGTERM);
	pid = registry ? registry->launcher_pid : 0;
	if (pid != 0)
		(void) kill(pid, SIGTERM);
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
