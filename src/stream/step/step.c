/*
 * step.c
 *	  One step of a plain stream, from start to finish.
 *
 * The caller holds the stream's lock, and is in READ COMMITTED.  The step reads the
 * queue, the sources and any other table with one snapshot, taken after that lock.
 *
 * This is the one file that sees all the parts.  It makes them, and gives each what it
 * uses.
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/base/extension.h"
#include "stream/base/snapshots.h"
#include "stream/capture/queue.h"
#include "stream/output/catch_up.h"
#include "stream/output/retention.h"
#include "stream/state/trace.h"
#include "stream/step/adopt.h"
#include "stream/step/erase.h"
#include "stream/step/intake.h"
#include "stream/step/load.h"
#include "stream/step/notes.h"
#include "stream/step/prepare.h"
#include "stream/step/recompute.h"
#include "stream/step/recover.h"
#include "stream/step/schedule.h"
#include "stream/step/step.h"
#include "stream/step/survey.h"

typedef struct Step
{
	Stream *stream;
	const StepRequest *request;
	const SharedStep *shared; /* NULL unless the stream is an inner one */
	StepOutcome outcome;
	TimestampTz started;
	Progress progress;
	Snapshot snapshot;
	Aggregation *aggregation;
	Sources sources;
	Settler settler;
	Purges *purges;
	Census *census; /* NULL on processing time */
	List *notes;
	Refusals *refusals;
	bool bounds_moved; /* have a zone's rules changed since the last step? */
} Step;

static void
make_settler(Step *step)
{
	Stream *stream = step->stream;
	Settler *settler = &step->settler;

	*settler = (Settler){
		.options = stream->options,
		.query = stream->query,
		.rules = kind_rules(stream->query->spec.kind),
		.clock = clock_create(stream, &step->progress, step->snapshot,
							  step->shared ? step->shared->clocks : NULL),
		.store = store_open(&stream->books, step->aggregation, step->snapshot),
		.requests = requests_create(step->aggregation->grouping),
		.targets = targets_begin(stream->definition, stream->query, stream->estate,
								 step->snapshot),
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing window",
										 ALLOCSET_DEFAULT_SIZES),
		.longest = &step->progress.longest_window,
		.earliest_written = DT_NOEND,
		.earliest_open = DT_NOEND,
	};
	settler->pending = pending_open(settler->store, settler->clock, step->aggregation);
	settler->results =
		result_maker_create(store_forest(settler->store), stream->options->since);
	settler->comparer = comparer_create(stream->query, settler->results);
	settler->conditions = conditions_create(stream->definition, stream->query,
											settler->results, stream->estate);
	settler->feed = (Feed){stream->options->changes,
						   stream->query,
						   settler->targets,
						   settler->results,
						   &step->progress.last_emission_id,
						   settler->clock->now};
}

/*
 * Make sure that all the stream has stored can be trusted, and is where the step will
 * look for it.  What this writes is then made part of the step's snapshot.
 */
static void
take_over(Step *step)
{
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	const StreamQuery *query = settler->query;
	static Note unknown_change = {NOTE_UNKNOWN};
	bool restored = progress_awaits_restore(progress);
	bool recovering;

	/* A dump can leave out the rows of one table. */
	progress->recover |= progress->has_windows && store_is_blank(settler->store);
	progress->recover |= clock_is_by_key(settler->clock) &&
						 progress->fastest_clock != DT_NOBEGIN &&
						 value_clocks_are_blank(settler->clock->sources->values);
	recovering = progress->recover;
	if (recovering)
		recover_from_tables(progress, settler, step->aggregation);
	adopt_windows(progress, settler);
	step->bounds_moved =
		adopt_zones(progress, settler, step->aggregation->zones, step->purges);
	progress->recover = false;

	/*
	 * On processing time, adopting may have moved the clock, and with it the rows' time.
	 */
	step->sources =
		sources_create(step->aggregation, step->stream->definition->rule, step->snapshot,
					   Max(settler->clock->now, clock_of_stream(settler->clock).time));
	if (query->keeps_recent)
		step->sources.recent =
			recent_open(&step->stream->books, linitial(step->sources.inputs));
	progress->has_recent &=
		query->keeps_recent && !(restored && recent_is_blank(step->sources.recent));
	if (query->processing_time)
	{
		progress->loaded = true;
		progress->rebuild = false;
	}
	else if (recovering && progress->loaded)
		recover_from_sources(settler, &step->sources);

	prepare_queue(step->stream, progress, step->snapshot);
	step->notes = queue_take_notes(&step->stream->books, step->snapshot, restored);
	if (!query->processing_time)
		step->census = census_take(
			progress, query, step->notes,
			restored ? queue_first_writer_here(&step->stream->books, step->snapshot)
					 : InvalidTransactionId,
			step->purges);
	if (step->census != NULL && census_changes_joins(step->census))
		step->notes = lappend(step->notes, &unknown_change);
}

