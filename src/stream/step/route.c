/*
 * route.c
 *	  Judging each evaluated row of the intake, and sending it to its windows.
 *
 * The fold sums many rows into each window's state at little cost.  Rows go one by one
 * instead if a condition has to see each arrive, or has closed a window that they may
 * miss.  A row that has missed a window goes to the late table, or asks for a repair.
 *
 * An old image, from an update or a delete, is judged like a new one.  Those and the new
 * images of updates are always folded, and each window takes them last; see changes.c.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/state/trace.h"
#include "stream/step/route.h"

/*
 * For a row whose key is not known, ask to recompute the open windows of all keys that
 * its time bears on.  If the time is NULL, ask for all open windows.
 */
void
intake_request_all_keys(Intake *intake, NullableDatum time)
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

/* Mark where a delete has been ignored.  A NULL key stands for all. */
void
intake_note_ignored(Intake *intake, const Key *key, Timestamp time)
{
	if (IS_VALID_TIMESTAMP(time))
		purges_mark(intake->refusals->purges, MARK_DELETED, key,
					intake->query->spec.kind->on_grid
						? intake->settler->rules->touched_by(intake->query, time)
						: (Window){time, time + 1});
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
	if (intake_ignores_if_late(intake, image))
	{
		intake_note_ignored(intake, &intake->key, time);
		return;
	}
	refusals_note_late(intake->refusals, image, repair ? &time : NULL);

	/* Its rows may stand under a key that they no longer have, and count twice. */
	if (repair)
		requests_add(settler->requests, SCOPE_LATE,
					 intake->query->keys_follow ? NULL : &intake->key,
					 settler->rules->touched_by(intake->query, time));

	if (image_tag(image) == RECORD_ATTACH)
		intake->attached_late = Min(intake->attached_late, time);
	else if (!intake_is_first_report(intake, image))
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
		intake_request_all_keys(intake, (NullableDatum){.isnull = true});
	}
}

/*
 * Say whether a row counts in any window, and whether it has missed any, by the horizon
 * from before the step.
 */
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

/*
 * Is this a revision that a state cannot take, so that its windows must be recomputed
 * from the source?  Its key is in intake->key.
 */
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

/*
 * Choose the fold for a row that counts, and note in intake->doubts whether it is
 * doubtful.
 */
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
route_row(Intake *intake, const Batch *batch, int position, const Timestamp *times,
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
route_rows(Intake *intake, const Batch *batch, const Timestamp *times)
{
	Column **columns = memcpy(palloc(batch->ncolumns * sizeof(Column *)), batch->columns,
							  batch->ncolumns * sizeof(Column *));
	Routed routed;

	memset(routed.counts, 0, sizeof(routed.counts));
	if (intake->one_by_one)
		cache_begin_batch(intake->cache, batch);
	for (int i = 0; i < batch->count; i++)
		route_row(intake, batch,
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

/*
 * Take one batch of evaluated rows.  The clock is shown them here, but moves only when
 * all have been taken.  A batch of timely inserts goes to the fold whole.
 */
void
route_batch(Intake *intake, const Batch *batch, const Timestamp *times)
{
	clock_observe(intake->settler->clock, intake->input, batch, times);
	for (int i = 0; intake->input->source->is_partitioned && i < batch->count; i++)
		intake->earliest = Min(intake->earliest, times[batch->rows[i]]);

	if (intake->one_by_one || intake->settler->rules->first_window == NULL ||
		needs_judging(intake, batch, times))
		route_rows(intake, batch, times);
	else
	{
		intake->rows_in += batch->count;
		changes_add(intake->changes, ROUTE_ARRIVED, batch);
	}
}
