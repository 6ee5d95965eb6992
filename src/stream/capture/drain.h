/*
 * drain.h
 *	  Emptying a stream's queue into batches of images.
 */
#ifndef WINDOWING_DRAIN_H
#define WINDOWING_DRAIN_H

#include "stream/base/row.h"
#include "stream/capture/queue.h"

typedef struct Drain Drain;

/*
 * Sees each batch before any row is filtered out of it, and an empty one at the end.
 * "unknown" says that there have been changes which the batches do not show.
 */
typedef void (*DrainWatcher)(void *arg, const Batch *images, bool unknown);

extern Drain *drain_begin(QueueScan *queue, const Layout *layout, int64 first_event,
						  DrainWatcher watch, void *arg);
extern Reader *drain_reader(Drain *drain);
extern int64 drain_end(Drain *drain);
extern void drain_peek(const Bookkeeping *books, const Progress *progress,
					   Snapshot snapshot, const Layout *layout, DrainWatcher watch,
					   void *arg);
extern void drain_unpack_partner(const Layout *layout, Image image, Row partner);

#endif
