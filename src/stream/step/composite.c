/*
 * composite.c
 *	  A composite stream's own part of a step: running its outer query.
 *
 * Its sources are all streams, so its queue tells which of their windows have changed.
 * It runs its query over those, and over any that have just ended or turned final, and
 * writes what differs.  It keeps nothing for a window but its rows.
 *
 * A source changes a final window only by a repair, which so becomes a repair of ours.  A
 * change to any other table reaches just the open windows.
 *
 * Its progress has a "horizon" that is a value of the bound which it goes by: the windows
 * before that are final.  "unsurveyed" is one too: the windows before that may count rows
 * which the inner streams have never had, as after a new query.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "stream/base/snapshots.h"
#include "stream/capture/drain.h"
#include "stream/output/retention.h"
#include "stream/step/composite.h"
#include "stream/step/erase.h"
#include "stream/step/follow.h"
#include "stream/step/prepare.h"
#include "stream/step/recover.h"
#include "stream/step/schedule.h"

/* The windows that a step is to run the query over. */
typedef struct Touched
{
	MemoryContext memory;
	Ranges bounds;
	bool all_open;
	int column; /* of the bound, in the images that are being read */
} Touched;

Frontier
composite_frontier(const StreamQuery *query, const Progress *progress)
{
	Timestamp ended =
		query->division.by_end ? time_add(progress->clock, 1) : progress->unended_start;

	return (Frontier){progress->horizon, Max(ended, progress->horizon)};
}

/* The table has no window from this bound on. */
Timestamp
composite_shown_before(const Options *options, Frontier frontier)
{
	return options->emit == EMIT_FINAL	   ? frontier.final
		   : options->emit == EMIT_ON_TIME ? frontier.ended
										   : DT_NOEND;
}

/*
 * Like composite_shown_before(), but with emit => 'current' this leaves out the windows
 * that have not ended.  Only the inner streams know which of those are shown.
 */
Timestamp
composite_surely_shown_before(const Options *options, Frontier frontier)
{
	return options->emit == EMIT_CURRENT ? frontier.ended
										 : composite_shown_before(options, frontier);
}

static int64
longest_window(const StreamQuery *query, const Progress *progress)
{
	return query->division.length > 0 ? query->division.length
									  : Max(progress->longest_window, 0);
}

/* The windows that end by some time have bounds before this. */
static Timestamp
bound_ended_by(const StreamQuery *query, int64 length, Timestamp time)
{
	return time_add(time, query->division.by_end ? 1 : 1 - length);
}

/* A final window before this has expired, or has lost rows to a source's retention. */
Timestamp
composite_intact_from(const StreamQuery *query, const Progress *progress, List *tables)
{
	Timestamp from =
		bound_ended_by(query, longest_window(query, progress), progress->expired);
	ListCell *cell;

	foreach (cell, tables)
		from =
			Max(from, bound_ended_by(query, Max(query->division.length, 1),
									 ((WindowedTable *) lfirst(cell))->progress.expired));
	return Min(from, progress->horizon);
}

/*
 * The bounds of the windows that overlap some times, and perhaps of some next to those.
 */
Window
composite_bounds_of(const StreamQuery *query, const Progress *progress, Window times)
{
	int64 length = longest_window(query, progress);

	if (query->division.by_end)
		return (Window){time_add(times.start, 1), time_add(times.end, length)};
	return (Window){time_add(times.start, 1 - Max(length, 1)), times.end};
}

/* The windows that start before "since" have bounds before this. */
Timestamp
composite_since(const Stream *stream)
{
	const StreamQuery *query = stream->query;

	return time_add(stream->options->since,
					query->division.by_end ? query->division.length : 0);
}

/* If its bookkeeping has been lost, a stream takes its final rows as they are. */
static void
recover(Composite *composite)
{
	Progress *progress = &composite->progress;
	const StreamQuery *query = composite->stream->query;
	Target *table = target_get(composite->targets, PART_RESULT);
	const Row *row;

	recover_ids(progress, composite->targets);
	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		progress->loaded = true;
		if (result_is_final(query, row))
			progress->horizon = Max(
				progress->horizon,
				time_add(DatumGetTimestamp(row->values[query_bound_column(query)]), 1));
	}
}

/* "progress" is from prepare_step().  The snapshot must last until composite_end(). */
Composite *
composite_begin(Stream *stream, Progress progress, Snapshot snapshot)
{
	Composite *composite = palloc(sizeof(Composite));

	*composite = (Composite){stream, progress, NULL, snapshot_copy(snapshot),
							 GetCurrentTimestamp()};
	PushActiveSnapshot(composite->snapshot);
	composite->targets = targets_begin(stream->definition, stream->query, stream->estate,
									   composite->snapshot);
	if (progress.recover)
		recover(composite);
	return composite;
}

