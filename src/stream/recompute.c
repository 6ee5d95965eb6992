/*
 * recompute.c
 *	  Making the windows of some regions match the source.
 *
 * This one routine serves the first load, updates and deletes, aggregates that do
 * not combine, sliding windows, restores and repairs.  It reads the source with
 * the snapshot that drained the queue, so it sees exactly the changes taken in.
 *
 * No late row can creep into an open window this way.  On a grid, no row is late
 * for a window that is still open.  A session is read only from its own first row
 * to its last, and any row between those was taken.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/internal.h"

typedef struct Applier
{
	Stream *stream;
	Scope scope;
} Applier;

/* Fold the source's rows in some regions.  "watch" and "reject" may be NULL. */
Fold *
recompute_scan(Stream *stream, Regions *regions, bool counts_only, BatchWatcher watch,
			   Rejecter reject, void *arg)
{
	Window hull = ranges_hull(&regions->rows);
	bool one_range = regions->nkeys == 0 && regions->rows.count == 1;
	Fold *fold = fold_create(stream, counts_only);
	Reader *source = source_open(stream, regions, reject != NULL && hull.end == DT_NOEND);
	Evaluator *evaluator = evaluator_create(stream, source, reject, arg);
	Key key = key_create(stream->pipeline.grouping);
	const Timestamp *times;
	const Batch *batch;

	while ((batch = evaluator_read(evaluator, &times)) != NULL)
	{
		RowNumber rows[BATCH_ROWS];
		Batch wanted = {batch->ncolumns, batch->columns, 0, rows};

		for (int i = 0; i < batch->count; i++)
		{
			RowNumber row = batch->rows[i];

			if (!one_range)
				pipeline_key(stream, batch, row, key);
			rows[wanted.count] = row;
			wanted.count +=
				one_range
					? window_holds(hull, times[row])
					: regions_meet(regions, key, (Window){times[row], times[row] + 1});
		}
		if (watch != NULL)
			watch(arg, &wanted, times);
		fold_add(fold, &wanted);
	}
	evaluator_destroy(evaluator);
	source_close(source);
	return fold;
}

/* The window to replace, or NULL if it is not in scope. */
static OpenWindow *
window_in_scope(const Applier *applier, Fold *computed, StoredWindow *stored)
{
	Stream *stream = applier->stream;
	bool merges = stream->spec->kind->merges;
	OpenWindow *window;

	if (stored == NULL)
	{
		if (!merges && (applier->scope == SCOPE_STALE ||
						computed->window.start < stream->options->since ||
						(applier->scope == SCOPE_OPEN &&
						 stream_is_final(stream, computed->window, stream->old_horizon))))
			return NULL;
		return window_create(stream, computed->key, computed->window);
	}
	window = stored->in_state ? store_fetch(stream, &stored->place)
							  : window_reopen(stream, stored->key, stored->window, true);
	if (applier->scope == SCOPE_STALE && !merges && !(window->flags & WINDOW_STALE))
		return NULL;
	return applier->scope == SCOPE_ALL || !(window->flags & WINDOW_FINAL) ? window : NULL;
}

static void
apply_pair(void *arg, Fold *computed, StoredWindow *stored)
{
	Stream *stream = ((Applier *) arg)->stream;
	OpenWindow *window = window_in_scope(arg, computed, stored);
	bytea *state;

	if (window == NULL)
		return;

	/* Only a stale window has had its new rows counted. */
	state = computed ? fold_state(computed) : NULL;
	if (!(window->flags & WINDOW_STALE))
		window->new_rows +=
			Max(window_count_rows(state) - window_count_rows(window->state), 0);
	if (computed != NULL)
	{
		window->key = computed->key;
		window->window = computed->window;
	}
	window->state = state;
	window->delta = NULL;
	window->flags =
		(window->flags & ~(WINDOW_STALE | WINDOW_SHRUNK)) | WINDOW_CHANGED | WINDOW_WHOLE;

	/* A repair can join a final session to an open one, or leave none to remember. */
	if (stream->spec->kind->merges)
		window->flags &= ~WINDOW_FINAL;
	window_settle(stream, window);
}

/* Store a fold of some regions, and destroy it.  Returns as pair_windows() does. */
Timestamp
recompute_apply(Stream *stream, Regions *regions, Scope scope, Fold *fold)
{
	/* A window that has just left the state must not be taken for a new one. */
	bool with_final = scope == SCOPE_ALL || (scope == SCOPE_OPEN && stream->let_go);
	Timestamp unfinished =
		pair_windows(stream, regions, FROM_STATE | (with_final ? FROM_FINAL_ROWS : 0),
					 fold, apply_pair, &(Applier){stream, scope});

	fold_destroy(fold);
	return unfinished;
}

/* Scan and apply.  The regions are freed. */
void
recompute_regions(Stream *stream, Regions *regions, Scope scope)
{
	MemoryContext caller = MemoryContextSwitchTo(regions->memory);

	if (!regions_are_empty(regions))
		recompute_apply(stream, regions, scope,
						recompute_scan(stream, regions, false, NULL, NULL, NULL));
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(regions->memory);
}

/* Add a scan's next window that is not final.  Returns false at its end. */
static bool
add_stored_window(Stream *stream, Regions *regions, StoreScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	OpenWindow *window = store_next(scan);

	if (window != NULL && !(window->flags & WINDOW_FINAL))
	{
		Window extent = window_extent(stream->spec, window->window);

		regions_add(regions, &window->key, extent, extent);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(stream->window_memory);
	return window != NULL;
}

/* Recompute the stale windows that are due.  Very many sessions take several rounds. */
void
recompute_stale(Stream *stream)
{
	StoreScan *scan = store_scan_due(stream, PHASE_RECOMPUTE, DT_NOEND);
	bool more;

	do
	{
		Regions *regions = regions_create(stream);

		regions->loose = !stream->spec->kind->merges;
		do
			more = add_stored_window(stream, regions, scan);
		while (more && (regions->loose || !regions_are_full(regions)));
		recompute_regions(stream, regions, SCOPE_STALE);
	} while (more);
	store_end_scan(scan);
}

/* Recompute the open windows that the intake could not pin down. */
void
recompute_dirty(Stream *stream)
{
	Regions *regions = stream->dirty;

	/* Behind the horizon, only the open sessions themselves tell which rows count. */
	if (stream->spec->kind->merges && !regions_are_empty(regions))
	{
		StoreScan *scan = store_scan_all(stream, true);

		regions = regions_create(stream);
		regions_add_times(regions, NULL, (Window){stream->old_horizon, DT_NOEND});
		while (add_stored_window(stream, regions, scan))
			continue;
		store_end_scan(scan);
	}
	recompute_regions(stream, regions, SCOPE_OPEN);
	stream->dirty = NULL;
}
