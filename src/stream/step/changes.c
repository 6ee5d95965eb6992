/*
 * changes.c
 *	  Folding a step's changes, and applying to each window those that are its own.
 *
 * Each route has a fold, and the three are read side by side.  A window first takes its
 * new rows, which it always can.  It then adds the new images of its updates and
 * subtracts the old ones, in one go, so that the order of the step's changes does not
 * matter.  If a key has only new rows, those for its later windows may be left pending.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/input/fold.h"
#include "stream/state/trace.h"
#include "stream/step/changes.h"

struct Changes
{
	Settler *settler;
	const Aggregation *aggregation;
	WindowCache *cache;
	bool counts_only; /* have every window recomputed, and aggregate no row here */
	MemoryContext memory;
	Fold *folds[ROUTES]; /* NULL for one with no rows, or none left */

	/* The key in hand, if the stream can have pending rows. */
	MemoryContext key_memory; /* NULL until there is one */
	Key key_in_hand;
	bool is_revised;

	/* The window in hand, and what it has yet to take. */
	CachedKey *key; /* NULL if there is none */
	bytea *revisions[ROUTES];
	int64 counts[ROUTES];
	MemoryContext scratch;
};

Changes *
changes_create(Settler *settler, const Aggregation *aggregation, WindowCache *cache,
			   bool counts_only)
{
	Changes *changes = palloc(sizeof(Changes));

	*changes = (Changes){settler, aggregation, cache, counts_only, CurrentMemoryContext};
	changes->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing revisions",
											 ALLOCSET_DEFAULT_SIZES);
	return changes;
}

void
changes_add(Changes *changes, Route route, const Batch *batch)
{
	if (batch->count == 0)
		return;
	if (changes->folds[route] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(changes->memory);

		changes->folds[route] = fold_create(changes->aggregation, changes->counts_only);
		MemoryContextSwitchTo(caller);
	}
	trace_aggregating(true);
	fold_add(changes->folds[route], batch);
	trace_aggregating(false);
}

static void
advance(Changes *changes, Route route)
{
	if (changes->folds[route] != NULL && !fold_next(changes->folds[route]))
	{
		fold_destroy(changes->folds[route]);
		changes->folds[route] = NULL;
	}
}

static bool
comes_before(const Fold *a, const Fold *b)
{
	int order = key_compare(a->aggregation->grouping, a->key, b->key);

	if (order == 0)
		order = time_compare(a->window.start, b->window.start);
	return order != 0 ? order < 0 : a->window.end < b->window.end;
}

/* The route whose fold has the first window; ROUTES once all are empty. */
static Route
next_route(const Changes *changes)
{
	Route first = ROUTES;

	for (Route route = 0; route < ROUTES; route++)
	{
		if (changes->folds[route] != NULL &&
			(first == ROUTES ||
			 comes_before(changes->folds[route], changes->folds[first])))
			first = route;
	}
	return first;
}

/* Give the window in hand its revisions, and settle all that the cache has. */
static void
finish_window(Changes *changes)
{
	OpenWindow *window = changes->key ? cache_recent_window(changes->key)->window : NULL;
	MemoryContext caller = MemoryContextSwitchTo(changes->scratch);

	if (window != NULL)
	{
		trace_window(&window->key, &window->bounds);
		trace_aggregating(true);
		if (changes->counts[ROUTE_REVISED] + changes->counts[ROUTE_REMOVED] > 0)
			window_fall_behind(window, changes->counts[ROUTE_REVISED],
							   changes->counts[ROUTE_REMOVED]);
		else if (changes->revisions[ROUTE_REVISED] != NULL ||
				 changes->revisions[ROUTE_REMOVED] != NULL)
			window_revise(window, changes->aggregation, changes->revisions[ROUTE_REVISED],
						  changes->revisions[ROUTE_REMOVED]);
		trace_aggregating(false);
		window_hold(window, false);
	}
	MemoryContextSwitchTo(caller);
	cache_flush(changes->cache);

	MemoryContextReset(changes->scratch);
	memset(changes->revisions, 0, sizeof(changes->revisions));
	memset(changes->counts, 0, sizeof(changes->counts));
	changes->key = NULL;
}