/* Go as far as all the sources have. */
static void
follow_tables(Composite *composite, List *tables)
{
	const StreamQuery *query = composite->stream->query;
	Progress *progress = &composite->progress;
	Progress least = ((WindowedTable *) linitial(tables))->progress;
	Timestamp final = DT_NOEND;
	bool in_step = true;
	ListCell *cell;

	foreach (cell, tables)
	{
		const WindowedTable *table = lfirst(cell);
		const Progress *theirs = &table->progress;

		/* If there are inner streams with clocks, it is those that wait out the grace. */
		final =
			Min(final, time_add_interval(query->division.by_end ? theirs->stable_end
																: theirs->stable_before,
										 table->is_inner || query->has_clock
											 ? NULL
											 : composite->stream->options->grace,
										 -1));
		in_step &= theirs->stable_end == least.stable_end;
		least.clock = Min(least.clock, theirs->clock);
		least.stable_before = Min(least.stable_before, theirs->stable_before);
		least.stable_end = Min(least.stable_end, theirs->stable_end);
		least.unended_start = Min(least.unended_start, theirs->unended_start);
		progress->longest_window = Max(progress->longest_window, theirs->longest_window);
	}
	progress->clock = Max(progress->clock, least.clock);
	progress->horizon = Max(progress->horizon, final);
	progress->unended_start = Max(progress->unended_start, least.unended_start);

	/* What we know of the other bound is for the streams over this one. */
	progress->stable_before = progress->stable_end = progress->horizon;
	if (query->division.by_end && in_step && final == least.stable_end)
		progress->stable_before = least.stable_before;
	else if (query->division.by_end)
		progress->stable_before =
			Min(least.stable_before, time_add(final, -longest_window(query, progress)));
	else if (query->division.aligned)
		progress->stable_end = least.stable_end;
}

static void
touch(Touched *touched, Timestamp from, Timestamp to)
{
	if (from < to)
		ranges_add(&touched->bounds, (Window){from, to}, touched->memory);
}

static void
touch_images(void *arg, const Batch *images, bool unknown)
{
	Touched *touched = arg;
	const Column *bounds = images->columns[touched->column];

	touched->all_open |= unknown;
	for (int i = 0; i < images->count; i++)
	{
		Timestamp bound = DatumGetTimestamp(bounds->values[images->rows[i]]);

		if (!bounds->nulls[images->rows[i]])
			touch(touched, bound, time_add(bound, 1));
	}
}

/* Find out from the queue what has changed, and empty it. */
static void
read_queue(Composite *composite, List *tables, Touched *touched)
{
	const Stream *stream = composite->stream;
	Progress *progress = &composite->progress;
	List *captured = sources_oids(query_tables(stream->query));
	List *notes = queue_take_notes(&stream->books, composite->snapshot,
								   progress_awaits_restore(progress));
	ListCell *cell;

	/* Partitions that leave a followed table are among the notes. */
	foreach (cell, notes)
		touched->all_open |= ((Note *) lfirst(cell))->tag != NOTE_MARKER;
	touched->all_open |=
		follow_has_changes(stream->query, &stream->books, progress, composite->snapshot);

	foreach (cell, progress->loaded ? tables : NIL)
	{
		const WindowedTable *table = lfirst(cell);
		Layout *layout =
			layout_in_queue(stream->definition->rule, table->relid, captured);

		touched->column = layout_find_column(layout, table->bound);
		if (touched->column < 0)
			definition_replaced(stream->relid);
		drain_peek(&stream->books, progress, composite->snapshot, layout, touch_images,
				   touched);
	}
	queue_discard(&stream->books, progress, composite->snapshot);
}

/*
 * Add the windows that time, or a request, calls for; and leave out those that must stay.
 */
static void
choose_windows(const Composite *composite, const StepRequest *request, List *tables,
			   const RowWriter *writer, Touched *touched)
{
	const Stream *stream = composite->stream;
	const Progress *progress = &composite->progress;

	/* A source that loads afresh has not got its purged rows. */
	if (progress->recover)
		ranges_remove(&touched->bounds, (Window){DT_NOBEGIN, writer->before.final},
					  touched->memory);
	if (touched->all_open || progress->recover || progress->rebuild ||
		progress->resettle || writer->loading)
		touch(touched, writer->before.final, DT_NOEND);
	touch(touched, writer->before.final, writer->after.final);
	if (stream->options->emit == EMIT_ON_TIME || writer->feed.mode != FEED_NONE)
		touch(touched, writer->before.ended, writer->after.ended);
	if (step_is_repair(request))
	{
		Window bounds = composite_bounds_of(stream->query, progress, request->repair);

		touch(touched, Max(bounds.start, stream->options->since), bounds.end);
	}
	ranges_remove(&touched->bounds,
				  (Window){DT_NOBEGIN,
						   Min(Max(composite_intact_from(stream->query, progress, tables),
								   composite_since(stream)),
							   writer->before.final)},
				  touched->memory);
}

