/*
 * clock.c
 *	  A stream's clock, and all that follows from it: what is final, and what has expired.
 *
 * The stream's clock is the slowest of its sources' (source_clocks.c) and of the values'
 * of clock_by (value_clocks.c).  It never goes back.  As a rule all windows go by it.
 *
 * But if the query groups by clock_by, a key goes by the clock of its value, and only a
 * silent one by the stream's.  A new key may then start behind all others.  It cannot
 * start behind the "least" clock, which only advance(), retention and a change of
 * clock_by move.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/base/local_time.h"
#include "stream/catalog/definition.h"
#include "stream/input/evaluate.h"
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
clock_create(const Stream *stream, Progress *progress, Snapshot snapshot,
			 SourceClocks *shared)
{
	const StreamQuery *query = stream->query;
	Clock *clock = palloc(sizeof(Clock));
	SourceClocks *sources =
		shared ? shared
			   : source_clocks_open(stream, progress, clock_tables(query), snapshot);
	ListCell *cell;

	*clock = (Clock){.query = query,
					 .options = stream->options,
					 .progress = progress,
					 .sources = sources,
					 .now = sources->now,
					 .prior = {progress->clock, progress->horizon},
					 .prior_least = {progress->least_clock, progress->least_horizon},
					 .prior_fastest_horizon = progress->fastest_horizon,
					 .upstream_clock = DT_NOEND,
					 .upstream_stable_before = DT_NOEND,
					 .upstream_oldest_session = DT_NOEND,
					 .upstream_loaded = true,
					 .upstream_expired = DT_NOBEGIN};

	if (sources->values != NULL)
		clock->value = key_create(value_clocks_grouping(sources->values));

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

/* Shared clocks are left to whoever opened them. */
void
clock_destroy(Clock *clock)
{
	if (clock->sources->progress == clock->progress)
		source_clocks_close(clock->sources);
}

/* Where a value's clock has the windows of its keys. */
static Reading
in_effect(ValueClock own, Reading least, Reading stream)
{
	return reading_later(own.reading, own.silent ? stream : least);
}

KeyClock
clock_of_value(const Clock *clock, Key value)
{
	const Progress *progress = clock->progress;
	ValueHistory own = value_clocks_read(clock->sources->values, value);
	Reading now =
		in_effect(own.now, (Reading){progress->least_clock, progress->least_horizon},
				  (Reading){progress->clock, progress->horizon});

	return (KeyClock){now.time, now.horizon,
					  in_effect(own.prior, clock->prior_least, clock->prior).horizon};
}

/* The clock_by value of a key.  It is valid until this is called again. */
static Key
value_of_key(const Clock *clock, Key key)
{
	ListCell *cell;

	foreach (cell, clock->query->clock_keys)
	{
		clock->value.values[foreach_current_index(cell)] = key.values[lfirst_int(cell)];
		clock->value.nulls[foreach_current_index(cell)] = key.nulls[lfirst_int(cell)];
	}
	return clock->value;
}

/* For clock_of_key(). */
KeyClock
clock_look_up(const Clock *clock, Key key)
{
	return clock_of_value(clock, value_of_key(clock, key));
}

/*
 * The clock of the slowest key that has had a row.  Unlike the stream's clock, it can go
 * back.
 */
KeyClock
clock_slowest(const Clock *clock)
{
	Timestamp lagging = clock->progress->lagging_clock;
	KeyClock least = clock_least(clock);
	KeyClock slowest = clock_of_stream(clock);

	slowest.time = Min(slowest.time, lagging);
	slowest.horizon =
		Max(least.horizon,
			Min(slowest.horizon, time_add_interval(lagging, clock->options->grace, -1)));
	return slowest;
}

/* Before any row is taken, make it as if an earlier step had reached a horizon. */
void
clock_start_at(Clock *clock, Timestamp horizon)
{
	Progress *progress = clock->progress;

	clock->prior.horizon = progress->horizon = Max(progress->horizon, horizon);
	progress->clock = Max(progress->clock, progress->horizon);
}

/* The same for one key, which takes effect at clock_start_keys(). */
void
clock_note_final(Clock *clock, Key key, Timestamp horizon)
{
	value_clocks_observe(clock->sources->values, value_of_key(clock, key), horizon);
}

