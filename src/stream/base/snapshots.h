/*
 * snapshots.h
 *	  The snapshots that steps read with, and the commands that they write in.
 */
#ifndef WINDOWING_SNAPSHOTS_H
#define WINDOWING_SNAPSHOTS_H

#include "utils/snapshot.h"

extern Snapshot snapshot_take(void);
extern Snapshot snapshot_take_live(void);
extern Snapshot snapshot_copy(Snapshot snapshot);
extern void snapshot_release(Snapshot snapshot);
extern void command_pass(CommandId wrote);

#endif
