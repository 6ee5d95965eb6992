/*
 * intake.c
 *	  Taking in the queue: judging each row, and merging the rest into windows.
 *
 * An old image, from an update or a delete, is judged like a new one and goes the
 * same way.  No aggregate can take a row back, so any window that it reaches goes
 * stale, and is later recomputed from the source.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/drain.h"
#include "stream/internal.h"

typedef struct Intake
{
	Stream *stream;
	Drain *drain;
	Evaluator *evaluator;
	bool counts_only;
	Fold *fold; /* one of these, unless every row means a recompute */
	Eager *eager;
	Key key;
	Timestamp latest;
	int64 rows_in;
	bool reported[BATCH_ROWS]; /* as late, by event number, within a batch */
} Intake;

/* What the row joined to when it came is not known, so neither is its key. */
static void
note_joined_removals(Intake *intake, const Batch *raw)
{
	Stream *stream = intake->stream;

	for (int i = 0; i < raw->count; i++)
	{
		RawRow row = {raw->columns, raw->rows[i]};
		NullableDatum time = raw_is_removed(stream, row)
								 ? evaluator_time(intake->evaluator, row)
								 : (NullableDatum){.isnull = true};
		Timestamp at = DatumGetTimestamp(time.value);

		if (!time.isnull && IS_VALID_TIMESTAMP(at) &&
			(stream->spec->kind->merges ||
			 at >= time_add(stream->old_horizon, -stream->query->longest - 1)))
			regions_add_row(stream->dirty, NULL, at);
	}
}

static void
watch_queue(void *arg, const Batch *raw)
{
	Intake *intake = arg;
	Stream *stream = intake->stream;

	memset(intake->reported, false, sizeof(intake->reported));
	if ((intake->drain->unknown || stream->progress.rebuild) &&
		!stream->query->processing_time)
		regions_add_times(stream->dirty, NULL, (Window){stream->old_horizon, DT_NOEND});
	if (stream->query->joined)
		note_joined_removals(intake, raw);
}

/* An event is late once, though an update or a join makes several rows of it. */
static void
report_late(Intake *intake, RawRow raw, NullableDatum time, const char *reason, bool keep)
{
	bool *reported =
		&intake->reported[(raw_event(intake->stream, raw) >> BITS_PER_BYTE) % BATCH_ROWS];

	if (!*reported)
		late_record(intake->stream, raw, time, reason, keep);
	*reported = true;
}

static void
reject_bad_row(void *arg, RawRow raw, NullableDatum time, const char *reason)
{
	Intake *intake = arg;

	if (raw_is_removed(intake->stream, raw))
		return;
	intake->rows_in++;
	report_late(intake, raw, time, reason, true);
}

static Verdict
judge_on_grid(const Stream *stream, const Batch *batch, int row, Timestamp time)
{
	Verdict verdict = {0};
	WindowCursor cursor;

	pipeline_seek(stream, batch, row, time, &cursor);
	do
	{
		if (cursor.window.start >= stream->options->since)
			*(cursor.window.end > stream->old_horizon ? &verdict.counted
													  : &verdict.missed) = true;
	} while (!(verdict.counted && verdict.missed) &&
			 window_next_holding(stream->spec, time, &cursor));
	return verdict;
}

/* The first of the key's sessions to end at or after the row decides. */
static Verdict
judge_session(Stream *stream, Key key, Timestamp time)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	StoreScan *scan = store_scan_key(stream, key, time);
	OpenWindow *session = store_next(scan);
	bool counted;

	if (session != NULL && (session->flags & WINDOW_FINAL))
		counted = false;
	else
		counted = (session != NULL && session->window.start <= time) ||
				  time + stream->spec->size.usecs >= stream->old_horizon;
	store_end_scan(scan);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(stream->window_memory);
	return (Verdict){counted, !counted && time >= stream->options->since};
}