static void
take_queue(Step *step, Refusals *refusals)
{
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	Timestamp earliest;

	refusals->counts_only = (progress->counts_only || step->request->counts_only) &&
							!settler->query->processing_time;
	refusals->counts_differ = progress->rebuild || step->bounds_moved;
	pending_begin_step(settler->pending, refusals->counts_only, settler->requests);
	if (progress->rebuild || (settler->query->keeps_recent && !progress->has_recent))
		requests_add(settler->requests, SCOPE_OPEN, NULL,
					 (Window){clock_least(settler->clock).prior_horizon, DT_NOEND});
	if (step->census != NULL)
		notes_apply(step->notes, step->census, refusals);
	earliest = intake_run(&step->stream->books, progress, refusals);
	if (step->census != NULL && earliest != DT_NOEND)
		census_note_row(step->census, earliest);
}

/* Take in the queue, or the next slice of the first load, and move the clock. */
static void
take_rows(Step *step, Refusals *refusals)
{
	const StepRequest *request = step->request;
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	Clock *clock = settler->clock;

	if (progress->loaded)
		take_queue(step, refusals);
	else
	{
		progress->rebuild |= notes_change_rows(step->notes);
		load_run(&step->stream->books, progress, &step->sources, settler, refusals->late,
				 request->by_hand);
	}
	if (request->advance_to != DT_NOBEGIN && settler->query->has_clock)
		clock_advance(clock, request->advance_to);

	/* A repair upstream has undone the finality of the windows in between. */
	if (clock_least(clock).horizon < clock_least(clock).prior_horizon)
		requests_add(
			settler->requests, SCOPE_ALL, NULL,
			(Window){query_earliest_start(settler->query, clock_least(clock).horizon),
					 clock_least(clock).prior_horizon});
}

/* The times of the rows all of whose windows a repair of some range has put right. */
Window
step_repaired_times(const Stream *stream, Window range)
{
	const StreamQuery *query = stream->query;
	Timestamp since = stream->options->since;

	if (!query->spec.kind->on_grid || query->per_row)
		return (Window){Max(range.start, since), range.end};

	/* A row outside the range is taken in too, if its one window is in it. */
	if (query->spec.kind->disjoint)
		range = window_reach(&query->spec, range);
	if (since != DT_NOBEGIN && query->spec.kind->disjoint)
		since = window_reach(&query->spec, (Window){since - 1, since}).end;
	return (Window){Max(range.start, since), range.end};
}

/* NULL unless the request is for some keys. */
static Selector *
make_selector(const Step *step)
{
	return selector_create(step->request->selections, step->stream->definition,
						   step->stream->query, step->aggregation);
}

static void
repair(Step *step, Refusals *refusals)
{
	Settler *settler = &step->settler;
	Window times = step_repaired_times(step->stream, step->request->repair);
	Sources sources = step->sources;
	LateKeys *keys = NULL;

	sources.only = make_selector(step);
	if (sources.only != NULL && sources.only->sought == NULL)
		return;
	if (settler->rules->merges && settler->options->has_close_when)
		ereport(WARNING,
				errmsg("a repair joins again the sessions that close_when has set apart"),
				errhint("If that was not meant, roll back."));
	refusals->lowered = 0;
	settler->spares_rounding = true;
	requests_add(settler->requests, SCOPE_ALL, NULL, step->request->repair);
	recompute_requested(settler, &sources, SCOPE_ALL, refusals, false);
	step->outcome.lowered = refusals->lowered;
	if (times.start >= times.end)
		return;

	/*
	 * With grouping sets, a late row is also missing from windows that are not the key's.
	 */
	if (sources.only != NULL && settler->query->nsets > 1)
		return;
	if (sources.only != NULL)
		keys = late_keys_create(sources.only, sources.inputs,
								late_targets(refusals->late), step->snapshot);
	late_clear(refusals->late, settler->clock,
			   step->shared ? step->shared->repaired : times, keys);
	purges_forget(step->purges, sources.only, times);
	if (keys != NULL)
		late_keys_destroy(keys);
	else
		census_forget(step->census, times);
}

