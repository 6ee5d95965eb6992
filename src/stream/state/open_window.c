/*
 * open_window.c
 *	  A window that a stream is keeping track of, and the changes that it can go through.
 */
#include "postgres.h"

#include "stream/state/open_window.h"

static void
set_flag(OpenWindow *window, int flags, bool on)
{
	window->flags = on ? window->flags | flags : window->flags & ~flags;
}

/* A window with no rows yet.  The key is not copied. */
OpenWindow *
window_create(Key key, Window bounds, TimestampTz now)
{
	OpenWindow *window = palloc(sizeof(OpenWindow));

	*window = (OpenWindow){
		.key = key, .bounds = bounds, .waiting_since = now, .test_at = DT_NOEND};
	return window;
}

/* A window of which we have only its row in the table. */
OpenWindow *
window_of_row(Key key, Window bounds, TimestampTz now, bool final, bool past_end)
{
	OpenWindow *window = window_create(key, bounds, now);

	window_note_shown(window, final || past_end);
	set_flag(window, WINDOW_FINAL, final);
	return window;
}

static bool
implies(bool premise, bool conclusion)
{
	return !premise || conclusion;
}

/* What must hold of a window in the store. */
bool
window_is_consistent(const OpenWindow *window)
{
	bool has_state = window->state != NULL;
	bool stale = window_is(window, WINDOW_STALE);
	bool final = window_is(window, WINDOW_FINAL);

	return window->bounds.start <= window->bounds.end &&
		   implies(window->delta != NULL, has_state) &&
		   implies(window_is(window, WINDOW_URGENT), stale) &&
		   implies(stale, window_is(window, WINDOW_CHANGED)) &&
		   implies(window_is(window, WINDOW_REOPENED), window_is(window, WINDOW_SHOWN)) &&
		   implies(window_is(window, WINDOW_FROZEN), !has_state && !final) &&
		   implies(final, !has_state && !stale) &&
		   implies(window->awaits == AWAITS_RETENTION, final);
}

/* Merge in the state of some more rows, of which "new_rows" have yet to be counted. */
void
window_add_state(OpenWindow *window, const Aggregation *aggregation, const bytea *state,
				 int64 new_rows, bool with_delta)
{
	Assert(!window_is(window, WINDOW_FINAL));
	if (window_is(window, WINDOW_FROZEN))
		ereport(ERROR, errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("the stored state of a window has been altered by hand"),
				errhint("Drop the stream and create it again."));

	window->new_rows += new_rows;
	window->flags |= WINDOW_CHANGED;
	if (window_is(window, WINDOW_STALE))
		return;
	window->state = aggregation_merge(aggregation, window->state, state);
	if (with_delta)
		window->delta = aggregation_merge(aggregation, window->delta, state);
}

/* Note a change that only the source can account for. */
void
window_go_stale(OpenWindow *window, int64 new_rows, bool urgent)
{
	Assert(!window_is(window, WINDOW_FINAL));
	window->new_rows += new_rows;
	window->flags |= WINDOW_STALE | WINDOW_CHANGED | (urgent ? WINDOW_URGENT : 0);
}

/*
 * Note that the state cannot be read.  It is lost for good if no source can give it back.
 */
void
window_lose_state(OpenWindow *window, bool for_good)
{
	window->state = window->delta = NULL;
	if (window_is(window, WINDOW_FINAL))
		return;
	if (for_good)
		window->flags |= WINDOW_FROZEN;
	else
		window_go_stale(window, 0, true);
}

/* Take a state that was recomputed from the source; NULL if that has no rows for it. */
void
window_replace_state(OpenWindow *window, bytea *state)
{
	/* Only a stale window has had its new rows counted. */
	if (!window_is(window, WINDOW_STALE))
		window->new_rows +=
			Max(state_count_rows(state) - state_count_rows(window->state), 0);
	window->state = state;
	window->delta = NULL;
	set_flag(window, WINDOW_STALE | WINDOW_URGENT, false);
	window->flags |= WINDOW_CHANGED | WINDOW_WHOLE;
}

