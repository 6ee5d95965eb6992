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
 * An old image, from an update or a delete, is judged like a new one.  Those and the new
 * images of updates are always folded, and each window takes them last; see changes.c.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/capture/drain.h"
#include "stream/state/trace.h"
#include "stream/step/changes.h"
#include "stream/step/follow.h"
#include "stream/step/intake.h"
#include "stream/step/lookups.h"
#include "stream/step/pair.h"

/* How many errors that may not be their rows' doing are set aside before we find out. */
#define MAX_DOUBTFUL_ERRORS 100

typedef struct Intake
{
	Settler *settler;
	LateWriter *late;
	Refusals *refusals;
	const Sources *sources;
	const StreamQuery *query;
	const Input *input;
	Evaluator *evaluator;

	WindowCache *cache;
	Changes *changes;
	bool following; /* are the rows of follow.c, and not of the queue? */
	bool one_by_one;
	bool conditions_read_row;

	Key key; /* scratch */
	Key other_key;
	Column *doubts;		/* in the place of the aggregation's doubt_column */
	Timestamp earliest; /* of the new rows, if the source is partitioned */
	Timestamp
		attached_late; /* the first row of a partition to miss a window; or infinity */
	int64 rows_in;	   /* times the number of grouping sets */
	int64 events;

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
	Window open = {clock_least(settler->clock).prior_horizon, DT_NOEND};
	Timestamp at = DatumGetTimestamp(time.value);

	if (time.isnull)
		requests_add(settler->requests, SCOPE_OPEN, NULL, open);
	else if (IS_VALID_TIMESTAMP(at) &&
			 (settler->rules->merges ||
			  at >= time_add(open.start, -intake->query->longest - 1)))
		requests_add(settler->requests, SCOPE_OPEN, NULL,
					 settler->rules->touched_by(intake->query, at));
}

static void
handle_unknown_change(Intake *intake)
{
	request_for_unknown_key(intake, (NullableDatum){.isnull = true});
	refusals_note_unseen(intake->refusals, "UNKNOWN", ALL_TIME);
	intake->refusals->counts_differ = true;
}

/* So that old rows can be purged while their windows stay. */
static bool
is_ignored_if_late(const Intake *intake, Image image)
{
	return image_tag(image) == RECORD_DELETE && !intake->settler->options->late_deletes &&
		   !intake->input->source->is_stream;
}

static void
note_ignored(Intake *intake, const Key *key, Timestamp time)
{
	if (IS_VALID_TIMESTAMP(time))
		purges_mark(intake->refusals->purges, MARK_DELETED, key,
					intake->query->spec.kind->on_grid
						? intake->settler->rules->touched_by(intake->query, time)
						: (Window){time, time + 1});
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
		handle_unknown_change(intake);

	/* What a purged row was joined to may have gone first, so its key is not known. */
	for (int i = 0; intake->input->source->joined && i < images->count; i++)
	{
		Image image = {images->columns, images->rows[i]};
		NullableDatum time = is_ignored_if_late(intake, image)
								 ? evaluator_time(intake->evaluator, image)
								 : (NullableDatum){.isnull = true};

		if (!time.isnull && DatumGetTimestamp(time.value) <
								clock_most(intake->settler->clock).prior_horizon)
			note_ignored(intake, NULL, DatumGetTimestamp(time.value));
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
				   (Window){clock_least(intake->settler->clock).prior_horizon, DT_NOEND});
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
	intake->rows_in += intake->query->nsets;
	refusals_note_late(intake->refusals, rejection->image, NULL);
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
	bool repair =
		settler->options->on_late == LATE_REPAIR || intake->input->source->is_stream;
	NullableDatum at = {TimestampGetDatum(time), false};

	input_key(intake->input, batch, row, intake->key);
	if (is_ignored_if_late(intake, image))
	{
		note_ignored(intake, &intake->key, time);
		return;
	}
	refusals_note_late(intake->refusals, image, repair ? &time : NULL);
	if (repair)
		requests_add(settler->requests, SCOPE_LATE, &intake->key,
					 settler->rules->touched_by(intake->query, time));

	if (image_tag(image) == RECORD_ATTACH)
		intake->attached_late = Min(intake->attached_late, time);
	else if (!is_first_report(intake, image))
		return;
	else if (!repair)
		late_record(intake->late, intake->input, image, at,
					counted ? REASON_PARTLY_LATE : REASON_LATE);
	else if (clock_time_is_intact(settler->clock, time))
		late_record(intake->late, intake->input, image, at, NULL);
	else
		late_record(intake->late, intake->input, image, at, REASON_PURGED);
}

