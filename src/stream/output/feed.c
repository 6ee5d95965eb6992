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
#include "stream/state/values.h"

/* A row of the feed, without the values. */
typedef struct Emission
{
	Place place;
	int64 id;
	int64 sequence;
	int weight;
	bool final;
	Window bounds;
} Emission;

typedef struct Delta
{
	Feed *feed;
	const OpenWindow *window;
	Row row;
} Delta;

/* Add a row to the feed, with the query's columns of another. */
void
feed_append(Feed *feed, const Row *values, bool final, int64 sequence, const char *type,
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
	(void) target_insert(target_get(feed->targets, PART_FEED), row);
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	int64 x = ((Emission *) lfirst(a))->id;
	int64 y = ((Emission *) lfirst(b))->id;

	return (x > y) - (x < y);
}

/*
 * A discarding session is emitted in pieces, each under the bounds that it had then.  It
 * takes their starts to tell whose they are, so without those it is emitted whole.
 */
bool
feed_may_have_pieces(const StreamQuery *query)
{
	return query->spec.kind->merges && query->start_output >= 0;
}

/*
 * Where a session's pieces are in the feed's index, which has the end first, if at all.
 */
static Window
range_of_pieces(const StreamQuery *query, Window session)
{
	if (query->end_output >= 0)
		session.end = time_add(session.end, query->spec.size.usecs + 1);
	return session;
}

/* For the row that was last found in the feed. */
static Emission *
emission_of(Feed *feed, const Row *row)
{
	const Datum *columns = row->values + query_final_column(feed->query) + 1;
	Emission *emission = palloc(sizeof(Emission));

	*emission = (Emission){target_place(target_get(feed->targets, PART_FEED)),
						   DatumGetInt64(columns[FEED_ID]),
						   DatumGetInt64(columns[FEED_SEQUENCE]),
						   DatumGetInt32(columns[FEED_WEIGHT]),
						   result_is_final(feed->query, row),
						   result_window(feed->query, row)};
	return emission;
}

/* What the feed holds of a window as it is shown, oldest first. */
static List *
read_history(Feed *feed, const OpenWindow *window, bool with_pieces)
{
	Target *table = target_get(feed->targets, PART_FEED);
	Row identity = result_create_row(feed->query);
	List *history = NIL;
	const Row *row;

	result_identify(feed->query, window->key, window->shown_as, identity);
	if (with_pieces)
		target_seek_within(table, identity,
						   range_of_pieces(feed->query, window->shown_as));
	else
		target_seek(table, identity);
	while ((row = target_next_match(table)) != NULL)
	{
		if (!with_pieces ||
			window_holds(window->shown_as, result_window(feed->query, row).start))
			history = lappend(history, emission_of(feed, row));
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
	return target_fetch(target_get(feed->targets, PART_FEED), emission->place, NULL);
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
			feed_append(feed, values, false, ((Emission *) lfirst(cell))->sequence,
						"retraction", -1);
	}
}

/*
 * What stands under the earlier bounds of a session that turned final while discarding.
 */
static void
retract_old_pieces(Feed *feed, const OpenWindow *window)
{
	List *own = read_history(feed, window, false);
	List *rest = own != NIL ? read_history(feed, window, true) : NIL;

	while (rest != NIL)
	{
		Window bounds = ((Emission *) linitial(rest))->bounds;
		const Emission *last = llast(own);
		List *piece = NIL;
		ListCell *cell;

		foreach (cell, rest)
		{
			if (!window_equal(((Emission *) lfirst(cell))->bounds, bounds))
				continue;
			piece = lappend(piece, lfirst(cell));
			rest = foreach_delete_current(rest, cell);
		}
		if (!window_equal(bounds, last->bounds) &&
			((Emission *) llast(piece))->id < last->id)
			retract(feed, standing_in(piece), true);
	}
}

/* Withdraw what stands of a window.  "old" is its row in the table, if any. */
void
feed_retract(Feed *feed, OpenWindow *window, const Row *old)
{
	bool in_feed = window_is(window, WINDOW_IN_FEED) && feed->mode != FEED_NONE;
	bool in_pieces = window_is(window, WINDOW_IN_PIECES);

	window_note_in_feed(window, false, 0);
	if (!in_feed)
		return;

	/* A final window's last emission may be a "closed", which is not the one to name. */
	if (old != NULL && feed->mode != FEED_DISCARDING &&
		!result_is_final(feed->query, old))
		feed_append(feed, old, false, window->emissions, "retraction", -1);
	else if (old != NULL && feed->mode != FEED_ACCUMULATING &&
			 result_is_final(feed->query, old))
	{
		/* It may have turned final in another mode, so look for all that would add up. */
		retract(
			feed,
			unretracted_in(read_history(feed, window, feed_may_have_pieces(feed->query))),
			true);
	}
	else
	{
		if (old != NULL && result_is_final(feed->query, old) &&
			feed_may_have_pieces(feed->query))
			retract_old_pieces(feed, window);
		retract(feed, standing_in(read_history(feed, window, in_pieces)),
				feed->mode == FEED_DISCARDING);
	}
}