/* Judge a row that is behind the horizon; any other counts in all its windows. */
static Verdict
judge(Intake *intake, const Batch *batch, int row, Timestamp time)
{
	Stream *stream = intake->stream;

	if (stream->spec->kind->on_grid)
		return judge_on_grid(stream, batch, row, time);
	if (!stream->spec->kind->merges)
		return (Verdict){time + stream->spec->size.usecs >= stream->old_horizon,
						 time >= stream->options->since};
	pipeline_key(stream, batch, row, intake->key);
	return judge_session(stream, intake->key, time);
}

static void
handle_missed(Intake *intake, const Batch *batch, int row, Timestamp time,
			  Verdict verdict)
{
	Stream *stream = intake->stream;
	RawRow raw = raw_of(stream, batch, row);
	bool repair = stream->options->on_late == LATE_REPAIR || stream->query->chained;

	if (raw_tag(stream, raw) == RECORD_DELETE && !stream->options->late_deletes &&
		!stream->query->chained)
		return;
	report_late(intake, raw, (NullableDatum){TimestampGetDatum(time), false},
				verdict.counted ? REASON_PARTLY_LATE : REASON_LATE,
				!repair || !repair_can_take(stream, time));
	if (repair)
	{
		pipeline_key(stream, batch, row, intake->key);
		repair_note(stream, intake->key, time);
	}
}

/* Is there a row that is behind the horizon, or an old image? */
static bool
needs_judging(const Stream *stream, const Batch *batch, const Timestamp *times)
{
	const Column *removed = raw_extra(stream, raw_of(stream, batch, 0), RAW_REMOVED);
	bool needed = false;

	for (int i = 0; i < batch->count; i++)
		needed |= (times[batch->rows[i]] < stream->old_horizon) |
				  !removed->nulls[batch->rows[i]];
	return needed;
}

static void
take_batch(Intake *intake, const Batch *batch, const Timestamp *times)
{
	Stream *stream = intake->stream;
	RowNumber rows[BATCH_ROWS];
	Batch counted = {batch->ncolumns, batch->columns, 0, rows};

	clock_observe(stream, batch, times, &intake->latest);
	if (intake->fold != NULL && !needs_judging(stream, batch, times))
	{
		intake->rows_in += batch->count;
		fold_add(intake->fold, batch);
		return;
	}

	if (intake->eager != NULL)
		eager_begin_batch(intake->eager, batch);
	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Timestamp time = times[row];
		bool removed = raw_is_removed(stream, raw_of(stream, batch, row));
		Verdict verdict = time < stream->old_horizon ? judge(intake, batch, row, time)
													 : (Verdict){true, false};

		if (removed && stream->query->processing_time)
			continue;
		intake->rows_in += !removed;
		if (verdict.counted && intake->eager != NULL)
		{
			Verdict taken = eager_add(intake->eager, batch, i, time);

			verdict = (Verdict){taken.counted, verdict.missed || taken.missed};
		}
		else if (verdict.counted && intake->fold != NULL)
			rows[counted.count++] = row;
		else if (window_is_row_aligned(stream->spec->kind) &&
				 time + 1 + stream->spec->size.usecs >= stream->old_horizon)
		{
			/* A row also brings about the sliding window that starts just after it. */
			pipeline_key(stream, batch, row, intake->key);
			regions_add_row(stream->dirty, &intake->key, time);
		}
		if (verdict.missed)
			handle_missed(intake, batch, row, time, verdict);
	}
	if (intake->eager != NULL)
		eager_end_batch(intake->eager);
	if (intake->fold != NULL)
		fold_add(intake->fold, &counted);
}

/* Settle a window that new rows have reached, unless it is about to be recomputed. */
void
intake_settle(Stream *stream, OpenWindow *window)
{
	if (!(window->flags & WINDOW_FINAL) && window_is_dirty(stream, window))
		window_take(stream, window, NULL, 0);
	window_settle(stream, window);
}

static void
take_folded(Intake *intake, OpenWindow *window)
{
	bytea *state = fold_state(intake->fold);
	int64 removed = aggregates_read_count(intake->fold->aggregates, VARDATA(state), 1);

	window->flags |= removed > 0 ? WINDOW_SHRUNK : 0;
	window_take(intake->stream, window, intake->counts_only || removed > 0 ? NULL : state,
				window_count_rows(state) - removed);
}

