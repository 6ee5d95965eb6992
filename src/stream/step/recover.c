/*
 * recover.c
 *	  Working out from a stream's own tables what its lost bookkeeping knew.
 *
 * A dump of only some tables can restore a stream's result without its progress or its
 * state.  A first load would then empty every window whose rows have been purged.  So the
 * final rows are taken as they are, the horizon is put just past them, and only the
 * windows after that are made again from the sources.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/step/cache.h"
#include "stream/step/pair.h"
#include "stream/step/recover.h"

/* What the result table says of the horizon. */
typedef struct ResultSummary
{
	bool has_rows;
	Timestamp last_final_limit;
	Timestamp last_final_start;
	Timestamp first_open_limit;
} ResultSummary;

/* Going through the sessions that the sources and the table have. */
typedef struct SessionSearch
{
	Settler *settler;
	const Sources *sources;
	WindowCache *cache;

	/* The last final session that has been passed. */
	MemoryContext memory;
	Key final_key;
	Timestamp final_end;
} SessionSearch;

static ResultSummary
summarize_result(Settler *settler)
{
	Target *table = target_get(settler->targets, PART_RESULT);
	ResultSummary summary = {false, DT_NOBEGIN, DT_NOBEGIN, DT_NOEND};
	const Row *row;

	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		Window bounds = result_window(settler->query, row);
		Timestamp limit = window_limit(settler->query->spec.kind, bounds.end);

		summary.has_rows = true;
		if (result_is_final(settler->query, row))
		{
			summary.last_final_limit = Max(summary.last_final_limit, limit);
			summary.last_final_start = Max(summary.last_final_start, bounds.start);
		}
		else
			summary.first_open_limit = Min(summary.first_open_limit, limit);
	}
	return summary;
}

/*
 * The least that the horizon can have been.  A window closed early shows only its start.
 */
static Timestamp
least_horizon(const Settler *settler, const ResultSummary *summary)
{
	Timestamp horizon =
		Min(summary->last_final_limit, time_add(summary->first_open_limit, -1));
	Timestamp clock = Min(summary->last_final_start, clock_present(settler->clock));

	if (settler->options->has_close_when)
		horizon = Min(horizon, time_add_interval(clock, settler->options->grace, -1));
	return horizon;
}

/* Start the clock of each key at the least horizon that its own final rows allow. */
static void
recover_key_clocks(Settler *settler, const Aggregation *aggregation)
{
	Target *table = target_get(settler->targets, PART_RESULT);
	Key key = key_create(aggregation->grouping);
	const Row *row;

	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		Window bounds = result_window(settler->query, row);
		ResultSummary summary = {true,
								 window_limit(settler->query->spec.kind, bounds.end),
								 bounds.start, DT_NOEND};

		result_key(aggregation, row, key);
		if (result_is_final(settler->query, row))
			clock_note_final(settler->clock, key, least_horizon(settler, &summary));
	}
	clock_start_keys(settler->clock);
}

/* The highest value in a column of the late table or the feed. */
static int64
last_id(Targets *targets, DefinitionPart part, int column)
{
	int64 last = 0;
	Target *table;
	const Row *row;

	if (targets->definition->parts[part] == NULL)
		return 0;
	table = target_get(targets, part);
	target_scan(table, NULL, NULL);
	while ((row = target_next(table)) != NULL)
		last = Max(last, DatumGetInt64(row->values[column]));
	return last;
}

/* Have the late table and the feed go on from the numbers that they have got to. */
void
recover_ids(Progress *progress, Targets *targets)
{
	int64 last_late = last_id(targets, PART_LATE, LATE_ID);
	int64 last_emission =
		last_id(targets, PART_FEED, query_final_column(targets->query) + 1 + FEED_ID);

	progress->last_late_id = Max(progress->last_late_id, last_late);
	progress->last_emission_id = Max(progress->last_emission_id, last_emission);
}

/* Store a window to be settled later in the step, which tells what it really awaits. */
static void
store_for_now(Settler *settler, OpenWindow *window)
{
	window->awaits = AWAITS_HORIZON;
	window->due = window_limit(settler->query->spec.kind, window->bounds.end);
	store_write(settler->store, window);
}

/* Put a row's window in the store, if it would be there and is not. */
static void
restore_window(Settler *settler, const Aggregation *aggregation, const Row *row)
{
	const StreamQuery *query = settler->query;
	Window bounds = result_window(query, row);
	bool final = result_is_final(query, row);
	Key key = key_create(aggregation->grouping);
	OpenWindow *window;

	result_key(aggregation, row, key);
	if (!window_in_range(bounds) ||
		(final && settler->rules->keep_until(&query->spec, bounds) <=
					  clock_of_key(settler->clock, key).horizon) ||
		kind_find_shown(query, settler->store, key, bounds) != NULL)
		return;

	window = settler_window_of_row(settler, key, bounds, final);
	window_lose_state(window, query->processing_time);
	if (final)
		clock_note_closed(settler->clock, bounds);
	store_for_now(settler, window);
}

