/*
 * pending.c
 *	  New rows that are kept by pane, until their windows are to be shown.
 *
 * A row of a hop of one day by one minute is in 1,440 windows.  Unless "emit" shows them
 * all, most need not hear of it yet.  So a step gives new rows only to the windows that
 * are "live", which the clock has brought to be shown, and keeps them by pane for the
 * rest.  A window that is not live thus has the rows of its stored state, if it has one,
 * and those of the pending panes within it.
 *
 * A key with pending panes also has a "carry", which is the sum of those that lie in its
 * next window to turn live.  To release that window is to add the carry to it.  The carry
 * then takes in the panes that the following window has besides.  It cannot give any up.
 * So when its oldest is about to drop out, all its panes are flushed: added to each
 * window that is still to come, and deleted.  That is about once in a window's length.
 *
 *		pending panes		[][][][][][]
 *		next window	  |---------------|			its carry has the first five
 *		the one after	|---------------|		and then all six
 *
 * Any code that changes or recomputes windows, other than by adding rows, first flushes
 * their keys.  It then finds every window in the store.
 *
 * Panes and carries are rows of the state table.  A carry's next window is in its
 * "shown_as".  It has no end, and its start is no later than that of any of its panes.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/pane_table.h"
#include "engine/windower.h"
#include "stream/base/guard.h"
#include "stream/state/pending.h"
#include "stream/state/trace.h"

struct Pending
{
	Store *store;
	const Clock *clock;
	const Aggregation *aggregation;
	const WindowSpec *spec;
	Grouping grouping; /* of panes, whose times need not be dates even if the rows' are */
	MemoryContext key_memory;	 /* reset for each key ... */
	MemoryContext window_memory; /* ... and for each window or pane */

	bool takes_rows;
	uint32 carries_begun;
	bool is_wary;	/* may a pending row be one that breaks an aggregate? */
	bool distrusts; /* has one, for the key in hand?  Its windows are then recomputed */
	Requests *requests; /* for those windows; NULL to leave that until they are due */
};

/* Reading the panes of a key, and deleting them, for a Windower. */
typedef struct PaneSource
{
	Pending *pending;
	StoreScan *scan; /* NULL in a rehearsal, which deletes nothing ... */
	List *copies;	 /* ... and takes these */
	int taken;
	MemoryContext memory; /* reset for each pane */
	TupleTableSlot *slot;
} PaneSource;

/* Do the windows overlap enough, and end in the order in which they start? */
static bool
has_suitable_windows(const StreamQuery *query)
{
	const WindowSpec *spec = &query->spec;

	return spec->kind->on_grid && !spec->kind->disjoint && !spec->shares_ends &&
		   period_longest(spec->size) > 2 * period_longest(spec->slide);
}

/* A condition must see each row reach its window.  A multiset is too costly to copy. */
bool
pending_suits(const StreamQuery *query, const Options *options)
{
	return has_suitable_windows(query) && query->combines &&
		   options->emit != EMIT_CONTINUOUS && !options_have_conditions(options);
}

/* NULL if the stream can never have had anything pending. */
Pending *
pending_open(Store *store, const Clock *clock, const Aggregation *aggregation)
{
	Pending *pending;

	if (!has_suitable_windows(aggregation->query))
		return NULL;
	pending = palloc(sizeof(Pending));
	*pending = (Pending){store, clock, aggregation, &aggregation->query->spec,
						 *aggregation->grouping};
	pending->grouping.time_type = TIMESTAMPOID;
	pending->key_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing carry",
												ALLOCSET_DEFAULT_SIZES);
	pending->window_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing pane",
												   ALLOCSET_DEFAULT_SIZES);
	return pending;
}

/* With emit => 'final', a window turns live at its end, and takes rows as any other. */
static Timestamp
live_from(const Pending *pending, Window bounds)
{
	return Min(clock_shows_from(pending->clock, bounds), bounds.end);
}

static bool
is_live(const Pending *pending, Key key, Window bounds)
{
	return clock_of_key(pending->clock, key).time >= live_from(pending, bounds);
}

/* The window that ends soonest after a time. */
static Window
window_ending_after(const Pending *pending, Timestamp time)
{
	WindowCursor cursor;

	pending->spec->kind->seek(pending->spec, time, &cursor);
	return cursor.window;
}

typedef struct Merge
{
	const Aggregation *aggregation;
	const bytea *states[2];
} Merge;

static void
rehearse_merge(void *arg)
{
	const Merge *merge = arg;

	(void) aggregation_merge(merge->aggregation, merge->states[0], merge->states[1]);
}

