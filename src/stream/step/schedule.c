/*
 * schedule.c
 *	  At the end of a step, telling the worker and the streams next to this one what is
 *	  new.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/capture/queue.h"
#include "stream/catalog/triggers.h"
#include "stream/step/schedule.h"

/* Time alone brings about steps no more often than these. */
#define TIMER_PACE (USECS_PER_SEC / 10)
#define RUNNING_PACE USECS_PER_SEC

/* Polling rests for this many times as long as it took, but for no more than a second. */
#define POLL_REST 50

/* Test the conditions that no timer can stand for, and say when to do so again. */
void
schedule_poll(Progress *progress, Settler *settler)
{
	TimestampTz start = GetCurrentTimestamp();
	int64 took;

	settle_polled(settler);
	took = GetCurrentTimestamp() - start;
	progress->poll_at =
		start + Max(took + Min(took * POLL_REST, USECS_PER_SEC), TIMER_PACE);
}

/* The first window of a scan, which is ended; or NULL. */
static OpenWindow *
first_of(StoreScan *scan)
{
	OpenWindow *window = store_next(scan);

	store_end_scan(scan);
	return window;
}

/* The earliest start of an open session in a range; infinity if there is none. */
static Timestamp
find_oldest_session(Settler *settler, Timestamp from, Timestamp to)
{
	StoreScan *scan = store_scan_range(settler->store, STORE_BY_START, from, to);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	Timestamp oldest = DT_NOEND;
	OpenWindow *window;

	while (oldest == DT_NOEND && (window = store_next(scan)) != NULL)
	{
		if (!window_is(window, WINDOW_FINAL))
			oldest = window->bounds.start;
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return oldest;
}

/* The earliest end of a window that a row at some time or later could be in. */
static Timestamp
first_end_after(const StreamQuery *query, Timestamp time)
{
	WindowCursor cursor;

	if (!query->spec.kind->on_grid || query->per_row || !IS_VALID_TIMESTAMP(time))
		return time_add(time, query->spec.kind->on_grid);
	query->spec.kind->seek(&query->spec, time, &cursor);
	return cursor.window.end;
}

/*
 * Find the earliest start of a window that is open, or that a row could still open.  On a
 * grid that follows from the horizon.  An open session can start any time before; finding
 * the oldest needs an index, so unless a chain or a followed table has need of it, we
 * only keep the last answer true.
 */
static void
find_stable(Progress *progress, Settler *settler, bool in_chain)
{
	const Clock *clock = settler->clock;
	KeyClock slowest = clock_slowest(clock);
	Timestamp by_horizon = query_earliest_start(settler->query, slowest.horizon);
	Timestamp known = Min(progress->stable_before, settler->earliest_open);
	bool exact = in_chain || settler->query->followed != NIL;

	progress->oldest_session = DT_NOEND;
	if (settler->rules->merges && exact)
		progress->oldest_session = find_oldest_session(settler, known, by_horizon);
	if (clock->upstream_oldest_session != DT_NOEND)
		progress->oldest_session =
			Min(progress->oldest_session,
				query_earliest_start(settler->query, Max(clock->upstream_oldest_session,
														 slowest.horizon)));

	progress->stable_before = Min(
		by_horizon, settler->rules->merges && !exact ? known : progress->oldest_session);
	progress->stable_end = first_end_after(settler->query, slowest.horizon);
	progress->unended_start = settler->rules->merges
								  ? progress->stable_before
								  : query_earliest_start(settler->query, slowest.time);
}

/* When a condition is next to be tested, if no row comes. */
static TimestampTz
next_test(const Progress *progress, Settler *settler)
{
	Store *store = settler->store;
	TimestampTz next = DT_NOEND;
	OpenWindow *window;

	if (!conditions_read_time(settler->conditions))
		return DT_NOEND;
	if (first_of(store_scan_range(store, STORE_BY_TEST, DT_NOBEGIN, DT_NOBEGIN)) != NULL)
		next = progress->poll_at;
	window =
		first_of(store_scan_range(store, STORE_BY_TEST, MIN_TIMESTAMP, END_TIMESTAMP));
	if (window != NULL)
		next = Min(next, window->test_at);
	return Max(next, settler->clock->now + TIMER_PACE);
}

/* The next time that the clock must reach for a stored window to be due. */
static Timestamp
next_due(Settler *settler)
{
	OpenWindow *on_time = first_of(
		store_scan_due(settler->store, NULL, AWAITS_CLOCK, DT_NOBEGIN, DT_NOEND));
	OpenWindow *final = first_of(
		store_scan_due(settler->store, NULL, AWAITS_HORIZON, DT_NOBEGIN, DT_NOEND));
	Timestamp release = pending_next_due(settler->pending);

	return Min(Min(on_time ? on_time->due : DT_NOEND, release),
			   final ? time_add_interval(final->due, settler->options->grace, 1)
					 : DT_NOEND);
}

/* When a clock that runs by itself next calls for a step. */
static TimestampTz
next_tick(Settler *settler, bool has_downstream)
{
	const Clock *clock = settler->clock;
	TimestampTz running_from = Max(clock_runs_from(clock), clock->now);
	TimestampTz next = DT_NOEND;
	Timestamp due;

	if (clock_of_stream(clock).time == DT_NOBEGIN || running_from == DT_NOEND)
		return DT_NOEND;
	due = next_due(settler);
	if (due != DT_NOEND)
		next = Max(time_add(due, -clock->lead),
				   time_add(running_from, Max(due - clock_of_stream(clock).time, 0)));
	if (has_downstream || settler->options->retention != NULL)
		next = Min(next, time_add(running_from, RUNNING_PACE));
	return next;
}

/* "before" is the progress as the step found it. */
void
schedule_neighbours(const Progress *progress, const Progress *before,
					const StreamQuery *query)
{
	bool stable_moved = progress->stable_before != before->stable_before;
	ListCell *cell;

	foreach (cell, triggers_streams_over(progress->stream))
	{
		if (stable_moved || progress->stable_end != before->stable_end ||
			progress->clock != before->clock || progress->loaded != before->loaded)
			queue_nudge(lfirst_oid(cell));
	}

	/* Upstream retention waits for us. */
	foreach (cell, query->sources)
	{
		const Source *source = lfirst(cell);

		if (source->is_stream && stable_moved &&
			definition_read(source->relid)->options.retention != NULL)
			queue_nudge(source->relid);
	}
}

void
schedule_next(Progress *progress, Settler *settler)
{
	List *downstream = triggers_streams_over(progress->stream);
	TimestampTz now = settler->clock->now;

	progress->has_windows = first_of(store_scan_open(settler->store)) != NULL ||
							pending_next_due(settler->pending) != DT_NOEND;
	progress->wake_at = now;
	progress->not_before = DT_NOBEGIN;
	if (progress->loaded)
	{
		TimestampTz test = next_test(progress, settler);
		TimestampTz tick = next_tick(settler, downstream != NIL);
		TimestampTz silence = source_clocks_next_silence(settler->clock->sources);

		progress->wake_at = Min(Min(test, tick), Max(silence, now + TIMER_PACE));
		if (settler->options->min_interval != NULL)
			progress->not_before =
				time_add_interval(now, settler->options->min_interval, 1);
		find_stable(progress, settler, downstream != NIL || settler->query->chained);
	}
}
