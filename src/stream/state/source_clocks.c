/*
 * source_clocks.c
 *	  A clock for each of a stream's source tables.  The stream goes by the slowest.
 *
 * With "idle", a table that has had no row for that long is not waited for.  With just
 * one table nothing is stored here, since the stream's own clock is that table's.
 */
#include "postgres.h"

#include "libpq/pqformat.h"

#include "stream/catalog/options.h"
#include "stream/state/source_clocks.h"

#define STORED_BYTES (2 * sizeof(int64))

/* The tables must be in the same order each time.  The snapshot is the step's. */
SourceClocks *
source_clocks_open(const Stream *stream, Progress *progress, List *tables,
				   Snapshot snapshot)
{
	SourceClocks *clocks = palloc(sizeof(SourceClocks));
	const bytea *stored = progress->source_clocks;
	int count = list_length(tables);
	StringInfoData in = {0};

	*clocks = (SourceClocks){progress,
							 tables,
							 palloc(count * sizeof(SourceClock)),
							 NULL,
							 stream->options->idle,
							 GetCurrentTimestamp()};
	if (stream->query->clock_values != NIL)
		clocks->values = value_clocks_open(&stream->books, stream->query, stream->options,
										   progress, snapshot, clocks->now);
	if (stored != NULL && VARSIZE(stored) - VARHDRSZ == count * STORED_BYTES)
		in = (StringInfoData){(char *) VARDATA(stored), (int) (count * STORED_BYTES)};
	for (int i = 0; i < count; i++)
	{
		clocks->clocks[i].time = in.data ? pq_getmsgint64(&in) : DT_NOBEGIN;
		clocks->clocks[i].last_row_at = in.data ? pq_getmsgint64(&in) : clocks->now;
	}
	return clocks;
}

/*
 * Note that a table has had rows, of which the latest that may move its clock is given.
 */
void
source_clocks_raise(SourceClocks *clocks, Oid table, Timestamp latest)
{
	ListCell *cell;

	foreach (cell, clocks->tables)
	{
		SourceClock *clock = &clocks->clocks[foreach_current_index(cell)];

		if (lfirst_oid(cell) == table)
			*clock = (SourceClock){Max(clock->time, latest), clocks->now};
	}
}

static TimestampTz
silent_from(const SourceClocks *clocks, const SourceClock *clock)
{
	return clocks->idle ? time_add_interval(clock->last_row_at, clocks->idle, 1)
						: DT_NOEND;
}

/* Once all are silent, none is waited for, and so this is the fastest. */
Timestamp
source_clocks_slowest(const SourceClocks *clocks)
{
	Timestamp slowest = DT_NOEND;
	Timestamp fastest = DT_NOBEGIN;

	for (int i = 0; i < list_length(clocks->tables); i++)
	{
		fastest = Max(fastest, clocks->clocks[i].time);
		if (silent_from(clocks, &clocks->clocks[i]) > clocks->now)
			slowest = Min(slowest, clocks->clocks[i].time);
	}
	return Min(slowest, fastest);
}

/* When a table that is being waited for next stops being so, if it has no row by then. */
TimestampTz
source_clocks_next_silence(const SourceClocks *clocks)
{
	TimestampTz next =
		clocks->values ? value_clocks_next_silence(clocks->values) : DT_NOEND;

	for (int i = 0; list_length(clocks->tables) > 1 && i < list_length(clocks->tables);
		 i++)
	{
		if (silent_from(clocks, &clocks->clocks[i]) > clocks->now)
			next = Min(next, silent_from(clocks, &clocks->clocks[i]));
	}
	return next;
}

void
source_clocks_save(const SourceClocks *clocks)
{
	StringInfoData out;

	if (list_length(clocks->tables) <= 1)
		return;
	pq_begintypsend(&out);
	for (int i = 0; i < list_length(clocks->tables); i++)
	{
		pq_sendint64(&out, clocks->clocks[i].time);
		pq_sendint64(&out, clocks->clocks[i].last_row_at);
	}
	clocks->progress->source_clocks = pq_endtypsend(&out);
}

void
source_clocks_close(SourceClocks *clocks)
{
	if (clocks->values != NULL)
		value_clocks_close(clocks->values);
}
