/*
 * intake.c
 *	  Taking in the queue: judging each row, and adding the rest to their windows.
 *
 *		queue -> evaluate -> judge -+-> [fold] -> window cache -> settle
 *									+-> late table, or a request to repair
 *
 * The fold sums many rows into each window's state at little cost.  Rows go one by one
 * instead if a condition has to see each arrive, or has closed a window that they may
 * miss.
 *
 * An old image, from an update or a delete, is judged like a new one and goes the
 * same way.  No aggregate can take a row back, so any window that it reaches goes
 * stale, and is later recomputed from the source.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/capture/drain.h"
#include "stream/state/trace.h"
#include "stream/step/cache.h"
#include "stream/step/intake.h"
#include "stream/step/pair.h"

/* How many errors that may not be their rows' doing are set aside before we find out. */
#define MAX_DOUBTFUL_ERRORS 100

typedef struct Intake
{
	Settler *settler;
	LateWriter *late;
	bool counts_only; /* recompute the windows of new rows, and do not aggregate those */
	const Sources *sources;
	const StreamQuery *query;
	const Input *input;
	Evaluator *evaluator;

	WindowCache *cache;
	Fold *fold; /* NULL if rows are taken one by one */
	bool conditions_read_row;

	Key key;		  /* scratch */
	Timestamp latest; /* of the times that may move the clock */
	int64 rows_in;

	/* See handle_doubtful(). */
	int doubtful_errors;
	char *doubt; /* on processing time, the first one's message */
	int doubt_sqlstate;

	bool reported[BATCH_ROWS]; /* as late, by event number, within a batch */
} Intake;

/* Have every key's open windows recomputed that a row bears on, or with no time, all. */
static void
request_for_unknown_key(Intake *intake, NullableDatum time)
{
	Settler *settler = intake->settler;
	Window open = {clock_prior_horizon(settler->clock), DT_NOEND};
	Timestamp at = DatumGetTimestamp(time.value);

	if (time.isnull)
		requests_add(settler->requests, SCOPE_OPEN, NULL, open);
	else if (IS_VALID_TIMESTAMP(at) &&
			 (settler->rules->merges ||
			  at >= time_add(open.start, -intake->query->longest - 1)))
		requests_add(settler->requests, SCOPE_OPEN, NULL,
					 settler->rules->touched_by(intake->query, at));
}

/* Before a batch is evaluated, deal with the changes that evaluating would not show. */
static void
watch_queue(void *arg, const Batch *images, bool unknown)
{
	Intake *intake = arg;

	memset(intake->reported, false, sizeof(intake->reported));
	if (intake->query->processing_time)
		return;
	if (unknown)
		request_for_unknown_key(intake, (NullableDatum){.isnull = true});

	/* What a removed row joined to when it came is not known, so neither is its key. */
	for (int i = 0; intake->query->joined && i < images->count; i++)
	{
		Image image = {images->columns, images->rows[i]};
		NullableDatum time = image_is_removed(image)
								 ? evaluator_time(intake->evaluator, image)
								 : (NullableDatum){.isnull = true};

		if (!time.isnull)
			request_for_unknown_key(intake, time);
	}
}

/* An event is late once, though an update or a join makes several rows of it. */
static bool
is_first_report(Intake *intake, Image image)
{
	bool *reported = &intake->reported[image_event(image) % BATCH_ROWS];
	bool first = !*reported;

	*reported = true;
	return first;
}

/* Raise the error, if any, that recomputing the open windows would. */
static void
try_open_windows(const Intake *intake)
{
	Regions *regions = regions_create(intake->sources->aggregation->grouping);

	pair_add_times(intake->query, regions, NULL,
				   (Window){clock_prior_horizon(intake->settler->clock), DT_NOEND});
	fold_destroy(reread_regions(intake->sources, regions, true, NULL));
	MemoryContextDelete(regions->memory);
}

/*
 * An error such as a missing table most likely strikes every row, and should fail the
 * step.  But if it is this row's doing, deleting the row must put things right, although
 * the row stays in the queue.  So the source decides: its windows are recomputed, and
 * that raises the error again unless the row has gone.  After many such errors we ask the
 * source at once, so as not to fail on every row of a long queue first.
 *
 * On processing time there is no source to ask.  A few rows are taken to be at fault if
 * some other row passes; see drain_queue().
 */
