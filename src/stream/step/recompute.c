/*
 * recompute.c
 *	  Answering requests: making windows match the sources.
 *
 * This one routine serves the first load, updates and deletes, aggregates that do
 * not combine, sliding windows, restores and repairs.  It reads the sources with
 * the snapshot that drained the queue, so it sees exactly the changes taken in.
 *
 * No late row can creep into an open window this way.  On a grid, no row is late
 * for a window that is still open.  A session is read only from its own first row
 * to its last, and any row between those was taken.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/state/trace.h"
#include "stream/step/recompute.h"

typedef struct Recompute
{
	Settler *settler;
	Scope scope;
	Pairing pairing;
} Recompute;

/* May a window be made that the stream does not have?  A session may have split. */
static bool
may_create(const Recompute *recompute, Window bounds)
{
	const Settler *settler = recompute->settler;

	if (settler->rules->merges)
		return true;
	return bounds.start >= settler->options->since && recompute->scope != SCOPE_STALE &&
		   (recompute->scope == SCOPE_ALL || !clock_was_final(settler->clock, bounds));
}

/* May one that it has be replaced? */
static bool
may_replace(const Recompute *recompute, const OpenWindow *window)
{
	if (recompute->scope == SCOPE_ALL)
		return true;
	if (recompute->scope == SCOPE_STALE && !recompute->settler->rules->merges)
		return window_is(window, WINDOW_STALE);
	return !window_is(window, WINDOW_FINAL);
}

/*
 * A change of a zone's rules can move the end of a final window ahead of the horizon.  It
 * then counts as closed early, so that its rows are late and do not make it a second
 * time.
 */
static void
keep_final(Settler *settler, OpenWindow *window, Window bounds)
{
	if (!window_is(window, WINDOW_FINAL) || window->bounds.start != bounds.start ||
		window->stored != NULL || clock_is_final(settler->clock, bounds))
		return;
	window->bounds = bounds;
	clock_note_closed(settler->clock, bounds);
	window_settle(settler, window);
}

/*
 * A final window stays final through a repair, with two exceptions.  A session may have
 * been joined to an open one, and a chain's horizon may have gone back to such a session.
 */
static bool
is_reopened(const Settler *settler, const OpenWindow *window)
{
	return settler->rules->merges || (clock_was_final(settler->clock, window->bounds) &&
									  !clock_is_final(settler->clock, window->bounds));
}

static void
replace(Settler *settler, OpenWindow *window, Fold *computed)
{
	if (computed != NULL)
	{
		window->key = computed->key;
		window->bounds = computed->window;
	}
	trace_window(&window->key, &window->bounds);
	window_replace_state(window, computed ? fold_state(computed) : NULL);
	if (is_reopened(settler, window))
		window_reopen(window);
	window_settle(settler, window);
}

static void
apply_pair(void *arg, Fold *computed, KnownWindow *known)
{
	const Recompute *recompute = arg;
	Settler *settler = recompute->settler;
	OpenWindow *window;

	if (known == NULL)
	{
		if (may_create(recompute, computed->window))
			replace(settler,
					window_create(computed->key, computed->window, settler->clock->now),
					computed);
		return;
	}

	window = known->in_store
				 ? store_fetch(settler->store, &known->place)
				 : settler_window_of_row(settler, known->key, known->bounds, true);
	if (may_replace(recompute, window) && known->superseded)
		window_discard(settler, window);
	else if (may_replace(recompute, window))
		replace(settler, window, computed);
	else if (computed != NULL)
		keep_final(settler, window, computed->window);
}

static Recompute
recompute_create(Settler *settler, const Sources *sources, Scope scope)
{
	return (Recompute){settler,
					   scope,
					   {.sources = sources,
						.clock = settler->clock,
						.targets = settler->targets,
						.longest = *settler->longest,
						.store = settler->store,
						.with_final_rows = scope == SCOPE_ALL,
						.ceiling = DT_NOEND}};
}

