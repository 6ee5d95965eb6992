/*
 * cache.c
 *	  The windows that new rows have reached, held in memory until they are settled.
 *
 * Every new row reaches its window through cache_window(), which finds it here or in the
 * store, makes it, or merges the sessions that the row bridges.  Rows then come either as
 * a state that the fold has made of many, or one by one.  A single row goes into a "live"
 * state beside the window's packed one, and the two are merged only when someone looks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/dictionary.h"
#include "stream/state/trace.h"
#include "stream/step/cache.h"

struct CachedKey
{
	Key key;
	List *windows;		  /* in the order of the kind's locate() */
	CachedWindow *recent; /* the one that was last asked for */

	/*
	 * What the last search of the store showed: of the windows that end at or after
	 * "searched_from", the first that is not cached has the bounds "next_stored".
	 */
	Timestamp searched_from;
	Window next_stored;
};

struct WindowCache
{
	Settler *settler;
	const Aggregation *aggregation;
	StringInfoData packed;

	/* Emptied by a flush. */
	ExprContext *memory;
	List *keys;	 /* as they first came */
	KeyMap *map; /* of those; NULL until a row's key is asked for */
	bool full;
	int flushes;

	/* What the live states hold.  It is emptied whenever there are none. */
	ExprContext *live_memory;
	int live_windows;

	/* For rows that come one by one.  The dictionary saves most searches of the map. */
	MemoryContext dictionary_memory;
	Dictionary *dictionary;
	DictionaryEntry *entries[BATCH_ROWS];

	/* The order in which to take the current batch; see cache_next_position(). */
	int order[BATCH_ROWS];
	int count;
	int taken;
	bool ordered_by_key;

	/* Rows of the current batch that have yet to be added to their live states. */
	Batch pending;
	RowNumber pending_rows[BATCH_ROWS];
	char *states[BATCH_ROWS];
};

static MemoryContext
cache_memory(const WindowCache *cache)
{
	return cache->memory->ecxt_per_tuple_memory;
}

WindowCache *
cache_create(Settler *settler, const Aggregation *aggregation, EState *estate)
{
	WindowCache *cache = palloc(sizeof(WindowCache));

	memset(cache, 0, offsetof(WindowCache, entries));
	cache->settler = settler;
	cache->aggregation = aggregation;
	cache->memory = CreateExprContext(estate);
	cache->live_memory = CreateExprContext(estate);
	cache->dictionary_memory = AllocSetContextCreate(
		CurrentMemoryContext, "windowing keys", ALLOCSET_DEFAULT_SIZES);
	cache->pending.count = 0;
	initStringInfo(&cache->packed);
	return cache;
}

static void
check_memory(WindowCache *cache)
{
	cache->full =
		MemoryContextMemAllocated(cache_memory(cache), true) +
			MemoryContextMemAllocated(cache->live_memory->ecxt_per_tuple_memory, true) >
		get_hash_memory_limit();
}

/* Call before asking for the key of any of a batch's rows. */
void
cache_begin_batch(WindowCache *cache, const Batch *batch)
{
	if (cache->dictionary == NULL ||
		cache->dictionary_memory->mem_allocated > get_hash_memory_limit() / 2)
	{
		MemoryContextReset(cache->dictionary_memory);
		cache->dictionary =
			dictionary_create(cache->aggregation->grouping, cache->dictionary_memory);
	}
	dictionary_find(cache->dictionary, batch, cache->entries);
	cache->pending = (Batch){batch->ncolumns, batch->columns, 0, cache->pending_rows};
	cache->count = batch->count;
	cache->taken = 0;
	cache->ordered_by_key = false;

	/* States can grow without any window being made. */
	check_memory(cache);
}

static int
compare_positions(const void *a, const void *b, void *arg)
{
	const WindowCache *cache = arg;
	int first = *(const int *) a;
	int second = *(const int *) b;
	int order =
		cache->entries[first] == cache->entries[second]
			? 0
			: key_compare(cache->aggregation->grouping, cache->entries[first]->key,
						  cache->entries[second]->key);

	return order != 0 ? order : first - second;
}

/*
 * The position in the batch of the row to take next.  Rows are taken as they came, until
 * the cache has overflowed.  Keys that take turns would then push each other's windows
 * out at every row, so from there on a batch is taken key by key.
 */
