/*
 * snapshots.c
 *	  The snapshots that steps read with, and the commands that they write in.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/snapmgr.h"

#include "stream/base/snapshots.h"

/*
 * A snapshot of all that is committed or our own, to be released after use.
 * Under SERIALIZABLE it must not take predicate locks, which could fail a writer.
 */
Snapshot
snapshot_take(void)
{
	CommandCounterIncrement();
	return IsolationIsSerializable() ? SnapshotSelf
									 : RegisterSnapshot(GetLatestSnapshot());
}

/*
 * The same, but it also sees whatever this transaction goes on to write.  SnapshotSelf
 * would too, but can miss both versions of a row as someone else's update commits.
 */
Snapshot
snapshot_take_live(void)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	Assert(snapshot->regd_count == 1);
	snapshot->curcid = InvalidCommandId;
	return snapshot;
}

/* A snapshot that sees others' work as a given one does, and all our own until now. */
Snapshot
snapshot_copy(Snapshot snapshot)
{
	Snapshot copy;

	CommandCounterIncrement();
	PushCopiedSnapshot(snapshot);
	UpdateActiveSnapshotCommandId();
	copy = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return copy;
}

void
snapshot_release(Snapshot snapshot)
{
	if (snapshot != SnapshotSelf)
		UnregisterSnapshot(snapshot);
}

/*
 * Start a new command if the current one wrote a row that is about to be changed, since a
 * command cannot change its own rows.  Starting one for every change would cost memory:
 * PostgreSQL keeps a combo ID for each pair of inserting and deleting commands.
 */
void
command_pass(CommandId wrote)
{
	if (wrote == GetCurrentCommandId(false))
		CommandCounterIncrement();
}
