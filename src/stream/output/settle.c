/*
 * settle.c
 *	  Deciding what a window emits, and what it waits for next.
 *
 * Whatever changes a window, or finds it due, ends by calling window_settle().
 * That alone decides, from the options and the clock, what is emitted and what
 * the window waits for next.  Calling it again changes nothing.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/output/settle.h"
#include "stream/state/trace.h"

/* Make a window that has a row in the table, but is not in the store. */
OpenWindow *
settler_window_of_row(Settler *settler, Key key, Window bounds, bool final)
{
	OpenWindow *window =
		window_of_row(key, bounds, settler->clock->now, final,
					  clock_has_reached_end(settler->clock, key, bounds));

	feed_recall(&settler->feed, window);
	return window;
}

/* The window's row in the table, which becomes the one to update or delete; or NULL. */
const Row *
settler_find_row(Settler *settler, OpenWindow *window)
{
	Target *table;
	Row identity;

	if (!window_is(window, WINDOW_SHOWN))
		return NULL;
	table = target_get(settler->targets, PART_RESULT);
	identity = result_create_row(settler->query);
	result_identify(settler->query, window->key, window->shown_as, identity);
	return target_find(table, identity, &window->place);
}

/* Take a window out of the table and the feed, if it is in them. */
static void
withdraw(Settler *settler, OpenWindow *window)
{
	const Row *old = settler_find_row(settler, window);

	feed_retract(&settler->feed, window, old);
	if (old != NULL)
		target_delete(target_get(settler->targets, PART_RESULT));
	window_note_withdrawn(window);
}

/* Leave no trace of a window whose place another has taken. */
void
window_discard(Settler *settler, OpenWindow *window)
{
	withdraw(settler, window);
	store_delete(settler->store, window);
}

/* The type of emission that is called for, or NULL for none. */
const char *
settler_emission_type(const Settler *settler, const OpenWindow *window, bool has_news)
{
	if (!clock_has_reached_end(settler->clock, window->key, window->bounds))
		return has_news ? "early" : NULL;
	if (!window_is(window, WINDOW_ON_TIME))
		return "on_time";
	return has_news ? "late" : NULL;
}

/* Find a window's old row and make its new one.  Returns false if it is to have none. */
static bool
make_row(Settler *settler, OpenWindow *window, Row row, const Row **old)
{
	int ncolumns = query_final_column(settler->query);
	bool frozen = window_is(window, WINDOW_FROZEN);

	if (!frozen && !result_compute(settler->results, window, window->state, row))
		return false;
	*old = settler_find_row(settler, window);
	if (frozen && *old != NULL)
	{
		memcpy(row.values, (*old)->values, ncolumns * sizeof(Datum));
		memcpy(row.nulls, (*old)->nulls, ncolumns * sizeof(bool));
		result_identify(settler->query, window->key, window->bounds, row);
	}
	return !frozen || *old != NULL;
}

/*
 * Bring the table and the feed up to date with a window.  "fired" says that early has
 * asked for an emission, which is then made even if no value has changed.
 */