/*
 * Of two sessions that are to merge, put first the one whose identity is to go on: that
 * which has been emitted more, or else one that is stored.
 */
void
window_prefer(OpenWindow *window, OpenWindow *other)
{
	if (other->emissions > window->emissions ||
		(other->emissions == window->emissions && window->stored == NULL))
	{
		OpenWindow lesser = *window;

		*window = *other;
		*other = lesser;
	}
}

/* Take over the rows of another session, which must be gone from the table and store. */
void
window_absorb(OpenWindow *window, const OpenWindow *other, const Aggregation *aggregation)
{
	Assert(!window_is(other, WINDOW_SHOWN | WINDOW_FINAL) && other->stored == NULL);
	window->bounds = window_hull(window->bounds, other->bounds);
	window->waiting_since = Min(window->waiting_since, other->waiting_since);
	if (window_is(other, WINDOW_STALE) || !aggregation->query->combines)
		window_go_stale(window, other->new_rows, window_is(other, WINDOW_URGENT));
	else if (other->state != NULL)
		window_add_state(window, aggregation, other->state, other->new_rows, false);
}

/* Give a window the bounds that a zone's new rules do.  A final one keeps its row. */
void
window_move(OpenWindow *window, Window bounds)
{
	window->bounds = bounds;
	if (!window_is(window, WINDOW_FINAL))
		window->flags |= WINDOW_CHANGED | WINDOW_WHOLE;
}

/* A session's end can move ahead of the clock again, and so be on time again. */
void
window_note_ahead_of_clock(OpenWindow *window)
{
	set_flag(window, WINDOW_ON_TIME, false);
}

/*
 * Note what the feed holds.  "sequence" is that of an emission that it is known to have.
 */
void
window_note_in_feed(OpenWindow *window, bool in_feed, int64 sequence)
{
	set_flag(window, WINDOW_IN_FEED, in_feed);
	window->emissions = Max(window->emissions, sequence);
}

void
window_note_withdrawn(OpenWindow *window)
{
	set_flag(window, WINDOW_SHOWN | WINDOW_REOPENED, false);
}

/* The query gives no row for it as it now is. */
void
window_note_nothing_to_show(OpenWindow *window)
{
	Assert(!window_is(window, WINDOW_STALE));
	set_flag(window, WINDOW_CHANGED, false);
}

/* Start afresh the counters that conditions read. */
void
window_note_emission(OpenWindow *window, TimestampTz now)
{
	window->emissions++;
	window->new_rows = 0;
	window->waiting_since = now;
}

/* The table has the window as it now is. */
void
window_note_shown(OpenWindow *window, bool past_end)
{
	Assert(!window_is(window, WINDOW_STALE));
	set_flag(window, WINDOW_CHANGED | WINDOW_WHOLE | WINDOW_REOPENED, false);
	window->flags |= WINDOW_SHOWN | (past_end ? WINDOW_ON_TIME : 0);
	window->shown_as = window->bounds;
	window->delta = NULL;
}

void
window_close(OpenWindow *window)
{
	window->flags |= WINDOW_FINAL;
}

/* A final window needs no state. */
void
window_drop_state(OpenWindow *window)
{
	window_close(window);
	set_flag(window, WINDOW_FROZEN | WINDOW_STALE | WINDOW_URGENT | WINDOW_REOPENED,
			 false);
	window->state = window->delta = NULL;
}

/* In a repair, leave it to the clock to say whether the window is final. */
void
window_reopen(OpenWindow *window)
{
	if (window_is(window, WINDOW_FINAL) && window_is(window, WINDOW_SHOWN))
		window->flags |= WINDOW_REOPENED;
	set_flag(window, WINDOW_FINAL, false);
}
