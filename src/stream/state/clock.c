/*
 * clock.c
 *	  A stream's clock, and all that follows from it: what is final, and what has expired.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/base/local_time.h"
#include "stream/catalog/definition.h"
#include "stream/state/clock.h"

/* A row further ahead of now than this is taken to have a wrong time. */
#define MAX_LEAD USECS_PER_DAY

/*
 * If a time is a column of the source plus or minus a fixed length, return that column
 * and set "shift".  Otherwise return zero.
 */
static AttrNumber
find_shifted_column(const Expr *time, int64 *shift)
{
	const OpExpr *sum = (const OpExpr *) time;
	const Const *length = is_opclause(time) ? llast(sum->args) : NULL;
	const Interval *interval;
	Oid function;

	*shift = 0;
	if (time != NULL && IsA(time, Var))
		return ((const Var *) time)->varattno;
	if (length == NULL || !IsA(length, Const) || length->consttype != INTERVALOID ||
		length->constisnull || !IsA(linitial(sum->args), Var))
		return InvalidAttrNumber;

	function = get_opcode(sum->opno);
	interval = DatumGetIntervalP(length->constvalue);
	if (interval->month != 0 || interval->day != 0 || interval->time == PG_INT64_MIN)
		return InvalidAttrNumber;
	if (function == F_TIMESTAMPTZ_PL_INTERVAL || function == F_TIMESTAMP_PL_INTERVAL)
		*shift = interval->time;
	else if (function == F_TIMESTAMPTZ_MI_INTERVAL || function == F_TIMESTAMP_MI_INTERVAL)
		*shift = -interval->time;
	else
		return InvalidAttrNumber;
	return linitial_node(Var, sum->args)->varattno;
}

/*
 * Find out from what time on an upstream stream's rows may still change.  If our time is
 * not one of its bounds, we take it to be no earlier than the start.
 */
static void
read_upstream(Clock *clock, const Source *source, Snapshot snapshot)
{
	Progress progress = progress_of(source->relid, snapshot);
	Definition *upstream = definition_read(source->relid);
	int64 shift;
	AttrNumber column = find_shifted_column(
		(Expr *) eval_const_expressions(NULL, (Node *) source->time), &shift);
	bool by_end =
		column != InvalidAttrNumber &&
		column == definition_column(upstream, upstream->outline.end_output, TIMESTAMPOID);

	if (!by_end && column != definition_column(upstream, upstream->outline.start_output,
											   TIMESTAMPOID))
		shift = 0;
	clock->upstream_clock = Min(clock->upstream_clock, progress.clock);
	clock->upstream_stable_before =
		Min(clock->upstream_stable_before,
			time_add(by_end ? progress.stable_end : progress.stable_before, shift));
	if (!by_end)
		clock->upstream_oldest_session =
			Min(clock->upstream_oldest_session, time_add(progress.oldest_session, shift));
	clock->upstream_loaded &= progress.loaded;

	/* A first load makes windows of whatever is left. */
	if (clock->progress->loaded)
		clock->upstream_expired = Max(clock->upstream_expired,
									  time_add(progress.expired, Max(shift + by_end, 0)));
}

/* The tables whose rows move a plain query's clock. */
List *
clock_tables(const StreamQuery *query)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, query->sources)
	{
		if (!((Source *) lfirst(cell))->is_stream)
			tables = list_append_unique_oid(tables, ((Source *) lfirst(cell))->relid);
	}
	return tables;
}

/*
 * Note where things stand before any row is taken.  The snapshot is the step's.  "shared"
 * is NULL unless the stream's sources have their clocks in common with other streams.
 */
Clock *
clock_create(const StreamQuery *query, const Options *options, Progress *progress,
			 Snapshot snapshot, SourceClocks *shared)
{
	Clock *clock = palloc(sizeof(Clock));
	SourceClocks *sources =
		shared ? shared
			   : source_clocks_open(progress, clock_tables(query), options->idle);
	ListCell *cell;

	*clock = (Clock){.query = query,
					 .options = options,
					 .progress = progress,
					 .sources = sources,
					 .now = sources->now,
					 .prior_horizon = progress->horizon,
					 .upstream_clock = DT_NOEND,
					 .upstream_stable_before = DT_NOEND,
					 .upstream_oldest_session = DT_NOEND,
					 .upstream_loaded = true,
					 .upstream_expired = DT_NOBEGIN};

	/* A timestamp may be in local time or in UTC, so allow for the later of the two. */
	clock->lead =
		Max(zone_rule(local_zone(query_bound_type(query)), clock->now).offset, 0);
	foreach (cell, query->sources)
	{
		if (((Source *) lfirst(cell))->is_stream)
			read_upstream(clock, lfirst(cell), snapshot);
	}
	return clock;
}

/* Before any row is taken, make it as if an earlier step had reached a horizon. */
void
clock_start_at(Clock *clock, Timestamp horizon)
{
	Progress *progress = clock->progress;

	clock->prior_horizon = progress->horizon = Max(progress->horizon, horizon);
	progress->clock = Max(progress->clock, progress->horizon);
}

