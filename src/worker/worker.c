/*
 * worker.c
 *	  The processes that keep one database's streams current.
 *
 * Each round, a worker asks which streams have work, and gives each one step.  A commit
 * wakes the first worker.  It also looks every second, since COMMIT PREPARED tells no
 * one.  A helper makes the same rounds, but only while another worker is held up; see
 * crew.c.  A stream's lock keeps two from stepping it at once.
 */
#include "postgres.h"

#include "catalog/pg_database.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "postmaster/interrupt.h"
#include "storage/ipc.h"
#include "storage/proc.h"
#include "tcop/tcopprot.h"
#include "utils/memutils.h"
#include "utils/syscache.h"
#include "utils/timeout.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/base/crew.h"
#include "worker/attempt.h"
#include "worker/jobs.h"

#define POLL_INTERVAL USECS_PER_SEC

/* Under steady commits, rounds come no closer than this, and so take many at once. */
#define ROUND_INTERVAL (USECS_PER_SEC / 33)

/* A worker is held up once its round has taken this long. */
#define LONG_ROUND (USECS_PER_SEC / 20)

/* A helper leaves when no worker has been held up for this long. */
#define HELPER_PATIENCE_MS 5000

PGDLLEXPORT void windowing_worker_main(Datum arg);
PGDLLEXPORT void windowing_helper_main(Datum arg);

static WakeSlot *slot;
static Crew *crew; /* NULL until the first round */

static MemoryContext round_memory;
static TimestampTz round_start;
static TimeoutId round_timer;
static volatile sig_atomic_t is_held_up;

/* This runs in a signal handler, so it must not take the registry's mutex. */
static void
note_held_up(void)
{
	Latch *launcher = wake_registry()->launcher_latch;

	is_held_up = true;
	(void) pg_atomic_fetch_add_u32(&crew->held_up, 1);
	if (launcher != NULL && crew_helpers_needed(crew) > 0)
		SetLatch(launcher);
}

/* Call before each step, as one that fails stops all timers. */
static void
time_round(void)
{
	disable_timeout(round_timer, false);
	if (crew != NULL && !is_held_up)
		enable_timeout_at(round_timer, round_start + LONG_ROUND);
}

static void
stop_timing_round(int code, Datum arg)
{
	disable_timeout(round_timer, false);
	if (is_held_up)
		(void) pg_atomic_fetch_sub_u32(&crew->held_up, 1);
	is_held_up = false;
}

/* DROP DATABASE ... WITH (FORCE) ends only the processes that its caller may end. */
static void
belong_to_database_owner(void)
{
	MyProc->roleId = GetSysCacheOid1(DATABASEOID, Anum_pg_database_datdba,
									 ObjectIdGetDatum(MyDatabaseId));
}

static bool
survey(void *next)
{
	belong_to_database_owner();
	crew = crew_of_slot(slot);
	jobs_survey(next);
	if (crew != NULL)
	{
		pg_atomic_write_u32(&crew->streams, jobs_count());
		pg_atomic_write_u32(&crew->max_workers, max_workers);
	}
	return true;
}

/* Step each stream that is due.  Returns when to look again, if no one calls sooner. */
static TimestampTz
make_round(void)
{
	TimestampTz next;

	round_start = GetCurrentTimestamp();
	next = round_start + POLL_INTERVAL;
	MemoryContextReset(round_memory);
	MemoryContextSwitchTo(round_memory);
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}

	if (attempt_work(survey, &next))
		jobs_step_due(time_round);
	else
		jobs_invalidate();
	stop_timing_round(0, (Datum) 0);
	pgstat_report_activity(STATE_IDLE, NULL);
	pgstat_report_stat(false);
	return next;
}

static void
handle_signals(void)
{
	pqsignal(SIGHUP, SignalHandlerForConfigReload);
	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
}

static void
connect_to(Oid database)
{
	BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
	pgstat_report_appname("windowing worker");
	SetConfigOption("search_path", "pg_catalog, pg_temp", PGC_SUSET, PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_isolation", "read committed", PGC_SUSET,
					PGC_S_OVERRIDE);
	SetConfigOption("default_transaction_read_only", "off", PGC_SUSET, PGC_S_OVERRIDE);
	disable_transaction_timeout();

	round_memory = AllocSetContextCreate(TopMemoryContext, "windowing round",
										 ALLOCSET_DEFAULT_SIZES);
	round_timer = RegisterTimeout(USER_TIMEOUT, note_held_up);
	before_shmem_exit(stop_timing_round, (Datum) 0);
	jobs_init();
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

void
windowing_worker_main(Datum arg)
{
	WorkerRegistry *registry = wake_registry();

	handle_signals();
	if (!join_registry(registry, DatumGetObjectId(arg)))
		return;
	connect_to(DatumGetObjectId(arg));

	while (answer_calls(registry, jobs_may_exist()))
	{
		TimestampTz next = make_round();

		/* A wait for a lock may have used up a caller's setting of the latch. */
		if (jobs_may_exist())
			sleep_until(round_start, was_called(registry) ? round_start : next);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/*
 * A helper stays no longer than the first worker, and the launcher that keeps count of
 * it.  It gives up its place if another database's first worker is waiting for one.
 */
static bool
may_help(WorkerRegistry *registry, int first_worker)
{
	bool may;

	SpinLockAcquire(&registry->mutex);
	may = slot->pid == first_worker && !registry->starved &&
		  registry->launcher_pid == MyBgworkerEntry->bgw_notify_pid;
	SpinLockRelease(&registry->mutex);
	return may;
}

void
windowing_helper_main(Datum arg)
{
	WorkerRegistry *registry = wake_registry();
	TimestampTz needed_at = GetCurrentTimestamp();
	int first_worker;

	handle_signals();
	SpinLockAcquire(&registry->mutex);
	slot = wake_find_slot(DatumGetObjectId(arg), false);
	first_worker = slot ? slot->pid : 0;
	SpinLockRelease(&registry->mutex);
	if (first_worker == 0)
		return;
	connect_to(DatumGetObjectId(arg));

	while (
		may_help(registry, first_worker) &&
		!TimestampDifferenceExceeds(needed_at, GetCurrentTimestamp(), HELPER_PATIENCE_MS))
	{
		if (crew == NULL || pg_atomic_read_u32(&crew->held_up) > 0)
		{
			(void) make_round();
			needed_at = GetCurrentTimestamp();
		}
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 ROUND_INTERVAL / 1000, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}
