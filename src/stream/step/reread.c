/*
 * reread.c
 *	  Folding the rows that the sources hold in some regions.
 *
 * The first load, every recompute and verify all read the sources through here.
 */
#include "postgres.h"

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

/* A scan may let in more than it is asked for, so each row is looked at again. */
static void
reread_source(const Input *input, Snapshot snapshot, Regions *regions,
			  const RereadWatcher *watcher, Fold *fold)
{
	Window hull = ranges_hull(&regions->rows);
	bool one_range = regions->nkeys == 0 && regions->rows.count == 1;
	Rejecter reject = watcher ? watcher->reject : NULL;
	Reader *scan =
		scan_open(input, snapshot, regions, reject != NULL && hull.end == DT_NOEND);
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
			wanted.count +=
				one_range
					? window_holds(hull, times[row])
					: regions_meet(regions, key, (Window){times[row], times[row] + 1});
		}
		if (watcher != NULL)
			watcher->watch(watcher->arg, input, &wanted, times);
		fold_add(fold, &wanted);
	}
	evaluator_destroy(evaluator);
	scan_close(scan);
}

/* The regions must not be empty.  "watcher" may be NULL. */
Fold *
reread_regions(const Sources *sources, Regions *regions, bool counts_only,
			   const RereadWatcher *watcher)
{
	Fold *fold = fold_create(sources->aggregation, sources->snapshot, counts_only);
	ListCell *cell;

	Assert(!regions_are_empty(regions) && !sources->aggregation->query->processing_time);
	foreach (cell, sources->inputs)
		reread_source(lfirst(cell), sources->snapshot, regions, watcher, fold);
	return fold;
}
