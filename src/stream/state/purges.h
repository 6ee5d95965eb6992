/*
 * purges.h
 *	  Where a stream's source may no longer have the rows that its windows count.
 */
#ifndef WINDOWING_PURGES_H
#define WINDOWING_PURGES_H

#include "stream/catalog/progress.h"
#include "stream/input/aggregation.h"
#include "stream/input/region.h"
#include "stream/input/selector.h"

/* What is known of the rows of some key at some times.  These numbers are stored. */
typedef enum Mark
{
	MARK_LOST,		/* some left the source, and no window was told */
	MARK_DELETED,	/* some were deleted, and only open windows were told */
	MARK_UNCOUNTED, /* some are in the source, but were refused by an open window */
	MARK_KINDS
} Mark;

typedef struct Purges Purges;

extern Purges *purges_open(Progress *progress, const Aggregation *aggregation);
extern void purges_mark(Purges *purges, Mark mark, const Key *key, Window times);
extern void purges_mark_for_now(Purges *purges, Window times);
extern bool purges_are_marked_for_now(Purges *purges, Window times);
extern bool purges_are_marked(Purges *purges, Mark mark, const Key *key, Window times);
extern bool purges_affect(Purges *purges, const Key *key, Window times, bool final);
extern void purges_forget(Purges *purges, const Selector *only, Window times);
extern void purges_save(Purges *purges, Timestamp open_from);

#endif
