/*
 * eager.c
 *	  Taking rows one at a time, for streams with conditions.
 *
 * A condition is tested after each row, so rows cannot be summed into panes first.
 * The windows that they touch are held in memory instead, and settled when the
 * queue is drained or memory runs short.  A row goes into a live state of its
 * window's, which is merged into the packed one only when someone needs to look.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/dictionary.h"
#include "stream/internal.h"

typedef struct LiveWindow
{
	OpenWindow *window;
	bool has_rows;	 /* in the live state */
	bool owns_state; /* is the packed one ours to free? */
	char state[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} LiveWindow;

/* A key's windows, in order of end, then start. */
typedef struct LiveKey
{
	Key key;
	List *windows;
	LiveWindow *recent; /* if a tumble's, the one that the last row went to */
} LiveKey;

struct Eager
{
	Stream *stream;
	Aggregates *aggregates; /* NULL if windows only go stale */
	bool reads_row;
	StringInfoData packed;

	/* Emptied by a flush. */
	ExprContext *memory;
	Dictionary *dictionary;
	KeyMap *keys;
	List *order; /* the LiveKeys, as they first came */

	DictionaryEntry *entries[BATCH_ROWS];

	/* Rows of the current batch that have yet to be added to their live states. */
	Batch pending;
	RowNumber pending_rows[BATCH_ROWS];
	char *states[BATCH_ROWS];
};

static MemoryContext
live_memory(const Eager *eager)
{
	return eager->memory->ecxt_per_tuple_memory;
}

static void
make_empty(Eager *eager)
{
	ReScanExprContext(eager->memory);
	eager->dictionary =
		dictionary_create(eager->stream->pipeline.grouping, live_memory(eager));
	eager->keys = keymap_create(eager->stream, live_memory(eager));
	eager->order = NIL;
}

Eager *
eager_create(Stream *stream, bool counts_only)
{
	Eager *eager = palloc0(sizeof(Eager));

	eager->stream = stream;
	eager->aggregates = counts_only ? NULL : stream->pipeline.aggregates;
	eager->reads_row = output_conditions_read_row(stream);
	eager->memory = CreateExprContext(stream->estate);
	initStringInfo(&eager->packed);
	make_empty(eager);
	return eager;
}

static LiveWindow *
live_create(const Eager *eager, OpenWindow *window)
{
	LiveWindow *live = palloc(offsetof(LiveWindow, state) +
							  (eager->aggregates ? eager->aggregates->size : 0));

	live->window = window;
	live->has_rows = live->owns_state = false;
	if (eager->aggregates != NULL)
		aggregates_init(eager->aggregates, live->state);
	return live;
}

static void
add_pending(Eager *eager)
{
	if (eager->pending.count > 0)
		aggregates_add(eager->aggregates, &eager->pending, eager->states, eager->memory);
	eager->pending.count = 0;
}

/* Bring a window's packed state up to date. */
static void
live_sync(Eager *eager, LiveWindow *live)
{
	OpenWindow *window = live->window;
	bytea *old = live->owns_state ? window->state : NULL;

	if (!live->has_rows)
		return;
	add_pending(eager);
	pack_start(&eager->packed);
	aggregates_pack(eager->aggregates, live->state, &eager->packed, eager->memory);
	window_take(eager->stream, window, pack_finish(&eager->packed), 0);
	if (old != NULL && old != window->state)
		pfree(old);
	live->owns_state = !(window->flags & WINDOW_STALE);

	aggregates_init(eager->aggregates, live->state);
	live->has_rows = false;
}