/*
 * Show the clock of a source a batch of its rows.  Only clock_tick() moves the stream's.
 */
void
clock_observe(const Clock *clock, const Input *input, const Batch *batch,
			  const Timestamp *times)
{
	const Column *removed = batch->columns[input->image_column + IMAGE_REMOVED];
	Timestamp limit = clock_present(clock) + MAX_LEAD;
	Timestamp seen = DT_NOBEGIN;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Timestamp time =
			times[row] <= limit && removed->nulls[row] ? times[row] : DT_NOBEGIN;

		seen = Max(seen, time);
	}
	if (batch->count > 0)
		source_clocks_raise(clock->sources, input->source->relid,
							Min(seen, clock_present(clock)));
}

/* Neither the clock nor the horizon goes back here, even if the grace has grown. */
static void
move(Clock *clock, Timestamp to, Timestamp highest_horizon)
{
	Progress *progress = clock->progress;

	progress->clock = Max(progress->clock, to);
	progress->horizon =
		Max(progress->horizon,
			Min(time_add_interval(progress->clock, clock->options->grace, -1),
				highest_horizon));
	Assert(progress->horizon >= clock->prior_horizon);
}

/* Without a stream among the sources, there is nothing to hold it back. */
void
clock_advance(Clock *clock, Timestamp to)
{
	move(clock, Min(to, clock->upstream_clock), clock->upstream_stable_before);
}

/*
 * An upstream row that may still change must not be behind our horizon.  Only a repair
 * can put one there, by joining a final session to an open one.  Our horizon then goes
 * back to that session, or as far as retention has left the rows to make our windows
 * again.
 */
static void
go_back_for_sessions(Clock *clock)
{
	Progress *progress = clock->progress;
	Timestamp lowest =
		Max(progress->expired, time_add(clock->upstream_expired, clock->query->longest));

	progress->horizon =
		Min(progress->horizon, Max(clock->upstream_oldest_session, lowest));
}

/* From when the clock runs by itself if no row comes; infinity if it never does. */
TimestampTz
clock_runs_from(const Clock *clock)
{
	if (clock->query->processing_time)
		return DT_NOBEGIN;
	return clock->options->idle == NULL
			   ? DT_NOEND
			   : time_add_interval(clock->progress->last_row_at, clock->options->idle, 1);
}

/* Where the rows of its tables, or time alone, have brought a stream's clock. */
static Timestamp
read_own_sources(Clock *clock, bool had_rows)
{
	Progress *progress = clock->progress;
	SourceClocks *sources = clock->sources;
	TimestampTz running_since = Max(clock_runs_from(clock), progress->last_step_at);
	Timestamp to;

	sources->had_rows |= had_rows;
	if (sources->wait_for_others != NULL)
		sources->wait_for_others(sources->wait_arg);
	else
		source_clocks_save(sources);

	to = clock->query->processing_time ? clock->now : source_clocks_slowest(sources);
	if (sources->had_rows)
		progress->last_row_at = clock->now;
	else if (running_since != DT_NOBEGIN && running_since < clock->now)
		to = Max(to, Min(time_add(progress->clock, clock->now - running_since),
						 clock_present(clock)));
	return to;
}

/* Move the clock, once it has been shown all the step's rows. */
void
clock_tick(Clock *clock, bool had_rows)
{
	clock_advance(clock,
				  clock->query->has_clock ? read_own_sources(clock, had_rows) : DT_NOEND);
	if (clock->query->chained)
		go_back_for_sessions(clock);
}

/* Let expire the final windows that are older than the retention, up to some time. */
void
clock_expire(Clock *clock, Timestamp at_most)
{
	Progress *progress = clock->progress;
	Timestamp old = time_add_interval(progress->clock, clock->options->retention, -1);

	Assert(clock->options->retention != NULL);
	progress->expired = Max(progress->expired, Min(Min(old, progress->horizon), at_most));
}

/* Note that a window is final although the horizon may not have passed it. */
void
clock_note_closed(Clock *clock, Window window)
{
	clock->progress->closed_until = Max(
		clock->progress->closed_until, window_limit(clock->query->spec.kind, window.end));
}

/* Could a row that is not behind the horizon be late all the same? */
bool
clock_has_closed_windows(const Clock *clock)
{
	return clock->progress->closed_until > clock_prior_horizon(clock);
}

/*
 * False if a window is final, and upstream retention has taken rows that it was made of.
 */
bool
clock_window_is_intact(const Clock *clock, Window window)
{
	return window.start >= clock->upstream_expired || !clock_was_final(clock, window);
}

/* False if upstream retention may have taken other rows of the windows of a row. */
bool
clock_time_is_intact(const Clock *clock, Timestamp time)
{
	return clock->upstream_expired == DT_NOBEGIN ||
		   query_earliest_start(clock->query, time) >= clock->upstream_expired;
}