static bool
can_take(const Pending *pending, const OpenWindow *window, const bytea *state)
{
	Merge merge = {pending->aggregation, {window->state, state}};

	return state_count_doubtful(state) == 0 && !window_is(window, WINDOW_FROZEN) &&
		   !(pending->is_wary && guard_call(rehearse_merge, &merge, BLAME_ROW) != NULL);
}

/* Add a state to a window that was not live before this step, and leave it unsettled. */
static void
give(Pending *pending, Key key, Window bounds, const bytea *state)
{
	const Clock *clock = pending->clock;
	MemoryContext caller = MemoryContextSwitchTo(pending->window_memory);
	OpenWindow *window = store_find(pending->store, key, bounds);

	trace_window(&key, &bounds);
	if (window == NULL)
	{
		bool awaits_clock = clock->options->emit != EMIT_FINAL;

		window = window_create(key, bounds, clock->now);
		window->awaits = awaits_clock ? AWAITS_CLOCK : AWAITS_HORIZON;
		window->due = live_from(pending, bounds);
	}
	if (!window_is(window, WINDOW_FINAL) && bounds.start >= clock->options->since)
	{
		trace_aggregating(true);
		window->key = key;
		if (!can_take(pending, window, state))
			window_add_lost_rows(window, state_count_rows(state),
								 clock->query->processing_time);
		else
			window_add_state(window, pending->aggregation, state, state_count_rows(state),
							 clock->options->changes == FEED_DISCARDING);
		trace_aggregating(false);
		if (window_is(window, WINDOW_STALE) && pending->requests != NULL)
			requests_add(pending->requests, SCOPE_STALE, &key, bounds);
		store_write(pending->store, window);
	}
	trace_window(NULL, NULL);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->window_memory);
}

/* A pane's state, or if that is lost, one that has only its number of rows. */
static const bytea *
state_of_pane(const Pending *pending, const OpenWindow *pane)
{
	return pane->state != NULL && !pending->distrusts
			   ? pane->state
			   : aggregation_doubtful_state(pending->aggregation, pane->rows);
}

/* A RowSource, whose rows are like those of a pane table. */
static TupleTableSlot *
take_pane(void *arg)
{
	PaneSource *source = arg;
	const Grouping *grouping = &source->pending->grouping;
	TupleTableSlot *slot = ExecClearTuple(source->slot);
	MemoryContext caller = MemoryContextSwitchTo(source->memory);
	OpenWindow *pane = NULL;

	MemoryContextReset(source->memory);
	if (source->scan != NULL)
		pane = store_next(source->scan);
	else if (source->taken < list_length(source->copies))
		pane = list_nth(source->copies, source->taken++);
	if (pane != NULL)
	{
		const bytea *state = state_of_pane(source->pending, pane);
		Timestamp time = time_clamp(pane->bounds.end) - 1;
		StringInfo packed = makeStringInfo();

		pack_start(packed);
		pack_bytes(packed, &time, sizeof(Timestamp));
		pack_bytes(packed, VARDATA(state), (int) (VARSIZE(state) - VARHDRSZ));
		pane_to_row(grouping, pane->key, time, pack_finish(packed), slot);
		if (source->scan != NULL)
			store_delete(source->pending->store, pane);
	}
	MemoryContextSwitchTo(caller);
	return slot;
}

static Windower *
begin_windows(PaneSource *source)
{
	const Pending *pending = source->pending;
	const Grouping *grouping = &pending->grouping;

	source->memory = AllocSetContextCreate(CurrentMemoryContext, "windowing pane",
										   ALLOCSET_DEFAULT_SIZES);
	source->slot = MakeSingleTupleTableSlot(
		grouping_extend(grouping, 2, (Oid[]){grouping->time_type, BYTEAOID}),
		&TTSOpsVirtual);
	return windower_create(pending->spec, grouping, pending->aggregation->aggregates,
						   take_pane, source);
}

static void
rehearse_windows(void *source)
{
	Windower *windower = begin_windows(source);

	while (windower_next(windower))
		(void) windower_merge(windower);
	windower_destroy(windower);
}

/* The panes are read beforehand, since a scan cannot go on in a subtransaction. */
static bool
can_merge_panes(Pending *pending, Key key)
{
	StoreScan *scan = store_scan_pending(pending->store, key, END_TIMESTAMP);
	PaneSource source = {pending};
	OpenWindow *pane;

	while ((pane = store_next(scan)) != NULL)
		source.copies = lappend(source.copies, pane);
	store_end_scan(scan);
	return guard_call(rehearse_windows, &source, BLAME_ROW) == NULL;
}