/* The position of a key's first window that does not sort before some bounds. */
static int
search(const LiveKey *key, Window bounds)
{
	int low = 0;
	int high = list_length(key->windows);

	while (low < high)
	{
		/* Rows are mostly for the latest window, so try there first. */
		int middle = high == list_length(key->windows) && high - low > 2
						 ? high - 2
						 : low + (high - low) / 2;
		Window other = ((LiveWindow *) list_nth(key->windows, middle))->window->window;

		if (other.end < bounds.end ||
			(other.end == bounds.end && other.start < bounds.start))
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static LiveKey *
find_key(Eager *eager, DictionaryEntry *found)
{
	KeyEntry *entry;
	LiveKey *key;

	if (found->recent != NULL)
		return found->recent;
	entry = keymap_find(eager->keys, found->key, true);
	if (entry->data != NULL)
		return found->recent = entry->data;

	key = found->recent = entry->data = palloc(sizeof(LiveKey));
	*key = (LiveKey){.key = entry->key};
	eager->order = lappend(eager->order, key);

	/* Any of a key's open sessions may have to merge. */
	if (eager->stream->spec->kind->merges)
	{
		StoreScan *scan =
			store_scan_key(eager->stream, key->key, eager->stream->old_horizon);
		OpenWindow *window;

		while ((window = store_next(scan)) != NULL)
			key->windows = lappend(key->windows, live_create(eager, window));
		store_end_scan(scan);
	}
	return key;
}

static LiveWindow *
find_on_grid(Eager *eager, LiveKey *key, Window bounds)
{
	int position = search(key, bounds);
	LiveWindow *live =
		position < list_length(key->windows) ? list_nth(key->windows, position) : NULL;
	OpenWindow *window;

	if (live != NULL && window_equal(live->window->window, bounds))
		return live;
	window = store_find(eager->stream, key->key, bounds);
	live = live_create(eager,
					   window ? window : window_create(eager->stream, key->key, bounds));
	key->windows = list_insert_nth(key->windows, position, live);
	return live;
}

/* The session of a new row, which may stretch one and bridge it to the next. */
static LiveWindow *
find_session(Eager *eager, LiveKey *key, Window alone)
{
	int position = search(key, (Window){DT_NOBEGIN, alone.start});
	LiveWindow *live =
		position < list_length(key->windows) ? list_nth(key->windows, position) : NULL;
	LiveWindow *next = position + 1 < list_length(key->windows)
						   ? list_nth(key->windows, position + 1)
						   : NULL;
	Window *bounds;

	if (live == NULL || live->window->window.start > alone.end)
	{
		live = live_create(eager, window_create(eager->stream, key->key, alone));
		key->windows = list_insert_nth(key->windows, position, live);
		return live;
	}

	bounds = &live->window->window;
	*bounds = (Window){Min(bounds->start, alone.start), Max(bounds->end, alone.end)};
	if (next != NULL && next->window->window.start <= bounds->end)
	{
		live_sync(eager, live);
		live_sync(eager, next);
		window_absorb(eager->stream, live->window, next->window);
		live->owns_state = false;
		key->windows = list_delete_nth_cell(key->windows, position + 1);
	}
	return live;
}

static void
add_row(Eager *eager, LiveWindow *live, RowNumber row, Verdict *verdict)
{
	Stream *stream = eager->stream;
	OpenWindow *window = live->window;
	RawRow raw = raw_of(stream, &eager->pending, row);
	Firing firing;

	verdict->missed |= (window->flags & WINDOW_FINAL) != 0;
	if (window->flags & WINDOW_FINAL)
		return;
	verdict->counted = true;

	/* Test no condition on a state that holds a row which is gone, or is about to be. */
	if (raw_tag(stream, raw) != RECORD_INSERT || eager->aggregates == NULL ||
		(window->flags & WINDOW_STALE) || window_is_dirty(stream, window))
	{
		bool removed = raw_is_removed(stream, raw);

		window->flags |= removed ? WINDOW_SHRUNK : 0;
		window_take(stream, window, NULL, removed ? 0 : 1);
		return;
	}

	/* A row can be pending for only one of its windows. */
	if (eager->pending.count > 0 && eager->pending_rows[eager->pending.count - 1] == row)
		add_pending(eager);
	eager->pending_rows[eager->pending.count++] = row;
	eager->states[row] = live->state;
	live->has_rows = true;
	window->new_rows++;

	if (eager->reads_row)
		live_sync(eager, live);
	firing = window_test(stream, window);
	if (firing != HOLD)
	{
		live_sync(eager, live);
		MemoryContextSwitchTo(stream->window_memory);
		window_fire(stream, window, firing);
		MemoryContextSwitchTo(live_memory(eager));
		MemoryContextReset(stream->window_memory);
	}
}

/* Call before adding any of a batch's rows. */
void
eager_begin_batch(Eager *eager, const Batch *batch)
{
	if (MemoryContextMemAllocated(live_memory(eager), true) > get_hash_memory_limit())
		eager_flush(eager);
	dictionary_find(eager->dictionary, batch, eager->entries);
	eager->pending = (Batch){batch->ncolumns, batch->columns, 0, eager->pending_rows};
}

void
eager_end_batch(Eager *eager)
{
	add_pending(eager);
}

/* Add a batch's row at some position to its windows; a missed one was closed early. */
Verdict
eager_add(Eager *eager, const Batch *batch, int position, Timestamp time)
{
	Stream *stream = eager->stream;
	const WindowSpec *spec = stream->spec;
	MemoryContext caller = MemoryContextSwitchTo(live_memory(eager));
	LiveKey *key = find_key(eager, eager->entries[position]);
	RowNumber row = batch->rows[position];
	Verdict verdict = {0};
	WindowCursor cursor;

	if (spec->kind->merges)
		add_row(eager, find_session(eager, key, (Window){time, time + spec->size.usecs}),
				row, &verdict);
	else if (key->recent != NULL && window_holds(key->recent->window->window, time))
		add_row(eager, key->recent, row, &verdict);
	else
	{
		pipeline_seek(stream, batch, row, time, &cursor);
		do
		{
			LiveWindow *live;

			if (cursor.window.end <= stream->old_horizon ||
				cursor.window.start < stream->options->since)
				continue;
			live = find_on_grid(eager, key, cursor.window);
			key->recent = spec->kind->disjoint && !stream->query->per_row ? live : NULL;
			add_row(eager, live, row, &verdict);
		} while (window_next_holding(spec, time, &cursor));
	}
	MemoryContextSwitchTo(caller);
	return verdict;
}

/* Settle the windows in memory, against the clock as it now stands. */
void
eager_flush(Eager *eager)
{
	Stream *stream = eager->stream;
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	ListCell *key;
	ListCell *cell;

	foreach (key, eager->order)
	{
		foreach (cell, ((LiveKey *) lfirst(key))->windows)
		{
			live_sync(eager, lfirst(cell));
			intake_settle(stream, ((LiveWindow *) lfirst(cell))->window);
			MemoryContextReset(stream->window_memory);
		}
	}
	MemoryContextSwitchTo(caller);
	make_empty(eager);
}
