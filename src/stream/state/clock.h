/*
 * clock.h
 *	  A stream's clock, and all that follows from it: what is final, and what has expired.
 */
#ifndef WINDOWING_CLOCK_H
#define WINDOWING_CLOCK_H

#include "stream/catalog/options.h"
#include "stream/catalog/progress.h"
#include "stream/input/input.h"
#include "stream/query/query.h"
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
	Reading prior;	 /* the stream's own, before the step */

	/* If each key goes by its own clock. */
	Reading prior_least;
	Timestamp prior_fastest_horizon;
	Key value; /* scratch */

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

/* What the windows of one key go by. */
typedef struct KeyClock
{
	Timestamp time;			 /* the latest event time */
	Timestamp horizon;		 /* that less the grace: windows behind it are final */
	Timestamp prior_horizon; /* before the step, whose rows are judged by it */
} KeyClock;

extern KeyClock clock_of_value(const Clock *clock, Key value);
extern KeyClock clock_look_up(const Clock *clock, Key key);

/* Does each key go by a clock of its own? */
static inline bool
clock_is_by_key(const Clock *clock)
{
	return clock->query->clock_keys != NIL;
}

/* The stream's own, which as a rule all keys go by. */
static inline KeyClock
clock_of_stream(const Clock *clock)
{
	return (KeyClock){clock->progress->clock, clock->progress->horizon,
					  clock->prior.horizon};
}

static inline KeyClock
clock_of_key(const Clock *clock, Key key)
{
	return clock_is_by_key(clock) ? clock_look_up(clock, key) : clock_of_stream(clock);
}

/* No key's is behind this ... */
static inline KeyClock
clock_least(const Clock *clock)
{
	if (!clock_is_by_key(clock))
		return clock_of_stream(clock);
	return (KeyClock){clock->progress->least_clock, clock->progress->least_horizon,
					  clock->prior_least.horizon};
}

/* ... nor ahead of this. */
static inline KeyClock
clock_most(const Clock *clock)
{
	const Progress *progress = clock->progress;

	if (!clock_is_by_key(clock))
		return clock_of_stream(clock);
	return (KeyClock){Max(progress->clock, progress->fastest_clock),
					  Max(progress->horizon, progress->fastest_horizon),
					  Max(clock->prior.horizon, clock->prior_fastest_horizon)};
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
clock_is_final(const Clock *clock, Key key, Window window)
{
	return clock_is_past(clock, window, clock_of_key(clock, key).horizon);
}

static inline bool
clock_was_final(const Clock *clock, Key key, Window window)
{
	return clock_is_past(clock, window, clock_of_key(clock, key).prior_horizon);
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
clock_has_reached_end(const Clock *clock, Key key, Window window)
{
	return clock_of_key(clock, key).time >= window.end;
}

/* The time from which the options have the table show an open window. */
static inline Timestamp
clock_shows_from(const Clock *clock, Window window)
{
	switch (clock->options->emit)
	{
		case EMIT_CONTINUOUS:
			return DT_NOBEGIN;
		case EMIT_CURRENT:
			return window_previous_end(&clock->query->spec, window);
		case EMIT_ON_TIME:
			return window.end;
		default:
			return DT_NOEND;
	}
}

static inline bool
clock_shows(const Clock *clock, Key key, Window window)
{
	Timestamp from = clock_shows_from(clock, window);

	return from == DT_NOBEGIN ||
		   (from != DT_NOEND && clock_of_key(clock, key).time >= from);
}

extern List *clock_tables(const StreamQuery *query);
extern Clock *clock_create(const Stream *stream, Progress *progress, Snapshot snapshot,
						   SourceClocks *shared);
extern void clock_destroy(Clock *clock);
extern KeyClock clock_slowest(const Clock *clock);
extern void clock_start_at(Clock *clock, Timestamp horizon);
extern void clock_note_final(Clock *clock, Key key, Timestamp horizon);
extern void clock_note_open(const Clock *clock, Key key);
extern void clock_start_keys(Clock *clock);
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
