/*
 * recompute.c
 *	  Answering requests: making windows match the sources.
 *
 * This one routine serves the first load, sliding windows, repairs, and whatever change a
 * window's state cannot take.  Only a repair may lose purged rows.  The sources are read
 * with the snapshot that drained the queue, which sees exactly the changes taken in.
 *
 * No late row can creep into an open window this way.  On a grid, no row is late
 * for a window that is still open.  A session is read only from its own first row
 * to its last, and any row between those was taken; but see open_sessions.c.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/state/trace.h"
#include "stream/step/open_sessions.h"
#include "stream/step/recompute.h"
#include "stream/step/survey.h"

typedef struct Recompute
{
	Settler *settler;
	Scope scope;
	Pairing pairing;
	Refusals *refusals; /* NULL in the first load */

	/* Sessions that are linked, as they are or would be, stand or fall together. */
	Regions *runs;	  /* NULL for other kinds, and where sessions are taken one by one */
	Regions *lacking; /* the sessions that lack rows */
} Recompute;

static bool
reaches_final_windows(Scope scope)
{
	return scope == SCOPE_LATE || scope == SCOPE_ALL;
}

/* May a window be made that the stream does not have?  A session may have split. */
static bool
may_create(const Recompute *recompute, Key key, Window bounds)
{
	const Settler *settler = recompute->settler;

	if (settler->rules->merges)
		return recompute->scope != SCOPE_OPEN ||
			   open_sessions_allow(settler, key, bounds);
	return bounds.start >= settler->options->since && recompute->scope != SCOPE_STALE &&
		   (reaches_final_windows(recompute->scope) ||
			!clock_was_final(settler->clock, key, bounds));
}

/* May one that it has be replaced? */
static bool
may_replace(const Recompute *recompute, const OpenWindow *window)
{
	if (recompute->scope == SCOPE_LATE && !recompute->settler->rules->merges)
		return window_is(window, WINDOW_FINAL);
	if (reaches_final_windows(recompute->scope))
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
		window->stored != NULL || clock_is_final(settler->clock, window->key, bounds))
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
	return settler->rules->merges ||
		   (clock_was_final(settler->clock, window->key, window->bounds) &&
			!clock_is_final(settler->clock, window->key, window->bounds));
}

static void
replace(Settler *settler, OpenWindow *window, const Fold *computed, bytea *state)
{
	if (computed != NULL)
	{
		window->key = computed->key;
		window->bounds = computed->window;
	}
	trace_window(&window->key, &window->bounds);
	window_replace_state(window, state);
	if (is_reopened(settler, window))
		window_reopen(window);
	window_settle(settler, window);
}

/* Fetch a known window from the store, or make it from its row.  NULL if "known" is. */
static OpenWindow *
fetch_known(Settler *settler, KnownWindow *known)
{
	if (known == NULL)
		return NULL;
	return known->in_store
			   ? store_fetch(settler->store, known->place)
			   : settler_window_of_row(settler, known->key, known->bounds, true);
}

/* Could a late row have missed a window?  If so it was final or closed at the time. */
static bool
could_be_missed(const Settler *settler, Key key, Window bounds)
{
	return settler->rules->merges || clock_was_final(settler->clock, key, bounds) ||
		   settler->options->has_close_when || clock_has_closed_windows(settler->clock);
}

/* Is a pair none of the recompute's business?  "window" is that of "known". */
static bool
is_left_alone(const Recompute *recompute, const Fold *computed, const KnownWindow *known,
			  const OpenWindow *window)
{
	if (recompute->scope == SCOPE_LATE &&
		!could_be_missed(recompute->settler, known ? known->key : computed->key,
						 known ? known->bounds : computed->window))
		return true;
	if (window == NULL)
		return !may_create(recompute, computed->key, computed->window);
	return !may_replace(recompute, window) ||
		   (window_is(window, WINDOW_FINAL) && window_is(window, WINDOW_SHOWN) &&
			pair_is_before(recompute->settler->options->since, computed, known));
}

static void
add_to_run(Recompute *recompute, Key key, Window session, const OpenWindow *window,
		   bool concerned)
{
	regions_add(recompute->runs, &key, session, session);
	if (concerned && refusals_lacks_rows(recompute->refusals, recompute->scope, key,
										 session, window, ROWS_NOT_COUNTED))
		regions_add(recompute->lacking, &key, session, session);
}

