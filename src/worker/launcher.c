/*
 * launcher.c
 *	  The process that keeps a worker running in each database with streams.
 *
 * It is connected to no database, so it is in the way of nothing.  It stops a
 * worker whose database someone wants to drop, rename or copy, and starts it again
 * afterwards.  It adds helpers as crew.c asks, and exits when no database has streams.
 */
#include "postgres.h"

#include <signal.h>

#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/lock.h"
#include "tcop/tcopprot.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"

#include "stream/base/crew.h"

/* DROP DATABASE waits five seconds for others to leave. */
#define POLL_MS 500
#define RESTART_DELAY_MS 1000

PGDLLEXPORT void windowing_launcher_main(Datum arg);

/* What we know of each slot's workers. */
typedef struct Launch
{
	BackgroundWorkerHandle *handle;
	TimestampTz at;
	bool starved;  /* has this pass found no background worker slot for it? */
	List *helpers; /* their handles, in TopMemoryContext */
	TimestampTz helper_left_at;
} Launch;

static Launch launches[MAX_DATABASES];

/* The caller holds the mutex. */
static void
vacate(WorkerRegistry *registry)
{
	registry->launcher_pid = 0;
	registry->launcher_latch = NULL;
	registry->launcher_requested_at = 0;
}

static void
leave_registry(int code, Datum arg)
{
	WorkerRegistry *registry = wake_registry();

	SpinLockAcquire(&registry->mutex);
	if (registry->launcher_pid == MyProcPid)
		vacate(registry);
	SpinLockRelease(&registry->mutex);
}

/* Returns false if there is a launcher already. */
static bool
join_registry(WorkerRegistry *registry)
{
	bool joined;

	before_shmem_exit(leave_registry, (Datum) 0);
	SpinLockAcquire(&registry->mutex);
	joined = registry->launcher_pid == 0;
	if (joined)
	{
		registry->launcher_pid = MyProcPid;
		registry->launcher_latch = MyLatch;
	}
	SpinLockRelease(&registry->mutex);
	return joined;
}

/*
 * The databases that take connections, with or without templates.  A catalog cache
 * would fetch toasted columns, which a process with no database cannot do.
 */
static List *
list_databases(bool with_templates)
{
	Relation databases = table_open(DatabaseRelationId, AccessShareLock);
	TableScanDesc scan = table_beginscan_catalog(databases, 0, NULL);
	List *found = NIL;
	HeapTuple tuple;

	while ((tuple = heap_getnext(scan, ForwardScanDirection)) != NULL)
	{
		Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);

		if (database->datallowconn && database->datconnlimit != DATCONNLIMIT_INVALID_DB &&
			(with_templates || !database->datistemplate))
			found = lappend_oid(found, database->oid);
	}
	table_endscan(scan);
	table_close(databases, AccessShareLock);
	return found;
}

/* After a start or a crash, only looking tells which databases have streams. */
static void
try_every_database(WorkerRegistry *registry)
{
	ListCell *cell;

	foreach (cell, list_databases(false))
	{
		SpinLockAcquire(&registry->mutex);
		(void) wake_find_slot(lfirst_oid(cell), true);
		SpinLockRelease(&registry->mutex);
	}
	registry->searched = true;
}

/* Commands that need a database to themselves lock it against new connections. */
static bool
is_claimed(Oid database)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, database, 0);
	return LockAcquire(&tag, RowExclusiveLock, false, true) == LOCKACQUIRE_NOT_AVAIL;
}

/* NULL if no background worker slot is free. */
static BackgroundWorkerHandle *
start_process(const char *function, Oid database)
{
	BackgroundWorkerHandle *handle = NULL;
	BackgroundWorker worker = {
		.bgw_name = "windowing worker",
		.bgw_type = "windowing worker",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_library_name = "windowing",
		.bgw_main_arg = ObjectIdGetDatum(database),
		.bgw_notify_pid = MyProcPid,
	};
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	strlcpy(worker.bgw_function_name, function, BGW_MAXLEN);
	(void) RegisterDynamicBackgroundWorker(&worker, &handle);
	MemoryContextSwitchTo(caller);
	return handle;
}

static bool
has_stopped(BackgroundWorkerHandle *handle)
{
	pid_t pid;

	return GetBackgroundWorkerPid(handle, &pid) == BGWH_STOPPED;
}

static void
launch_worker(Launch *launch, Oid database)
{
	static bool complained;
	bool started;

	launch->handle = start_process("windowing_worker_main", database);
	started = launch->handle != NULL;
	launch->starved = !started;
	if (started)
		launch->at = GetCurrentTimestamp();
	else if (!complained)
		ereport(
			LOG, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("windowing is waiting for a free background worker slot"),
			errhint(
				"It needs one of max_worker_processes, and one more for each database with streams."));
	complained |= !started;
}

