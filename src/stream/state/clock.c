/*
 * clock.c
 *	  A stream's clock, and all that follows from it: what is final, and what has expired.
 */
#include "postgres.h"

#include "stream/state/clock.h"

/* A row further ahead of now than this is taken to have a wrong time. */
#define MAX_LEAD USECS_PER_DAY

static void
read_upstream(Clock *clock, Oid upstream, Snapshot snapshot)
{
	Progress progress = progress_of(upstream, snapshot);

	clock->upstream_clock = Min(clock->upstream_clock, progress.clock);
	clock->upstream_stable_before =
		Min(clock->upstream_stable_before, progress.stable_before);
	clock->upstream_oldest_session =
		Min(clock->upstream_oldest_session, progress.oldest_session);
	clock->upstream_loaded &= progress.loaded;

	/* A first load makes windows of whatever is left. */
	if (clock->progress->loaded)
		clock->upstream_expired = Max(clock->upstream_expired, progress.expired);
}

/* Note where things stand before any row is taken.  The snapshot is the step's. */
Clock *
clock_create(const StreamQuery *query, const Options *options, Progress *progress,
			 Snapshot snapshot)
{
	Clock *clock = palloc(sizeof(Clock));
	ListCell *cell;

	*clock = (Clock){.query = query,
					 .options = options,
					 .progress = progress,
					 .now = GetCurrentTimestamp(),
					 .prior_horizon = progress->horizon,
					 .upstream_clock = DT_NOEND,
					 .upstream_stable_before = DT_NOEND,
					 .upstream_oldest_session = DT_NOEND,
					 .upstream_loaded = true,
					 .upstream_expired = DT_NOBEGIN};
	foreach (cell, query->sources)
	{
		if (((Source *) lfirst(cell))->is_stream)
			read_upstream(clock, ((Source *) lfirst(cell))->relid, snapshot);
	}
	return clock;
}

/* Before any row is taken, make it as if an earlier step had reached a horizon. */
void
clock_start_at(Clock *clock, Timestamp horizon)
{
	Progress *progress = clock->progress;

	clock->prior_horizon = progress->horizon = Max(progress->horizon, horizon);
	progress->clock = Max(progress->clock, progress->horizon);
}

/* Raise "latest" to the times of a batch's new rows that may move the clock. */
void
clock_observe(const Clock *clock, const Input *input, const Batch *batch,
			  const Timestamp *times, Timestamp *latest)
{
	const Column *removed = batch->columns[input->image_column + IMAGE_REMOVED];
	Timestamp limit = clock->now + MAX_LEAD;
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

/* Neither the clock nor the horizon goes back here, even if the grace has grown. */
static void
move(Clock *clock, Timestamp to, Timestamp highest_horizon)
{
	Progress *progress = clock->progress;

	progress->clock = Max(progress->clock, to);
	progress->horizon =
		Max(progress->horizon,
			Min(time_add_interval(progress->clock, clock->options->grace, -1),
				highest_horizon));
	Assert(progress->horizon >= clock->prior_horizon);
}

void
clock_advance(Clock *clock, Timestamp to)
{
	move(clock, to, DT_NOEND);
}

/*
 * An upstream row that may still change must not be behind our horizon.  Only a repair
 * can put one there, by joining a final session to an open one.  Our horizon then goes
 * back to that session, or as far as retention has left the rows to make our windows
 * again.
 */
static void
follow_upstream(Clock *clock)
{
	Progress *progress = clock->progress;
	Timestamp lowest =
		Max(progress->expired, time_add(clock->upstream_expired, clock->query->longest));

	move(clock, clock->upstream_clock, clock->upstream_stable_before);
	progress->horizon =
		Min(progress->horizon, Max(clock->upstream_oldest_session, lowest));
}

/* From when the clock runs by itself if no row comes; infinity if it never does. */
TimestampTz
clock_runs_from(const Clock *clock)
{
	if (clock->query->processing_time)
		return DT_NOBEGIN;
	return clock->options->idle == NULL
			   ? DT_NOEND
			   : time_add_interval(clock->progress->last_row_at, clock->options->idle, 1);
}

/* Move the clock for a step whose rows reached "latest". */
void
clock_tick(Clock *clock, Timestamp latest, bool had_rows)
{
	Progress *progress = clock->progress;
	Timestamp to = clock->query->processing_time ? clock->now : Min(latest, clock->now);
	TimestampTz running_since = Max(clock_runs_from(clock), progress->last_step_at);

	if (clock->query->chained)
	{
		follow_upstream(clock);
		return;
	}
	if (had_rows)
		progress->last_row_at = clock->now;
	else if (running_since != DT_NOBEGIN && running_since < clock->now)
		to = Max(to,
				 Min(time_add(progress->clock, clock->now - running_since), clock->now));
	clock_advance(clock, to);
}

/* Let expire the final windows that are older than the retention, up to some time. */
void
clock_expire(Clock *clock, Timestamp at_most)
{
	Progress *progress = clock->progress;
	Timestamp old = time_add_interval(progress->clock, clock->options->retention, -1);

	Assert(clock->options->retention != NULL);
	progress->expired = Max(progress->expired, Min(Min(old, progress->horizon), at_most));
}

/* Note that a window is final although the horizon may not have passed it. */
void
clock_note_closed(Clock *clock, Window window)
{
	if (!clock_is_final(clock, window))
		clock->progress->closed_until = Max(clock->progress->closed_until, window.end);
}

/* Could a row that is not behind the horizon be late all the same? */
bool
clock_has_closed_windows(const Clock *clock)
{
	return clock->progress->closed_until > clock_prior_horizon(clock);
}

/*
 * False if a window is final, and upstream retention has taken rows that it was made of.
 */
bool
clock_window_is_intact(const Clock *clock, Window window)
{
	return window.start >= clock->upstream_expired || !clock_was_final(clock, window);
}

/* False if upstream retention may have taken other rows of the windows of a row. */
bool
clock_time_is_intact(const Clock *clock, Timestamp time)
{
	return clock->upstream_expired == DT_NOBEGIN ||
		   query_earliest_start(clock->query, time) >= clock->upstream_expired;
}
