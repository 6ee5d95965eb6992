/*
 * lookups.c
 *	  Finding the windows that a removed row may be in, if its lookups have changed since.
 *
 * An old image is joined to the lookup tables as they are now, and the key that this
 * gives is recomputed.  The row may have had another when it came.  Under GROUP BY
 * customer, plan it can only have been one of the same customer's, so those are
 * recomputed too.  If no part of the key is a column of the source, we know nothing, and
 * leave the other keys alone.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/capture/drain.h"
#include "stream/input/evaluate.h"
#include "stream/step/lookups.h"

typedef struct Doubts
{
	const Grouping *grouping;
	int *columns; /* for each of the key's, that of an image, or -1 */
	Evaluator *evaluator;
	bool has_time;	  /* that an image tells? */
	Key key;		  /* with NULL in the other columns */
	Regions *removed; /* of such keys */
} Doubts;

/* Returns false if the source's columns tell nothing of the key. */
static bool
find_own_columns(Doubts *doubts, const Input *input)
{
	List *keys = input->aggregation->query->windowed.keys;
	bool any = keys == NIL;

	doubts->columns = palloc(doubts->grouping->ncolumns * sizeof(int));
	for (int i = 0; i < doubts->grouping->ncolumns; i++)
	{
		Var *column = i < list_length(keys)
						  ? (Var *) source_translate(input->source, list_nth(keys, i))
						  : NULL;

		doubts->columns[i] = column != NULL && IsA(column, Var) &&
									 (Index) column->varno == input->source->index
								 ? layout_find_column(input->layout, column->varattno)
								 : -1;
		any |= doubts->columns[i] >= 0;
	}
	return any;
}

static void
note_removed(void *arg, const Batch *images, bool unknown)
{
	Doubts *doubts = arg;

	for (int i = 0; i < images->count; i++)
	{
		Image image = {images->columns, images->rows[i]};
		NullableDatum time;
		Window times = ALL_TIME;

		if (!image_is_removed(image))
			continue;
		for (int k = 0; k < doubts->grouping->ncolumns; k++)
		{
			const Column *column =
				doubts->columns[k] >= 0 ? images->columns[doubts->columns[k]] : NULL;

			doubts->key.values[k] = column ? column->values[image.row] : (Datum) 0;
			doubts->key.nulls[k] = column == NULL || column->nulls[image.row];
		}
		time = evaluator_time(doubts->evaluator, image);
		if (!time.isnull)
			times = (Window){DatumGetTimestamp(time.value),
							 time_add(DatumGetTimestamp(time.value), 1)};
		if (!time.isnull || !doubts->has_time)
			regions_add(doubts->removed, &doubts->key, times, times);
	}
}

static void
make_stale(Doubts *doubts, Settler *settler)
{
	StoreScan *scan = store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		for (int k = 0; k < doubts->grouping->ncolumns; k++)
		{
			doubts->key.values[k] = window->key.values[k];
			doubts->key.nulls[k] = doubts->columns[k] < 0 || window->key.nulls[k];
		}
		if (window_is(window, WINDOW_FINAL) ||
			!regions_meet(doubts->removed, doubts->key,
						  window_extent(&settler->query->spec, window->bounds)))
			continue;
		window_fall_behind(window, 0, 0);
		window_settle(settler, window);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/* Call before any of the step's rows have reached their windows. */
void
lookups_doubt_windows(const Bookkeeping *books, const Progress *progress,
					  Settler *settler, const Input *input, Snapshot snapshot)
{
	Doubts doubts = {input->aggregation->grouping,
					 .has_time = input->source->time != NULL};

	if (!find_own_columns(&doubts, input))
		return;
	doubts.evaluator =
		evaluator_create(input, snapshot, NULL, BLAME_ROW_PERHAPS, NULL, NULL);
	doubts.key = key_create(doubts.grouping);
	doubts.removed = regions_create(doubts.grouping);
	doubts.removed->may_widen = true;
	drain_peek(books, progress, snapshot, input->layout, note_removed, &doubts);
	if (!regions_are_empty(doubts.removed))
	{
		(void) pending_flush(settler->pending, NULL);
		make_stale(&doubts, settler);
	}
	MemoryContextDelete(doubts.removed->memory);
	evaluator_destroy(doubts.evaluator);
}