/*
 * For the first load: make all the windows of some regions match a fold of them, which is
 * destroyed.  Returns as pair_windows() does.
 */
Timestamp
recompute_from_fold(Settler *settler, const Sources *sources, Regions *regions,
					Fold *fold, Timestamp ceiling)
{
	Recompute recompute = recompute_create(settler, sources, SCOPE_ALL);
	Timestamp unfinished;

	recompute.pairing.ceiling = ceiling;
	unfinished = pair_windows(&recompute.pairing, regions, fold, apply_pair, &recompute);
	fold_destroy(fold);
	return unfinished;
}

/* Read the sources once, for some regions, which are freed. */
static void
recompute_regions(Recompute *recompute, Regions *regions)
{
	MemoryContext caller = MemoryContextSwitchTo(regions->memory);
	Fold *fold;

	recompute->pairing.longest = *recompute->settler->longest;
	if (!regions_are_empty(regions))
	{
		if (recompute->scope == SCOPE_ALL)
			pair_widen_to_sessions(&recompute->pairing, regions);
		fold = reread_regions(recompute->pairing.sources, regions, false, NULL);
		pair_windows(&recompute->pairing, regions, fold, apply_pair, recompute);
		fold_destroy(fold);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(regions->memory);
}

/* Ask for just the rows that a stored window is made of. */
static void
add_window(const Settler *settler, Regions *regions, const OpenWindow *window)
{
	Window extent = window_extent(&settler->query->spec, window->bounds);

	regions_add(regions, &window->key, extent, extent);
}

/* Behind the horizon, only the open sessions themselves tell which rows count. */
static void
add_open_sessions(Settler *settler, Regions *regions)
{
	StoreScan *scan = store_scan_open(settler->store);
	OpenWindow *window;

	pair_add_times(settler->query, regions, NULL,
				   (Window){clock_prior_horizon(settler->clock), DT_NOEND});
	while ((window = store_next(scan)) != NULL)
	{
		if (!window_is(window, WINDOW_FINAL))
			add_window(settler, regions, window);
		MemoryContextReset(settler->scratch);
	}
	store_end_scan(scan);
}

static void
add_request(const Recompute *recompute, Regions *regions, const Request *request)
{
	Settler *settler = recompute->settler;
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);

	if (recompute->scope == SCOPE_STALE)
	{
		/* Since it asked, it may have grown, or been recomputed with others. */
		OpenWindow *window = store_find(settler->store, *request->key, request->times);

		if (window != NULL && window_is(window, WINDOW_STALE))
			add_window(settler, regions, window);
	}
	else if (recompute->scope == SCOPE_OPEN && settler->rules->merges)
	{
		if (regions_are_empty(regions))
			add_open_sessions(settler, regions);
	}
	else
		pair_add_times(settler->query, regions, request->key, request->times);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
}

/*
 * Answer the requests of one scope.  If their keys do not fit in memory, there are two
 * ways on.  Open windows that never move can be read for all keys at once, which reads
 * more but changes no result.  Sessions and repairs must be exact, and take a round for
 * each memoryful.
 *
 * "with_final_rows" says that a final window may have the bounds of an open one.
 */
void
recompute_requested(Settler *settler, const Sources *sources, Scope scope,
					bool with_final_rows)
{
	Recompute recompute = recompute_create(settler, sources, scope);
	bool one_round =
		scope == SCOPE_OPEN || (scope == SCOPE_STALE && !settler->rules->merges);
	Regions *regions = NULL;
	Request request;

	recompute.pairing.with_final_rows |= with_final_rows;
	while (requests_take(settler->requests, scope, &request))
	{
		if (regions == NULL)
		{
			regions = regions_create(sources->aggregation->grouping);
			regions->may_widen = one_round && !settler->rules->merges;
		}
		add_request(&recompute, regions, &request);
		if (!one_round && regions_are_full(regions))
		{
			recompute_regions(&recompute, regions);
			regions = NULL;
		}
	}
	if (regions != NULL)
		recompute_regions(&recompute, regions);
}