static void
handle_doubtful(Intake *intake, const Rejection *rejection)
{
	bool at_limit = ++intake->doubtful_errors == MAX_DOUBTFUL_ERRORS;

	if (!intake->query->processing_time)
	{
		if (at_limit)
			try_open_windows(intake);
		request_for_unknown_key(intake, rejection->time);
	}
	else if (at_limit)
		ReThrowError(rejection->error);
	else if (intake->doubt == NULL)
	{
		intake->doubt = MemoryContextStrdup(
			intake->settler->targets->estate->es_query_cxt, rejection->error->message);
		intake->doubt_sqlstate = rejection->error->sqlerrcode;
	}
}

static void
reject_row(void *arg, const Rejection *rejection)
{
	Intake *intake = arg;

	if (rejection->error != NULL && error_blame(rejection->error) == BLAME_ROW_PERHAPS)
		handle_doubtful(intake, rejection);
	if (image_is_removed(rejection->image))
		return;
	intake->rows_in++;
	if (is_first_report(intake, rejection->image))
		late_record(intake->late, rejection->input, rejection->image, rejection->time,
					rejection->reason);
}

/* Deal with a row that has missed at least one window, as on_late says. */
static void
handle_missed(Intake *intake, const Batch *batch, int row, Timestamp time, bool counted)
{
	Settler *settler = intake->settler;
	Image image = input_image(intake->input, batch, row);
	bool chained = intake->input->source->is_stream;
	bool repair = settler->options->on_late == LATE_REPAIR || chained;

	if (image_tag(image) == RECORD_DELETE && !settler->options->late_deletes && !chained)
		return;
	if (repair)
	{
		input_key(intake->input, batch, row, intake->key);
		requests_add(settler->requests, SCOPE_ALL, &intake->key,
					 settler->rules->touched_by(intake->query, time));
	}

	if (!is_first_report(intake, image))
		return;
	if (repair && clock_time_is_intact(settler->clock, time))
		late_count(intake->late);
	else
		late_record(intake->late, intake->input, image,
					(NullableDatum){TimestampGetDatum(time), false},
					counted ? REASON_PARTLY_LATE : REASON_LATE);
}

static Verdict
judge(Intake *intake, const Batch *batch, int row, Timestamp time)
{
	Settler *settler = intake->settler;
	Timestamp horizon = clock_prior_horizon(settler->clock);
	MemoryContext caller;
	Verdict verdict;

	if (likely(time >= horizon))
		return (Verdict){.counted = true};

	input_key(intake->input, batch, row, intake->key);
	caller = MemoryContextSwitchTo(settler->scratch);
	verdict = settler->rules->judge(&(OldRow){intake->input, batch, row, intake->key,
											  time, horizon, settler->options->since},
									settler->store);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
	return verdict;
}

/* Can new rows go into a window with these bounds?  A session's rows have been judged. */
static bool
takes_rows(const Settler *settler, Window bounds)
{
	return settler->rules->merges || (!clock_was_final(settler->clock, bounds) &&
									  bounds.start >= settler->options->since);
}

/* A session that has lost a row may have split, and a part of it be final by now. */
static void
go_stale(const Intake *intake, OpenWindow *window, int64 new_rows, bool lost_rows)
{
	window_go_stale(window, new_rows, lost_rows && intake->settler->rules->merges);
}

static void
fire(Intake *intake, CachedWindow *cached, Firing firing)
{
	Settler *settler = intake->settler;
	MemoryContext caller;

	cache_sync(intake->cache, cached);
	caller = MemoryContextSwitchTo(settler->scratch);
	window_fire(settler, cached->window, firing);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
}

/* Add a row to one window, and test the conditions.  Returns false if that is closed. */
static bool
add_row(Intake *intake, CachedWindow *cached, Image image)
{
	OpenWindow *window = cached->window;
	Firing firing;

	if (window_is(window, WINDOW_FINAL))
		return false;

	/* Test no condition on a state that holds a row which is gone, or is about to be. */
	if (image_tag(image) != RECORD_INSERT || intake->counts_only ||
		window_is(window, WINDOW_STALE) ||
		cache_will_be_recomputed(intake->cache, window))
	{
		go_stale(intake, window, image_is_removed(image) ? 0 : 1,
				 image_is_removed(image));
		return true;
	}

	cache_add_row(intake->cache, cached, (RowNumber) image.row);
	trace_window(&window->key, &window->bounds);
	if (intake->conditions_read_row)
		cache_sync(intake->cache, cached);
	firing = window_test(intake->settler, window);
	if (firing != HOLD)
		fire(intake, cached, firing);
	trace_window(NULL, NULL);
	return true;
}

