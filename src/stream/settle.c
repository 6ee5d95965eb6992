/*
 * settle.c
 *	  The life of a window: taking rows, being emitted, and turning final.
 *
 * Whatever changes a window, or finds it due, ends by calling window_settle().
 * That alone decides, from the options and the clock, what is emitted and what
 * the window waits for next.  Calling it again changes nothing.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/internal.h"

/* The key is not copied. */
OpenWindow *
window_create(const Stream *stream, Key key, Window bounds)
{
	OpenWindow *window = palloc(sizeof(OpenWindow));

	*window = (OpenWindow){.key = key, .window = bounds, .waiting_since = stream->now};
	return window;
}

/* Make a window that has a row in the table, but is not in windowing.state. */
OpenWindow *
window_reopen(Stream *stream, Key key, Window bounds, bool final)
{
	OpenWindow *window = window_create(stream, key, bounds);

	window->flags = WINDOW_SHOWN | (final ? WINDOW_FINAL : 0) |
					(final || stream->progress.clock >= bounds.end ? WINDOW_ON_TIME : 0);
	window->shown_as = bounds;
	feed_recall(stream, window);
	return window;
}

int64
window_count_rows(const bytea *state)
{
	int64 count = 0;

	if (state != NULL)
		memcpy(&count, VARDATA(state), sizeof(int64));
	return count;
}

/* Merge in the state of some more rows, or if that is NULL, go stale. */
void
window_take(Stream *stream, OpenWindow *window, bytea *state, int64 new_rows)
{
	window->new_rows += new_rows;
	window->flags |=
		WINDOW_CHANGED | (state && stream->query->combines ? 0 : WINDOW_STALE);
	if (window->flags & WINDOW_STALE)
		return;
	window->state = output_merge(stream, window->state, state);
	if (stream->options->changes == FEED_DISCARDING)
		window->delta = output_merge(stream, window->delta, state);
}

/* The window's row in the table, which becomes the one to update or delete. */
static const Row *
find_row(Stream *stream, const OpenWindow *window)
{
	Target *table = target_get(stream, PART_RESULT);
	Row identity;

	if (!(window->flags & WINDOW_SHOWN))
		return NULL;
	identity = output_create_row(stream);
	output_identify(stream, window->key, window->shown_as, identity);
	target_seek(table, identity);
	return target_next(table);
}

static void
withdraw(Stream *stream, OpenWindow *window)
{
	const Row *old = find_row(stream, window);

	feed_retract(stream, window, old);
	if (old != NULL)
		target_delete(target_get(stream, PART_RESULT));
	window->flags &= ~WINDOW_SHOWN;
}

/* Merge two sessions.  The one that has been emitted more keeps its identity. */
void
window_absorb(Stream *stream, OpenWindow *window, OpenWindow *other)
{
	if (other->emissions > window->emissions ||
		(other->emissions == window->emissions && window->stored == NULL))
	{
		OpenWindow lesser = *window;

		*window = *other;
		*other = lesser;
		window->key = lesser.key;
	}
	withdraw(stream, other);
	store_delete(stream, other);

	window->window = (Window){Min(window->window.start, other->window.start),
							  Max(window->window.end, other->window.end)};
	window->flags |= other->flags & WINDOW_SHRUNK;
	window->waiting_since = Min(window->waiting_since, other->waiting_since);
	if (other->state != NULL || (other->flags & WINDOW_STALE))
		window_take(stream, window, other->flags & WINDOW_STALE ? NULL : other->state,
					other->new_rows);
}

/* The type of emission that is called for, or NULL for none. */
static const char *
emission_type(const Stream *stream, const OpenWindow *window, bool has_news)
{
	if (stream->progress.clock < window->window.end)
		return has_news ? "early" : NULL;
	if (!(window->flags & WINDOW_ON_TIME))
		return "on_time";
	return has_news ? "late" : NULL;
}

