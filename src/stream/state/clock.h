/*
 * clock.h
 *	  A stream's clock, and all that follows from it: what is final, and what has expired.
 */
#ifndef WINDOWING_CLOCK_H
#define WINDOWING_CLOCK_H

#include "stream/catalog/options.h"
#include "stream/catalog/progress.h"
#include "stream/query/query.h"
#include "stream/input/input.h"
#include "stream/state/source_clocks.h"

/*
 * For one step.  What lasts longer is in the Progress, which only these functions change.
 */
typedef struct Clock
{
	const StreamQuery *query;
	const Options *options;
	Progress *progress;
	SourceClocks *sources;
	int64 lead;		 /* how far local times can be ahead of "now"; see clock_create() */
	TimestampTz now; /* the server's time, as the step began */
	Timestamp prior_horizon;

	/* In a chain, the least that any source has got to. */
	Timestamp upstream_clock;
	Timestamp upstream_stable_before;
	Timestamp upstream_oldest_session;
	bool upstream_loaded;
	Timestamp upstream_expired; /* the most: rows before this may be gone */
} Clock;

/* The latest time that a row can have by now.  Only advance() moves the clock past it. */
static inline Timestamp
clock_present(const Clock *clock)
{
	return clock->now + clock->lead;
}

/* The latest event time. */
static inline Timestamp
clock_time(const Clock *clock)
{
	return clock->progress->clock;
}

/* The clock less the grace.  A window is final once this has passed it. */
static inline Timestamp
clock_horizon(const Clock *clock)
{
	return clock->progress->horizon;
}

/* The horizon from before the step, against which its rows are judged. */
static inline Timestamp
clock_prior_horizon(const Clock *clock)
{
	return clock->prior_horizon;
}

/* No sliding window that a horizon has yet to pass has rows from before this. */
static inline Timestamp
clock_recent_from(const Clock *clock, Timestamp horizon)
{
	return time_add(horizon, -clock->query->spec.size.usecs - 1);
}

/* No window that was closed early ends after this. */
static inline Timestamp
clock_closed_until(const Clock *clock)
{
	return clock->progress->closed_until;
}

/* Retention has removed the windows up to here. */
static inline Timestamp
clock_expired(const Clock *clock)
{
	return clock->progress->expired;
}

/* Can no row at or after some time belong to a window? */
static inline bool
clock_is_past(const Clock *clock, Window window, Timestamp time)
{
	return window_limit(clock->query->spec.kind, window.end) <= time;
}

static inline bool
clock_is_final(const Clock *clock, Window window)
{
	return clock_is_past(clock, window, clock_horizon(clock));
}

static inline bool
clock_was_final(const Clock *clock, Window window)
{
	return clock_is_past(clock, window, clock_prior_horizon(clock));
}

static inline bool
clock_has_expired(const Clock *clock, Window window)
{
	return clock_is_past(clock, window, clock_expired(clock));
}

/* Was a window final before the stream began to keep track of purges?  See survey.c. */
static inline bool
clock_is_unsurveyed(const Clock *clock, Window window)
{
	return clock_is_past(clock, window, clock->progress->unsurveyed);
}

static inline bool
clock_has_reached_end(const Clock *clock, Window window)
{
	return clock_time(clock) >= window.end;
}

extern List *clock_tables(const StreamQuery *query);
extern Clock *clock_create(const StreamQuery *query, const Options *options,
						   Progress *progress, Snapshot snapshot, SourceClocks *shared);
extern void clock_start_at(Clock *clock, Timestamp horizon);
extern void clock_observe(const Clock *clock, const Input *input, const Batch *batch,
						  const Timestamp *times);
extern void clock_tick(Clock *clock, bool had_rows);
extern void clock_advance(Clock *clock, Timestamp to);
extern void clock_expire(Clock *clock, Timestamp at_most);
extern void clock_note_closed(Clock *clock, Window window);
extern bool clock_has_closed_windows(const Clock *clock);
extern TimestampTz clock_runs_from(const Clock *clock);
extern bool clock_window_is_intact(const Clock *clock, Window window);
extern bool clock_time_is_intact(const Clock *clock, Timestamp time);

#endif
