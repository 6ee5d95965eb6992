/*
 * queue.h
 *	  Chunks on their way from writers to a step.
 */
#ifndef WINDOWING_QUEUE_H
#define WINDOWING_QUEUE_H

#include "stream/capture/layout.h"
#include "stream/catalog/progress.h"

typedef struct QueueScan QueueScan;

typedef struct Backlog
{
	int64 rows;
	TimestampTz oldest; /* infinity if there is nothing */
} Backlog;

/* Roughly the bytes that this process has deleted, for the worker to vacuum. */
extern int64 queue_garbage;

extern void queue_create_table(Bookkeeping *books);
extern void queue_insert_marker(const Bookkeeping *books);
extern void queue_append(Oid stream, Oid queue, int nrows, bytea *chunk);
extern void queue_nudge(Oid stream);
extern void queue_note(Oid stream, char tag, Oid table);

extern Backlog queue_backlog(const Bookkeeping *books, const Progress *progress,
							 Snapshot snapshot, bool first_only);
extern bool queue_has_spare(Oid stream, Snapshot snapshot);
extern bool queue_collect_spare(const Bookkeeping *books, Progress *progress,
								const Layout *layout, Snapshot snapshot);
extern TransactionId queue_first_writer_here(const Bookkeeping *books, Snapshot snapshot);
extern List *queue_read_notes(const Bookkeeping *books, Snapshot snapshot);
extern List *queue_take_notes(const Bookkeeping *books, Snapshot snapshot, bool restored);
extern QueueScan *queue_begin(const Bookkeeping *books, const Progress *progress,
							  Snapshot snapshot);
extern QueueScan *queue_begin_again(const Bookkeeping *books, const Progress *before,
									Snapshot snapshot);
extern bytea *queue_take(QueueScan *scan);
extern void queue_end(QueueScan *scan, Progress *progress);
extern void queue_discard(const Bookkeeping *books, Progress *progress,
						  Snapshot snapshot);

#endif