static void
merge_on_grid(Intake *intake)
{
	Stream *stream = intake->stream;
	Fold *fold = intake->fold;

	while (fold_next(fold))
	{
		OpenWindow *window;

		if (fold->window.end <= stream->old_horizon ||
			fold->window.start < stream->options->since)
			continue;
		window = store_find(stream, fold->key, fold->window);
		if (window == NULL)
			window = window_create(stream, fold->key, fold->window);
		window->key = fold->key;
		take_folded(intake, window);
		intake_settle(stream, window);
		MemoryContextReset(stream->window_memory);
	}
}

/* Merge into a session the stored ones that some new rows reach. */
static void
absorb_stored(Stream *stream, OpenWindow *session, Window reach)
{
	StoreScan *scan = store_scan_key(stream, session->key, reach.start);
	List *reached = NIL;
	OpenWindow *stored;
	ListCell *cell;

	while ((stored = store_next(scan)) != NULL && stored->window.start <= reach.end)
	{
		if (session->stored == NULL ||
			!ItemPointerEquals(&stored->stored->t_self, &session->stored->t_self))
			reached = lappend(reached, stored);
	}
	store_end_scan(scan);
	foreach (cell, reached)
		window_absorb(stream, session, lfirst(cell));
}

/* A stored session can link two runs of new rows, so each waits to see the next. */
static void
merge_sessions(Intake *intake)
{
	Stream *stream = intake->stream;
	const Grouping *grouping = stream->pipeline.grouping;
	Fold *fold = intake->fold;
	OpenWindow *session = NULL;

	while (fold_next(fold))
	{
		if (session != NULL && (fold->window.start > session->window.end ||
								key_compare(grouping, fold->key, session->key) != 0))
		{
			intake_settle(stream, session);
			MemoryContextReset(stream->window_memory);
			session = NULL;
		}
		if (session == NULL)
		{
			session = window_create(stream, key_create(grouping), fold->window);
			key_copy(grouping, session->key, fold->key);
		}
		session->window.end = Max(session->window.end, fold->window.end);
		absorb_stored(stream, session, fold->window);
		take_folded(intake, session);
	}
	if (session != NULL)
		intake_settle(stream, session);
}

/* Drain the queue, move the clock, and settle the windows that the rows reach. */
void
intake_run(Stream *stream)
{
	Progress *progress = &stream->progress;
	Intake intake = {
		.stream = stream,
		.counts_only = !stream->query->combines || progress->recount || progress->rebuild,
		.key = key_create(stream->pipeline.grouping),
		.latest = DT_NOBEGIN,
	};
	const Timestamp *times;
	const Batch *batch;
	MemoryContext caller;

	/* Only the eager path can tell that a row is late for a window closed early. */
	if ((stream_has_conditions(stream) || progress->closed_until > progress->horizon) &&
		!window_is_row_aligned(stream->spec->kind))
		intake.eager = eager_create(stream, intake.counts_only);
	else if (!window_is_row_aligned(stream->spec->kind))
		intake.fold = fold_create(stream, intake.counts_only);

	intake.drain = drain_begin(stream, watch_queue, &intake);
	intake.evaluator =
		evaluator_create(stream, &intake.drain->reader, reject_bad_row, &intake);
	while ((batch = evaluator_read(intake.evaluator, &times)) != NULL)
		take_batch(&intake, batch, times);
	evaluator_destroy(intake.evaluator);

	drain_end(intake.drain, progress);
	progress->rows_in += intake.rows_in;
	clock_tick(stream, intake.latest, intake.rows_in > 0);

	if (intake.eager != NULL)
		eager_flush(intake.eager);
	if (intake.fold == NULL)
		return;
	caller = MemoryContextSwitchTo(stream->window_memory);
	if (stream->spec->kind->merges)
		merge_sessions(&intake);
	else
		merge_on_grid(&intake);
	MemoryContextSwitchTo(caller);
	fold_destroy(intake.fold);
}
