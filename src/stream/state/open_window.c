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
	window->rows = ROWS_UNKNOWN;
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
		   implies(window->delta != NULL || window->roots != NULL, has_state) &&
		   implies(window_is(window, WINDOW_BEHIND), stale) &&
		   implies(stale, window_is(window, WINDOW_CHANGED)) &&
		   implies(window_is(window, WINDOW_REOPENED), window_is(window, WINDOW_SHOWN)) &&
		   implies(window_is(window, WINDOW_FROZEN), !has_state && !final) &&
		   implies(final, !has_state && !stale) &&
		   implies(window->awaits == AWAITS_RETENTION, final);
}

/* The window's next emission will then be of all its rows. */
void
window_forget_delta(OpenWindow *window)
{
	window->delta = window->delta_roots = NULL;
}

static void
forget_state(OpenWindow *window)
{
	window->state = window->roots = NULL;
	window_forget_delta(window);
}

/* Merge in the state of some more rows, of which "new_rows" have yet to be counted. */
void
window_add_state(OpenWindow *window, const Aggregation *aggregation, const bytea *state,
				 int64 new_rows, bool with_delta)
{
	Assert(!window_is(window, WINDOW_FINAL));
	if (window_is(window, WINDOW_FROZEN))
	{
		if (aggregation->query->processing_time)
			item_is_malformed();
		window_fall_behind(window, new_rows, 0);
		return;
	}

	window->new_rows += new_rows;
	window->rows += new_rows;
	window->flags |= WINDOW_CHANGED;
	window->state = aggregation_merge(aggregation, window->state, state);
	if (with_delta && window_is(window, WINDOW_IN_FEED))
		window->delta = aggregation_merge(aggregation, window->delta, state);
}

/*
 * While it is held, a window is only stored: no condition is tested, and nothing emitted.
 */
void
window_hold(OpenWindow *window, bool held)
{
	set_flag(window, WINDOW_HELD, held);
}

/*
 * Take all a step's updates and deletes, given the states of their new and their old
 * images.  Either may be NULL.  If the state cannot take them all, it takes none.
 */
void
window_revise(OpenWindow *window, const Aggregation *aggregation, const bytea *added,
			  const bytea *removed)
{
	Assert(!window_is(window, WINDOW_FINAL));
	if (window_is(window, WINDOW_FROZEN) ||
		(window_is(window, WINDOW_COARSE) && removed != NULL) ||
		state_count_doubtful(added) + state_count_doubtful(removed) > 0 ||
		!aggregation_subtract(aggregation, &window->state, added, removed))
	{
		window_fall_behind(window, state_count_rows(added), state_count_rows(removed));
		return;
	}

	window->new_rows += state_count_rows(added);
	window->rows += state_count_rows(added) - state_count_rows(removed);
	window->flags |= WINDOW_CHANGED | WINDOW_WHOLE;
	window_forget_delta(window);
	if (window->state == NULL)
		forget_state(window);
}

/* Note that some rows have come and gone, and that the state has not taken them. */
void
window_fall_behind(OpenWindow *window, int64 added, int64 removed)
{
	window_go_stale(window);
	window->new_rows += added;
	window->rows += added - removed;
	window->flags |= WINDOW_BEHIND;
}

/* The state is kept meanwhile, in case the source should prove to lack some rows. */
void
window_go_stale(OpenWindow *window)
{
	Assert(!window_is(window, WINDOW_FINAL));
	window->flags |= WINDOW_STALE | WINDOW_CHANGED;
}

/* Let a stale window keep the state that it has, and not be recomputed after all. */
void
window_keep_state(OpenWindow *window, bool purged)
{
	set_flag(window, WINDOW_STALE | WINDOW_BEHIND, false);
	window->flags |= purged ? WINDOW_PURGED : 0;
}

/*
 * Note that the state cannot be read.  It is lost for good if no source can give it back.
 */
void
window_lose_state(OpenWindow *window, bool for_good)
{
	forget_state(window);
	if (window_is(window, WINDOW_FINAL))
		return;
	window->flags |= WINDOW_FROZEN;
	if (!for_good)
		window_go_stale(window);
}

