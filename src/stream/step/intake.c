/*
 * intake.c
 *	  Taking in the queue: reading a step's changes, and setting aside the bad rows.
 *
 *		queue -> evaluate -> judge -+-> [fold] -> window cache -> settle
 *									+-> late table, or a request to repair
 *
 * The changes to followed tables come first, and then each source's own.  This file has
 * them evaluated, and route.c judges the resulting rows and sends them to their windows.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/capture/drain.h"
#include "stream/step/follow.h"
#include "stream/step/intake.h"
#include "stream/step/lookups.h"
#include "stream/step/pair.h"
#include "stream/step/route.h"

/*
 * After this many errors that may not be the fault of their rows, find out if they are.
 */
#define MAX_SUSPECT_ERRORS 100

/* Some rows have changed and we do not know which, so recompute all open windows. */
static void
handle_unknown_change(Intake *intake)
{
	intake_request_all_keys(intake, (NullableDatum){.isnull = true});
	refusals_note_unseen(intake->refusals, "UNKNOWN", ALL_TIME);
	intake->refusals->counts_differ = true;
}

/* Could a row at some time be in a window that was final, whatever its key? */
static bool
may_be_in_final_window(const Intake *intake, Timestamp time)
{
	const Clock *clock = intake->settler->clock;
	const WindowSpec *spec = &intake->query->spec;
	Timestamp horizon = clock_most(clock).prior_horizon;
	WindowCursor first;

	if (!IS_VALID_TIMESTAMP(time) || time >= horizon)
		return false;
	if (!spec->kind->on_grid || intake->query->per_row || clock_has_closed_windows(clock))
		return true;
	spec->kind->seek(spec, time, &first);
	return clock_is_past(clock, first.window, horizon);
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
		NullableDatum time = intake_ignores_if_late(intake, image)
								 ? evaluator_time(intake->evaluator, image)
								 : (NullableDatum){.isnull = true};

		if (!time.isnull && may_be_in_final_window(intake, DatumGetTimestamp(time.value)))
			intake_note_ignored(intake, NULL, DatumGetTimestamp(time.value));
	}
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
handle_suspect_error(Intake *intake, const Rejection *rejection)
{
	bool at_limit = ++intake->suspect_errors == MAX_SUSPECT_ERRORS;

	if (!intake->query->processing_time)
	{
		if (at_limit)
			try_open_windows(intake);
		intake_request_all_keys(intake, rejection->time);
	}
	else if (at_limit)
		ReThrowError(rejection->error);
	else if (intake->suspect_message == NULL)
	{
		intake->suspect_message = MemoryContextStrdup(
			intake->settler->targets->estate->es_query_cxt, rejection->error->message);
		intake->suspect_sqlstate = rejection->error->sqlerrcode;
	}
}

static void
reject_row(void *arg, const Rejection *rejection)
{
	Intake *intake = arg;

	if (rejection->error != NULL && error_blame(rejection->error) == BLAME_ROW_PERHAPS)
		handle_suspect_error(intake, rejection);
	if (image_is_removed(rejection->image))
		return;
	intake->rows_in += intake->query->nsets;
	refusals_note_late(intake->refusals, rejection->image, NULL);
	if (intake_is_first_report(intake, rejection->image))
		late_record(intake->late, rejection->input, rejection->image, rejection->time,
					rejection->reason);
}

static void
take_followed(void *arg, const Input *input, const Batch *batch, const Timestamp *times)
{
	Intake *intake = arg;

	intake->input = input;
	intake->refusals->has_followed_changes = true;
	route_batch(intake, batch, times);
}

/* Record a row that a followed change has broken, if it could be in an open window. */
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
		route_batch(intake, batch, times);
	}
	if (intake->suspect_message != NULL && !any_passed)
		ereport(
			ERROR, errcode(intake->suspect_sqlstate),
			errmsg_internal("%s", intake->suspect_message),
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
