/*
 * reread.h
 *	  Folding the rows that the sources hold in some regions.
 */
#ifndef WINDOWING_REREAD_H
#define WINDOWING_REREAD_H

#include "stream/input/evaluate.h"
#include "stream/input/fold.h"
#include "stream/input/selector.h"
#include "stream/state/clock.h"
#include "stream/state/recent.h"

/* A stream's sources, as one snapshot sees them. */
typedef struct Sources
{
	const Aggregation *aggregation;
	List *inputs; /* an Input for each */
	Snapshot snapshot;
	Recent *recent;		  /* in a step of a stream that keeps recent rows */
	bool from_recent;	  /* read those instead? */
	const Selector *only; /* the keys to read; NULL for all */
} Sources;

/*
 * Is told of each batch of the rows that are folded, and of each row that is set aside.
 */
typedef struct RereadWatcher
{
	void (*watch)(void *arg, const Input *input, const Batch *batch,
				  const Timestamp *times);
	Rejecter reject; /* may be NULL */
	void *arg;
} RereadWatcher;

extern Sources sources_create(const Aggregation *aggregation, Oid rule, Snapshot snapshot,
							  TimestampTz arrival);
extern Fold *reread_regions(const Sources *sources, Regions *regions, bool counts_only,
							const RereadWatcher *watcher);
extern void reread_into_recent(const Sources *sources, const Clock *clock, Window times,
							   Purges *keeping, bool is_first);

#endif