int
cache_next_position(WindowCache *cache)
{
	if (likely(cache->flushes == 0))
		return cache->taken++;
	if (!cache->ordered_by_key)
	{
		for (int i = cache->taken; i < cache->count; i++)
			cache->order[i] = i;
		qsort_arg(cache->order + cache->taken, cache->count - cache->taken, sizeof(int),
				  compare_positions, cache);
		cache->ordered_by_key = true;
	}
	return cache->order[cache->taken++];
}

static void
add_pending(WindowCache *cache)
{
	if (cache->pending.count == 0)
		return;
	trace_aggregating(true);
	aggregates_add(cache->aggregation->aggregates, &cache->pending, cache->states,
				   cache->live_memory);
	trace_aggregating(false);
	cache->pending.count = 0;
}

void
cache_end_batch(WindowCache *cache)
{
	add_pending(cache);
}

/* The key's values must last as long as the cache's memory. */
static CachedKey *
add_key(WindowCache *cache, Key key)
{
	MemoryContext caller = MemoryContextSwitchTo(cache_memory(cache));
	CachedKey *cached = palloc(sizeof(CachedKey));

	*cached = (CachedKey){.key = key, .searched_from = DT_NOEND};
	cache->keys = lappend(cache->keys, cached);
	MemoryContextSwitchTo(caller);
	return cached;
}

/* The key of the row at some position in the batch. */
CachedKey *
cache_key_of_row(WindowCache *cache, int position)
{
	DictionaryEntry *found = cache->entries[position];
	KeyEntry *entry;

	/* In this dictionary, an entry's rank says at which flush its key was last found. */
	if (likely(found->recent != NULL && found->rank == cache->flushes))
		return found->recent;

	if (cache->map == NULL)
		cache->map = keymap_create(cache->aggregation->grouping, cache_memory(cache));
	entry = keymap_find(cache->map, found->key, true);
	if (entry->data == NULL)
		entry->data = add_key(cache, entry->key);
	found->rank = cache->flushes;
	return found->recent = entry->data;
}

/* A key for an empty cache, which is to hold no other. */
CachedKey *
cache_only_key(WindowCache *cache, Key key)
{
	MemoryContext caller = MemoryContextSwitchTo(cache_memory(cache));
	Key copy = key_create(cache->aggregation->grouping);

	Assert(cache->keys == NIL);
	key_copy(cache->aggregation->grouping, copy, key);
	MemoryContextSwitchTo(caller);
	return add_key(cache, copy);
}

/* NULL if none has been asked for. */
CachedWindow *
cache_recent_window(const CachedKey *key)
{
	return key->recent;
}

/* Merge in the state of some more rows, of which "new_rows" have yet to be counted. */
void
cache_add_state(WindowCache *cache, CachedWindow *cached, const bytea *state,
				int64 new_rows)
{
	MemoryContext caller = MemoryContextSwitchTo(cache_memory(cache));
	OpenWindow *window = cached->window;
	bytea *old_state = window->state;
	bytea *old_delta = window->delta;

	window_add_state(window, cache->aggregation, state, new_rows,
					 cache->settler->feed.mode == FEED_DISCARDING);
	if (window->state != old_state && old_state != NULL)
		pfree(old_state);
	if (window->delta != old_delta && old_delta != NULL)
		pfree(old_delta);
	MemoryContextSwitchTo(caller);
}

/* Add one row of the current batch. */
void
cache_add_row(WindowCache *cache, CachedWindow *cached, RowNumber row)
{
	/* A row can be pending for only one of its windows. */
	if (cache->pending.count > 0 && cache->pending_rows[cache->pending.count - 1] == row)
		add_pending(cache);
	if (!cached->has_live_rows)
	{
		aggregates_init(cache->aggregation->aggregates, cached->live);
		cache->live_windows++;
	}
	cache->pending_rows[cache->pending.count++] = row;
	cache->states[row] = cached->live;
	cached->has_live_rows = true;
	window_count_row(cached->window);
}

