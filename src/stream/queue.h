/*
 * queue.h
 *	  Rows on their way from writers to a step: windowing.queue.
 */
#ifndef WINDOWING_QUEUE_H
#define WINDOWING_QUEUE_H

#include "engine/batch.h"
#include "stream/layout.h"
#include "stream/progress.h"

/* A chunk this big, with its row's other columns, fills a page. */
#define CHUNK_BYTES (BLCKSZ - 128)

typedef struct QueueScan QueueScan;

typedef struct Backlog
{
	int64 rows;
	TimestampTz oldest; /* infinity if there is nothing */
} Backlog;

extern void queue_append(Oid stream, int nrows, bytea *chunk);
extern void queue_nudge(Oid stream);
extern Backlog queue_backlog(const Progress *progress, Snapshot snapshot,
							 bool first_only);
extern QueueScan *queue_begin(const Progress *progress, Snapshot snapshot);
extern bytea *queue_take(QueueScan *scan);
extern void queue_end(QueueScan *scan, Progress *progress);
extern void queue_discard(Progress *progress, Snapshot snapshot);

extern int64 queue_garbage;

#endif