/* Take what a fold has for its current window.  A session can have several such parts. */
static void
take_from_fold(Changes *changes, Route route, CachedWindow *cached)
{
	OpenWindow *window = cached->window;
	MemoryContext caller = MemoryContextSwitchTo(changes->scratch);
	bytea *before = changes->revisions[route];
	bytea *state;

	trace_window(&window->key, &window->bounds);
	trace_aggregating(true);
	state = fold_state(changes->folds[route]);
	if (changes->counts_only)
		changes->counts[Max(route, ROUTE_REVISED)] += state_count_rows(state);
	else if (route == ROUTE_ARRIVED)
		cache_add_state(changes->cache, cached, state, state_count_rows(state));
	else
		changes->revisions[route] =
			aggregation_merge(changes->aggregation, before, state);
	if (before != NULL)
		pfree(before);
	trace_aggregating(false);
	trace_window(NULL, NULL);
	MemoryContextSwitchTo(caller);
}

static bool
is_in_hand(const Changes *changes, const Fold *fold)
{
	const OpenWindow *window =
		changes->key ? cache_recent_window(changes->key)->window : NULL;

	return window != NULL &&
		   changes->settler->rules->locate(window->bounds, fold->window) == 0 &&
		   key_compare(changes->aggregation->grouping, window->key, fold->key) == 0;
}

static bool
is_at_key(const Fold *fold, Key key)
{
	return fold != NULL && key_compare(fold->aggregation->grouping, fold->key, key) == 0;
}

/* On coming to a key, give its windows the pending rows that they need. */
static void
meet_key(Changes *changes, const Fold *fold)
{
	const Grouping *grouping = changes->aggregation->grouping;
	MemoryContext caller;

	if (changes->key_memory == NULL)
		changes->key_memory =
			AllocSetContextCreate(changes->memory, "windowing key", ALLOCSET_SMALL_SIZES);
	else if (is_at_key(fold, changes->key_in_hand))
		return;

	MemoryContextReset(changes->key_memory);
	caller = MemoryContextSwitchTo(changes->key_memory);
	changes->key_in_hand = key_create(grouping);
	key_copy(grouping, changes->key_in_hand, fold->key);
	MemoryContextSwitchTo(caller);

	changes->is_revised = is_at_key(changes->folds[ROUTE_REVISED], fold->key) ||
						  is_at_key(changes->folds[ROUTE_REMOVED], fold->key);
	if (changes->is_revised)
		(void) pending_flush(changes->settler->pending, &fold->key);
	else
		pending_release(changes->settler->pending, fold->key);
}

/*
 * The folds give windows in order, so the cache need hold just one.  It must wait to see
 * the next, though, because a stored session can link two runs of new rows.
 */
void
changes_apply(Changes *changes)
{
	Pending *pending = changes->settler->pending;
	Route route;

	for (route = 0; route < ROUTES; route++)
		advance(changes, route);
	for (; (route = next_route(changes)) != ROUTES; advance(changes, route))
	{
		Fold *fold = changes->folds[route];
		CachedWindow *cached;

		if (!settler_takes_rows(changes->settler, fold->key, fold->window))
			continue;
		if (pending != NULL)
			meet_key(changes, fold);
		if (!changes->is_revised && pending_takes(pending, fold->key, fold->window))
		{
			pending_add(pending, fold);
			continue;
		}
		if (!is_in_hand(changes, fold))
		{
			finish_window(changes);
			changes->key = cache_only_key(changes->cache, fold->key);
		}
		cached = cache_window(changes->cache, changes->key, fold->window);
		if (!window_is(cached->window, WINDOW_FINAL))
			take_from_fold(changes, route, cached);
	}
	finish_window(changes);
}