/* Add the panes that end by some time to all their windows from a carry's next on. */
static void
flush_panes(Pending *pending, const OpenWindow *carry, Timestamp last_end)
{
	PaneSource source = {pending, store_scan_pending(pending->store, carry->key,
													 Min(last_end, END_TIMESTAMP))};
	Windower *windower = begin_windows(&source);

	while (windower_next(windower))
	{
		if (windower->window.end < carry->shown_as.end)
			continue;
		trace_aggregating(true);
		give(pending, carry->key, windower->window,
			 accumulator_pack(windower_merge(windower)));
	}
	windower_destroy(windower);
	store_end_scan(source.scan);
}

/*
 * The start for a carry whose first pane starts at some time.  Keys that begin together
 * would all be flushed in one step, so those of a hop are made to seem a little older.
 */
static Timestamp
choose_start(Pending *pending, Timestamp start)
{
	const WindowSpec *spec = pending->spec;
	double spread =
		(uint32) (pending->carries_begun++ * 0x9E3779B9) / (double) PG_UINT32_MAX;

	return spec->kind->shares_starts
			   ? start
			   : time_clamp(time_add(
					 start,
					 -(int64) (spread * (double) period_shortest(spec->size) / 2)));
}

static void
carry_pane(Pending *pending, OpenWindow *carry, const bytea *state, Timestamp start)
{
	bytea *before = carry->state;

	trace_aggregating(true);
	carry->bounds.start =
		Min(carry->bounds.start, before ? start : choose_start(pending, start));
	window_set_values(carry, aggregation_merge(pending->aggregation, before, state), NULL,
					  0);
	trace_aggregating(false);
	if (before != NULL)
		pfree(before);
}

/* Aim a carry at a later window, and have it take that one's panes after some time. */
static void
aim_carry(Pending *pending, OpenWindow *carry, Window next, Timestamp after)
{
	StoreScan *scan = store_seek_pending(pending->store, carry->key, after + 1, next.end);
	const OpenWindow *pane;

	carry->shown_as = next;
	for (;; MemoryContextReset(pending->window_memory))
	{
		MemoryContext caller = MemoryContextSwitchTo(pending->window_memory);

		pane = store_next(scan);
		MemoryContextSwitchTo(caller);
		if (pane == NULL)
			return;
		carry_pane(pending, carry, state_of_pane(pending, pane), pane->bounds.start);
	}
}

static void
empty_carry(OpenWindow *carry)
{
	window_set_values(carry, NULL, NULL, 0);
	carry->bounds.start = END_TIMESTAMP - 1;
}

/* Returns false if the key has nothing pending any more. */
static bool
advance_carry(Pending *pending, OpenWindow *carry)
{
	Timestamp reached = carry->shown_as.end;
	Window next = window_ending_after(pending, reached);

	if (next.start > carry->bounds.start)
	{
		const OpenWindow *first;

		carry->shown_as = next;
		flush_panes(pending, carry, reached);
		first = store_next(
			store_seek_pending(pending->store, carry->key, reached + 1, END_TIMESTAMP));
		if (first == NULL)
			return false;
		empty_carry(carry);
		next = window_ending_after(pending, time_clamp(first->bounds.end) - 1);
	}
	aim_carry(pending, carry, next, reached);
	return true;
}

static void
store_carry(Pending *pending, OpenWindow *carry)
{
	carry->awaits = AWAITS_RELEASE;
	carry->due = live_from(pending, carry->shown_as);
	store_write(pending->store, carry);
}

static void
flush_carry(Pending *pending, OpenWindow *carry)
{
	pending->distrusts = pending->is_wary && !can_merge_panes(pending, carry->key);
	flush_panes(pending, carry, DT_NOEND);
	pending->distrusts = false;
	store_delete(pending->store, carry);
}

static bool
is_whole(const OpenWindow *carry)
{
	return carry->state != NULL && window_in_range(carry->shown_as);
}

static void
release_carry(Pending *pending, OpenWindow *carry)
{
	if (is_whole(carry) && !is_live(pending, carry->key, carry->shown_as))
		return;
	do
	{
		if (!is_whole(carry))
		{
			flush_carry(pending, carry);
			return;
		}
		give(pending, carry->key, carry->shown_as, carry->state);
		if (!advance_carry(pending, carry))
		{
			store_delete(pending->store, carry);
			return;
		}
	} while (is_live(pending, carry->key, carry->shown_as));
	store_carry(pending, carry);
}

static OpenWindow *
find_carry(Pending *pending, Key key)
{
	return store_next(store_seek_pending(pending->store, key, DT_NOEND, DT_NOEND));
}

typedef void (*CarryVisitor)(Pending *pending, OpenWindow *carry);