/* Bring a window's packed state up to date. */
void
cache_sync(WindowCache *cache, CachedWindow *cached)
{
	if (!cached->has_live_rows)
		return;
	add_pending(cache);
	pack_start(&cache->packed);
	aggregates_pack(cache->aggregation->aggregates, cached->live, &cache->packed,
					cache->live_memory);
	cache_add_state(cache, cached, pack_finish(&cache->packed), 0);
	cached->has_live_rows = false;
	if (--cache->live_windows == 0)
		ReScanExprContext(cache->live_memory);
	else if (!cache->full)
		check_memory(cache);
}

static Window
bounds_at(const CachedKey *key, int position)
{
	return ((CachedWindow *) list_nth(key->windows, position))->window->bounds;
}

/* The position of a key's first window that does not come before some bounds. */
static int
search(const KindRules *rules, const CachedKey *key, Window bounds)
{
	int count = list_length(key->windows);
	int low = 0;
	int high = count;

	while (low < high)
	{
		/* Rows are mostly for the latest window, so try there first. */
		int middle = high == count && high - low > 2 ? high - 2 : low + (high - low) / 2;

		if (rules->locate(bounds_at(key, middle), bounds) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Do rows with some bounds belong to the window at a position, if there is one? */
static bool
belongs_at(const KindRules *rules, const CachedKey *key, int position, Window bounds)
{
	return position < list_length(key->windows) &&
		   rules->locate(bounds_at(key, position), bounds) == 0;
}

static void
insert_window(WindowCache *cache, CachedKey *key, int position, OpenWindow *window)
{
	const Aggregates *aggregates = cache->aggregation->aggregates;
	CachedWindow *cached = palloc(offsetof(CachedWindow, live) + aggregates->size);

	/* The columns that a key only carries are as the newest rows have them. */
	window->key = key->key;
	cached->window = window;
	cached->has_live_rows = false;
	key->windows = list_insert_nth(key->windows, position, cached);
	if (cache->map != NULL)
		check_memory(cache);
}

/*
 * Cache the stored windows that rows with some bounds belong to.  A cached window is
 * still in the store as it was, and must not be read a second time.
 */
static void
load_stored(WindowCache *cache, CachedKey *key, Window bounds)
{
	const KindRules *rules = cache->settler->rules;
	Timestamp least_end = rules->least_end(bounds);
	StoreScan *scan;
	OpenWindow *stored;

	if (least_end >= key->searched_from && key->next_stored.end > bounds.end &&
		rules->locate(key->next_stored, bounds) > 0)
		return;

	scan = store_seek(cache->settler->store, key->key, least_end);
	while (
		(stored = store_next(scan)) != NULL &&
		(rules->locate(stored->bounds, bounds) <= 0 || stored->bounds.end <= bounds.end))
	{
		int position = search(rules, key, stored->bounds);

		if (rules->locate(stored->bounds, bounds) != 0 ||
			belongs_at(rules, key, position, stored->bounds))
			continue;
		insert_window(cache, key, position, stored);
		if (window_covers(stored->bounds, bounds))
			return;
	}

	/* Rows in order of time will mostly find that they need not look again. */
	key->searched_from = rules->merges ? least_end : time_add(bounds.end, 1);
	key->next_stored = stored ? stored->bounds : (Window){DT_NOEND, DT_NOEND};
}

/* Merge the session after a position into the one at it. */
static void
merge_next(WindowCache *cache, CachedKey *key, int position)
{
	CachedWindow *first = list_nth(key->windows, position);
	CachedWindow *second = list_nth(key->windows, position + 1);

	cache_sync(cache, first);
	cache_sync(cache, second);
	window_prefer(first->window, second->window);

	/* One session's values must be added to the other's, so let those be the fewer. */
	if (second->window->roots != NULL && second->window->rows > first->window->rows &&
		!window_is(first->window, WINDOW_FROZEN))
		window_swap_contents(first->window, second->window);
	values_refill_bags(store_forest(cache->settler->store), second->window);
	window_discard(cache->settler, second->window);
	window_absorb(first->window, second->window, cache->aggregation);
	key->windows = list_delete_nth_cell(key->windows, position + 1);
}

/*
 * The window for a key's rows that alone would make one with some bounds.  It may be
 * final, if it was closed early.
 */
CachedWindow *
cache_window(WindowCache *cache, CachedKey *key, Window bounds)
{
	const KindRules *rules = cache->settler->rules;
	int position = search(rules, key, bounds);
	MemoryContext caller;

	if (belongs_at(rules, key, position, bounds) &&
		window_covers(bounds_at(key, position), bounds))
		return key->recent = list_nth(key->windows, position);

	caller = MemoryContextSwitchTo(cache_memory(cache));
	load_stored(cache, key, bounds);
	position = search(rules, key, bounds);
	if (!belongs_at(rules, key, position, bounds))
		insert_window(cache, key, position,
					  window_create(key->key, bounds, cache->settler->clock->now));
	while (belongs_at(rules, key, position + 1, bounds))
		merge_next(cache, key, position);
	MemoryContextSwitchTo(caller);

	key->recent = list_nth(key->windows, position);
	key->recent->window->bounds = window_hull(key->recent->window->bounds, bounds);
	return key->recent;
}

/* Does a closed session keep out a key's row that alone would have some bounds? */
bool
cache_bars_row(WindowCache *cache, CachedKey *key, Window alone)
{
	Settler *settler = cache->settler;
	MemoryContext caller;
	Timestamp next_final;
	OpenWindow *next = NULL;
	ListCell *cell;

	if (!settler->rules->merges || alone.start >= clock_closed_until(settler->clock))
		return false;
	caller = MemoryContextSwitchTo(cache_memory(cache));
	load_stored(cache, key, alone);
	MemoryContextSwitchTo(settler->scratch);
	next_final = session_next_final(settler->store, key->key, alone.start);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);

	for_each_from (cell, key->windows, search(settler->rules, key, alone))
	{
		OpenWindow *session = ((CachedWindow *) lfirst(cell))->window;

		next = next ? next : session;
		if (window_is(session, WINDOW_FINAL))
			return session_bars_row(alone, next, Min(next_final, session->bounds.start));
	}
	return session_bars_row(alone, next, next_final);
}

/* The first time from a given one on that is after all of a key's closed sessions. */
Timestamp
cache_time_after_closed(WindowCache *cache, const CachedKey *key, Timestamp time)
{
	Settler *settler = cache->settler;
	int position = list_length(key->windows);
	MemoryContext caller;
	StoreScan *scan;
	OpenWindow *session;

	if (time >= clock_closed_until(settler->clock))
		return time;
	while (--position >= 0)
	{
		session = ((CachedWindow *) list_nth(key->windows, position))->window;
		if (window_is(session, WINDOW_FINAL))
			return Max(time, session->bounds.end + 1);
	}

	caller = MemoryContextSwitchTo(settler->scratch);
	scan = store_seek(settler->store, key->key, time);
	for (; (session = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		if (window_is(session, WINDOW_FINAL))
			time = session->bounds.end + 1;
	}
	MemoryContextSwitchTo(caller);
	return time;
}

/* Has the step asked to recompute an open window, along with those of all other keys? */
bool
cache_will_be_recomputed(const WindowCache *cache, const OpenWindow *window)
{
	const Settler *settler = cache->settler;

	return requests_are_for_all_keys(settler->requests, SCOPE_OPEN,
									 settler->rules->merges ? ALL_TIME : window->bounds);
}

bool
cache_is_full(const WindowCache *cache)
{
	return cache->full;
}

/* Settle every window, against the clock as it now stands.  All keys are then gone. */
void
cache_flush(WindowCache *cache)
{
	Settler *settler = cache->settler;
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	ListCell *key;
	ListCell *cell;

	foreach (key, cache->keys)
	{
		foreach (cell, ((CachedKey *) lfirst(key))->windows)
		{
			OpenWindow *window = ((CachedWindow *) lfirst(cell))->window;

			cache_sync(cache, lfirst(cell));
			if (!window_is(window, WINDOW_FINAL) &&
				cache_will_be_recomputed(cache, window))
				window_go_stale(window);
			window_settle(settler, window);
			MemoryContextReset(settler->scratch);
		}
	}
	MemoryContextSwitchTo(caller);

	Assert(cache->pending.count == 0 && cache->live_windows == 0);
	ReScanExprContext(cache->memory);
	cache->keys = NIL;
	cache->map = NULL;
	cache->full = false;
	cache->flushes++;
}
