/*
 * load.c
 *	  The first load: taking in the rows that were there before the stream.
 *
 * It goes a slice of time at a step, earliest first.  A slice stores the windows that lie
 * wholly before its end; the next one goes back far enough to make the others.
 *
 * Writers carry on meanwhile.  Each step discards the queue, since later slices will find
 * those changes in the source, but notes any at times that have been read.  The last step
 * repairs those times.  So the outcome is as if the source had been read at once with the
 * last step's snapshot, and no row is late.
 */
#include "postgres.h"

#include "stream/capture/drain.h"
#include "stream/input/scan.h"
#include "stream/step/follow.h"
#include "stream/step/load.h"
#include "stream/step/recompute.h"

/* Without an index each slice reads the whole source, so there cannot be many. */
#define MAX_SLICES 64
#define SAMPLE_ROWS 100000.0

int load_batch_rows = 1000000;

typedef struct Load
{
	Progress *progress;
	const Sources *sources;
	Settler *settler;
	LateWriter *late;
	Evaluator *evaluator; /* of the queue, while that is being discarded */
	Window fresh;		  /* the times that no slice has read before this one */
	int64 rows_in;		  /* times the number of grouping sets */
} Load;

static void
note_change(Progress *progress, Window times)
{
	times.end = Min(times.end, progress->load_done);
	if (times.start < times.end)
		progress->load_changed = window_hull(progress->load_changed, times);
}

static void
note_changed_rows(void *arg, const Batch *images, bool unknown)
{
	Load *load = arg;
	const Settler *settler = load->settler;

	if (unknown)
		note_change(load->progress, ALL_TIME);
	for (int i = 0; i < images->count; i++)
	{
		NullableDatum time =
			evaluator_time(load->evaluator, (Image){images->columns, images->rows[i]});

		if (!time.isnull && IS_VALID_TIMESTAMP(DatumGetTimestamp(time.value)))
			note_change(load->progress,
						settler->rules->touched_by(settler->query,
												   DatumGetTimestamp(time.value)));
	}
}

static void
record_rejection(Load *load, const Rejection *rejection)
{
	late_record(load->late, rejection->input, rejection->image, rejection->time,
				rejection->reason);
}

/* No slice will record a bad row at a time that has been read. */
static void
reject_passed_row(void *arg, const Rejection *rejection)
{
	Load *load = arg;

	if (!rejection->time.isnull && !image_is_removed(rejection->image) &&
		DatumGetTimestamp(rejection->time.value) < load->progress->load_done)
		record_rejection(load, rejection);
}

/* No row is late, unless the load is for a stream that had final windows before it. */
static void
record_if_late(Load *load, const Input *input, const Batch *batch, const Timestamp *times)
{
	const Settler *settler = load->settler;
	Timestamp horizon = load->progress->load_late_before;
	Key key = key_create(input->aggregation->grouping);

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Image image = input_image(input, batch, row);
		Verdict verdict;

		if (times[row] >= horizon || image_is_removed(image))
			continue;
		input_key(input, batch, row, key);
		verdict = settler->rules->judge(&(OldRow){input, batch, row, key, times[row],
												  horizon, settler->options->since},
										settler->store);
		if (verdict.missed)
			late_record(load->late, input, image,
						(NullableDatum){TimestampGetDatum(times[row]), false},
						verdict.counted ? REASON_PARTLY_LATE : REASON_LATE);
	}
	pfree(key.values);
}

static void
note_source_changes(Load *load, const Bookkeeping *books, const Input *input)
{
	Snapshot snapshot = load->sources->snapshot;
	QueueScan *queue = queue_begin_again(books, load->progress, snapshot);
	Drain *drain = drain_begin(queue, input->layout, 0, note_changed_rows, load);
	const Timestamp *times;
	const Batch *batch;

	load->evaluator = evaluator_create(input, snapshot, drain_reader(drain),
									   BLAME_ROW_PERHAPS, reject_passed_row, load);
	while ((batch = evaluator_read(load->evaluator, &times)) != NULL)
		record_if_late(load, input, batch, times);
	evaluator_destroy(load->evaluator);
	(void) drain_end(drain);
	queue_end(queue, NULL);
}

static void
discard_queue(Load *load, const Bookkeeping *books)
{
	Progress *progress = load->progress;
	const Sources *sources = load->sources;
	ListCell *cell;

	if (progress->load_done != DT_NOBEGIN || progress->load_late_before != DT_NOBEGIN)
	{
		foreach (cell, sources->inputs)
			note_source_changes(load, books, lfirst(cell));
		if (follow_has_changes(load->settler->query, books, progress, sources->snapshot))
			note_change(progress, ALL_TIME);
	}
	queue_discard(books, progress, sources->snapshot);
}

static int
compare_times(const void *a, const void *b)
{
	return time_compare(*(const Timestamp *) a, *(const Timestamp *) b);
}

