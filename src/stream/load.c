/*
 * load.c
 *	  The first load: taking in the rows that were there before the stream.
 *
 * Each batch recomputes a range of time, earliest first, in a transaction of its
 * own.  It stores the windows that lie wholly before its end; the next batch goes
 * back far enough to make the others.
 *
 * Writers carry on meanwhile.  A batch discards the queue, since later ones will
 * find those changes in the source, but notes any at times that have been read.
 * The last batch repairs those times.  So the outcome is as if the source had been
 * read at once with the last batch's snapshot, and no row is late.
 */
#include "postgres.h"

#include "stream/drain.h"
#include "stream/internal.h"

/* Without an index each batch reads the whole source, so there cannot be many. */
#define MAX_BATCHES 64
#define SAMPLE_ROWS 100000.0

int load_batch_rows = 1000000;

typedef struct Load
{
	Stream *stream;
	Window fresh; /* the times that no batch has read before this one */
	Timestamp latest;
} Load;

typedef struct Discard
{
	Stream *stream;
	Evaluator *evaluator;
} Discard;

static void
note_change(Progress *progress, Window times)
{
	times.end = Min(times.end, progress->load_done);
	if (times.start < times.end)
		progress->load_changed = (Window){Min(progress->load_changed.start, times.start),
										  Max(progress->load_changed.end, times.end)};
}

static void
note_changed_rows(void *arg, const Batch *raw)
{
	Discard *discard = arg;
	Stream *stream = discard->stream;

	for (int i = 0; i < raw->count; i++)
	{
		NullableDatum time =
			evaluator_time(discard->evaluator, (RawRow){raw->columns, raw->rows[i]});

		if (!time.isnull)
			note_change(
				&stream->progress,
				window_touched_by(stream->spec->kind, DatumGetTimestamp(time.value)));
	}
}

/* No batch will record a bad row at a time that has been read. */
static void
reject_passed_row(void *arg, RawRow raw, NullableDatum time, const char *reason)
{
	Stream *stream = arg;

	if (!time.isnull && DatumGetTimestamp(time.value) < stream->progress.load_done &&
		!raw_is_removed(stream, raw))
		late_record(stream, raw, time, reason, true);
}

static void
discard_queue(Stream *stream)
{
	Progress *progress = &stream->progress;
	Discard discard = {.stream = stream};
	const Timestamp *times;
	Drain *drain;

	if (progress->load_done == DT_NOBEGIN)
	{
		queue_discard(progress, stream->snapshot);
		return;
	}

	drain = drain_begin(stream, note_changed_rows, &discard);
	discard.evaluator =
		evaluator_create(stream, &drain->reader, reject_passed_row, stream);
	while (evaluator_read(discard.evaluator, &times) != NULL)
		continue;
	if (drain->unknown || progress->rebuild)
		note_change(progress, ALL_TIME);
	evaluator_destroy(discard.evaluator);
	drain_end(drain, progress);
}

static int
compare_times(const void *a, const void *b)
{
	return time_compare(*(const Timestamp *) a, *(const Timestamp *) b);
}

/* The times of a sample of the source's rows, sorted. */
static int
sample_times(Stream *stream, double fraction, Timestamp **sample)
{
	Reader *source = source_open_sample(stream, fraction);
	Evaluator *evaluator = evaluator_create(stream, source, NULL, NULL);
	int room = (int) (4 * SAMPLE_ROWS);
	int count = 0;
	const Batch *raw;

	*sample = palloc(room * sizeof(Timestamp));
	while (count + BATCH_ROWS <= room && (raw = source->read(source)) != NULL)
	{
		for (int i = 0; i < raw->count; i++)
		{
			NullableDatum time =
				evaluator_time(evaluator, (RawRow){raw->columns, raw->rows[i]});

			if (!time.isnull && IS_VALID_TIMESTAMP(DatumGetTimestamp(time.value)))
				(*sample)[count++] = DatumGetTimestamp(time.value);
		}
	}
	evaluator_destroy(evaluator);
	source_close(source);
	qsort(*sample, count, sizeof(Timestamp), compare_times);
	return count;
}

/* Where the next batch should end.  It reads at least as many new rows as old ones. */
static Timestamp
choose_end(Stream *stream)
{
	Progress *progress = &stream->progress;
	double rows = source_estimate_rows(stream);
	double fraction = Min(1, SAMPLE_ROWS / Max(rows, 1));
	Timestamp *sample;
	int count;
	int from = 0;
	int done = 0;
	double next;

	if (rows <= load_batch_rows)
		return DT_NOEND;

	count = sample_times(stream, fraction, &sample);
	for (int i = 0; i < count; i++)
	{
		from += sample[i] < progress->load_from;
		done += sample[i] <= progress->load_done;
	}
	next = done + Max(Max(load_batch_rows * fraction, (double) count / MAX_BATCHES),
					  done - from);
	if (next >= count)
		return DT_NOEND;
	progress->load_fraction = next / count;
	return sample[(int) next];
}

static void
watch_batch(void *arg, const Batch *batch, const Timestamp *times)
{
	Load *load = arg;
	int fresh = 0;

	clock_observe(load->stream, batch, times, &load->latest);
	for (int i = 0; i < batch->count; i++)
		fresh += times[batch->rows[i]] >= load->fresh.start;
	load->stream->progress.rows_in += fresh;
}

/* Batches overlap, but each bad row is recorded by just one. */
static void
reject_bad_row(void *arg, RawRow raw, NullableDatum time, const char *reason)
{
	Load *load = arg;
	Timestamp at = time.isnull ? DT_NOEND : DatumGetTimestamp(time.value);

	if (at >= load->fresh.start && (at < load->fresh.end || load->fresh.end == DT_NOEND))
	{
		load->stream->progress.rows_in++;
		late_record(load->stream, raw, time, reason, true);
	}
}

static void
load_batch(Stream *stream, Timestamp end)
{
	Progress *progress = &stream->progress;
	const StreamQuery *query = stream->query;
	Regions *regions = regions_create(stream);
	Load load = {
		.stream = stream, .fresh = {progress->load_done, end}, .latest = DT_NOBEGIN};
	Timestamp from = Max(progress->load_from,
						 time_add(stream->options->since,
								  query->spec.kind->on_grid ? 0 : -query->longest - 1));
	Timestamp unfinished = DT_NOEND;

	regions->ceiling = end;
	if (from < end)
	{
		Fold *fold;

		regions_add(regions, NULL, (Window){progress->load_done, DT_NOEND},
					(Window){from, end});
		fold = recompute_scan(stream, regions, false, watch_batch, reject_bad_row, &load);
		clock_tick(stream, load.latest, true);
		unfinished = recompute_apply(stream, regions, SCOPE_ALL, fold);
	}

	progress->load_done = end;
	progress->load_from = query->spec.kind->merges ? Min(unfinished, end)
												   : query_earliest_start(query, end);
}

/* Load one batch, or all that is left. */
void
load_run(Stream *stream, bool whole)
{
	Progress *progress = &stream->progress;
	Timestamp end = whole ? DT_NOEND : choose_end(stream);

	stream->loading = true;
	stream->holding_back = end != DT_NOEND;
	discard_queue(stream);
	load_batch(stream, end);
	if (end != DT_NOEND)
		return;

	if (progress->load_changed.start < progress->load_changed.end)
		repair_range(stream, progress->load_changed);
	progress->loaded = progress->resettle = true;
	progress->load_fraction = 1;
}