static void
emit(Settler *settler, OpenWindow *window, bool final, bool fired)
{
	const StreamQuery *query = settler->query;
	bool to_feed = settler->feed.mode != FEED_NONE && !(settler->loading && final);
	Row row = result_create_row(query);
	const Row *old;
	const char *type;
	bool was_final;
	bool differs;

	Assert(!window_is(window, WINDOW_STALE));
	settler->earliest_written = Min(settler->earliest_written, window->bounds.end);
	if (!make_row(settler, window, row, &old))
	{
		withdraw(settler, window);
		window_note_nothing_to_show(window);
		return;
	}
	row.values[query_final_column(query)] = BoolGetDatum(final);
	was_final = old != NULL && result_is_final(query, old);

	differs = old == NULL || (was_final && !final) ||
			  (was_final && settler->spares_rounding
				   ? !rows_agree(settler->comparer, old, &row)
				   : !result_equal(settler->results, old, &row));

	/* A discarding feed has news in any new row, and a new feed in any open window. */
	type = settler_emission_type(
		settler, window,
		differs || fired || window->delta != NULL ||
			(to_feed && !was_final && !window_is(window, WINDOW_IN_FEED)));

	/* The feed goes first, since a retraction repeats the old row. */
	if (to_feed && type != NULL)
		feed_emit(&settler->feed, window, old, row, type);
	else if (to_feed && final && !was_final)
		feed_close(&settler->feed, window, row);
	else if (!to_feed)
		window_note_in_feed(window, false, 0);

	if (old == NULL)
		window->place = target_insert(target_get(settler->targets, PART_RESULT), row);
	else if (differs || final != was_final)
		target_update(target_get(settler->targets, PART_RESULT), row);

	if (type != NULL || final != was_final)
		window_note_emission(window, settler->clock->now);
	window_note_shown(window,
					  clock_has_reached_end(settler->clock, window->key, window->bounds));
	*settler->longest = Max(*settler->longest, window->bounds.end - window->bounds.start);
}

/* Is the window one that early could emit? */
static bool
could_be_early(const Settler *settler, const OpenWindow *window)
{
	return window->new_rows > 0 &&
		   !clock_has_reached_end(settler->clock, window->key, window->bounds);
}

/* Which of the conditions, if any, holds for a window that is not final. */
Firing
window_test(Settler *settler, const OpenWindow *window)
{
	TimestampTz now = settler->clock->now;

	Assert(!window_is(window, WINDOW_FINAL | WINDOW_STALE));
	if (settler->options->has_close_when &&
		conditions_hold(settler->conditions, PART_CLOSE_WHEN, window, now))
		return FIRE_AND_CLOSE;
	if (settler->options->has_early && could_be_early(settler, window) &&
		conditions_hold(settler->conditions, PART_EARLY, window, now))
		return FIRE;
	return HOLD;
}

void
window_fire(Settler *settler, OpenWindow *window, Firing firing)
{
	Assert(firing != HOLD);
	if (firing == FIRE_AND_CLOSE && settler->rules->merges)
		window_cut_short(window, &settler->query->spec);
	emit(settler, window, firing == FIRE_AND_CLOSE, firing == FIRE);
	if (firing == FIRE_AND_CLOSE)
	{
		window_close(window);
		clock_note_closed(settler->clock, window->bounds);
	}
}

/* Do the options want the table to show an open window's present value? */
bool
window_is_showing(const Settler *settler, const OpenWindow *window)
{
	return clock_shows(settler->clock, window->key, window->bounds);
}

/* Is anything emitted when the clock reaches a window's end? */
static bool
emits_on_time(const Settler *settler)
{
	return settler->options->emit == EMIT_ON_TIME ||
		   (settler->options->emit != EMIT_FINAL && settler->feed.mode != FEED_NONE);
}

/* Has a window that is to be showing anything to tell the table or the feed? */
static bool
needs_emitting(const Settler *settler, const OpenWindow *window)
{
	return window_is(window, WINDOW_CHANGED) || !window_is(window, WINDOW_SHOWN) ||
		   (settler->feed.mode != FEED_NONE && !window_is(window, WINDOW_IN_FEED)) ||
		   (emits_on_time(settler) && !window_is(window, WINDOW_ON_TIME) &&
			clock_has_reached_end(settler->clock, window->key, window->bounds));
}

static bool
has_rows_to_show(const Settler *settler, const OpenWindow *window)
{
	return window->state != NULL && window->bounds.start >= settler->options->since;
}

/*
 * A condition comes first.  Failing that, an open window is either kept current in the
 * table or kept out of it.  The exception is an early emission, which stays until the
 * next, unless it has nothing left to show or was final.
 */
