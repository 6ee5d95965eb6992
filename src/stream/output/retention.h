/*
 * retention.h
 *	  Deleting final windows, and their late and change rows, once they are old.
 */
#ifndef WINDOWING_RETENTION_H
#define WINDOWING_RETENTION_H

#include "stream/output/target.h"
#include "stream/state/clock.h"
#include "stream/state/store.h"

extern Timestamp retention_needed_from(Oid stream, Snapshot snapshot);
extern void retention_cut(Targets *targets, Timestamp bound, Timestamp late);
extern void retention_run(Targets *targets, const Aggregation *aggregation, Store *store,
						  Clock *clock, Snapshot snapshot);

#endif
