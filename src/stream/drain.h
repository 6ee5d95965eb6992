/*
 * drain.h
 *	  Emptying a stream's queue into batches of source rows.
 */
#ifndef WINDOWING_DRAIN_H
#define WINDOWING_DRAIN_H

#include "stream/queue.h"
#include "stream/stream.h"

/* Sees each batch before any row is filtered out of it, and an empty one at the end. */
typedef void (*DrainWatcher)(void *arg, const Batch *raw);

typedef struct Drain
{
	Reader reader;
	bool unknown; /* were there changes that the batches do not show? */
	int64 events;

	const Layout *layout;
	QueueScan *scan;
	DrainWatcher watch;
	void *watch_arg;
	Batch batch;
	MemoryContext values;
	MemoryContext spare;

	/* The chunk being read, and its layout. */
	const char *next;
	const char *end;
	LayoutColumn *columns;
	int ncolumns;
	int nusable; /* leading columns that are the same in our layout */
} Drain;

extern Drain *drain_begin(const Stream *stream, DrainWatcher watch, void *arg);
extern void drain_end(Drain *drain, Progress *progress);
extern void drain_unpack_partner(const Layout *layout, Datum partner, Datum *values,
								 bool *nulls);

#endif