static void
settle_open(Settler *settler, OpenWindow *window)
{
	Firing firing =
		has_rows_to_show(settler, window) ? window_test(settler, window) : HOLD;

	/* Rows no longer reach it, so it starts afresh if "since" is ever lowered again. */
	if (window->bounds.start < settler->options->since && !settler->rules->merges)
		window_replace_state(window, NULL);

	if (firing != HOLD)
		window_fire(settler, window, firing);
	else if (window_is_showing(settler, window) &&
			 window->bounds.start >= settler->options->since)
	{
		if (needs_emitting(settler, window))
			emit(settler, window, false, false);
	}
	else if (!settler->options->has_early || !has_rows_to_show(settler, window) ||
			 window_is(window, WINDOW_REOPENED))
		withdraw(settler, window);
}

static void
wait_for(Settler *settler, OpenWindow *window, Awaiting awaits, Timestamp due)
{
	window->awaits = awaits;
	window->due = due;
	store_write(settler->store, window);
}

/* When time alone could next make a condition true of an open window. */
static TimestampTz
next_test(const Settler *settler, const OpenWindow *window)
{
	TimestampTz now = settler->clock->now;
	TimestampTz next;

	if (settler->conditions == NULL || !has_rows_to_show(settler, window))
		return DT_NOEND;
	next = conditions_next_test(settler->conditions, PART_CLOSE_WHEN, window, now);
	if (could_be_early(settler, window))
		next =
			Min(next, conditions_next_test(settler->conditions, PART_EARLY, window, now));
	return next;
}

/* Store an open window, to be settled again when it next has something to emit. */
static void
wait_until_due(Settler *settler, OpenWindow *window)
{
	settler->earliest_open = Min(settler->earliest_open, window->bounds.start);
	window->test_at = next_test(settler, window);
	clock_note_open(settler->clock, window->key);
	if (settler->options->emit == EMIT_CURRENT && !window_is_showing(settler, window))
		wait_for(settler, window, AWAITS_CLOCK,
				 clock_shows_from(settler->clock, window->bounds));
	else if (emits_on_time(settler) &&
			 !clock_has_reached_end(settler->clock, window->key, window->bounds))
		wait_for(settler, window, AWAITS_CLOCK, window->bounds.end);
	else
		wait_for(settler, window, AWAITS_HORIZON,
				 window_limit(settler->query->spec.kind, window->bounds.end));
}

/* Would its row make a window seem to end too soon, or a closed session too late? */
static bool
row_hides_end(const Settler *settler, const OpenWindow *window)
{
	Timestamp guess;

	if (!window_is(window, WINDOW_SHOWN) || settler->query->end_output >= 0)
		return false;
	guess = kind_guess_bounds(settler->query, window->bounds.start).end;
	return settler->rules->merges ? guess != window->bounds.end
								  : guess < window->bounds.end;
}

/*
 * A final window stays in the store, without its state, for two reasons.  One is to show
 * that a row is late although the horizon alone would let it in.  The other is to tell
 * retention and repairs where the window ends, if its row does not.
 */
static void
keep_while_needed(Settler *settler, OpenWindow *window)
{
	const WindowSpec *spec = &settler->query->spec;
	Timestamp until = settler->rules->keep_until(spec, window->bounds);

	/* A closed session's rows must be left out when the open ones are recomputed. */
	bool bars_rows = settler->rules->merges && clock_has_closed_windows(settler->clock) &&
					 requests_are_for_all_keys(settler->requests, SCOPE_OPEN, ALL_TIME);

	window_drop_state(window);
	window->test_at = DT_NOEND;
	if (clock_of_key(settler->clock, window->key).horizon < until || bars_rows)
		wait_for(settler, window, AWAITS_HORIZON, until);
	else if (row_hides_end(settler, window))
		wait_for(settler, window, AWAITS_RETENTION,
				 window_limit(spec->kind, window->bounds.end));
	else
	{
		store_delete(settler->store, window);
		settler->released = true;
	}
}

