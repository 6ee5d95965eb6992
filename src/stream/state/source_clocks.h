/*
 * source_clocks.h
 *	  A clock for each of a stream's source tables.  The stream goes by the slowest.
 */
#ifndef WINDOWING_SOURCE_CLOCKS_H
#define WINDOWING_SOURCE_CLOCKS_H

#include "stream/catalog/stream.h"
#include "stream/state/value_clocks.h"

typedef struct SourceClock
{
	Timestamp time;
	TimestampTz last_row_at;
} SourceClock;

/* For one step.  The inner streams of a composite stream share one. */
typedef struct SourceClocks
{
	Progress *progress; /* that keeps them */
	List *tables;
	SourceClock *clocks; /* for each of those */
	ValueClocks *values; /* NULL without clock_by */
	const Interval *idle;
	TimestampTz now; /* the server's time, as the step began */
	bool had_rows;

	/* If set, this has all the others that share the clocks show them their rows. */
	void (*wait_for_others)(void *arg);
	void *wait_arg;
} SourceClocks;

extern SourceClocks *source_clocks_open(const Stream *stream, Progress *progress,
										List *tables, Snapshot snapshot);
extern void source_clocks_raise(SourceClocks *clocks, Oid table, Timestamp latest);
extern Timestamp source_clocks_slowest(const SourceClocks *clocks);
extern TimestampTz source_clocks_next_silence(const SourceClocks *clocks);
extern void source_clocks_save(const SourceClocks *clocks);
extern void source_clocks_close(SourceClocks *clocks);

#endif