/* Count some more rows, whose state is lost.  "for_good" is as above. */
void
window_add_lost_rows(OpenWindow *window, int64 rows, bool for_good)
{
	window_lose_state(window, for_good);
	window->new_rows += rows;
	window->rows += rows;
}

/* Take a state that was recomputed from the source; NULL if that has no rows for it. */
void
window_replace_state(OpenWindow *window, bytea *state)
{
	/* Only a stale window has had its new rows counted. */
	if (!window_is(window, WINDOW_STALE))
		window->new_rows +=
			Max(state_count_rows(state) - state_count_rows(window->state), 0);
	forget_state(window);
	window->state = state;
	window->rows = state_count_rows(state);
	set_flag(window,
			 WINDOW_STALE | WINDOW_BEHIND | WINDOW_FROZEN | WINDOW_PURGED | WINDOW_COARSE,
			 false);
	window->flags |= WINDOW_CHANGED | WINDOW_WHOLE;
}

/* Values have moved between the state and the multisets; see values.c. */
void
window_set_values(OpenWindow *window, bytea *state, bytea *roots, int64 grove)
{
	window->state = state;
	window->roots = roots;
	window->grove = grove;
}

/* The rows since the last emission, as a window of their own that is never stored. */
OpenWindow
window_delta(const OpenWindow *window)
{
	return (OpenWindow){.key = window->key,
						.bounds = window->bounds,
						.state = window->delta,
						.roots = window->delta_roots,
						.grove = window->delta_grove};
}

void
window_set_delta(OpenWindow *window, const OpenWindow *delta)
{
	window->delta = delta->state;
	window->delta_roots = delta->roots;
	window->delta_grove = delta->grove;
}

/* Of two sessions that are to merge, it makes no difference which has which rows. */
void
window_swap_contents(OpenWindow *window, OpenWindow *other)
{
	OpenWindow first = *window;

	window_set_values(window, other->state, other->roots, other->grove);
	window_set_values(other, first.state, first.roots, first.grove);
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

/*
 * Take over the rows of another session.  That must be gone from the table and the store,
 * and have all its values in its state.
 */
void
window_absorb(OpenWindow *window, const OpenWindow *other, const Aggregation *aggregation)
{
	Assert(!window_is(other, WINDOW_SHOWN | WINDOW_FINAL) && other->stored == NULL);
	window->bounds = window_hull(window->bounds, other->bounds);
	window->waiting_since = Min(window->waiting_since, other->waiting_since);
	Assert(other->roots == NULL);
	window->new_rows += other->new_rows;
	window->rows = Max(window->rows + other->rows, ROWS_UNKNOWN);
	window->flags |= other->flags & (WINDOW_STALE | WINDOW_BEHIND | WINDOW_HELD |
									 WINDOW_PURGED | WINDOW_COARSE);
	window->flags |= WINDOW_CHANGED | WINDOW_WHOLE;
	if (window_is(window, WINDOW_FROZEN) || window_is(other, WINDOW_FROZEN))
		window_lose_state(window, aggregation->query->processing_time);
	else if (other->state != NULL)
		window_add_state(window, aggregation, other->state, 0, false);
}

/* End a session just after its last row. */
void
window_cut_short(OpenWindow *window, const WindowSpec *spec)
{
	window->bounds.end = window_extent(spec, window->bounds).end;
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
	if (!in_feed)
		set_flag(window, WINDOW_IN_PIECES, false);
	window->emissions = Max(window->emissions, sequence);
}

void
window_note_in_pieces(OpenWindow *window)
{
	window->flags |= WINDOW_IN_PIECES;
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
	window_forget_delta(window);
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
	set_flag(window, WINDOW_FROZEN | WINDOW_STALE | WINDOW_BEHIND | WINDOW_REOPENED,
			 false);
	forget_state(window);
}

/* In a repair, leave it to the clock to say whether the window is final. */
void
window_reopen(OpenWindow *window)
{
	if (window_is(window, WINDOW_FINAL) && window_is(window, WINDOW_SHOWN))
		window->flags |= WINDOW_REOPENED;
	set_flag(window, WINDOW_FINAL, false);
}
