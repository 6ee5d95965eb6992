/*
 * follow.h
 *	  Working out what the changes to followed tables do to the source's rows.
 */
#ifndef WINDOWING_FOLLOW_H
#define WINDOWING_FOLLOW_H

#include "stream/catalog/progress.h"
#include "stream/step/reread.h"

/* Is given evaluated rows that have come, or that have come and gone by an update. */
typedef struct Follower
{
	void (*take)(void *arg, const Input *input, const Batch *batch,
				 const Timestamp *times);
	Rejecter reject;
	void *arg;
} Follower;

extern bool follow_has_changes(const StreamQuery *query, const Bookkeeping *books,
							   const Progress *progress, Snapshot snapshot);
extern bool follow_changes(const Bookkeeping *books, const Progress *progress,
						   const Sources *sources, const Follower *follower);

#endif
