/*
 * pair.c
 *	  Pairing windows computed from the source with those that are stored.
 *
 * The stored ones are sorted as the fold returns its own, and the two are merged.
 * A window is known by the bounds that the query groups by, since the table has
 * no others.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/internal.h"

/* After the key. */
enum
{
	SORTED_FIRST_BOUND,
	SORTED_END,
	SORTED_START,
	SORTED_IN_STATE,
	SORTED_PLACE,
	SORTED_COLUMNS
};

typedef struct StoredList
{
	Stream *stream;
	Regions *regions;
	Tuplesortstate *sort;
	TupleTableSlot *virtual;
	TupleTableSlot *sorted;
	StoredWindow current;
	bool at_end;
} StoredList;

static bool
sorts_by_start(const Stream *stream)
{
	return stream->query->start_output >= 0 || stream->spec->kind->merges;
}

static void
add_stored(StoredList *list, Key key, Window window, bool in_state, ItemPointerData place)
{
	const Stream *stream = list->stream;
	int nkeys = stream->pipeline.grouping->ncolumns;
	Datum *values = ExecClearTuple(list->virtual)->tts_values + nkeys;

	key_to_slot(stream->pipeline.grouping, key, list->virtual);
	values[SORTED_FIRST_BOUND] =
		TimestampGetDatum(sorts_by_start(stream) ? window.start : window.end);
	values[SORTED_END] = TimestampGetDatum(window.end);
	values[SORTED_START] = TimestampGetDatum(window.start);
	values[SORTED_IN_STATE] = BoolGetDatum(in_state);
	values[SORTED_PLACE] = PointerGetDatum(&place);
	memset(list->virtual->tts_isnull + nkeys, false, SORTED_COLUMNS);
	tuplesort_puttupleslot(list->sort, ExecStoreVirtualTuple(list->virtual));
}

/* Might a stored window bear on the regions?  Its bounds may be a guess. */
static bool
is_near(const StoredList *list, Key key, Window window)
{
	int64 doubt = list->stream->query->per_row ? list->stream->query->longest : 2;

	return regions_meet(
		list->regions, key,
		(Window){time_add(window.start, -doubt), time_add(window.end, doubt)});
}

