/*
 * locks.c
 *	  Taking all the locks that a change to a stream needs, without a deadlock.
 *
 * A writer may read the stream, or refresh it, before it writes or after.  So no order is
 * safe, and in a deadlock PostgreSQL may fail the writer.  We therefore wait at length
 * for one lock only while we hold none.  If any other takes more than a moment, we let go
 * of them all, and start again by waiting for that one.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "stream/base/depends.h"
#include "stream/base/guard.h"
#include "stream/catalog/locks.h"
#include "stream/catalog/stream.h"

typedef struct Locking
{
	Oid stream;
	List *tables; /* after InvalidOid, which stands for the stream's own lock */
	List *modes;
	int next;	   /* the position of the lock to take next */
	bool is_first; /* is that the first of this attempt, and so worth a long wait? */
} Locking;

static void
add_table(Locking *locking, Oid table, LOCKMODE mode)
{
	locking->tables = lappend_oid(locking->tables, table);
	locking->modes = lappend_int(locking->modes, mode);
}

/* The stream's table and all that goes with it, partitions and inner streams included. */
static void
add_own_tables(Locking *locking, Oid table)
{
	ListCell *cell;

	check_stack_depth();
	add_table(locking, table, AccessExclusiveLock);
	foreach (cell, dependents_on_table(table, RelationRelationId, DEPENDENCY_AUTO))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_RELATION &&
			lfirst_oid(cell) != bookkeeping_find(table).tables[QUEUE_TABLE])
			add_own_tables(locking, lfirst_oid(cell));
	}
}

/*
 * Make one attempt at all the locks, beginning with the one that last failed.  Whoever
 * waits for us looks for a deadlock after deadlock_timeout, so once we hold the first
 * lock, the rest get a quarter of that time between them.
 */
static void
take_all(void *arg)
{
	Locking *locking = arg;
	int count = list_length(locking->tables);
	int settings = NewGUCNestLevel();
	TimestampTz until = 0;

	for (int i = 0; i < count; i++, locking->next = (locking->next + 1) % count)
	{
		Oid table = list_nth_oid(locking->tables, locking->next);

		locking->is_first = i == 0;
		if (i > 0)
			(void) set_config_option(
				"lock_timeout",
				psprintf("%ld", Max(TimestampDifferenceMilliseconds(GetCurrentTimestamp(),
																	until),
									1)),
				PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
		if (OidIsValid(table))
			LockRelationOid(table, list_nth_int(locking->modes, locking->next));
		else
			stream_lock(locking->stream);
		if (i == 0)
			until =
				TimestampTzPlusMilliseconds(GetCurrentTimestamp(), DeadlockTimeout / 4);
	}
	AtEOXact_GUC(false, settings);
}

/*
 * Take a stream's lock, have its tables to ourselves, and lock others with their
 * partitions.
 */
void
locks_take_together(Oid stream, List *sources, LOCKMODE source_lock)
{
	Locking locking = {stream};
	ErrorData *error;
	ListCell *source;
	ListCell *cell;

	add_table(&locking, InvalidOid, NoLock);
	add_own_tables(&locking, stream);

	/* Readers of the sources hold up this lock too, so it is the one to wait for. */
	if (source_lock == AccessExclusiveLock && sources != NIL)
		locking.next = list_length(locking.tables);
	foreach (source, sources)
	{
		foreach (cell, find_all_inheritors(lfirst_oid(source), NoLock, NULL))
			add_table(&locking, lfirst_oid(cell), source_lock);
	}
	while ((error = guard_call(take_all, &locking, BLAME_SERVER)) != NULL)
	{
		if (locking.is_first || error->sqlerrcode != ERRCODE_LOCK_NOT_AVAILABLE)
			ReThrowError(error);
	}
}
