/*
 * adopt.c
 *	  Taking over what an earlier step left, when the world has changed since.
 *
 * The stream may have been restored on another server, DDL may have changed the shape of
 * its states (see shape.c), or a zone's rules may have moved its windows' bounds.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "stream/step/adopt.h"
#include "window/zone.h"

/* Only sessions have no limit to their length, and only the table knows theirs. */
static int64
measure_longest(Settler *settler)
{
	const StreamQuery *query = settler->query;
	int64 longest = query->longest;
	Target *table;
	const Row *row;

	if (!settler->rules->merges)
		return longest;
	table = target_get(settler->targets, PART_RESULT);
	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		Window bounds = result_window(query, row);

		if (window_in_range(bounds))
			longest = Max(longest, bounds.end - bounds.start);
	}
	return longest;
}

/*
 * On processing time there is nothing to recompute a lost state from.  Its window turns
 * final as it stands, and the clock moves past it so that no row can reach it.
 */
static void
pass_frozen_windows(Settler *settler)
{
	StoreScan *scan = store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		if (window_is(window, WINDOW_FROZEN))
			clock_start_at(settler->clock,
						   window_limit(settler->query->spec.kind, window->bounds.end));
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/*
 * Another server may put values in another order.  This also finds out if any are
 * missing.
 */
static void
sort_values_afresh(Settler *settler)
{
	Forest *forest = store_forest(settler->store);
	StoreScan *scan = store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		window_forget_delta(window);
		values_refill_bags(forest, window);
		values_empty_bags(forest, window, true);
		store_write(settler->store, window);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/*
 * A state that cannot be read is lost as soon as the store reads it.  So if there could
 * be any, it is enough to have this step settle every window.
 */
void
adopt_windows(Progress *progress, Settler *settler)
{
	bytea *shape = store_shape(settler->store)->state.header;

	if (progress->longest_window < 0)
		progress->longest_window = measure_longest(settler);
	if (!progress_awaits_restore(progress) && !progress->recover &&
		progress->state_shape != NULL &&
		datum_image_eq(PointerGetDatum(progress->state_shape), PointerGetDatum(shape),
					   false, -1))
		return;

	(void) pending_flush(settler->pending, NULL);
	if (progress_awaits_restore(progress) && !settler->query->combines)
		sort_values_afresh(settler);
	progress->written_on = progress_server(progress->stream);
	progress->state_shape = shape;
	progress->resettle = true;
	if (settler->query->processing_time)
		pass_frozen_windows(settler);
}

static int64
distance(Window a, Window b)
{
	return llabs(a.start - b.start) + llabs(a.end - b.end);
}

/* The window, by today's rules, that is most like one that was cut by others. */
static Window
bounds_today(const WindowSpec *spec, Window old)
{
	Timestamp middle = old.start + (old.end - old.start) / 2;
	Timestamp inside = spec->kind->disjoint ? middle : Max(middle, old.end - ZONE_REACH);
	WindowCursor cursor;
	Window best;

	spec->kind->seek(spec, inside, &cursor);
	best = cursor.window;
	while (distance(best, old) > 0 && window_next_holding(spec, inside, &cursor) &&
		   cursor.window.end < old.end + ZONE_REACH)
	{
		if (distance(cursor.window, old) < distance(best, old))
			best = cursor.window;
	}
	return best;
}

/*
 * Returns true if any stored window's bounds have moved.  One that cannot be recomputed,
 * being closed, purged or on processing time, is given the new bounds as it is.
 */
static bool
move_windows(Settler *settler, Purges *purges)
{
	const StreamQuery *query = settler->query;
	StoreScan *scan = store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;
	bool moved = false;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		Window bounds = bounds_today(&query->spec, window->bounds);
		bool closed = window_is(window, WINDOW_FINAL);

		if (distance(bounds, window->bounds) == 0)
			continue;
		moved = true;
		if (!(closed || query->processing_time ||
			  purges_affect(purges, &window->key, window->bounds, false)) ||
			store_find(settler->store, window->key, bounds) != NULL)
			continue;
		window_move(window, bounds);
		if (closed)
			clock_note_closed(settler->clock, bounds);
		window_settle(settler, window);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return moved;
}

/* Could the end of a window that is final have moved ahead of the horizon? */
static bool
horizon_is_near_an_end(const Settler *settler)
{
	const WindowSpec *spec = &settler->query->spec;
	Timestamp horizon = clock_least(settler->clock).horizon;
	WindowCursor cursor;

	if (clock_is_by_key(settler->clock) || !IS_VALID_TIMESTAMP(horizon))
		return clock_is_by_key(settler->clock);
	spec->kind->seek(spec, horizon, &cursor);
	return cursor.window.end - horizon < ZONE_REACH;
}

/*
 * If a change in a zone's rules may have moved any window, ask for the open ones to be
 * made again, and return true.  Some of those may lie a little before any that today's
 * rules give.  If each row has its own zone, we cannot tell which have moved.
 */
bool
adopt_zones(Progress *progress, Settler *settler, Zones *zones, Purges *purges)
{
	const StreamQuery *query = settler->query;
	bool changed = zones_hash_rules(zones) != progress->zone_rules;
	bool had_panes;

	zones_note(zones, query->spec.zone);
	if (!changed || !progress->loaded || !query->spec.kind->on_grid)
		return false;

	/* Pending panes were cut by the old rules too. */
	had_panes = pending_flush(settler->pending, NULL);
	if (!query->per_row && !move_windows(settler, purges) && !had_panes &&
		!horizon_is_near_an_end(settler))
		return false;
	if (query->processing_time)
		return false;
	requests_add(
		settler->requests, SCOPE_OPEN, NULL,
		(Window){time_add(clock_least(settler->clock).horizon, -ZONE_REACH), DT_NOEND});
	return true;
}

/* At the end of a step, note the rules that it went by. */
void
adopt_note_zones(Progress *progress, const Zones *zones)
{
	progress->zones = zones_names(zones);
	progress->zone_rules = zones_hash_rules(zones);
}