/*
 * Remove the recent rows that no open window needs.  The first load reads the source and
 * keeps no recent rows, so after it they are copied here.
 */
static void
trim_recent(Step *step, bool just_loaded)
{
	const Clock *clock = step->settler.clock;
	Timestamp from = clock_recent_from(clock, clock_least(clock).horizon);

	if (just_loaded)
		reread_into_recent(&step->sources, clock, (Window){from, DT_NOEND}, NULL, true);
	recent_clear(step->sources.recent, (Window){DT_NOBEGIN, from}, NULL, NULL);
	step->progress.has_recent = true;
}

static LateLog *
open_late_log(Step *step)
{
	List *sources = step->stream->query->sources;

	if (step->shared != NULL)
		return step->shared->late;
	return late_log_open(step->settler.targets, &step->progress,
						 list_length(sources_oids(sources)) < list_length(sources));
}

/*
 * The order matters.  Windows that changes have reached in ways unknown are recomputed
 * before any is settled, or they could turn final without those changes.  Settling then
 * finds the stale windows that are due, which are recomputed next.  Repairs come last,
 * since they alone may change what has become final, and must find every other window up
 * to date.
 */
static void
update_windows(Step *step)
{
	const StepRequest *request = step->request;
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	const Progress before = *progress;
	Refusals *refusals = step->refusals;

	if (settler->rules->merges && settler->query->followed != NIL)
		refusals->strays = strays_create(step->aggregation->grouping);
	take_rows(step, refusals);

	/* A final window that has just left the store must not be taken for a new one. */
	recompute_requested(settler, &step->sources, SCOPE_OPEN, refusals,
						settler->released || step->bounds_moved);
	if (refusals->strays != NULL)
		strays_record(refusals->strays, settler, refusals->late);
	if (progress->resettle)
		settle_all(settler);
	else
		settle_due(settler);
	if (request->by_hand || progress->poll_at <= settler->clock->now)
		schedule_poll(progress, settler);
	recompute_requested(settler, &step->sources, SCOPE_STALE, refusals, false);

	if (progress->unsurveyed != DT_NOBEGIN && settler->options->on_late == LATE_REPAIR)
		survey_run(progress, settler, &step->sources, step->purges);
	recompute_requested(settler, &step->sources, SCOPE_LATE, refusals, false);
	refusals_record(refusals, &step->stream->books, &before);
	recompute_requested(settler, &step->sources, SCOPE_ALL, NULL, false);
	if (step_is_repair(request))
		repair(step, refusals);
	progress->rebuild = progress->counts_only = progress->resettle = false;
	if (step->sources.recent != NULL && progress->loaded)
		trim_recent(step, !before.loaded);
}

/* Update the windows.  If the feed has been off or in another mode, make up for that. */
static void
update_windows_and_feed(Step *step)
{
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	FeedMode mode = settler->feed.mode;
	FeedGap gap = {progress->feed_mode == FEED_NONE ? mode
													: (FeedMode) progress->feed_mode,
				   progress->feed_stopped_at};
	Timestamp stopped_at =
		Min(progress->feed_stopped_at, clock_least(settler->clock).horizon);
	bool behind =
		mode != FEED_NONE && progress->loaded &&
		(progress->feed_mode != (int) mode || progress->feed_stopped_at != DT_NOEND);

	if (behind)
		catch_up_retract(settler, step->aggregation, &gap, step->snapshot);
	update_windows(step);

	/* A repair while the feed is off takes the gap further back. */
	if (mode == FEED_NONE && progress->feed_mode != FEED_NONE)
		progress->feed_stopped_at =
			Min(stopped_at, time_add(settler->earliest_written, -1));
	if (behind)
	{
		catch_up_emit(settler, step->aggregation, stopped_at,
					  progress->feed_mode == FEED_NONE);
		progress->feed_mode = mode;
		progress->feed_stopped_at = DT_NOEND;
	}
}