void
clock_start_keys(Clock *clock)
{
	value_clocks_start(clock->sources->values);
	clock->prior_fastest_horizon = clock->progress->fastest_horizon;
}

/* Call for a key that has an open window. */
void
clock_note_open(const Clock *clock, Key key)
{
	if (clock_is_by_key(clock) && clock->options->idle != NULL)
		value_clocks_ensure(clock->sources->values, value_of_key(clock, key));
}

/* Is a value small enough for the index of clocks?  A key's always is. */
static bool
can_have_clock(const Grouping *grouping, Key value)
{
	Size bytes = 0;

	for (int i = 0; i < grouping->ncolumns; i++)
	{
		if (!value.nulls[i])
			bytes += MAXALIGN(grouping->storage[i].length == -1
								  ? toast_raw_datum_size(value.values[i])
								  : grouping->storage[i].length);
	}
	return bytes <= MAX_KEY_BYTES;
}

static void
observe_value(const Clock *clock, const Input *input, const Batch *batch, int row,
			  Timestamp time)
{
	ValueClocks *values = clock->sources->values;
	const Grouping *grouping = value_clocks_grouping(values);

	for (int i = 0; i < grouping->ncolumns; i++)
	{
		const Column *column =
			batch->columns[clock_is_by_key(clock)
							   ? list_nth_int(clock->query->clock_keys, i)
							   : input->clock_column + i];

		clock->value.values[i] = column->values[row];
		clock->value.nulls[i] = column->nulls[row];
	}
	if (clock_is_by_key(clock) || can_have_clock(grouping, clock->value))
		value_clocks_observe(values, clock->value, Min(time, clock_present(clock)));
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
		if (clock->sources->values != NULL)
			observe_value(clock, input, batch, row, time);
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
	Assert(progress->horizon >= clock->prior.horizon);
}

/* Move the clock that no key is behind, and note the slowest key's. */
static void
move_keys(Clock *clock, Timestamp least)
{
	Progress *progress = clock->progress;

	progress->least_clock = Max(progress->least_clock, least);
	progress->least_horizon =
		Max(progress->least_horizon,
			time_add_interval(progress->least_clock, clock->options->grace, -1));
	progress->lagging_clock = Max(progress->least_clock, progress->slowest_clock);
}

/* Move all the clocks.  Only a stream among the sources can hold them back. */
void
clock_advance(Clock *clock, Timestamp to)
{
	move(clock, Min(to, clock->upstream_clock), clock->upstream_stable_before);
	if (clock_is_by_key(clock))
		move_keys(clock, to);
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
	if (sources->values != NULL)
	{
		Timestamp slowest = value_clocks_tick(sources->values);

		/* A lone table's own clock is not kept from step to step. */
		to = list_length(sources->tables) > 1 ? Min(to, slowest) : slowest;
	}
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
	Timestamp to = clock->query->has_clock ? read_own_sources(clock, had_rows) : DT_NOEND;

	move(clock, Min(to, clock->upstream_clock), clock->upstream_stable_before);
	if (clock_is_by_key(clock))
		move_keys(clock, DT_NOBEGIN);
	if (clock->query->chained)
		go_back_for_sessions(clock);
}

/* Let expire the final windows that are older than the retention, up to some time. */
void
clock_expire(Clock *clock, Timestamp at_most)
{
	Progress *progress = clock->progress;
	KeyClock slowest = clock_slowest(clock);
	Timestamp old = time_add_interval(slowest.time, clock->options->retention, -1);

	Assert(clock->options->retention != NULL);
	progress->expired = Max(progress->expired, Min(Min(old, slowest.horizon), at_most));
	progress->least_horizon = Max(progress->least_horizon, progress->expired);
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
	return clock->progress->closed_until > clock_least(clock).prior_horizon;
}

/*
 * False if a window is final, and upstream retention has taken rows that it was made of.
 */
bool
clock_window_is_intact(const Clock *clock, Window window)
{
	return window.start >= clock->upstream_expired ||
		   !clock_is_past(clock, window, clock->prior.horizon);
}

/* False if upstream retention may have taken other rows of the windows of a row. */
bool
clock_time_is_intact(const Clock *clock, Timestamp time)
{
	return clock->upstream_expired == DT_NOBEGIN ||
		   query_earliest_start(clock->query, time) >= clock->upstream_expired;
}
