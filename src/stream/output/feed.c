/*
 * feed.c
 *	  Writing emissions to <name>_changes.
 *
 * Steps of one stream never overlap, so emission_id rises in commit order.  An emission
 * "stands" from when it is written until the next retraction for its window.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "stream/base/guard.h"
#include "stream/output/feed.h"

/* A row of the feed, without the values. */
typedef struct Emission
{
	ItemPointerData place;
	int64 id;
	int64 sequence;
	int weight;
	bool final;
} Emission;

typedef struct Delta
{
	Feed *feed;
	const OpenWindow *window;
	Row row;
} Delta;

static void
append(Feed *feed, const Row *values, bool final, int64 sequence, const char *type,
	   int weight)
{
	int ncolumns = query_final_column(feed->query);
	Row row = result_create_row(feed->query);
	Datum *emission = row.values + ncolumns + 1;

	Assert(feed->mode != FEED_NONE && !(final && weight < 0));
	memcpy(row.values, values->values, ncolumns * sizeof(Datum));
	memcpy(row.nulls, values->nulls, ncolumns * sizeof(bool));
	row.values[ncolumns] = BoolGetDatum(final);
	emission[FEED_ID] = Int64GetDatum(++*feed->last_id);
	emission[FEED_TIME] = TimestampTzGetDatum(feed->now);
	emission[FEED_SEQUENCE] = Int64GetDatum(sequence);
	emission[FEED_TYPE] = CStringGetTextDatum(type);
	emission[FEED_WEIGHT] = Int32GetDatum(weight);
	target_insert(target_get(feed->targets, PART_FEED), row);
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	int64 x = ((Emission *) lfirst(a))->id;
	int64 y = ((Emission *) lfirst(b))->id;

	return (x > y) - (x < y);
}

/* What the feed holds of a window as it is shown, oldest first. */
static List *
read_history(Feed *feed, const OpenWindow *window)
{
	Target *table = target_get(feed->targets, PART_FEED);
	Row identity = result_create_row(feed->query);
	List *history = NIL;
	const Row *row;

	result_identify(feed->query, window->key, window->shown_as, identity);
	target_seek(table, identity);
	while ((row = target_next_match(table)) != NULL)
	{
		const Datum *columns = row->values + query_final_column(feed->query) + 1;
		Emission *emission = palloc(sizeof(Emission));

		*emission = (Emission){target_place(table), DatumGetInt64(columns[FEED_ID]),
							   DatumGetInt64(columns[FEED_SEQUENCE]),
							   DatumGetInt32(columns[FEED_WEIGHT]),
							   result_is_final(feed->query, row)};
		history = lappend(history, emission);
	}
	list_sort(history, compare_ids);
	return history;
}

/* The emissions of weight 1 since the last retraction. */
static List *
standing_in(List *history)
{
	List *standing = NIL;
	ListCell *cell;

	foreach (cell, history)
	{
		Emission *emission = lfirst(cell);

		if (emission->weight != 0)
			standing = emission->weight > 0 ? lappend(standing, emission) : NIL;
	}
	return standing;
}

/* The emissions that no retraction names.  An accumulating feed leaves many behind. */
static List *
unretracted_in(List *history)
{
	List *unretracted = NIL;
	ListCell *cell;

	foreach (cell, history)
	{
		Emission *emission = lfirst(cell);

		if (emission->weight > 0)
			unretracted = lappend(unretracted, emission);
		for (int i = list_length(unretracted) - 1; emission->weight < 0 && i >= 0; i--)
		{
			if (((Emission *) list_nth(unretracted, i))->sequence == emission->sequence)
			{
				unretracted = list_delete_nth_cell(unretracted, i);
				break;
			}
		}
	}
	return unretracted;
}

static const Row *
values_of(Feed *feed, Emission *emission)
{
	return target_fetch(target_get(feed->targets, PART_FEED), &emission->place, NULL);
}

/* Retract the last of some emissions, or all of them. */
static void
retract(Feed *feed, List *standing, bool all)
{
	ListCell *cell;

	foreach (cell, all || standing == NIL ? standing : list_make1(llast(standing)))
	{
		const Row *values = values_of(feed, lfirst(cell));

		if (values != NULL)
			append(feed, values, false, ((Emission *) lfirst(cell))->sequence,
				   "retraction", -1);
	}
}

/* Withdraw what stands of a window.  "old" is its row in the table, if any. */
void
feed_retract(Feed *feed, OpenWindow *window, const Row *old)
{
	bool in_feed = window_is(window, WINDOW_IN_FEED) && feed->mode != FEED_NONE;

	window_note_in_feed(window, false, 0);
	if (!in_feed)
		return;

	/* A final window's last emission may be a "closed", which is not the one to name. */
	if (old != NULL && feed->mode != FEED_DISCARDING &&
		!result_is_final(feed->query, old))
		append(feed, old, false, window->emissions, "retraction", -1);
	else
		retract(feed, standing_in(read_history(feed, window)),
				feed->mode == FEED_DISCARDING);
}

