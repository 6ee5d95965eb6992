/*
 * crew.c
 *	  How many workers a database needs just now.
 *
 * One is enough until it is held up, by a slow step or by many.  Other streams may then
 * be waiting, and only a process that is free can tell.  So the launcher keeps one worker
 * more than are held up.  Those after the first are "helpers".
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"

#include "stream/base/crew.h"
#include "stream/base/guard.h"

int max_workers = 2;

/* One for each slot of the registry. */
static Crew *crews;

static void
attach(void *arg)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	crews = ShmemInitStruct("windowing crews", MAX_DATABASES * sizeof(Crew), &found);
	for (int i = 0; !found && i < MAX_DATABASES; i++)
	{
		pg_atomic_init_u32(&crews[i].held_up, 0);
		pg_atomic_init_u32(&crews[i].streams, 0);
		pg_atomic_init_u32(&crews[i].max_workers, 1);
	}
	LWLockRelease(AddinShmemInitLock);
}

/* Call in a transaction.  NULL if shared memory has run out: one worker must then do. */
Crew *
crew_of_slot(const WakeSlot *slot)
{
	static bool exhausted;

	if (crews == NULL && !exhausted)
		exhausted = guard_call(attach, NULL, BLAME_SERVER) != NULL;
	return exhausted ? NULL : &crews[slot - wake_registry()->slots];
}

int
crew_helpers_allowed(Crew *crew)
{
	return (int) pg_atomic_read_u32(&crew->max_workers) - 1;
}

/* A stream has one worker at a time, so there is no use for more workers than streams. */
int
crew_helpers_needed(Crew *crew)
{
	int held_up = (int) pg_atomic_read_u32(&crew->held_up);
	int streams = (int) pg_atomic_read_u32(&crew->streams);

	return Min(Min(held_up, streams - 1), crew_helpers_allowed(crew));
}

/*
 * Add a new stream to the count at once.  The worker keeps that count, but may be held
 * up.
 */
void
crew_expect_stream(void)
{
	const WakeSlot *slot = wake_own_slot();
	Crew *crew = slot ? crew_of_slot(slot) : NULL;

	if (crew != NULL)
		(void) pg_atomic_fetch_add_u32(&crew->streams, 1);
}