/* Forget the helpers that have left, and stop any beyond some number. */
static void
limit_helpers(Launch *launch, int allowed)
{
	ListCell *cell;

	foreach (cell, launch->helpers)
	{
		BackgroundWorkerHandle *helper = lfirst(cell);

		if (has_stopped(helper))
		{
			launch->helpers = foreach_delete_current(launch->helpers, cell);
			launch->helper_left_at = GetCurrentTimestamp();
			pfree(helper);
		}
		else if (foreach_current_index(cell) >= allowed)
			TerminateBackgroundWorker(helper);
	}
}

/* With no slot free, the workers that there are go on serving all the streams. */
static void
tend_helpers(WorkerRegistry *registry, int index, Oid database)
{
	Launch *launch = &launches[index];
	Crew *crew = crew_of_slot(&registry->slots[index]);
	BackgroundWorkerHandle *helper;
	MemoryContext caller;

	if (crew == NULL)
		return;
	limit_helpers(launch, crew_helpers_allowed(crew));
	if (list_length(launch->helpers) >= crew_helpers_needed(crew) || registry->starved ||
		!TimestampDifferenceExceeds(launch->helper_left_at, GetCurrentTimestamp(),
									RESTART_DELAY_MS))
		return;
	helper = start_process("windowing_helper_main", database);
	if (helper == NULL)
		return;
	caller = MemoryContextSwitchTo(TopMemoryContext);
	launch->helpers = lappend(launch->helpers, helper);
	MemoryContextSwitchTo(caller);
}

/*
 * Do what one database needs: stop its processes if a command has claimed it, see to the
 * helpers if its worker is running, wait if that is starting, free the slot if the
 * database takes no connections, and otherwise start a worker.
 */
static void
tend_slot(WorkerRegistry *registry, int index)
{
	Launch *launch = &launches[index];
	WakeSlot slot;

	SpinLockAcquire(&registry->mutex);
	slot = registry->slots[index];
	SpinLockRelease(&registry->mutex);

	launch->starved = false;
	if (launch->handle != NULL && has_stopped(launch->handle))
	{
		pfree(launch->handle);
		launch->handle = NULL;
	}

	if (!OidIsValid(slot.database))
		return;

	if (is_claimed(slot.database))
	{
		if (slot.pid != 0)
			kill(slot.pid, SIGTERM);
		limit_helpers(launch, 0);
	}
	else if (slot.pid != 0)
		tend_helpers(registry, index, slot.database);
	else if (launch->handle != NULL)
		return;
	else if (!list_member_oid(list_databases(true), slot.database))
	{
		SpinLockAcquire(&registry->mutex);
		registry->slots[index].database = InvalidOid;
		SpinLockRelease(&registry->mutex);
	}
	else if (slot.fresh || TimestampDifferenceExceeds(launch->at, GetCurrentTimestamp(),
													  RESTART_DELAY_MS))
	{
		SpinLockAcquire(&registry->mutex);
		registry->slots[index].fresh = false;
		SpinLockRelease(&registry->mutex);
		launch_worker(launch, slot.database);
	}
}

/* Leave the registry if it is empty, in one go so that no call can be missed. */
static bool
retire_if_idle(WorkerRegistry *registry)
{
	bool idle = true;

	SpinLockAcquire(&registry->mutex);
	for (int i = 0; i < MAX_DATABASES; i++)
		idle &= !OidIsValid(registry->slots[i].database);
	if (idle)
		vacate(registry);
	SpinLockRelease(&registry->mutex);
	return idle;
}

void
windowing_launcher_main(Datum arg)
{
	WorkerRegistry *registry = wake_registry();

	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnection(NULL, NULL, 0);
	if (!join_registry(registry))
		return;

	for (;;)
	{
		bool starved = false;

		CHECK_FOR_INTERRUPTS();
		if (ConfigReloadPending)
		{
			ConfigReloadPending = false;
			ProcessConfigFile(PGC_SIGHUP);
		}

		StartTransactionCommand();
		if (!registry->searched)
			try_every_database(registry);
		for (int i = 0; i < MAX_DATABASES; i++)
		{
			tend_slot(registry, i);
			starved |= launches[i].starved;
		}
		wake_note_starved(starved);
		CommitTransactionCommand();
		if (retire_if_idle(registry))
			return;

		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 POLL_MS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
	}
}