/* Bring the table and the feed up to date with a window. */
static void
emit(Stream *stream, OpenWindow *window, bool final, bool fired)
{
	int is_final = list_length(stream->query->outputs);
	bool to_feed = stream->options->changes != FEED_NONE && !(stream->loading && final);
	bool frozen = window->flags & WINDOW_FROZEN;
	Row row = output_create_row(stream);
	const Row *old;
	const char *type;
	bool was_final;
	bool differs;

	window->flags &= ~WINDOW_CHANGED;
	if (!frozen && !output_compute(stream, window, window->state, row))
	{
		withdraw(stream, window);
		return;
	}
	old = find_row(stream, window);
	if (frozen && old == NULL)
		return;
	if (frozen)
	{
		memcpy(row.values, old->values, is_final * sizeof(Datum));
		memcpy(row.nulls, old->nulls, is_final * sizeof(bool));
	}
	row.values[is_final] = BoolGetDatum(final);

	was_final = old != NULL && DatumGetBool(old->values[is_final]);
	differs = old == NULL || !output_equal(stream, old, &row) || (was_final && !final);
	type =
		emission_type(stream, window,
					  differs || fired || window->delta != NULL ||
						  (to_feed && !was_final && !(window->flags & WINDOW_IN_FEED)));
	if (to_feed && type != NULL)
		feed_emit(stream, window, old, row, type);
	else if (to_feed && final && !was_final)
		feed_close(stream, window, row);
	else if (!to_feed)
		window->flags &= ~WINDOW_IN_FEED;

	if (old == NULL)
		target_insert(target_get(stream, PART_RESULT), row);
	else if (differs || final != was_final)
		target_update(target_get(stream, PART_RESULT), row);

	if (type != NULL || final != was_final)
	{
		window->emissions++;
		window->new_rows = 0;
		window->waiting_since = stream->now;
	}
	window->flags = (window->flags & ~WINDOW_WHOLE) | WINDOW_SHOWN |
					(stream->progress.clock >= window->window.end ? WINDOW_ON_TIME : 0);
	window->shown_as = window->window;
	window->delta = NULL;
}

/* Which of the conditions, if any, holds for a window that is not final. */
Firing
window_test(Stream *stream, const OpenWindow *window)
{
	if (!stream->options->values[OPTION_CLOSE_WHEN].isnull &&
		output_test(stream, PART_CLOSE_WHEN, window))
		return FIRE_AND_CLOSE;
	if (window->new_rows > 0 && stream->progress.clock < window->window.end &&
		output_test(stream, PART_EARLY, window))
		return FIRE;
	return HOLD;
}

void
window_fire(Stream *stream, OpenWindow *window, Firing firing)
{
	emit(stream, window, firing == FIRE_AND_CLOSE, firing == FIRE);
	if (firing == FIRE_AND_CLOSE)
	{
		window->flags |= WINDOW_FINAL;
		stream->progress.closed_until =
			Max(stream->progress.closed_until, window->window.end);
	}
}

/* Do the options want the table to show the window's present value? */
static bool
is_showing(const Stream *stream, const OpenWindow *window)
{
	return stream->options->emit == EMIT_CONTINUOUS ||
		   (stream->options->emit == EMIT_ON_TIME &&
			stream->progress.clock >= window->window.end);
}

static bool
cares_for_end(const Stream *stream)
{
	return stream->options->emit == EMIT_ON_TIME ||
		   (stream->options->emit == EMIT_CONTINUOUS &&
			stream->options->changes != FEED_NONE);
}

