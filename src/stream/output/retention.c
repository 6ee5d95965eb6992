/*
 * retention.c
 *	  Deleting final windows, and their late and change rows, once they are old.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/base/guard.h"
#include "stream/base/local_time.h"
#include "stream/capture/capture.h"
#include "stream/catalog/triggers.h"
#include "stream/input/keymap.h"
#include "stream/output/feed.h"
#include "stream/output/result.h"
#include "stream/output/retention.h"
#include "stream/state/kind.h"

typedef struct Expirer
{
	Targets *targets;
	Timestamp bound_before; /* only rows whose indexed bound is before this can go */
	Timestamp late_before;	/* late records go if their time is before this */

	/* The rest is for a plain stream, and is NULL for a composite one. */
	const Aggregation *aggregation;
	Store *store;
	const Clock *clock;
	MemoryContext memory;
	KeyMap *kept_from; /* see is_piece_of_kept(); NULL until needed */
} Expirer;

/* Asking a stream over this one how far it has got. */
typedef struct Inquiry
{
	Oid stream;
	Snapshot snapshot;
	Timestamp stable_before;
} Inquiry;

/*
 * A row may lack its window's end, or be of a session that has grown since it was shown.
 * The store then knows better.
 */
static bool
has_expired(const Expirer *expirer, const Row *row)
{
	const StreamQuery *query = expirer->aggregation->query;
	Window bounds = result_window(query, row);
	OpenWindow *window;
	Key key;

	if (!clock_has_expired(expirer->clock, bounds))
		return false;
	if (query->end_output >= 0 && !kind_rules(query->spec.kind)->merges)
		return true;
	key = key_create(expirer->aggregation->grouping);
	result_key(expirer->aggregation, row, key);
	window = kind_find_shown(query, expirer->store, key, bounds);
	return window == NULL || clock_has_expired(expirer->clock, window->bounds);
}

/* Note where each key's first session starts, of those that may be partly expired. */
static void
find_kept_sessions(Expirer *expirer)
{
	const Aggregation *aggregation = expirer->aggregation;
	Target *table = target_get(expirer->targets, PART_RESULT);
	Key key = key_create(aggregation->grouping);
	const Row *row;

	expirer->kept_from = keymap_create(aggregation->grouping, expirer->memory);
	target_scan(
		table,
		&(Window){DT_NOBEGIN, time_add(clock_expired(expirer->clock),
									   expirer->clock->progress->longest_window + 1)},
		NULL);
	while ((row = target_next(table)) != NULL)
	{
		KeyEntry *entry;

		result_key(aggregation, row, key);
		entry = keymap_find(expirer->kept_from, key, true);
		if (entry->data != NULL)
			continue;
		entry->data = MemoryContextAlloc(expirer->memory, sizeof(Timestamp));
		*(Timestamp *) entry->data = result_window(aggregation->query, row).start;
	}
}

/* A discarding session's early emissions stay as long as it does, to be retracted. */
static bool
is_piece_of_kept(Expirer *expirer, const Row *emission)
{
	const Aggregation *aggregation = expirer->aggregation;
	const KeyEntry *entry;
	Key key;

	if (expirer->targets->definition->options.changes != FEED_DISCARDING ||
		!feed_may_have_pieces(aggregation->query))
		return false;
	if (expirer->kept_from == NULL)
		find_kept_sessions(expirer);
	key = key_create(aggregation->grouping);
	result_key(aggregation, emission, key);
	entry = keymap_find(expirer->kept_from, key, false);
	return entry != NULL && *(Timestamp *) entry->data <=
								result_window(aggregation->query, emission).start;
}

/* Is a row to be deleted, given that it is before the expirer's limit for its table? */
static bool
is_to_go(Expirer *expirer, DefinitionPart part, const Row *row)
{
	if (part == PART_LATE || expirer->aggregation == NULL)
		return true;
	if (part == PART_RESULT)
		return result_is_final(expirer->aggregation->query, row) &&
			   has_expired(expirer, row);
	return has_expired(expirer, row) && !is_piece_of_kept(expirer, row);
}