static void
find_runs(void *arg, Fold *computed, KnownWindow *known)
{
	Recompute *recompute = arg;
	OpenWindow *window = fetch_known(recompute->settler, known);
	Key key = known ? known->key : computed->key;
	bool concerned = !is_left_alone(recompute, computed, known, window);

	if (computed != NULL)
		add_to_run(recompute, key, computed->window, NULL,
				   concerned && recompute->scope == SCOPE_LATE);
	if (known != NULL)
		add_to_run(recompute, key, known->bounds, window, concerned);
}

/* Have the late rows recorded that lie in a run which is to be left as it is. */
static void
refuse_late_runs(Recompute *recompute)
{
	ListCell *cell;

	foreach (cell, keymap_entries(recompute->lacking->keys))
	{
		KeyEntry *entry = lfirst(cell);
		const Ranges *lacking = &((Region *) entry->data)->rows;

		for (int i = 0; i < lacking->count; i++)
			(void) refusals_refuse(
				recompute->refusals, SCOPE_LATE, entry->key,
				regions_run(recompute->runs, entry->key, lacking->ranges[i].start), NULL);
	}
}

/* If the regions may have sessions that lack rows, find the runs that those are in. */
static void
survey_sessions(Recompute *recompute, Regions *regions)
{
	const Sources *sources = recompute->pairing.sources;
	Window reach =
		window_reach(&sources->aggregation->query->spec, ranges_hull(&regions->rows));
	Fold *fold;

	if (recompute->runs == NULL || !purges_affect(recompute->refusals->purges, NULL,
												  reach, recompute->scope == SCOPE_LATE))
		return;
	fold = reread_regions(sources, regions, true, NULL);
	pair_windows(&recompute->pairing, regions, fold, find_runs, recompute);
	fold_destroy(fold);
	if (recompute->scope == SCOPE_LATE)
		refuse_late_runs(recompute);
}

/* Returns true if a window has been left as it is, so as not to lose purged rows. */
static bool
refuse_if_purged(const Recompute *recompute, const Fold *computed, OpenWindow *window,
				 bytea *state)
{
	Refusals *refusals = recompute->refusals;
	Key key = window ? window->key : computed->key;
	Window bounds = window ? window->bounds : computed->window;
	bool lacks_rows;

	if (refusals == NULL || recompute->pairing.sources->from_recent ||
		(recompute->scope == SCOPE_ALL && window == NULL))
		return false;
	if (recompute->settler->rules->merges && recompute->scope != SCOPE_ALL)
		lacks_rows = recompute->runs != NULL && !regions_are_empty(recompute->lacking) &&
					 regions_meet(recompute->lacking, key,
								  regions_run(recompute->runs, key, bounds.start));
	else
		lacks_rows = refusals_lacks_rows(refusals, recompute->scope, key, bounds, window,
										 state_count_rows(state));

	if (recompute->scope == SCOPE_ALL)
	{
		lacks_rows |= clock_is_unsurveyed(recompute->settler->clock, bounds);
		refusals->lowered +=
			lacks_rows && survey_would_lower(recompute->settler, window, computed, state);
		return false;
	}

	return lacks_rows && refusals_refuse(refusals, recompute->scope, key, bounds, window);
}