/* These two return false if there is no carry. */
static bool
visit_key(Pending *pending, Key key, CarryVisitor visit)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->key_memory);
	OpenWindow *carry = find_carry(pending, key);

	if (carry != NULL)
		visit(pending, carry);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->key_memory);
	return carry != NULL;
}

static bool
visit_due(Pending *pending, const Key *value, Timestamp from, Timestamp to,
		  CarryVisitor visit)
{
	StoreScan *scan = store_scan_due(pending->store, value, AWAITS_RELEASE, from, to);
	MemoryContext caller = MemoryContextSwitchTo(pending->key_memory);
	OpenWindow *carry;
	bool found = false;

	for (; (carry = store_next(scan)) != NULL; MemoryContextReset(pending->key_memory))
	{
		visit(pending, carry);
		found = true;
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	return found;
}

/* Call before any window of a key is settled by a clock that has moved. */
void
pending_release(Pending *pending, Key key)
{
	if (pending != NULL && pending->takes_rows)
		(void) visit_key(pending, key, release_carry);
}

/* The same for all keys whose turn comes between two times; see store_scan_due(). */
void
pending_release_due(Pending *pending, const Key *value, Timestamp from, Timestamp to)
{
	if (pending != NULL && pending->takes_rows)
		(void) visit_due(pending, value, from, to, release_carry);
}

/* Leave nothing pending for a key, or with NULL for any.  Returns true if any was. */
bool
pending_flush(Pending *pending, const Key *key)
{
	if (pending == NULL)
		return false;
	return key ? visit_key(pending, *key, flush_carry)
			   : visit_due(pending, NULL, DT_NOBEGIN, DT_NOEND, flush_carry);
}

/*
 * Decide whether the step's rows may be left pending, and if not, flush those that are.
 * "counts_only" is as in Progress: it may be a pending row that has broken an aggregate.
 */
void
pending_begin_step(Pending *pending, bool counts_only, Requests *requests)
{
	if (pending == NULL)
		return;
	pending->takes_rows = pending_suits(pending->clock->query, pending->clock->options) &&
						  !counts_only && !pending->clock->progress->resettle &&
						  !clock_has_closed_windows(pending->clock);
	if (pending->takes_rows)
		return;
	pending->is_wary = counts_only;
	pending->requests = requests;
	(void) pending_flush(pending, NULL);
}

/* May a window's new rows be left pending, with those of its key's later windows? */
bool
pending_takes(const Pending *pending, Key key, Window bounds)
{
	return pending != NULL && pending->takes_rows && !is_live(pending, key, bounds);
}

static void
add_to_pane(Pending *pending, Key key, Window bounds, const bytea *state)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->window_memory);
	OpenWindow *pane =
		store_next(store_seek_pending(pending->store, key, bounds.end, bounds.end));

	if (pane == NULL)
		pane = window_create(key, bounds, pending->clock->now);
	pane->awaits = AWAITS_CARRY;
	trace_aggregating(true);
	if (window_is(pane, WINDOW_FROZEN))
		window_add_lost_rows(pane, state_count_rows(state), true);
	else
		window_add_state(pane, pending->aggregation, state, state_count_rows(state),
						 false);
	trace_aggregating(false);
	store_write(pending->store, pane);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->window_memory);
}

/* Keep all that a fold has left for its key.  Its window must be one that we take. */
void
pending_add(Pending *pending, Fold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(pending->key_memory);
	OpenWindow *carry = find_carry(pending, fold->key);
	const bytea *state;
	Timestamp time;

	if (carry == NULL)
		carry = window_create(fold->key, ALL_TIME, pending->clock->now);
	carry->key = fold->key;

	/* If it was aimed further ahead, none of its panes are in this window. */
	if (carry->stored == NULL || fold->window.end < carry->shown_as.end)
	{
		empty_carry(carry);
		carry->shown_as = fold->window;
	}
	while ((state = fold_next_pane(fold, &time)) != NULL)
	{
		Window pane = pending->spec->kind->pane(pending->spec, time);

		add_to_pane(pending, fold->key, pane, state);
		if (pane.end <= carry->shown_as.end)
			carry_pane(pending, carry, state, pane.start);
	}
	store_carry(pending, carry);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(pending->key_memory);
}

/* When the clock next brings a window to be live; infinity if nothing is pending. */
Timestamp
pending_next_due(const Pending *pending)
{
	StoreScan *scan = pending ? store_scan_due(pending->store, NULL, AWAITS_RELEASE,
											   DT_NOBEGIN, DT_NOEND)
							  : NULL;
	const OpenWindow *carry = scan ? store_next(scan) : NULL;

	if (scan != NULL)
		store_end_scan(scan);
	return carry ? carry->due : DT_NOEND;
}