/* The current memory context is reset as this goes. */
static void
expire_table(Expirer *expirer, DefinitionPart part)
{
	Target *table = target_get(expirer->targets, part);
	Window times = {DT_NOBEGIN, expirer->bound_before};
	const Row *row;

	if (part == PART_LATE)
		times.end = local_to_instant(
			local_zone(query_bound_type(expirer->targets->query)), expirer->late_before);
	target_scan(table, &times, NULL);
	while ((row = target_next(table)) != NULL)
	{
		if (is_to_go(expirer, part, row))
			target_delete(table);
		MemoryContextReset(CurrentMemoryContext);
	}
}

static void
expire_stored(const Expirer *expirer)
{
	StoreScan *scan = store_scan_due(expirer->store, NULL, AWAITS_RETENTION, DT_NOBEGIN,
									 clock_expired(expirer->clock));
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		store_delete(expirer->store, window);
		MemoryContextReset(CurrentMemoryContext);
	}
	store_end_scan(scan);
}

/*
 * The order matters.  The feed goes by what is left in the result, and both ask the store
 * where a window ends.
 */
static void
expire_all(Expirer *expirer)
{
	for (DefinitionPart part = PART_RESULT; part <= PART_FEED; part++)
	{
		if (expirer->targets->definition->parts[part] != NULL)
			expire_table(expirer, part);
	}
	if (expirer->store != NULL)
		expire_stored(expirer);
}

/* Delete what has expired, without the streams over this one hearing of it. */
static void
delete_unheard(Expirer *expirer)
{
	Targets *targets = expirer->targets;
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing retention", ALLOCSET_DEFAULT_SIZES);

	/*
	 * Capture triggers are AFTER triggers, so fire those of the step's other changes now,
	 * while they are still captured.
	 */
	targets_fire_triggers(targets);
	capture_expiring = targets->definition->stream;
	PG_TRY();
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);

		expire_all(expirer);
		MemoryContextSwitchTo(caller);
		targets_fire_triggers(targets);
	}
	PG_FINALLY();
	{
		capture_expiring = InvalidOid;
	}
	PG_END_TRY();
	MemoryContextDelete(scratch);
}

/*
 * The other stream may be in the middle of being dropped, and the drop would wait for us.
 * So do not wait for its lock.
 */
static void
inquire(void *arg)
{
	Inquiry *inquiry = arg;
	Bookkeeping books = bookkeeping_find(inquiry->stream);

	if (bookkeeping_try_lock(&books, PROGRESS_TABLE))
		inquiry->stable_before = progress_read(&books, inquiry->snapshot).stable_before;
}

/*
 * A stream over this one recomputes its open windows from our rows, so those that it may
 * yet need are kept.  If it cannot say which, all are.
 */
Timestamp
retention_needed_from(Oid stream, Snapshot snapshot)
{
	Timestamp needed_from = DT_NOEND;
	ListCell *cell;

	foreach (cell, triggers_streams_over(stream))
	{
		Inquiry inquiry = {lfirst_oid(cell), snapshot, DT_NOBEGIN};

		(void) guard_call(inquire, &inquiry, BLAME_SERVER);
		needed_from = Min(needed_from, inquiry.stable_before);
	}
	return needed_from;
}

/* For a plain stream: delete the final windows that are older than its retention. */
void
retention_run(Targets *targets, const Aggregation *aggregation, Store *store,
			  Clock *clock, Snapshot snapshot)
{
	Timestamp expired;

	clock_expire(clock, retention_needed_from(targets->definition->stream, snapshot));
	expired = clock_expired(clock);
	if (expired != DT_NOBEGIN)
		delete_unheard(&(Expirer){targets, time_add(expired, 1),
								  query_earliest_start(aggregation->query, expired),
								  aggregation, store, clock, CurrentMemoryContext});
}

/*
 * For a composite stream: delete the rows before a bound, and the late ones before a
 * time.
 */
void
retention_cut(Targets *targets, Timestamp bound, Timestamp late)
{
	delete_unheard(&(Expirer){targets, bound, late});
}