/* Store a window that a later part of the step is to come back to. */
static void
set_aside(Settler *settler, OpenWindow *window)
{
	if (window_is(window, WINDOW_STALE))
		requests_add(settler->requests, SCOPE_STALE, &window->key, window->bounds);
	if (window_is(window, WINDOW_FINAL))
		window_drop_state(window);
	wait_until_due(settler, window);
}

/* An emptied window may fill again, and must then go on counting its emissions. */
static bool
is_worth_keeping(const Settler *settler, const OpenWindow *window)
{
	return window->state != NULL || window_is(window, WINDOW_FINAL | WINDOW_FROZEN) ||
		   (window->emissions > 0 && !settler->rules->merges);
}

/* Settle a window that is neither stale nor held: emit it, and then store or drop it. */
static void
settle_current(Settler *settler, OpenWindow *window, bool final)
{
	/* A window that was final already has changed only if it has been repaired. */
	if (final && (!window_is(window, WINDOW_FINAL) || window_is(window, WINDOW_CHANGED)))
		emit(settler, window, true, false);
	else if (!final && !settler->holding_back)
		settle_open(settler, window);

	if (!is_worth_keeping(settler, window))
		window_discard(settler, window);
	else if (final || window_is(window, WINDOW_FINAL))
		keep_while_needed(settler, window);
	else
		wait_until_due(settler, window);
}

/* Emit what is to be emitted, and store the window.  It must not be used afterwards. */
void
window_settle(Settler *settler, OpenWindow *window)
{
	bool final = window_is(window, WINDOW_FINAL) ||
				 clock_is_final(settler->clock, window->key, window->bounds);

	trace_window(&window->key, &window->bounds);
	if (!final && !clock_has_reached_end(settler->clock, window->key, window->bounds))
		window_note_ahead_of_clock(window);
	values_empty_bags(store_forest(settler->store), window,
					  !final || window_is(window, WINDOW_STALE | WINDOW_HELD));
	if (window_is(window, WINDOW_STALE | WINDOW_HELD))
		set_aside(settler, window);
	else
		settle_current(settler, window, final);
	trace_window(NULL, NULL);
}

static void
settle_each(Settler *settler, StoreScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		window_settle(settler, window);
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

void
settle_all(Settler *settler)
{
	settle_each(settler, store_scan_open(settler->store));
}

/* Settle the windows that a clock has made due by moving on from where another stands. */
static void
settle_passed(Settler *settler, const Key *value, Reading from, KeyClock to)
{
	pending_release_due(settler->pending, value, from.time, to.time);
	settle_each(settler, store_scan_due(settler->store, value, AWAITS_HORIZON,
										from.horizon, to.horizon));
	if (emits_on_time(settler) || settler->options->emit == EMIT_CURRENT)
		settle_each(settler, store_scan_due(settler->store, value, AWAITS_CLOCK,
											from.time, to.time));
}

/* Settle the stored windows that the horizon, the clock or a timer has made due. */
void
settle_due(Settler *settler)
{
	static const Reading never = {DT_NOBEGIN, DT_NOBEGIN};
	const Clock *clock = settler->clock;
	Key value;

	settle_passed(settler, NULL, never, clock_least(clock));
	if (clock_is_by_key(clock))
	{
		/* A key that was silent already has been up to date with the stream's clock. */
		if (settler->options->idle != NULL)
			settle_passed(settler, NULL, clock->prior, clock_of_stream(clock));
		while (value_clocks_take_moved(clock->sources->values, &value))
			settle_passed(settler, &value, never, clock_of_value(clock, value));
	}
	if (conditions_read_time(settler->conditions))
		settle_each(settler, store_scan_range(settler->store, STORE_BY_TEST,
											  MIN_TIMESTAMP, clock->now));
}

/* Test the conditions that no timer can stand for. */
void
settle_polled(Settler *settler)
{
	if (conditions_read_time(settler->conditions))
		settle_each(settler, store_scan_range(settler->store, STORE_BY_TEST, DT_NOBEGIN,
											  DT_NOBEGIN));
}