/*
 * Add the row at a position in the batch to each of its windows that the horizon had not
 * passed.  The verdict says whether it missed any, for being closed early.
 */
static Verdict
add_to_windows(Intake *intake, const Batch *batch, int position, Timestamp time)
{
	const WindowSpec *spec = &intake->query->spec;
	WindowCache *cache = intake->cache;
	Image image = input_image(intake->input, batch, batch->rows[position]);
	CachedWindow *recent = cache_recent_window(cache_key_of_row(cache, position));
	Verdict verdict = {0};
	WindowCursor cursor;

	/* Most rows of a tumble are for the same window as the last of their key. */
	if (recent != NULL && spec->kind == &tumble_kind && !intake->query->per_row &&
		window_holds(recent->window->bounds, time) && !cache_is_full(cache))
	{
		verdict.counted = add_row(intake, recent, image);
		return (Verdict){verdict.counted, !verdict.counted};
	}

	intake->settler->rules->first_window(intake->input, batch, image.row, time, &cursor);
	do
	{
		if (!takes_rows(intake->settler, cursor.window))
			continue;
		if (cache_is_full(cache))
			cache_flush(cache);
		if (add_row(intake,
					cache_window(cache, cache_key_of_row(cache, position), cursor.window),
					image))
			verdict.counted = true;
		else
			verdict.missed = true;
	} while (window_next_holding(spec, time, &cursor));
	return verdict;
}

/* For a kind that takes no rows, have recomputed the open windows that a row bears on. */
static void
request_around(Intake *intake, const Batch *batch, int row, Timestamp time)
{
	Settler *settler = intake->settler;

	if (window_reach(&intake->query->spec, (Window){time, time + 1}).end <=
		clock_prior_horizon(settler->clock))
		return;
	input_key(intake->input, batch, row, intake->key);
	requests_add(settler->requests, SCOPE_OPEN, &intake->key,
				 settler->rules->touched_by(intake->query, time));
}

static void
add_to_fold(Intake *intake, const Batch *batch)
{
	trace_aggregating(true);
	fold_add(intake->fold, batch);
	trace_aggregating(false);
}

/* Is there a row that is behind the horizon, or an old image? */
static bool
needs_judging(const Intake *intake, const Batch *batch, const Timestamp *times)
{
	const Column *removed = batch->columns[intake->input->image_column + IMAGE_REMOVED];
	Timestamp horizon = clock_prior_horizon(intake->settler->clock);
	bool needed = false;

	for (int i = 0; i < batch->count; i++)
		needed |= (times[batch->rows[i]] < horizon) | !removed->nulls[batch->rows[i]];
	return needed;
}

/*
 * Each row is judged first, by how things stood before the step.  One that counts goes on
 * to its windows, where it may yet find one closed.  Only then is it known what it has
 * missed.
 */
static void
take_batch(Intake *intake, const Batch *batch, const Timestamp *times)
{
	bool adds_rows = intake->settler->rules->first_window != NULL;
	bool one_by_one = adds_rows && intake->fold == NULL;
	RowNumber rows[BATCH_ROWS];
	Batch counted = {batch->ncolumns, batch->columns, 0, rows};

	clock_observe(intake->settler->clock, intake->input, batch, times, &intake->latest);
	if (intake->fold != NULL && !needs_judging(intake, batch, times))
	{
		intake->rows_in += batch->count;
		add_to_fold(intake, batch);
		return;
	}

	if (one_by_one)
		cache_begin_batch(intake->cache, batch);
	for (int i = 0; i < batch->count; i++)
	{
		int position = one_by_one ? cache_next_position(intake->cache) : i;
		RowNumber row = batch->rows[position];
		bool removed = image_is_removed(input_image(intake->input, batch, row));
		Verdict verdict;

		if (removed && intake->query->processing_time)
			continue;
		intake->rows_in += !removed;
		verdict = judge(intake, batch, row, times[row]);
		if (!adds_rows)
			request_around(intake, batch, row, times[row]);
		else if (verdict.counted && one_by_one)
		{
			Verdict added = add_to_windows(intake, batch, position, times[row]);

			verdict = (Verdict){added.counted, verdict.missed || added.missed};
		}
		else if (verdict.counted)
			rows[counted.count++] = row;
		if (verdict.missed)
			handle_missed(intake, batch, row, times[row], verdict.counted);
	}
	if (one_by_one)
		cache_end_batch(intake->cache);
	else if (adds_rows)
		add_to_fold(intake, &counted);
}