static void
compute_delta(void *arg)
{
	Delta *delta = arg;

	result_compute(delta->feed->results, delta->window, delta->window->delta, delta->row);
}

/* The row for just the rows since the last emission. */
static Row
discarding_row(Feed *feed, const OpenWindow *window)
{
	Delta delta = {feed, window, result_create_row(feed->query)};

	/* HAVING may be all that keeps an expression from dividing by zero. */
	if (guard_call(compute_delta, &delta, BLAME_ROW) != NULL)
	{
		result_maker_reset(feed->results);
		memset(delta.row.nulls, true, query_final_column(feed->query));
		result_identify(feed->query, window->key, window->bounds, delta.row);
	}
	return delta.row;
}

/* Emit a window's new row, which has is_final set, in place of its old one, if any. */
void
feed_emit(Feed *feed, OpenWindow *window, const Row *old, Row row, const char *type)
{
	bool final = result_is_final(feed->query, &row);

	/* The delta also falls short if some rows came before the mode was set. */
	bool whole = window_is(window, WINDOW_WHOLE) ||
				 state_count_rows(window->delta) != window->new_rows;

	if (feed->mode == FEED_RETRACTING ||
		!window_equal(window->bounds, window->shown_as) ||
		(feed->mode == FEED_DISCARDING && whole))
		feed_retract(feed, window, old);
	if (feed->mode == FEED_DISCARDING && window_is(window, WINDOW_IN_FEED))
		row = discarding_row(feed, window);

	append(feed, &row, final, window->emissions + 1, type, 1);
	window_note_in_feed(window, true, 0);
}

/* Say that a window has turned final with nothing new. */
void
feed_close(Feed *feed, OpenWindow *window, Row row)
{
	List *standing =
		feed->mode == FEED_DISCARDING ? standing_in(read_history(feed, window)) : NIL;
	const Row *last = standing ? values_of(feed, llast(standing)) : NULL;

	append(feed, last ? last : &row, true, window->emissions + 1, "closed", 0);
}

static void
recall(OpenWindow *window, List *history)
{
	ListCell *cell;

	window_note_in_feed(window, false, 0);
	foreach (cell, history)
	{
		Emission *emission = lfirst(cell);

		window_note_in_feed(window, emission->weight >= 0, emission->sequence);
	}
}

/* Find out from the feed what the store would have told us of a window. */
void
feed_recall(Feed *feed, OpenWindow *window)
{
	if (feed->mode != FEED_NONE)
		recall(window, read_history(feed, window));
}

/* Does the feed tell a reader in today's mode what the table has of a window? */
static bool
is_current(Feed *feed, const OpenWindow *window, const Row *shown, List *history,
		   const FeedGap *gap)
{
	List *standing = standing_in(history);
	bool final = ((Emission *) llast(history))->final;
	Emission *last;

	/* Emissions that a reader who sums would count, and the table does not have. */
	if (!final && feed->mode != FEED_ACCUMULATING &&
		list_length(unretracted_in(history)) > Min(list_length(standing), 1))
		return false;
	if (standing == NIL)
		return true;
	if (shown == NULL || result_is_final(feed->query, shown) != final)
		return false;

	/*
	 * Only a repair in the gap can have changed a final one, and parts cannot tell of it.
	 */
	if (final && (window->bounds.end < gap->from ||
				  (gap->old_mode == FEED_DISCARDING && list_length(standing) > 1)))
		return true;
	last = llast(standing);
	return (final || last->sequence == window->emissions) &&
		   result_equal(feed->results, shown, values_of(feed, last));
}

/*
 * After the feed has been off, or in another mode, retract what it has of a window unless
 * that agrees with its row in the table, which may be NULL.  Returns true if it did.
 */
bool
feed_review(Feed *feed, OpenWindow *window, const Row *shown, const FeedGap *gap)
{
	List *history = read_history(feed, window);

	recall(window, history);
	if (history == NIL || is_current(feed, window, shown, history, gap))
		return false;
	if (gap->old_mode == FEED_ACCUMULATING && feed->mode == FEED_ACCUMULATING)
		retract(feed, standing_in(history), false);
	else
		retract(feed, unretracted_in(history), true);
	window_note_in_feed(window, false, 0);
	return true;
}

/* Emit the row that the table has for a window of which nothing stands. */
void
feed_emit_shown(Feed *feed, OpenWindow *window, const Row *shown, const char *type)
{
	Assert(!window_is(window, WINDOW_IN_FEED));
	append(feed, shown, result_is_final(feed->query, shown), window->emissions + 1, type,
		   1);
	window_note_in_feed(window, true, window->emissions + 1);
}