static void
restore_windows(Settler *settler, const Aggregation *aggregation)
{
	Target *table = target_get(settler->targets, PART_RESULT);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	const Row *row;

	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		restore_window(settler, aggregation, row);
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
}

/* If the result is empty, or its first load was under way, the stream is left to load. */
void
recover_from_tables(Progress *progress, Settler *settler, const Aggregation *aggregation)
{
	bool was_loading = !progress->loaded && progress->load_done != DT_NOBEGIN;
	ResultSummary summary = summarize_result(settler);

	recover_ids(progress, settler->targets);
	if (!settler->query->combines && store_is_blank(settler->store))
		forest_clear_all(store_forest(settler->store));
	progress->load_from = progress->load_done = DT_NOBEGIN;
	progress->loaded |= summary.has_rows && !was_loading;
	if (!progress->loaded)
		return;

	progress->rebuild = true;
	if (clock_is_by_key(settler->clock))
		recover_key_clocks(settler, aggregation);
	else
		clock_start_at(settler->clock, least_horizon(settler, &summary));
	if (progress->partitions == NULL)
		progress->unsurveyed = clock_most(settler->clock).horizon;
	restore_windows(settler, aggregation);
}

static void
watch_batch(void *arg, const Input *input, const Batch *batch, const Timestamp *times)
{
	SessionSearch *search = arg;

	clock_observe(search->settler->clock, input, batch, times);
}

/* A final row with only its start may have seemed to end sooner than it does. */
static void
learn_end(Settler *settler, Key key, Window guess, Window bounds)
{
	OpenWindow *window = kind_find_shown(settler->query, settler->store, key, guess);

	if (window == NULL)
		window = settler_window_of_row(settler, key, guess, true);
	window->bounds = bounds;
	if (clock_is_by_key(settler->clock))
		clock_note_closed(settler->clock, bounds);
	else
		clock_start_at(settler->clock,
					   window_limit(settler->query->spec.kind, bounds.end));
	*settler->longest = Max(*settler->longest, bounds.end - bounds.start);
	store_for_now(settler, window);
}

static void
pass_final_session(SessionSearch *search, Key key, Timestamp end)
{
	MemoryContext caller = MemoryContextSwitchTo(search->memory);

	MemoryContextReset(search->memory);
	key_copy(search->sources->aggregation->grouping, search->final_key, key);
	search->final_end = end;
	MemoryContextSwitchTo(caller);
}

/*
 * Make a stale window of each open session that the sources have, short of any final one.
 */
static void
visit_session(void *arg, Fold *computed, KnownWindow *known)
{
	SessionSearch *search = arg;
	Settler *settler = search->settler;
	const Row *row = known ? target_fetch(target_get(settler->targets, PART_RESULT),
										  known->place, search->sources->snapshot)
						   : NULL;
	Window bounds;
	CachedWindow *cached;

	if (row != NULL && result_is_final(settler->query, row))
	{
		bool learns = computed != NULL && settler->query->end_output < 0;

		if (learns)
			learn_end(settler, known->key, known->bounds, computed->window);
		pass_final_session(search, known->key,
						   learns ? computed->window.end : known->bounds.end);
	}
	if (computed == NULL ||
		clock_is_final(settler->clock, computed->key, computed->window))
		return;

	bounds = computed->window;
	if (search->final_end >= bounds.start &&
		key_compare(computed->aggregation->grouping, search->final_key, computed->key) ==
			0)
		bounds.start = search->final_end + 1;
	if (bounds.start + settler->query->spec.size.usecs > bounds.end)
		return;
	cached =
		cache_window(search->cache, cache_only_key(search->cache, computed->key), bounds);
	window_go_stale(cached->window);
	cache_flush(search->cache);
}

/*
 * The sources tell where the clock had got to.  They also tell how far back the open
 * sessions go, which the table may show in part or not at all.
 */
void
recover_from_sources(Settler *settler, const Sources *sources)
{
	const Aggregation *aggregation = sources->aggregation;
	SessionSearch search = {
		.settler = settler,
		.sources = sources,
		.cache = cache_create(settler, aggregation, settler->targets->estate),
		.memory = AllocSetContextCreate(CurrentMemoryContext, "windowing key",
										ALLOCSET_SMALL_SIZES),
		.final_key = key_create(aggregation->grouping),
		.final_end = DT_NOBEGIN,
	};
	Pairing pairing = {.sources = sources,
					   .clock = settler->clock,
					   .targets = settler->targets,
					   .longest = *settler->longest,
					   .ceiling = DT_NOEND};
	Regions *regions = regions_create(aggregation->grouping);
	Window times = {settler->rules->merges ? DT_NOBEGIN
										   : clock_least(settler->clock).horizon,
					DT_NOEND};
	Fold *fold;

	regions_add(regions, NULL, times, times);
	fold = reread_regions(sources, regions, true,
						  &(RereadWatcher){watch_batch, NULL, &search});
	if (settler->rules->merges)
		pair_windows(&pairing, regions, fold, visit_session, &search);
	fold_destroy(fold);
	if (settler->query->has_clock && settler->clock->sources->values == NULL)
		clock_advance(settler->clock, source_clocks_slowest(settler->clock->sources));
}
