/*
 * feed.c
 *	  Writing emissions to <name>_changes.
 *
 * Steps of one stream never overlap, so emission_id rises in commit order.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/snapmgr.h"

#include "stream/internal.h"

typedef struct Emission
{
	ItemPointerData place;
	int64 id;
	int64 sequence;
	int weight;
} Emission;

typedef struct Part
{
	Stream *stream;
	const OpenWindow *window;
	Row row;
} Part;

static int
count_columns(const Stream *stream)
{
	return list_length(stream->query->outputs);
}

static void
append(Stream *stream, const Row *values, bool final, int64 sequence, const char *type,
	   int weight)
{
	int ncolumns = count_columns(stream);
	Row row = output_create_row(stream);
	Datum *emission = row.values + ncolumns + 1;

	memcpy(row.values, values->values, ncolumns * sizeof(Datum));
	memcpy(row.nulls, values->nulls, ncolumns * sizeof(bool));
	row.values[ncolumns] = BoolGetDatum(final);
	emission[FEED_ID] = Int64GetDatum(++stream->progress.last_emission_id);
	emission[FEED_TIME] = TimestampTzGetDatum(stream->now);
	emission[FEED_SEQUENCE] = Int64GetDatum(sequence);
	emission[FEED_TYPE] = CStringGetTextDatum(type);
	emission[FEED_WEIGHT] = Int32GetDatum(weight);
	target_insert(target_get(stream, PART_FEED), row);
}

static int
compare_ids(const ListCell *a, const ListCell *b)
{
	int64 x = ((Emission *) lfirst(a))->id;
	int64 y = ((Emission *) lfirst(b))->id;

	return (x > y) - (x < y);
}

/* What the feed holds of a window as it is shown, oldest first, without the values. */
static List *
read_history(Stream *stream, const OpenWindow *window)
{
	Target *feed = target_get(stream, PART_FEED);
	Row identity = output_create_row(stream);
	List *history = NIL;
	const Row *row;

	output_identify(stream, window->key, window->shown_as, identity);
	target_seek(feed, identity);
	while ((row = target_next(feed)) != NULL)
	{
		const Datum *columns = row->values + count_columns(stream) + 1;
		Emission *emission = palloc(sizeof(Emission));

		*emission = (Emission){target_place(feed), DatumGetInt64(columns[FEED_ID]),
							   DatumGetInt64(columns[FEED_SEQUENCE]),
							   DatumGetInt32(columns[FEED_WEIGHT])};
		history = lappend(history, emission);
	}
	list_sort(history, compare_ids);
	return history;
}

/* The emissions of weight 1 since the last retraction. */
static List *
read_standing(Stream *stream, const OpenWindow *window)
{
	List *standing = NIL;
	ListCell *cell;

	foreach (cell, read_history(stream, window))
	{
		Emission *emission = lfirst(cell);

		if (emission->weight != 0)
			standing = emission->weight > 0 ? lappend(standing, emission) : NIL;
	}
	return standing;
}

static const Row *
values_of(Stream *stream, Emission *emission)
{
	return target_fetch(target_get(stream, PART_FEED), &emission->place, SnapshotSelf);
}

/* Withdraw what stands of a window.  "old" is its row in the table, if any. */
void
feed_retract(Stream *stream, OpenWindow *window, const Row *old)
{
	List *standing;
	ListCell *cell;

	if (!(window->flags & WINDOW_IN_FEED) || stream->options->changes == FEED_NONE)
		return;
	window->flags &= ~WINDOW_IN_FEED;

	/* A final window's last emission may be a "closed", which is not the one to name. */
	if (old != NULL && stream->options->changes != FEED_DISCARDING &&
		!DatumGetBool(old->values[count_columns(stream)]))
	{
		append(stream, old, false, window->emissions, "retraction", -1);
		return;
	}

	standing = read_standing(stream, window);
	if (stream->options->changes != FEED_DISCARDING && standing != NIL)
		standing = list_make1(llast(standing));
	foreach (cell, standing)
	{
		Emission *emission = lfirst(cell);

		old = values_of(stream, emission);
		if (old != NULL)
			append(stream, old, false, emission->sequence, "retraction", -1);
	}
}

static void
compute_part(void *arg)
{
	Part *part = arg;

	output_compute(part->stream, part->window, part->window->delta, part->row);
}

/* The row for just the rows since the last emission. */
static Row
discarding_row(Stream *stream, const OpenWindow *window)
{
	Part part = {stream, window, output_create_row(stream)};

	/* HAVING may be all that keeps an expression from dividing by zero. */
	if (guard_call(compute_part, &part, false) != NULL)
	{
		output_close(stream);
		memset(part.row.nulls, true, count_columns(stream));
		output_identify(stream, window->key, window->window, part.row);
	}
	return part.row;
}

/* Emit a window's new row, which has is_final set, in place of its old one, if any. */
void
feed_emit(Stream *stream, OpenWindow *window, const Row *old, Row row, const char *type)
{
	FeedMode mode = stream->options->changes;
	bool final = DatumGetBool(row.values[count_columns(stream)]);

	/* The delta also falls short if some rows came before the mode was set. */
	bool whole = (window->flags & WINDOW_WHOLE) ||
				 window_count_rows(window->delta) != window->new_rows;

	if (mode == FEED_RETRACTING || !window_equal(window->window, window->shown_as) ||
		(mode == FEED_DISCARDING && whole))
		feed_retract(stream, window, old);
	if (mode == FEED_DISCARDING && (window->flags & WINDOW_IN_FEED))
		row = discarding_row(stream, window);

	append(stream, &row, final, window->emissions + 1, type, 1);
	window->flags |= WINDOW_IN_FEED;
}

/* Say that a window has turned final with nothing new. */
void
feed_close(Stream *stream, OpenWindow *window, Row row)
{
	List *standing =
		stream->options->changes == FEED_DISCARDING ? read_standing(stream, window) : NIL;
	const Row *last = standing ? values_of(stream, llast(standing)) : NULL;

	append(stream, last ? last : &row, true, window->emissions + 1, "closed", 0);
}

/* Find out from the feed what a window's row in windowing.state would have told us. */
void
feed_recall(Stream *stream, OpenWindow *window)
{
	ListCell *cell;

	if (stream->options->changes == FEED_NONE)
		return;
	foreach (cell, read_history(stream, window))
	{
		Emission *emission = lfirst(cell);

		window->emissions = Max(window->emissions, emission->sequence);
		window->flags = emission->weight < 0 ? window->flags & ~WINDOW_IN_FEED
											 : window->flags | WINDOW_IN_FEED;
	}
}
