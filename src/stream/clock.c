/*
 * clock.c
 *	  A stream's clock, its horizon, and what other streams need to know of them.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/internal.h"
#include "stream/queue.h"

/* A row further ahead of now than this is taken to have a wrong time. */
#define MAX_LEAD USECS_PER_DAY

/* How often to look, if time alone can change something. */
#define TIMER_PACE (USECS_PER_SEC / 10)
#define RUNNING_PACE USECS_PER_SEC

/* Note where things stand before any row is taken. */
void
clock_start(Stream *stream)
{
	stream->old_horizon = stream->progress.horizon;
	stream->source_expired =
		stream->query->chained && stream->progress.loaded
			? progress_read(stream->query->source, stream->snapshot).expired
			: DT_NOBEGIN;
}

/* Raise "latest" to the times of a batch's new rows that may move the clock. */
void
clock_observe(Stream *stream, const Batch *batch, const Timestamp *times,
			  Timestamp *latest)
{
	const Column *removed = raw_extra(stream, raw_of(stream, batch, 0), RAW_REMOVED);
	Timestamp limit = stream->now + MAX_LEAD;
	Timestamp seen = *latest;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Timestamp time =
			times[row] <= limit && removed->nulls[row] ? times[row] : DT_NOBEGIN;

		seen = Max(seen, time);
	}
	*latest = seen;
}

/* Neither the clock nor the horizon ever goes back, even if the grace grows. */
static void
move(Stream *stream, Timestamp clock, Timestamp highest_horizon)
{
	Progress *progress = &stream->progress;

	progress->clock = Max(progress->clock, clock);
	progress->horizon =
		Max(progress->horizon,
			Min(time_add_interval(progress->clock, stream->options->grace, -1),
				highest_horizon));
}

void
clock_move(Stream *stream, Timestamp to)
{
	move(stream, to, DT_NOEND);
}

/* An upstream row that may still change must not be behind our horizon. */
static void
follow_upstream(Stream *stream)
{
	Progress upstream = progress_read(stream->query->source, stream->snapshot);

	move(stream, upstream.clock, upstream.settled);
}

/* Move the clock for a step whose rows reached "latest". */
void
clock_tick(Stream *stream, Timestamp latest, bool had_rows)
{
	Progress *progress = &stream->progress;
	Timestamp clock = Min(latest, stream->now);

	if (stream->query->chained)
	{
		follow_upstream(stream);
		return;
	}
	if (stream->query->processing_time)
		clock = stream->now;
	if (had_rows)
		progress->last_row_at = stream->now;
	else if (stream->options->idle != NULL)
	{
		TimestampTz running_since =
			Max(time_add_interval(progress->last_row_at, stream->options->idle, 1),
				progress->last_step_at);

		if (running_since != DT_NOBEGIN && running_since < stream->now)
			clock = Max(clock, Min(time_add(progress->clock, stream->now - running_since),
								   stream->now));
	}
	clock_move(stream, clock);
}

/* The earliest start of a window that is open, or that a row could still open. */
static Timestamp
earliest_unsettled(Stream *stream, bool exactly)
{
	const StreamQuery *query = stream->query;
	Timestamp earliest = query_earliest_start(query, stream->progress.horizon);
	MemoryContext caller;
	StoreScan *scan;
	OpenWindow *window;

	if (!query->spec.kind->merges)
		return earliest;
	if (!exactly)
		return stream->progress.settled;

	scan = store_scan_all(stream, false);
	caller = MemoryContextSwitchTo(stream->window_memory);
	while ((window = store_next(scan)) != NULL)
	{
		if (!(window->flags & WINDOW_FINAL))
			earliest = Min(earliest, window->window.start);
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return earliest;
}

/* The next time that the clock must reach for a stored window to be due. */
static Timestamp
next_due(Stream *stream)
{
	Timestamp next = DT_NOEND;

	for (Phase phase = PHASE_CLOCK; phase <= PHASE_HORIZON; phase++)
	{
		StoreScan *scan = store_scan_due(stream, phase, DT_NOEND);
		OpenWindow *window = store_next(scan);

		if (window != NULL)
			next = Min(next,
					   phase == PHASE_CLOCK
						   ? window->due
						   : time_add_interval(window->due, stream->options->grace, 1));
		store_end_scan(scan);
	}
	return next;
}

/* When a step is next needed, if no row comes. */
static TimestampTz
next_wake(Stream *stream, bool has_downstream)
{
	const Progress *progress = &stream->progress;
	TimestampTz running_from = stream->now;
	TimestampTz wake = DT_NOEND;
	Timestamp due;

	if (!progress->loaded)
		return stream->now;
	if (stream->waiting && output_conditions_read_time(stream))
		wake = stream->now + TIMER_PACE;
	if (progress->clock == DT_NOBEGIN ||
		(!stream->query->processing_time && stream->options->idle == NULL))
		return wake;

	if (!stream->query->processing_time)
		running_from = Max(running_from, time_add_interval(progress->last_row_at,
														   stream->options->idle, 1));
	due = next_due(stream);
	if (due != DT_NOEND)
		wake = Min(wake, Max(due, time_add(running_from, Max(due - progress->clock, 0))));
	if (has_downstream || stream->options->retention != NULL)
		wake = Min(wake, time_add(running_from, RUNNING_PACE));
	return wake;
}

/* At the end of a step, tell the worker and the streams next to this one what is new. */
void
clock_publish(Stream *stream, const Progress *before)
{
	Progress *progress = &stream->progress;
	List *downstream = parts_downstream(stream->relid);
	ListCell *cell;

	if (progress->loaded)
		progress->settled =
			earliest_unsettled(stream, downstream != NIL || stream->query->chained);
	progress->wake_at = next_wake(stream, downstream != NIL);
	progress->not_before =
		progress->loaded && stream->options->min_interval
			? time_add_interval(stream->now, stream->options->min_interval, 1)
			: DT_NOBEGIN;

	foreach (cell, downstream)
	{
		if (progress->clock != before->clock || progress->settled != before->settled ||
			progress->loaded != before->loaded)
			queue_nudge(lfirst_oid(cell));
	}

	/* Upstream retention waits for us. */
	if (stream->query->chained && progress->settled != before->settled &&
		definition_read(stream->query->source)->options.retention != NULL)
		queue_nudge(stream->query->source);
}