static void
settle_open(Stream *stream, OpenWindow *window)
{
	bool has_feed = stream->options->changes != FEED_NONE;
	bool past_end = stream->progress.clock >= window->window.end;
	bool left_out = window->window.start < stream->options->since;
	Firing firing = stream_has_conditions(stream) && window->state != NULL && !left_out
						? window_test(stream, window)
						: HOLD;

	if (firing != HOLD)
		window_fire(stream, window, firing);
	else if (!left_out && is_showing(stream, window))
	{
		if ((window->flags & WINDOW_CHANGED) ||
			(past_end && cares_for_end(stream) && !(window->flags & WINDOW_ON_TIME)) ||
			!(window->flags & WINDOW_SHOWN) ||
			(has_feed && !(window->flags & WINDOW_IN_FEED)))
			emit(stream, window, false, false);
	}
	else if (left_out || window->state == NULL ||
			 stream->options->values[OPTION_EARLY].isnull)
		withdraw(stream, window);
}

static void
wait_for(Stream *stream, OpenWindow *window, Phase phase, Timestamp due)
{
	window->phase = phase;
	window->due = due;
	store_write(stream, window);
}

static void
wait_until_due(Stream *stream, OpenWindow *window)
{
	stream->waiting |=
		window->new_rows > 0 || !stream->options->values[OPTION_CLOSE_WHEN].isnull;
	if (cares_for_end(stream) && stream->progress.clock < window->window.end)
		wait_for(stream, window, PHASE_CLOCK, window->window.end);
	else
		wait_for(stream, window, PHASE_HORIZON,
				 window_limit(stream->spec->kind, window->window.end));
}

/*
 * A final window is kept while the horizon alone would let in a row for it: if it
 * was closed early, or for a session, for one more gap.
 */
static void
keep_while_needed(Stream *stream, OpenWindow *window)
{
	const WindowSpec *spec = stream->spec;
	Timestamp until = time_add(window_limit(spec->kind, window->window.end),
							   spec->kind->merges ? spec->size.usecs : 0);

	window->flags = (window->flags & ~(WINDOW_FROZEN | WINDOW_STALE)) | WINDOW_FINAL;
	window->state = window->delta = NULL;
	if (stream->progress.horizon < until)
	{
		wait_for(stream, window, PHASE_HORIZON, until);
		return;
	}
	store_delete(stream, window);
	stream->let_go = true;
}

/* The window must not be used afterwards. */
void
window_settle(Stream *stream, OpenWindow *window)
{
	bool was_final = window->flags & WINDOW_FINAL;
	bool final =
		was_final || stream_is_final(stream, window->window, stream->progress.horizon);

	/* A session's end can move back ahead of the clock. */
	if (!final && stream->progress.clock < window->window.end)
		window->flags &= ~WINDOW_ON_TIME;

	if (window->flags & WINDOW_STALE)
	{
		/* A session that has lost rows may have split, and a part of it be final. */
		if (final || is_showing(stream, window) || stream_has_conditions(stream) ||
			(window->flags & WINDOW_SHOWN) ||
			(stream->spec->kind->merges && (window->flags & WINDOW_SHRUNK)))
			wait_for(stream, window, PHASE_RECOMPUTE, 0);
		else
			wait_until_due(stream, window);
		return;
	}

	if (final && (!was_final || (window->flags & WINDOW_CHANGED)))
		emit(stream, window, true, false);
	else if (!final && !stream->holding_back)
		settle_open(stream, window);

	/* An emptied window may fill again, and must then go on counting its emissions. */
	if (window->state == NULL && !(window->flags & (WINDOW_FINAL | WINDOW_FROZEN)) &&
		(window->emissions == 0 || stream->spec->kind->merges))
		store_delete(stream, window);
	else if (final || (window->flags & WINDOW_FINAL))
		keep_while_needed(stream, window);
	else
		wait_until_due(stream, window);
}

static void
settle_each(Stream *stream, StoreScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		window_settle(stream, window);
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/* Settle the stored windows that the clock has made due, or all of them. */
void
settle_due(Stream *stream, bool all)
{
	if (all)
	{
		settle_each(stream, store_scan_all(stream, true));
		return;
	}
	settle_each(stream, store_scan_due(stream, PHASE_HORIZON, stream->progress.horizon));
	if (cares_for_end(stream))
		settle_each(stream, store_scan_due(stream, PHASE_CLOCK, stream->progress.clock));
}