static void
begin_step(Step *step)
{
	Stream *stream = step->stream;

	step->progress = prepare_step(stream, step->shared != NULL);
	step->aggregation =
		aggregation_create(stream->query, stream->estate, step->progress.zones);
	(void) trace_set_form(
		(TraceForm){step->aggregation->grouping, stream->query->windowed.start->vartype});

	step->snapshot =
		step->shared ? snapshot_copy(step->shared->snapshot) : snapshot_take();
	PushActiveSnapshot(step->snapshot);
	make_settler(step);
	step->purges = purges_open(&step->progress, step->aggregation);
}

/* Every row that the stream has seen is behind the clock, or in a window or a pane. */
static Timestamp
find_end_of_rows(Settler *settler)
{
	StoreScan *scan = settler->pending ? store_scan_all(settler->store)
									   : store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	Timestamp end = time_add(clock_most(settler->clock).time, 1);
	OpenWindow *window;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		if (window->awaits != AWAITS_RELEASE)
			end = Max(end, window_extent(&settler->query->spec, window->bounds).end);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return end;
}

static void
end_step(Step *step)
{
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;

	if (step->census != NULL)
		census_save(step->census, census_has_losses(step->census)
									  ? find_end_of_rows(settler)
									  : DT_NOEND);
	purges_save(step->purges, progress->stable_before);
	adopt_note_zones(progress, step->aggregation->zones);
	progress->last_step_at = settler->clock->now;
	progress->last_step_time = GetCurrentTimestamp() - step->started;
	progress->failures = progress->unfinished = 0;
	progress->last_error = NULL;
	progress_write(&step->stream->books, progress);
	targets_announce(settler->targets);

	result_maker_reset(settler->results);
	store_close(settler->store);
	clock_destroy(settler->clock);
	if (step->sources.recent != NULL)
		recent_close(step->sources.recent);
	PopActiveSnapshot();
	snapshot_release(step->snapshot);
}

/* An inner stream's table is no source of the user's. */
static int64
count_rows_read(const StreamQuery *query)
{
	int64 count = 0;
	ListCell *cell;

	foreach (cell, query->sources)
	{
		const Source *source = lfirst(cell);

		count += stream_is_inner(source->relid) ? 0 : source->rows_read;
	}
	return count;
}

/*
 * The order matters.  What is stored is checked before any row is taken.  Erasing and
 * retention follow the update, so that they also remove what it wrote.  The next step is
 * scheduled last, from the windows that are left.
 */
static void
take_step(Step *step)
{
	Progress *progress = &step->progress;
	Settler *settler = &step->settler;
	Progress before;

	begin_step(step);
	before = *progress;
	take_over(step);
	step->refusals =
		refusals_create(settler, &step->sources, step->purges,
						late_writer_create(open_late_log(step), settler->options->on_late,
										   settler->clock->now));

	/* A chain loads from the top down.  Upstream will call when it has. */
	if (!progress->loaded && !settler->clock->upstream_loaded)
	{
		queue_discard(&step->stream->books, progress, step->snapshot);
		progress->wake_at = DT_NOEND;
		targets_end(settler->targets);
	}
	else
	{
		update_windows_and_feed(step);
		if (step->request->erase)
			erase_windows(step->refusals, make_selector(step));
		if (settler->options->retention != NULL)
			retention_run(settler->targets, step->aggregation, settler->store,
						  settler->clock, step->snapshot);
		targets_end(settler->targets);
		schedule_next(progress, settler);
		schedule_neighbours(progress, &before, settler->query);
	}
	step->outcome.rows_reread = before.loaded ? count_rows_read(settler->query) : 0;
	progress->rows_reread += step->outcome.rows_reread;
	step->outcome.rows_in = progress->rows_in - before.rows_in;
	step->outcome.was_loading = !before.loaded;
	step->outcome.wake_at = progress->wake_at;
	step->outcome.load_fraction = progress->loaded ? 1 : progress->load_fraction;
	end_step(step);
}

/* "shared" is NULL unless it is an inner stream. */
StepOutcome
step_plain(Stream *stream, const StepRequest *request, const SharedStep *shared)
{
	Step step = {.stream = stream,
				 .request = request,
				 .shared = shared,
				 .started = GetCurrentTimestamp()};
	TraceForm outer = trace_set_form((TraceForm){0});

	if (stream->definition->is_inner != (shared != NULL))
		definition_replaced(stream->relid);
	take_step(&step);
	(void) trace_set_form(outer);
	return step.outcome;
}