/* A row that would be late alone may have come with the rest of an open session. */
static void
handle_stray(Intake *intake, const Batch *batch, int row, Timestamp time)
{
	Strays *strays = intake->refusals->strays;

	input_key(intake->input, batch, row, intake->key);
	if (image_is_removed(input_image(intake->input, batch, row)))
		strays_note_standing(strays, time);
	else
	{
		strays_add(strays, intake->key, time);
		request_for_unknown_key(intake, (NullableDatum){.isnull = true});
	}
}

static Verdict
judge(Intake *intake, const Batch *batch, int row, Timestamp time)
{
	Settler *settler = intake->settler;
	Timestamp horizon;
	MemoryContext caller;
	Verdict verdict;

	if (likely(time >= clock_most(settler->clock).prior_horizon))
		return (Verdict){.counted = true};
	input_key(intake->input, batch, row, intake->key);
	horizon = clock_of_key(settler->clock, intake->key).prior_horizon;
	if (time >= horizon)
		return (Verdict){.counted = true};
	caller = MemoryContextSwitchTo(settler->scratch);
	verdict = settler->rules->judge(&(OldRow){intake->input, batch, row, intake->key,
											  time, horizon, settler->options->since},
									settler->store);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
	return verdict;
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

/*
 * Add a row to one window, and test the conditions.  If the row is to be folded, the
 * window only waits for it.  Returns false if the window is closed.
 */
static bool
add_row(Intake *intake, CachedWindow *cached, Image image, bool folded)
{
	OpenWindow *window = cached->window;
	Firing firing;

	if (folded)
		window_hold(window, true);
	if (window_is(window, WINDOW_FINAL) || folded)
		return !window_is(window, WINDOW_FINAL);
	cache_add_row(intake->cache, cached, (RowNumber) image.row);

	/* Test no condition on a state that holds a row which is gone, or is about to be. */
	if (!intake->query->combines ||
		window_is(window, WINDOW_HELD | WINDOW_STALE | WINDOW_FROZEN) ||
		cache_will_be_recomputed(intake->cache, window))
		return true;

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
add_to_windows(Intake *intake, const Batch *batch, int position, Timestamp time,
			   bool folded)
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
		verdict.counted = add_row(intake, recent, image, folded);
		return (Verdict){verdict.counted, !verdict.counted};
	}

	/*
	 * On processing time a step's rows have one time, at which a session may have closed.
	 */
	if (intake->query->processing_time && spec->kind->merges)
		time = cache_time_after_closed(cache, cache_key_of_row(cache, position), time);
	input_key(intake->input, batch, image.row, intake->key);
	intake->settler->rules->first_window(intake->input, batch, image.row, time, &cursor);
	do
	{
		CachedKey *key;

		if (!settler_takes_rows(intake->settler, intake->key, cursor.window))
			continue;
		if (cache_is_full(cache))
			cache_flush(cache);
		key = cache_key_of_row(cache, position);
		if (!cache_bars_row(cache, key, cursor.window) &&
			add_row(intake, cache_window(cache, key, cursor.window), image, folded))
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
	Image image = input_image(intake->input, batch, row);
	Recent *recent = intake->sources->recent;
	Settler *settler = intake->settler;
	Timestamp from;

	input_key(intake->input, batch, row, intake->key);
	from = clock_recent_from(settler->clock,
							 clock_of_key(settler->clock, intake->key).prior_horizon);
	if (time < from)
		return;

	/*
	 * No one range of time is old for all keys, so each sheds its old rows as it gets new
	 * ones.
	 */
	if (recent != NULL && clock_is_by_key(settler->clock))
		recent_trim(recent, intake->key, from);
	if (recent != NULL && image_tag(image) == RECORD_ATTACH &&
		refusals_is_revision(intake->refusals, image, intake->key, time))
	{
		intake->refusals->attached_from = Min(intake->refusals->attached_from, time);
		return;
	}
	if (recent != NULL)
		recent_take(recent, batch, row, time);
	requests_add(settler->requests, SCOPE_OPEN, &intake->key,
				 settler->rules->touched_by(intake->query, time));
}

/* Is there a row that is behind the horizon, or is no plain insert? */
static bool
needs_judging(const Intake *intake, const Batch *batch, const Timestamp *times)
{
	Timestamp horizon = clock_most(intake->settler->clock).prior_horizon;
	bool needed = false;

	for (int i = 0; i < batch->count; i++)
		needed |= (times[batch->rows[i]] < horizon) |
				  (image_tag(input_image(intake->input, batch, batch->rows[i])) !=
				   RECORD_INSERT);
	return needed;
}

/*
 * Is an old image that of an update which has left its row's key and time as they were?
 */
static bool
stays_in_place(Intake *intake, const Batch *batch, int position, const Timestamp *times)
{
	const Input *input = intake->input;
	int row = batch->rows[position];
	int before = position > 0 ? batch->rows[position - 1] : -1;

	if (before < 0 || times[before] != times[row] ||
		image_event(input_image(input, batch, before)) !=
			image_event(input_image(input, batch, row)))
		return false;
	input_key(input, batch, before, intake->other_key);
	return key_compare(input->aggregation->grouping, intake->key, intake->other_key) == 0;
}

/* Does it take the source to tell what a revision does?  Its key is in intake->key. */
static bool
is_doubtful(Intake *intake, const Batch *batch, int position, const Timestamp *times)
{
	Image image = input_image(intake->input, batch, batch->rows[position]);
	Timestamp time = times[image.row];

	if (image_tag(image) == RECORD_ATTACH || !intake->query->repeatable)
		return true;
	if (!image_is_removed(image))
		return false;

	/* A session that loses a row may split, or shrink. */
	if (intake->settler->rules->merges && !stays_in_place(intake, batch, position, times))
		return true;
	return purges_are_marked(intake->refusals->purges, MARK_UNCOUNTED, &intake->key,
							 (Window){time, time + 1});
}

/* For a row that counts.  This also says in intake->doubts whether it is doubtful. */
static Route
choose_route(Intake *intake, const Batch *batch, int position, const Timestamp *times)
{
	Image image = input_image(intake->input, batch, batch->rows[position]);
	bool revision = image_tag(image) != RECORD_INSERT;

	if (revision)
	{
		input_key(intake->input, batch, image.row, intake->key);
		revision =
			refusals_is_revision(intake->refusals, image, intake->key, times[image.row]);
	}
	column_set(intake->doubts, image.row, BoolGetDatum(true),
			   !(revision && is_doubtful(intake, batch, position, times)));
	return !revision				 ? ROUTE_ARRIVED
		   : image_is_removed(image) ? ROUTE_REMOVED
									 : ROUTE_REVISED;
}

/* The rows of a batch that are to be folded. */
typedef struct Routed
{
	int counts[ROUTES];
	RowNumber rows[ROUTES][BATCH_ROWS];
} Routed;

/*
 * A row is judged first, by how things stood before the step.  If it counts it goes on to
 * its windows, where it may yet find one closed.  Only then is it known what it has
 * missed.
 */
static void
take_row(Intake *intake, const Batch *batch, int position, const Timestamp *times,
		 Routed *routed)
{
	RowNumber row = batch->rows[position];
	Verdict verdict = judge(intake, batch, row, times[row]);

	intake->rows_in += !image_is_removed(input_image(intake->input, batch, row));
	if (intake->settler->rules->first_window == NULL)
		request_around(intake, batch, row, times[row]);
	else if (verdict.counted)
	{
		Route route = choose_route(intake, batch, position, times);
		bool folded = !intake->one_by_one || route != ROUTE_ARRIVED ||
					  intake->refusals->counts_only;

		if (intake->one_by_one)
		{
			Verdict added = add_to_windows(intake, batch, position, times[row], folded);

			verdict = (Verdict){added.counted, verdict.missed || added.missed};
		}

		/* A closed window on a grid is held, and it takes the fold to release it. */
		if (folded && (verdict.counted || !intake->settler->rules->merges))
			routed->rows[route][routed->counts[route]++] = row;
	}

	/*
	 * Final windows stand, whatever happens to the tables that their rows were joined to.
	 */
	if (verdict.missed && !intake->following)
		handle_missed(intake, batch, row, times[row], verdict.counted);
	else if (verdict.missed && intake->settler->rules->merges)
		handle_stray(intake, batch, row, times[row]);
}

static void
take_rows(Intake *intake, const Batch *batch, const Timestamp *times)
{
	Column **columns = memcpy(palloc(batch->ncolumns * sizeof(Column *)), batch->columns,
							  batch->ncolumns * sizeof(Column *));
	Routed routed;

	memset(routed.counts, 0, sizeof(routed.counts));
	if (intake->one_by_one)
		cache_begin_batch(intake->cache, batch);
	for (int i = 0; i < batch->count; i++)
		take_row(intake, batch,
				 intake->one_by_one ? cache_next_position(intake->cache) : i, times,
				 &routed);
	if (intake->one_by_one)
		cache_end_batch(intake->cache);

	columns[intake->input->aggregation->doubt_column] = intake->doubts;
	for (Route route = 0; route < ROUTES; route++)
		changes_add(
			intake->changes, route,
			&(Batch){batch->ncolumns, columns, routed.counts[route], routed.rows[route]});
	pfree(columns);
}

static void
take_batch(Intake *intake, const Batch *batch, const Timestamp *times)
{
	clock_observe(intake->settler->clock, intake->input, batch, times);
	for (int i = 0; intake->input->source->is_partitioned && i < batch->count; i++)
		intake->earliest = Min(intake->earliest, times[batch->rows[i]]);

	if (intake->one_by_one || intake->settler->rules->first_window == NULL ||
		needs_judging(intake, batch, times))
		take_rows(intake, batch, times);
	else
	{
		intake->rows_in += batch->count;
		changes_add(intake->changes, ROUTE_ARRIVED, batch);
	}
}

static void
take_followed(void *arg, const Input *input, const Batch *batch, const Timestamp *times)
{
	Intake *intake = arg;

	intake->input = input;
	intake->refusals->has_followed_changes = true;
	take_batch(intake, batch, times);
}

static void
reject_followed(void *arg, const Rejection *rejection)
{
	const Intake *intake = arg;
	const Clock *clock = intake->settler->clock;

	if (!rejection->time.isnull &&
		IS_VALID_TIMESTAMP(DatumGetTimestamp(rejection->time.value)) &&
		DatumGetTimestamp(rejection->time.value) >=
			query_earliest_start(intake->query, clock_least(clock).prior_horizon))
		late_record(intake->late, rejection->input, rejection->image, rejection->time,
					rejection->reason);
}

/* Take in what has happened to the tables that the sources are joined to. */
static void
take_joined_tables(Intake *intake, const Bookkeeping *books, const Progress *progress)
{
	const Sources *sources = intake->sources;
	ListCell *cell;

	foreach (cell, intake->query->has_lookups && !intake->query->processing_time
					   ? sources->inputs
					   : NIL)
		lookups_doubt_windows(books, progress, intake->settler, lfirst(cell),
							  sources->snapshot);

	intake->following = true;
	if (!follow_changes(books, progress, sources,
						&(Follower){take_followed, reject_followed, intake}))
		handle_unknown_change(intake);
	intake->following = false;
	intake->rows_in = 0;
}

/* Take in one source's rows.  Their events are numbered on from those of the last. */
static void
drain_queue(Intake *intake, QueueScan *queue, Snapshot snapshot)
{
	Drain *drain =
		drain_begin(queue, intake->input->layout, intake->events, watch_queue, intake);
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
	intake->events = drain_end(drain);
}

/*
 * Drain the queue, move the clock, and settle the windows that the rows have reached.
 * The clock moves before those are settled, so that one which it makes final is emitted
 * once.
 *
 * Returns the earliest time of any row if the source is partitioned, or else infinity.
 */
Timestamp
intake_run(const Bookkeeping *books, Progress *progress, Refusals *refusals)
{
	Settler *settler = refusals->settler;
	const Sources *sources = refusals->sources;
	const Aggregation *aggregation = sources->aggregation;
	Intake intake = {
		.settler = settler,
		.late = refusals->late,
		.refusals = refusals,
		.sources = sources,
		.query = aggregation->query,
		.cache = cache_create(settler, aggregation, settler->targets->estate),
		.conditions_read_row = conditions_read_row(settler->conditions),
		.key = key_create(aggregation->grouping),
		.other_key = key_create(aggregation->grouping),
		.doubts = column_create(),
		.earliest = DT_NOEND,
		.attached_late = DT_NOEND,
	};
	ListCell *cell;

	intake.changes =
		changes_create(settler, aggregation, intake.cache, refusals->counts_only);

	/* The fold cannot tell which of a window's rows have come after it was closed. */
	intake.one_by_one = settler->rules->first_window != NULL &&
						((settler->conditions != NULL && intake.query->combines) ||
						 clock_has_closed_windows(settler->clock));

	take_joined_tables(&intake, books, progress);

	/* Each source goes through the whole queue, and the last one empties it. */
	foreach (cell, sources->inputs)
	{
		bool is_last = lnext(sources->inputs, cell) == NULL;
		QueueScan *queue = (is_last ? queue_begin : queue_begin_again)(books, progress,
																	   sources->snapshot);

		intake.input = lfirst(cell);
		drain_queue(&intake, queue, sources->snapshot);
		queue_end(queue, is_last ? progress : NULL);
	}
	if (sources->recent != NULL)
		recent_end_changes(sources->recent);
	clock_tick(settler->clock, intake.rows_in > 0);
	changes_apply(intake.changes);

	progress->rows_in += intake.rows_in / intake.query->nsets;
	if (intake.attached_late != DT_NOEND && settler->options->on_late == LATE_REPAIR)
		late_count(intake.late);
	else if (intake.attached_late != DT_NOEND)
		late_record_operation(intake.late, "ATTACH", intake.attached_late, REASON_LATE);
	return intake.earliest;
}