/* The times of a sample of the sources' rows, sorted.  Returns how many. */
static int
sample_times(const Sources *sources, double fraction, Timestamp **sample)
{
	int room = (int) (4 * SAMPLE_ROWS);
	int count = 0;
	ListCell *cell;

	*sample = palloc(room * sizeof(Timestamp));
	foreach (cell, sources->inputs)
	{
		Reader *scan = scan_open_sample(lfirst(cell), sources->snapshot, fraction);
		Evaluator *evaluator = evaluator_create(lfirst(cell), sources->snapshot, scan,
												BLAME_ROW, NULL, NULL);
		const Batch *images;

		while (count + BATCH_ROWS <= room && (images = scan->read(scan)) != NULL)
		{
			for (int i = 0; i < images->count; i++)
			{
				NullableDatum time =
					evaluator_time(evaluator, (Image){images->columns, images->rows[i]});

				if (!time.isnull && IS_VALID_TIMESTAMP(DatumGetTimestamp(time.value)))
					(*sample)[count++] = DatumGetTimestamp(time.value);
			}
		}
		evaluator_destroy(evaluator);
		scan_close(scan);
	}
	qsort(*sample, count, sizeof(Timestamp), compare_times);
	return count;
}

/* Where the next slice should end.  It reads at least as many new rows as old ones. */
static Timestamp
choose_end(const Sources *sources, Progress *progress)
{
	double rows = 0;
	double fraction;
	Timestamp *sample;
	int count;
	int from = 0;
	int done = 0;
	double next;
	ListCell *cell;

	foreach (cell, sources->inputs)
	{
		const Source *source = ((Input *) lfirst(cell))->source;

		/* Nothing would tell which slice a change to such a row belongs to. */
		if (source->time == NULL)
			return DT_NOEND;
		rows += scan_estimate_rows(source);
	}
	if (rows <= load_batch_rows)
		return DT_NOEND;

	fraction = Min(1, SAMPLE_ROWS / rows);
	count = sample_times(sources, fraction, &sample);
	for (int i = 0; i < count; i++)
	{
		from += sample[i] < progress->load_from;
		done += sample[i] <= progress->load_done;
	}
	next = done +
		   Max(Max(load_batch_rows * fraction, (double) count / MAX_SLICES), done - from);
	if (next >= count)
		return DT_NOEND;
	progress->load_fraction = next / count;
	return sample[(int) next];
}

static void
watch_batch(void *arg, const Input *input, const Batch *batch, const Timestamp *times)
{
	Load *load = arg;
	int fresh = 0;

	clock_observe(load->settler->clock, input, batch, times);
	for (int i = 0; i < batch->count; i++)
		fresh += times[batch->rows[i]] >= load->fresh.start;
	load->rows_in += fresh;
}

/* Slices overlap, but each bad row is recorded by just one. */
static void
reject_bad_row(void *arg, const Rejection *rejection)
{
	Load *load = arg;
	Timestamp at =
		rejection->time.isnull ? DT_NOEND : DatumGetTimestamp(rejection->time.value);

	if (at >= load->fresh.start && (at < load->fresh.end || load->fresh.end == DT_NOEND))
	{
		load->rows_in += load->settler->query->nsets;
		record_rejection(load, rejection);
	}
}

/*
 * Read the source up to some time, and store the windows that are then whole.  The clock
 * moves between reading and storing, so that old windows are stored as final.
 */
static void
load_slice(Load *load, Timestamp end)
{
	Progress *progress = load->progress;
	Settler *settler = load->settler;
	const StreamQuery *query = settler->query;
	Timestamp from = Max(progress->load_from,
						 time_add(settler->options->since,
								  query->spec.kind->on_grid ? 0 : -query->longest - 1));
	Timestamp unfinished = DT_NOEND;

	load->fresh = (Window){progress->load_done, end};
	if (from < end)
	{
		Regions *regions = regions_create(load->sources->aggregation->grouping);
		Fold *fold;

		regions_add(regions, NULL, (Window){progress->load_done, DT_NOEND},
					(Window){from, end});
		fold = reread_regions(load->sources, regions, false,
							  &(RereadWatcher){watch_batch, reject_bad_row, load});
		clock_tick(settler->clock, true);
		unfinished = recompute_from_fold(settler, load->sources, regions, fold, end);
	}

	progress->rows_in += load->rows_in / query->nsets;
	progress->load_done = end;
	if (settler->rules->merges)
		progress->load_from = Min(unfinished, end);
	else
		progress->load_from = settler->rules->reach(query, (Window){end, end}).rows.start;
}

/* Load one slice, or all that is left. */
void
load_run(const Bookkeeping *books, Progress *progress, const Sources *sources,
		 Settler *settler, LateWriter *late, bool whole)
{
	Load load = {progress, sources, settler, late};
	Timestamp end = whole ? DT_NOEND : choose_end(sources, progress);

	settler->loading = true;
	settler->holding_back = end != DT_NOEND;
	if (progress->rebuild)
		note_change(progress, ALL_TIME);
	discard_queue(&load, books);
	load_slice(&load, end);
	if (end != DT_NOEND)
		return;

	if (progress->load_changed.start < progress->load_changed.end)
		requests_add(settler->requests, SCOPE_ALL, NULL, progress->load_changed);
	recompute_requested(settler, sources, SCOPE_ALL, NULL, false);
	progress->loaded = progress->resettle = true;
	progress->load_fraction = 1;
}