static void
apply_pair(void *arg, Fold *computed, KnownWindow *known)
{
	const Recompute *recompute = arg;
	Settler *settler = recompute->settler;
	OpenWindow *window = fetch_known(settler, known);
	bytea *state;

	if (is_left_alone(recompute, computed, known, window))
	{
		if (window != NULL && computed != NULL &&
			!reaches_final_windows(recompute->scope))
			keep_final(settler, window, computed->window);
		return;
	}

	state = computed ? fold_state(computed) : NULL;
	if (refuse_if_purged(recompute, computed, window, state))
		return;
	if (window == NULL)
		replace(settler,
				window_create(computed->key, computed->window, settler->clock->now),
				computed, state);
	else if (known->superseded)
		window_discard(settler, window);
	else
		replace(settler, window, computed, state);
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
						.with_final_rows = reaches_final_windows(scope),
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

static Regions *
begin_regions(Recompute *recompute)
{
	const Grouping *grouping = recompute->pairing.sources->aggregation->grouping;
	Regions *regions = regions_create(grouping);

	if (recompute->settler->rules->merges &&
		(recompute->scope == SCOPE_OPEN || recompute->scope == SCOPE_LATE))
	{
		MemoryContext caller = MemoryContextSwitchTo(regions->memory);

		recompute->runs = regions_create(grouping);
		recompute->lacking = regions_create(grouping);
		MemoryContextSwitchTo(caller);
	}
	return regions;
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
		if (reaches_final_windows(recompute->scope))
			pair_widen_to_sessions(&recompute->pairing, regions);
		survey_sessions(recompute, regions);
		fold = reread_regions(recompute->pairing.sources, regions, false, NULL);
		pair_windows(&recompute->pairing, regions, fold, apply_pair, recompute);
		fold_destroy(fold);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(regions->memory);
}

/* One that is known to lack rows is settled without a look at the source. */
static void
add_stale(const Recompute *recompute, Regions *regions, OpenWindow *window)
{
	if (recompute->pairing.sources->from_recent ||
		!refusals_lacks_rows(recompute->refusals, SCOPE_STALE, window->key,
							 window->bounds, window, ROWS_NOT_COUNTED) ||
		!refusals_refuse(recompute->refusals, SCOPE_STALE, window->key, window->bounds,
						 window))
		pair_add_window(recompute->settler->query, regions, window);
}

/* A request for all keys comes of a change that the recent rows have not had. */
static void
renew_recent(const Recompute *recompute, Window times)
{
	const Clock *clock = recompute->settler->clock;
	bool repairing = recompute->scope == SCOPE_ALL;

	if (repairing)
		times = window_reach(&clock->query->spec, times);
	else if (times.start <= clock_least(clock).prior_horizon)
		times.start = DT_NOBEGIN;
	times.start =
		Max(times.start, clock_recent_from(clock, Min(clock_least(clock).prior_horizon,
													  clock_least(clock).horizon)));
	if (times.start >= times.end)
		return;
	reread_into_recent(recompute->pairing.sources, clock, times,
					   repairing ? NULL : recompute->refusals->purges, false);
	if (!repairing)
		refusals_keep_recent(recompute->refusals, times);
}

static void
add_request(Recompute *recompute, Regions *regions, const Request *request)
{
	Settler *settler = recompute->settler;
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);

	if (recompute->scope != SCOPE_LATE)
		(void) pending_flush(settler->pending, request->key);
	if (recompute->pairing.sources->recent != NULL && request->key == NULL &&
		recompute->scope != SCOPE_LATE)
		renew_recent(recompute, request->times);
	if (recompute->scope == SCOPE_STALE && request->key != NULL)
	{
		/* Since it asked, it may have grown, or been recomputed with others. */
		OpenWindow *window = store_find(settler->store, *request->key, request->times);

		if (window != NULL && window_is(window, WINDOW_STALE))
			add_stale(recompute, regions, window);
	}
	else if (recompute->scope == SCOPE_OPEN && settler->rules->merges)
	{
		if (regions_are_empty(regions))
			open_sessions_add(settler, recompute->pairing.sources->aggregation, regions);
	}
	else
		pair_add_times(settler->query, regions, request->key, request->times);

	/* A late change links sessions too, though its row may be gone. */
	if (recompute->runs != NULL && recompute->scope == SCOPE_LATE && request->key != NULL)
		add_to_run(recompute, *request->key,
				   (Window){request->times.start,
							request->times.start + settler->query->spec.size.usecs},
				   NULL, true);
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
					Refusals *refusals, bool with_final_rows)
{
	Sources chosen = *sources;
	Recompute recompute = recompute_create(settler, &chosen, scope);
	bool one_round =
		scope == SCOPE_OPEN || (scope == SCOPE_STALE && !settler->rules->merges);
	Regions *regions = NULL;
	Request request;

	chosen.from_recent = sources->recent != NULL && !reaches_final_windows(scope);
	recompute.refusals = refusals;
	recompute.pairing.with_final_rows |= with_final_rows;
	while (requests_take(settler->requests, scope, &request))
	{
		if (regions == NULL)
		{
			regions = begin_regions(&recompute);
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