static void
gather_state(StoredList *list, StoreScan *scan, Timestamp last_end)
{
	MemoryContext caller = MemoryContextSwitchTo(list->stream->window_memory);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL && window->window.end <= last_end)
	{
		if (is_near(list, window->key, window->window))
			add_stored(list, window->key, window->window, true, window->stored->t_self);
		MemoryContextReset(list->stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

static void
gather_open_windows(StoredList *list)
{
	Stream *stream = list->stream;
	ListCell *cell;

	if (list->regions->all_keys.rows.count > 0)
	{
		gather_state(list, store_scan_all(stream, true), DT_NOEND);
		return;
	}
	foreach (cell, keymap_entries(list->regions->keys))
	{
		KeyEntry *entry = lfirst(cell);
		Window hull = ranges_hull(&((Region *) entry->data)->rows);

		gather_state(list, store_scan_key(stream, entry->key, hull.start),
					 stream->spec->kind->merges ? DT_NOEND : hull.end);
	}
}

static void
gather_range(StoredList *list, Window range, int sources)
{
	Stream *stream = list->stream;
	Target *table = target_get(stream, PART_RESULT);
	Key key = key_create(stream->pipeline.grouping);
	int is_final = list_length(stream->query->outputs);
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	const Row *row;

	target_seek_range(table, range,
					  sources & FROM_ALL_ROWS ? stream->snapshot : SnapshotSelf);
	while ((row = target_next(table)) != NULL)
	{
		Window window = output_window(stream, row);

		output_key(stream, row, key);
		if (is_near(list, key, window) &&
			((sources & FROM_ALL_ROWS) || (DatumGetBool(row->values[is_final]) &&
										   !store_has_row(stream, key, window))))
			add_stored(list, key, window, false, target_place(table));
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
}

/* Either bound of a window that is wholly among the rows is in their ranges too. */
static void
gather_rows(StoredList *list, int sources)
{
	const StreamQuery *query = list->stream->query;
	Ranges *ranges = ranges_tidy(&list->regions->rows);
	Window hull = ranges_hull(ranges);

	if (query->spec.kind->merges)
		gather_range(list,
					 query->end_output >= 0
						 ? (Window){hull.start, DT_NOEND}
						 : (Window){time_add(hull.start, -query->longest), hull.end},
					 sources);
	for (int i = 0; !query->spec.kind->merges && i < ranges->count; i++)
		gather_range(
			list, (Window){ranges->ranges[i].start, time_add(ranges->ranges[i].end, 1)},
			sources);
}

static void
stored_advance(StoredList *list)
{
	Datum *values = list->sorted->tts_values + list->stream->pipeline.grouping->ncolumns;

	list->at_end = !tuplesort_gettupleslot(list->sort, true, false, list->sorted, NULL);
	if (list->at_end)
		return;
	slot_getallattrs(list->sorted);
	list->current = (StoredWindow){
		key_of_slot(list->sorted),
		{DatumGetTimestamp(values[SORTED_START]), DatumGetTimestamp(values[SORTED_END])},
		DatumGetBool(values[SORTED_IN_STATE]),
		*(ItemPointer) DatumGetPointer(values[SORTED_PLACE])};
}

static void
stored_begin(StoredList *list, Stream *stream, Regions *regions, int sources)
{
	const Grouping *grouping = stream->pipeline.grouping;
	TupleDesc desc = grouping_extend(
		grouping, SORTED_COLUMNS,
		(Oid[]){TIMESTAMPOID, TIMESTAMPOID, TIMESTAMPOID, BOOLOID, TIDOID});

	*list = (StoredList){.stream = stream, .regions = regions};
	list->sort = grouping_begin_sort(grouping, desc, 2);
	list->virtual = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	list->sorted = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	if (sources & FROM_STATE)
		gather_open_windows(list);
	if (sources & (FROM_FINAL_ROWS | FROM_ALL_ROWS))
		gather_rows(list, sources);
	tuplesort_performsort(list->sort);
	stored_advance(list);
}

/*
 * Below zero if the stored window comes first.  A stored session that overlaps a
 * computed one is either the same session, or must make way for it.
 */
static int
compare_windows(const Stream *stream, const StoredWindow *stored, const Fold *fold,
				bool *in_the_way)
{
	const StreamQuery *query = stream->query;
	int order = key_compare(stream->pipeline.grouping, stored->key, fold->key);

	if (order != 0)
		return order;
	if (stream->spec->kind->merges)
	{
		if (query->start_output >= 0 ? stored->window.start == fold->window.start
									 : stored->window.end == fold->window.end)
			return 0;
		*in_the_way = stored->window.start <= fold->window.end &&
					  stored->window.end >= fold->window.start;
		return stored->window.start <= fold->window.end ? -1 : 1;
	}
	if (query->start_output >= 0)
		order = time_compare(stored->window.start, fold->window.start);
	return order != 0 || query->end_output < 0
			   ? order
			   : time_compare(stored->window.end, fold->window.end);
}

/* Is a window final, and has upstream retention taken rows that it was made of? */
static bool
has_lost_rows(const Stream *stream, Window window)
{
	return window.start < stream->source_expired &&
		   stream_is_final(stream, window, stream->old_horizon);
}

static void
visit_in_memory(Stream *stream, PairVisitor visit, void *arg, Fold *computed,
				StoredWindow *stored)
{
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	Window window = computed ? computed->window : stored->window;

	if (window_limit(stream->spec->kind, window.end) > stream->progress.expired &&
		!has_lost_rows(stream, window))
		visit(arg, computed, stored);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(stream->window_memory);
}

/*
 * Visit each window of the regions that is computed, stored or both, and has not
 * expired.  Returns the earliest start of a session that their ceiling cut short.
 */
Timestamp
pair_windows(Stream *stream, Regions *regions, int sources, Fold *fold, PairVisitor visit,
			 void *arg)
{
	Timestamp unfinished = DT_NOEND;
	StoredList list;

	stored_begin(&list, stream, regions, sources);
	while (fold_next(fold))
	{
		StoredWindow same = {.key = fold->key};
		bool paired = false;
		bool remnant = false; /* of a stored session that must stay as it is */

		if (!regions_want(regions, fold->key, fold->window))
			continue;
		if (window_limit(stream->spec->kind, fold->window.end) > regions->ceiling)
		{
			unfinished = Min(unfinished, fold->window.start);
			continue;
		}
		for (; !list.at_end; stored_advance(&list))
		{
			bool in_the_way = false;
			int order = compare_windows(stream, &list.current, fold, &in_the_way);

			if (order > 0)
				break;
			remnant |=
				(order == 0 || in_the_way) && has_lost_rows(stream, list.current.window);
			if (order == 0 && !paired)
			{
				same = (StoredWindow){fold->key, list.current.window,
									  list.current.in_state, list.current.place};
				paired = true;
			}
			else if (in_the_way ||
					 regions_want(regions, list.current.key, list.current.window))
				visit_in_memory(stream, visit, arg, NULL, &list.current);
		}
		if (!remnant)
			visit_in_memory(stream, visit, arg, fold, paired ? &same : NULL);
	}
	for (; !list.at_end; stored_advance(&list))
	{
		if (regions_want(regions, list.current.key, list.current.window))
			visit_in_memory(stream, visit, arg, NULL, &list.current);
	}
	tuplesort_end(list.sort);
	return unfinished;
}

/* Add the whole of a session that the regions touch.  Returns true if that is news. */
static bool
add_session(Regions *regions, Key key, Window session)
{
	Window extent = window_extent(regions->stream->spec, session);

	if (!regions_meet(regions, key, (Window){session.start, session.end + 1}) ||
		regions_hold(regions, key, extent))
		return false;
	regions_add(regions, &key, extent, extent);
	return true;
}

static bool
add_stored_sessions(Stream *stream, Regions *regions, int sources)
{
	bool widened = false;
	StoredList list;

	for (stored_begin(&list, stream, regions, sources); !list.at_end;
		 stored_advance(&list))
		widened |= add_session(regions, list.current.key, list.current.window);
	tuplesort_end(list.sort);
	return widened;
}

/* The regions with a margin, for the same keys or more. */
static Regions *
with_margin(Stream *stream, Regions *regions, int64 margin)
{
	Regions *wider = regions_create(stream);
	List *entries = regions->all_keys.rows.count > 0 ? list_make1(NULL)
													 : keymap_entries(regions->keys);
	ListCell *cell;

	foreach (cell, entries)
	{
		KeyEntry *entry = lfirst(cell);
		Ranges *ranges =
			ranges_tidy(entry ? &((Region *) entry->data)->rows : &regions->rows);

		for (int i = 0; i < ranges->count; i++)
			regions_add_times(wider, entry ? &entry->key : NULL,
							  (Window){time_add(ranges->ranges[i].start, -margin),
									   time_add(ranges->ranges[i].end, margin)});
	}
	return wider;
}

/*
 * Widen regions until no session, stored or in the source, is only partly in them.
 * A session can reach any distance, so look further each time that one is found.
 */
void
pair_widen_to_sessions(Stream *stream, Regions *regions, int sources)
{
	int64 margin = stream->spec->size.usecs + 1;
	bool widened = stream->spec->kind->merges;

	while (widened)
	{
		Regions *wider;
		Fold *fold;

		widened = add_stored_sessions(stream, regions, sources);
		wider = with_margin(stream, regions, margin);
		fold = recompute_scan(stream, wider, true, NULL, NULL, NULL);
		while (fold_next(fold))
			widened |= add_session(regions, fold->key, fold->window);
		fold_destroy(fold);
		MemoryContextDelete(wider->memory);
		margin = margin < PG_INT64_MAX / 16 ? margin * 4 : margin;
	}
}
