/*
 * kind.c
 *	  Choosing a kind's rules, and what several kinds share.
 */
#include "postgres.h"

#include "stream/state/kind.h"
#include "window/zone.h"

const KindRules *
kind_rules(const WindowKind *kind)
{
	return kind->on_grid ? &grid_rules : kind->merges ? &session_rules : &sliding_rules;
}

/* The window of a row that has one bound.  If the other cannot be known, the shortest. */
Window
kind_guess_bounds(const StreamQuery *query, Timestamp bound)
{
	const WindowSpec *spec = &query->spec;
	bool has_start = query->start_output >= 0;
	Timestamp inside = has_start ? bound : time_add(bound, -1);
	WindowCursor cursor;

	if (query->per_row || !spec->kind->on_grid || !IS_VALID_TIMESTAMP(inside))
		return has_start ? (Window){bound, time_add(bound, period_shortest(spec->size))}
						 : (Window){time_add(bound, -period_shortest(spec->size)), bound};
	if (has_start && !spec->kind->disjoint)
		return (Window){
			bound, grid_add(&spec->starts, grid_floor(&spec->starts, bound), spec->size)};

	/* The first window to hold a time is the one that ends soonest after it. */
	spec->kind->seek(spec, inside, &cursor);
	return has_start ? (Window){bound, cursor.window.end}
					 : (Window){cursor.window.start, bound};
}

/*
 * The stored window that a row of the table or the feed shows, or NULL.  One of the row's
 * bounds may be a guess, and a session may have changed its own since it was shown.
 */
OpenWindow *
kind_find_shown(const StreamQuery *query, Store *store, Key key, Window row)
{
	const KindRules *rules = kind_rules(query->spec.kind);
	bool has_start = query->start_output >= 0;
	bool has_end = query->end_output >= 0;
	bool zoned = query->per_row || query->spec.zone != NULL;
	StoreScan *scan = store_seek(
		store, key, time_add(rules->least_end(row), zoned && !has_end ? -ZONE_REACH : 0));
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		if (window_is(window, WINDOW_SHOWN) &&
			(!has_start || window->shown_as.start == row.start) &&
			(!has_end || window->shown_as.end == row.end))
			return window;
		if (window->bounds.end > row.end && (has_end || window->bounds.start > row.start))
			break;
	}
	return NULL;
}

int
fixed_locate(Window window, Window bounds)
{
	return window.end != bounds.end ? time_compare(window.end, bounds.end)
									: time_compare(window.start, bounds.start);
}

Timestamp
fixed_least_end(Window bounds)
{
	return bounds.end;
}

/*
 * A window that never moves is kept until the horizon passes it.  So a final one is
 * remembered only if it was closed early.
 */
Timestamp
fixed_keep_until(const WindowSpec *spec, Window window)
{
	return window_limit(spec->kind, window.end);
}

Reach
fixed_reach(const StreamQuery *query, Window times)
{
	if (query->per_row)
		return (Reach){times,
					   {time_add(times.start, -query->longest),
						time_add(times.end, query->longest)}};
	return (Reach){times, window_reach(&query->spec, times)};
}

/* Either bound of a window that is wholly among the rows is in their range too. */
Window
fixed_shown_range(const StreamQuery *query, Window rows, int64 longest)
{
	return (Window){rows.start, time_add(rows.end, 1)};
}

int
fixed_pair(const StreamQuery *query, Window stored, Window computed, bool *in_the_way)
{
	int order = query->start_output >= 0 ? time_compare(stored.start, computed.start) : 0;

	return order != 0 || query->end_output < 0 ? order
											   : time_compare(stored.end, computed.end);
}