static void
write_windows(Composite *composite, List *tables, RowWriter *writer, Ranges *bounds)
{
	const Stream *stream = composite->stream;
	List *columns = NIL;
	Differ *differ;

	for (int i = 0; i < query_final_column(stream->query); i++)
		columns = lappend_int(columns, i);
	differ = differ_create(stream->query, columns);
	differ_add_stored(differ, target_get(composite->targets, PART_RESULT), bounds, NULL);
	ranges_remove(
		bounds,
		(Window){composite_shown_before(stream->options, writer->after), DT_NOEND},
		CurrentMemoryContext);
	outer_run(stream->query, tables, bounds, stream->options->since, composite->snapshot,
			  differ_add_computed, differ);
	row_writer_apply(writer, differ);
	differ_destroy(differ);
}

/* Around the writing of a step, make up for any time that the feed has been off. */
static void
write_with_feed(Composite *composite, List *tables, RowWriter *writer, Ranges *bounds)
{
	Progress *progress = &composite->progress;
	bool was_ever_on = progress->feed_mode != FEED_NONE;

	if (writer->feed.mode != FEED_NONE && !writer->loading &&
		(!was_ever_on || progress->feed_stopped_at != DT_NOEND))
		row_writer_refeed(writer, Min(progress->feed_stopped_at, writer->before.final));
	if (bounds->count > 0)
		write_windows(composite, tables, writer, bounds);

	if (writer->feed.mode != FEED_NONE)
	{
		progress->feed_mode = writer->feed.mode;
		progress->feed_stopped_at = DT_NOEND;
	}
	else if (was_ever_on)
		progress->feed_stopped_at =
			Min(progress->feed_stopped_at, Min(writer->before.final, writer->earliest));
}

static void
expire(Composite *composite)
{
	const Stream *stream = composite->stream;
	Progress *progress = &composite->progress;
	int64 length = longest_window(stream->query, progress);
	Timestamp needed_from = retention_needed_from(stream->relid, composite->snapshot);
	Timestamp old = time_add_interval(progress->clock, stream->options->retention, -1);

	progress->expired = Max(progress->expired, Min(Min(old, needed_from),
												   time_add(progress->stable_end, -1)));
	if (progress->expired != DT_NOBEGIN)
		retention_cut(composite->targets,
					  Min(bound_ended_by(stream->query, length, progress->expired),
						  progress->horizon),
					  time_add(progress->expired, -length));
}

/*
 * Call once any inner streams have taken their steps.  Returns how many final windows
 * have lost rows.
 */
int64
composite_update(Composite *composite, const StepRequest *request)
{
	Stream *stream = composite->stream;
	Progress *progress = &composite->progress;
	const Progress before = *progress;
	Touched touched = {CurrentMemoryContext};
	RowWriter writer = {.query = stream->query,
						.targets = composite->targets,
						.feed = {stream->options->changes, stream->query,
								 composite->targets, NULL, &progress->last_emission_id,
								 GetCurrentTimestamp()},
						.before = composite_frontier(stream->query, progress),
						.loading = !progress->loaded,
						.earliest = DT_NOEND};
	List *tables;
	bool ready = true;
	ListCell *cell;

	prepare_queue(stream, progress, composite->snapshot);
	tables = outer_tables(stream->query, composite->snapshot);
	read_queue(composite, tables, &touched);
	progress->written_on = progress_server(stream->relid);

	/* A chain loads from the top down.  Upstream will call when it has. */
	foreach (cell, tables)
		ready &= ((WindowedTable *) lfirst(cell))->progress.loaded;
	progress->recover |= progress->loaded && !ready;
	if (!ready)
		return 0;

	follow_tables(composite, tables);
	writer.after = composite_frontier(stream->query, progress);
	choose_windows(composite, request, tables, &writer, &touched);
	write_with_feed(composite, tables, &writer, &touched.bounds);
	if (request->erase)
		erase_rows(composite->targets,
				   selector_create(request->selections, stream->definition, stream->query,
								   NULL));
	progress->loaded = true;
	progress->recover = progress->rebuild = progress->resettle = false;
	if (stream->options->retention != NULL)
		expire(composite);
	schedule_neighbours(progress, &before, stream->query);
	return writer.lost;
}

void
composite_end(Composite *composite)
{
	Progress *progress = &composite->progress;
	const Interval *rest = composite->stream->options->min_interval;

	targets_end(composite->targets);
	progress->last_step_at = GetCurrentTimestamp();
	progress->last_step_time = progress->last_step_at - composite->started;
	progress->not_before = rest && progress->loaded
							   ? time_add_interval(progress->last_step_at, rest, 1)
							   : DT_NOBEGIN;
	progress->counts_only = false;
	progress->failures = progress->unfinished = 0;
	progress->last_error = NULL;
	progress_write(&composite->stream->books, progress);
	targets_announce(composite->targets);
	PopActiveSnapshot();
	snapshot_release(composite->snapshot);
}