static void
compute_delta(void *arg)
{
	Delta *delta = arg;

	result_compute(delta->feed->results, delta->window, delta->window->delta, delta->row);
}

/* The row for just the rows since the last emission. */
static Row
discarding_row(Feed *feed, OpenWindow *window)
{
	Delta delta = {feed, window, result_create_row(feed->query)};

	values_empty_delta(result_maker_forest(feed->results), window, false);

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
	bool moved = !window_equal(window->bounds, window->shown_as);

	if (feed->mode == FEED_DISCARDING
			? whole || (moved && !feed_may_have_pieces(feed->query))
			: feed->mode == FEED_RETRACTING || moved)
		feed_retract(feed, window, old);
	if (feed->mode == FEED_DISCARDING && window_is(window, WINDOW_IN_FEED))
	{
		row = discarding_row(feed, window);
		if (moved)
			window_note_in_pieces(window);
	}

	feed_append(feed, &row, final, window->emissions + 1, type, 1);
	window_note_in_feed(window, true, 0);
}

/* Say that a window has turned final with nothing new. */
void
feed_close(Feed *feed, OpenWindow *window, Row row)
{
	List *standing = feed->mode == FEED_DISCARDING
						 ? standing_in(read_history(feed, window, false))
						 : NIL;
	const Row *last = standing ? values_of(feed, llast(standing)) : NULL;

	feed_append(feed, last ? last : &row, true, window->emissions + 1, "closed", 0);
}

/*
 * Set from its history whether a window is in the feed, and how many emissions it has
 * had.  If the last one stands, it alone tells, since earlier ones may be of another
 * session that had the same bounds.
 */
static void
recall(OpenWindow *window, List *history)
{
	ListCell *cell;

	if (history != NIL && ((Emission *) llast(history))->weight >= 0)
	{
		window_note_in_feed(window, true, ((Emission *) llast(history))->sequence);
		return;
	}
	window_note_in_feed(window, false, 0);
	foreach (cell, history)
		window_note_in_feed(window, false, ((Emission *) lfirst(cell))->sequence);
}

/* Find out from the feed what the store would have told us of a window. */
void
feed_recall(Feed *feed, OpenWindow *window)
{
	if (feed->mode != FEED_NONE)
		recall(window, read_history(feed, window, false));
	if (feed->mode == FEED_DISCARDING && feed_may_have_pieces(feed->query) &&
		window_is(window, WINDOW_IN_FEED))
		window_note_in_pieces(window);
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
	if (!final &&
		(feed->mode != FEED_ACCUMULATING || window_is(window, WINDOW_IN_PIECES)) &&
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

/* Is what the feed has under some bounds a piece of a session that it has as final? */
static bool
is_piece_of_final(Feed *feed, const OpenWindow *piece, const Emission *last,
				  int64 longest)
{
	const StreamQuery *query = feed->query;
	Target *table = target_get(feed->targets, PART_FEED);
	Timestamp start = piece->bounds.start;
	Row identity = result_create_row(query);
	const Row *row;

	result_identify(query, piece->key, piece->bounds, identity);
	target_seek_within(table, identity,
					   query->end_output >= 0
						   ? (Window){start, time_add(start, longest + 1)}
						   : (Window){time_add(start, -longest), start + 1});
	while ((row = target_next_match(table)) != NULL)
	{
		Emission *other = emission_of(feed, row);

		if (other->final && other->id > last->id && other->sequence > last->sequence &&
			result_window(query, row).start <= start)
			return true;
	}
	return false;
}

/*
 * After the feed has been off, or in another mode, retract what it has of a window unless
 * that agrees with its row in the table, which may be NULL.  Returns true if it did.
 */
bool
feed_review(Feed *feed, OpenWindow *window, const Row *shown, const FeedGap *gap,
			int64 longest)
{
	bool is_session = feed_may_have_pieces(feed->query);
	bool in_pieces = is_session && shown != NULL && gap->old_mode == FEED_DISCARDING;
	List *history = read_history(feed, window, in_pieces);

	recall(window, history);
	if (in_pieces)
		window_note_in_pieces(window);
	if (history == NIL || is_current(feed, window, shown, history, gap) ||
		(is_session && shown == NULL && !((Emission *) llast(history))->final &&
		 is_piece_of_final(feed, window, llast(history), longest)))
		return false;
	if (is_session && ((Emission *) llast(history))->final)
		history = read_history(feed, window, true);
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
	feed_append(feed, shown, result_is_final(feed->query, shown), window->emissions + 1,
				type, 1);
	window_note_in_feed(window, true, window->emissions + 1);
}