/* Add what the fold has for its current window. */
static void
add_folded(Intake *intake, CachedWindow *cached)
{
	OpenWindow *window = cached->window;
	bytea *state;
	int64 removed;

	trace_window(&window->key, &window->bounds);
	trace_aggregating(true);
	state = fold_state(intake->fold);
	trace_aggregating(false);

	removed =
		aggregates_read_count(intake->fold->aggregates, VARDATA(state), COUNT_OF_REMOVED);
	if (removed > 0 || intake->counts_only)
		go_stale(intake, window, state_count_rows(state) - removed, removed > 0);
	else
		cache_add_state(intake->cache, cached, state, state_count_rows(state));
	trace_window(NULL, NULL);
}

/*
 * The fold gives windows in order, so the cache need hold just one.  It must wait to see
 * the next, though, because a stored session can link two runs of new rows.
 */
static void
empty_fold(Intake *intake)
{
	Fold *fold = intake->fold;
	CachedKey *key = NULL;

	while (fold_next(fold))
	{
		OpenWindow *last = key ? cache_recent_window(key)->window : NULL;

		if (!takes_rows(intake->settler, fold->window))
			continue;
		if (last == NULL ||
			intake->settler->rules->locate(last->bounds, fold->window) != 0 ||
			key_compare(fold->aggregation->grouping, last->key, fold->key) != 0)
		{
			cache_flush(intake->cache);
			key = cache_only_key(intake->cache, fold->key);
		}
		add_folded(intake, cache_window(intake->cache, key, fold->window));
	}
	fold_destroy(fold);
}

static void
drain_queue(Intake *intake, QueueScan *queue, Snapshot snapshot)
{
	Drain *drain = drain_begin(queue, intake->input->layout, watch_queue, intake);
	const Timestamp *times;
	const Batch *batch;
	bool any_passed = false;

	intake->evaluator = evaluator_create(intake->input, snapshot, drain_reader(drain),
										 BLAME_ROW_PERHAPS, reject_row, intake);
	while ((batch = evaluator_read(intake->evaluator, &times)) != NULL)
	{
		any_passed |= batch->count > 0;
		take_batch(intake, batch, times);
	}
	if (intake->doubt != NULL && !any_passed)
		ereport(
			ERROR, errcode(intake->doubt_sqlstate), errmsg_internal("%s", intake->doubt),
			errhint(
				"If only some rows cause this, they are set aside when one that does not arrives."));
	evaluator_destroy(intake->evaluator);
	drain_end(drain);
}

/*
 * Drain the queue, move the clock, and settle the windows that the rows have reached. The
 * clock moves before those are settled, so that one which it makes final is emitted once.
 */
void
intake_run(const Bookkeeping *books, Progress *progress, const Sources *sources,
		   Settler *settler, LateWriter *late, bool repairing)
{
	const Aggregation *aggregation = sources->aggregation;
	Intake intake = {
		.settler = settler,
		.late = late,
		.sources = sources,
		.query = aggregation->query,
		.input = linitial(sources->inputs),
		.cache = cache_create(settler, aggregation, settler->targets->estate),
		.conditions_read_row = conditions_read_row(settler->conditions),
		.key = key_create(aggregation->grouping),
		.latest = DT_NOBEGIN,
	};
	QueueScan *queue;

	/* A query is refused if it has more, so all the queue's rows are this source's. */
	Assert(list_length(sources->inputs) == 1);

	/* Rows whose sum overflows must not stop the repair that would put them right. */
	intake.counts_only = !intake.query->combines || progress->counts_only ||
						 progress->rebuild || repairing;

	/* The fold cannot tell which of a window's rows have come after it was closed. */
	if (settler->rules->first_window != NULL && settler->conditions == NULL &&
		!clock_has_closed_windows(settler->clock))
		intake.fold = fold_create(aggregation, sources->snapshot, intake.counts_only);

	queue = queue_begin(books, progress, sources->snapshot);
	drain_queue(&intake, queue, sources->snapshot);
	queue_end(queue, progress);
	clock_tick(settler->clock, intake.latest, intake.rows_in > 0);
	if (intake.fold != NULL)
		empty_fold(&intake);
	cache_flush(intake.cache);
	progress->rows_in += intake.rows_in;
}
