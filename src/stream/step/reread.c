/*
 * reread.c
 *	  Folding the rows that the sources hold in some regions.
 *
 * The first load, every recompute and verify all read the sources through here.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/input/scan.h"
#include "stream/step/reread.h"

/* "rule" and "arrival" are as for input_create(). */
Sources
sources_create(const Aggregation *aggregation, Oid rule, Snapshot snapshot,
			   TimestampTz arrival)
{
	Sources sources = {aggregation, NIL, snapshot};
	ListCell *cell;

	foreach (cell, aggregation->query->sources)
		sources.inputs = lappend(sources.inputs,
								 input_create(aggregation, lfirst(cell), rule, arrival));
	return sources;
}

static bool
is_wanted(const Sources *sources, Regions *regions, Key key, Timestamp time)
{
	return regions_meet(regions, key, (Window){time, time + 1}) &&
		   selector_has_key(sources->only, key) &&
		   (regions->leaves_out == NULL ||
			!regions->leaves_out(regions->leaves_out_arg, key, time));
}

/* A scan may let in more than it is asked for.  "fold" may be NULL. */
static void
reread_source(const Sources *sources, const Input *input, Regions *regions,
			  const RereadWatcher *watcher, Fold *fold)
{
	Window hull = ranges_hull(&regions->rows);
	bool one_range = regions->nkeys == 0 && regions->rows.count == 1 &&
					 regions->leaves_out == NULL && sources->only == NULL;
	Rejecter reject = watcher ? watcher->reject : NULL;
	Snapshot snapshot = sources->snapshot;
	Reader *scan = sources->from_recent
					   ? recent_read(sources->recent, regions)
					   : scan_open(input, snapshot, regions, sources->only,
								   reject != NULL && hull.end == DT_NOEND);
	Evaluator *evaluator = evaluator_create(input, snapshot, scan, BLAME_ROW, reject,
											watcher ? watcher->arg : NULL);
	Key key = key_create(input->aggregation->grouping);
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
				input_key(input, batch, row, key);
			rows[wanted.count] = row;
			wanted.count += one_range ? window_holds(hull, times[row])
									  : is_wanted(sources, regions, key, times[row]);
		}
		if (watcher != NULL)
			watcher->watch(watcher->arg, input, &wanted, times);
		if (fold != NULL)
			fold_add(fold, &wanted);
	}
	evaluator_destroy(evaluator);
	if (!sources->from_recent)
		scan_close(scan);
}

/* The regions must not be empty.  "watcher" may be NULL. */
Fold *
reread_regions(const Sources *sources, Regions *regions, bool counts_only,
			   const RereadWatcher *watcher)
{
	Fold *fold = fold_create(sources->aggregation, counts_only);
	ListCell *cell;

	Assert(!regions_are_empty(regions) && !sources->aggregation->query->processing_time);
	foreach (cell, sources->inputs)
		reread_source(sources, lfirst(cell), regions, watcher, fold);
	return fold;
}

typedef struct Copying
{
	Recent *recent;
	Purges *keeping;
	const Clock *clock;
	bool is_first; /* copy, which the step itself has no use for? */
	Key key;	   /* scratch */
} Copying;

static void
copy_batch(void *arg, const Input *input, const Batch *batch, const Timestamp *times)
{
	const Copying *copying = arg;

	for (int i = 0; i < batch->count; i++)
	{
		Timestamp time = times[batch->rows[i]];
		KeyClock own;

		input_key(input, batch, batch->rows[i], copying->key);
		own = clock_of_key(copying->clock, copying->key);
		if (time <
			clock_recent_from(copying->clock, copying->is_first
												  ? own.horizon
												  : Min(own.horizon, own.prior_horizon)))
			continue;
		if (copying->keeping == NULL ||
			!purges_are_marked(copying->keeping, MARK_LOST, NULL,
							   (Window){time, time + 1}))
			recent_take(copying->recent, batch, batch->rows[i], time);
	}
}

/*
 * Make the recent rows match the source at some times.  "keeping" is as for
 * recent_clear().
 */
void
reread_into_recent(const Sources *sources, const Clock *clock, Window times,
				   Purges *keeping, bool is_first)
{
	Regions *regions = regions_create(sources->aggregation->grouping);
	MemoryContext caller = MemoryContextSwitchTo(regions->memory);
	Sources real = *sources;

	real.from_recent = false;
	regions_add(regions, NULL, times, times);
	recent_clear(sources->recent, times, sources->only, keeping);
	reread_source(
		&real, linitial(real.inputs), regions,
		&(RereadWatcher){copy_batch, NULL,
						 &(Copying){sources->recent, keeping, clock, is_first,
									key_create(sources->aggregation->grouping)}},
		NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(regions->memory);
}
