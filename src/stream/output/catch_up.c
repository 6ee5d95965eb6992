/*
 * catch_up.c
 *	  Making the feed agree with the table again, after it has been off or in another
 *	  mode.
 *
 * Before the step takes any row, what stands in the feed and is no longer true is
 * retracted.  The step then emits what it would anyway.  After it, the table's rows that
 * are still not in the feed are emitted as they are.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/output/catch_up.h"

/*
 * The window that a row of the table or the feed is of, with a key that outlasts the row.
 */
static OpenWindow *
window_for(Settler *settler, const Aggregation *aggregation, const Row *row)
{
	Window bounds = result_window(settler->query, row);
	Key key = key_create(aggregation->grouping);
	OpenWindow *window;

	result_key(aggregation, row, key);
	key_copy(aggregation->grouping, key, key);
	window = kind_find_shown(settler->query, settler->store, key, bounds);
	return window ? window : window_of_row(key, bounds, settler->clock->now, true, true);
}

/*
 * A window's first emission is its "on_time", however long ago the clock passed its end.
 */
static void
emit_row(Settler *settler, OpenWindow *window, const Row *row)
{
	const char *type = settler_emission_type(settler, window, true);

	if (window->emissions == 0 &&
		clock_has_reached_end(settler->clock, window->key, window->bounds))
		type = "on_time";
	feed_emit_shown(&settler->feed, window, row, type);
}

static void
review(Settler *settler, OpenWindow *window, const FeedGap *gap)
{
	const Row *row = settler_find_row(settler, window);

	/* No later part of the step would look at a final window. */
	if (feed_review(&settler->feed, window, row, gap, *settler->longest) && row != NULL &&
		result_is_final(settler->query, row))
		emit_row(settler, window, row);
	if (window->stored != NULL)
		store_write(settler->store, window);
}

/*
 * Retract what stands in the feed and disagrees with the table.  "snapshot" must not see
 * what this adds to the feed.
 */
void
catch_up_retract(Settler *settler, const Aggregation *aggregation, const FeedGap *gap,
				 Snapshot snapshot)
{
	Target *feed = target_get(settler->targets, PART_FEED);
	Key key = key_create(aggregation->grouping);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window = NULL;
	Window bounds = {0};
	const Row *row;

	/* A window's emissions are next to each other in the index. */
	target_scan(feed, NULL, snapshot);
	while ((row = target_next(feed)) != NULL)
	{
		result_key(aggregation, row, key);
		if (window != NULL && window_equal(bounds, result_window(settler->query, row)) &&
			key_compare(aggregation->grouping, key, window->key) == 0)
			continue;
		MemoryContextReset(settler->scratch);
		bounds = result_window(settler->query, row);
		window = window_for(settler, aggregation, row);
		review(settler, window, gap);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
}

/*
 * Emit the rows of the table that the feed lacks.  Windows that the horizon had passed by
 * "stopped_at" are left out.  If the feed is new, so are all that were final before the
 * step.
 */
void
catch_up_emit(Settler *settler, const Aggregation *aggregation, Timestamp stopped_at,
			  bool is_new)
{
	Target *table = target_get(settler->targets, PART_RESULT);
	Window times = {time_add(stopped_at, -*settler->longest - 1), DT_NOEND};
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	const Row *row;

	target_scan(table, &times, NULL);
	while ((row = target_next(table)) != NULL)
	{
		OpenWindow *window = window_for(settler, aggregation, row);

		if (!clock_is_past(settler->clock, window->bounds, stopped_at) &&
			!(is_new && clock_was_final(settler->clock, window->key, window->bounds)))
		{
			feed_recall(&settler->feed, window);
			if (!window_is(window, WINDOW_IN_FEED))
				emit_row(settler, window, row);
			if (window->stored != NULL)
				store_write(settler->store, window);
		}
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
}
