/*
 * adopt.c
 *	  Taking over open windows that were stored elsewhere, or in another shape.
 *
 * Their bounds, counters and keys carry over.  Their states may not, after a restore,
 * an upgrade or DDL (see shape.c), and are then recomputed from the source.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog.h"
#include "stream/internal.h"

typedef struct Adoptee
{
	Stream *stream;
	OpenWindow *window;
	bool by_text;
} Adoptee;

static bool
same(const char *stored, const char *current)
{
	return stored != NULL && strcmp(stored, current) == 0;
}

/* Kernels' states have no OIDs in them, and a form that is ours to keep. */
static bool
states_are_portable(const Stream *stream)
{
	const Aggregates *aggregates = stream->pipeline.aggregates;

	return stream->query->processing_time && aggregates != NULL &&
		   aggregates->size == aggregates->flat_size;
}

/*
 * On processing time there is nothing to recompute from.  The window turns final as it
 * stands, and the clock moves past it.
 */
static void
lose_state(Stream *stream, OpenWindow *window)
{
	const Grouping *grouping = stream->pipeline.grouping;
	Progress *progress = &stream->progress;

	/* The carried columns may be as unreadable as the state, and come back with it. */
	memset(window->key.nulls + grouping->ncompared, true,
		   grouping->ncolumns - grouping->ncompared);
	window->state = window->delta = NULL;
	if (window->flags & WINDOW_FINAL)
		return;

	window->flags |= stream->query->processing_time ? WINDOW_FROZEN : WINDOW_STALE;
	if (stream->query->processing_time)
	{
		progress->horizon =
			Max(progress->horizon, window_limit(stream->spec->kind, window->window.end));
		progress->clock = Max(progress->clock, progress->horizon);
	}
}

static void
read_key(void *arg)
{
	Adoptee *adoptee = arg;

	store_read_key(adoptee->stream, adoptee->window, adoptee->by_text);
}

/* Rewrite each window.  Returns false if some had to be dropped. */
static bool
adopt_each(Stream *stream, bool by_text, bool keep_states)
{
	StoreScan *scan = store_scan_all(stream, false);
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	Adoptee adoptee = {stream, NULL, by_text};
	bool all = true;

	while ((adoptee.window = store_next(scan)) != NULL)
	{
		/* A dump's text is outdated if a key's type changed after the last step. */
		if (guard_call(read_key, &adoptee, false) != NULL)
		{
			store_delete(stream, adoptee.window);
			all = false;
		}
		else
		{
			if (!keep_states)
				lose_state(stream, adoptee.window);
			store_rewrite(stream, adoptee.window);
		}
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return all;
}

/* Make a window again for each open row of the table that has none. */
static void
adopt_orphans(Stream *stream)
{
	Target *table = target_get(stream, PART_RESULT);
	Key key = key_create(stream->pipeline.grouping);
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	const Row *row;

	target_seek_range(table, ALL_TIME, SnapshotSelf);
	while ((row = target_next(table)) != NULL)
	{
		Window bounds = output_window(stream, row);

		output_key(stream, row, key);
		if (!DatumGetBool(row->values[list_length(stream->query->outputs)]) &&
			!store_has_row(stream, key, bounds))
		{
			OpenWindow *window = window_reopen(stream, key, bounds, false);

			lose_state(stream, window);
			window->phase = PHASE_RECOMPUTE;
			store_write(stream, window);
		}
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
}

/* Make sure that all the stream has stored can be read as it now is. */
void
adopt_windows(Stream *stream)
{
	Progress *progress = &stream->progress;
	Shape stored = progress->shape;
	Shape shape = shape_describe(stream);
	bool at_home = progress->home == catalog_home(stream->relid);
	bool keys_readable = at_home && same(stored.keys, shape.keys);
	bool keep_states = same(stored.states, shape.states) &&
					   (keys_readable || states_are_portable(stream));

	if (keys_readable && keep_states && same(stored.spelling, shape.spelling))
		return;
	parts_link(stream->definition, stream->query);
	progress->home = catalog_home(stream->relid);
	progress->shape = shape;
	if (at_home && stored.keys == NULL)
		return;

	if (!adopt_each(stream, !keys_readable, keep_states))
	{
		targets_begin(stream);
		adopt_orphans(stream);
		targets_end(stream);
		progress->resettle = true;
	}
	progress->rebuild |= !keep_states;
}
