/*
 * pair.c
 *	  Pairing windows computed from the sources with those that the stream has.
 *
 * The stream's are sorted as the fold returns its own, and the two are merged.  A window
 * is identified by the bounds that the query groups by, since the table has no others.
 */
#include "postgres.h"

#include "catalog/index.h"
#include "utils/memutils.h"

#include "stream/output/result.h"
#include "stream/state/kind.h"
#include "stream/step/pair.h"

/* After the key. */
enum
{
	SORTED_FIRST_BOUND,
	SORTED_END,
	SORTED_START,
	SORTED_IN_STORE,
	SORTED_PLACE,
	SORTED_COLUMNS
};

/* The stream's windows in and near some regions, in order. */
typedef struct KnownList
{
	const Pairing *pairing;
	const Aggregation *aggregation;
	const KindRules *rules;
	Regions *regions;
	MemoryContext scratch; /* reset between windows */

	Tuplesortstate *sort;
	TupleTableSlot *added;
	TupleTableSlot *taken;
	KnownWindow current;
	bool at_end;
} KnownList;

/* Ask for the windows that overlap some times.  Sessions then need widening. */
void
pair_add_times(const StreamQuery *query, Regions *regions, const Key *key, Window times)
{
	Reach reach = kind_rules(query->spec.kind)->reach(query, times);

	regions_add(regions, key, reach.touched, reach.rows);
}

/* Ask for just the rows that a stored window is made of. */
void
pair_add_window(const StreamQuery *query, Regions *regions, const OpenWindow *window)
{
	Window extent = window_extent(&query->spec, window->bounds);

	regions_add(regions, &window->key, extent, extent);
}

/*
 * Has a window been asked for?  Others may come out of the same rows, but only in part.
 * One that has expired is never made again, so to a session that splits it is simply
 * gone.  Regions have been widened to whole sessions, so any session among them is whole.
 */
static bool
is_wanted(const KnownList *list, Key key, Window window)
{
	const WindowSpec *spec = &list->aggregation->query->spec;
	Window extent = window_extent(spec, window);

	return !clock_has_expired(list->pairing->clock, window) &&
		   regions_touch(list->regions, key,
						 (Window){window.start, window_limit(spec->kind, window.end)}) &&
		   (list->rules->merges ? regions_meet : regions_hold)(list->regions, key,
															   extent);
}

/* Might one of the stream's windows bear on the regions?  Its bounds may be a guess. */
static bool
is_near(const KnownList *list, Key key, Window window)
{
	const StreamQuery *query = list->aggregation->query;
	int64 doubt = query->per_row ? query->longest : 2;

	return regions_meet(
		list->regions, key,
		(Window){time_add(window.start, -doubt), time_add(window.end, doubt)});
}

static void
add_known(KnownList *list, Key key, Window window, bool in_store, Place place)
{
	const Grouping *grouping = list->aggregation->grouping;
	Datum *values = ExecClearTuple(list->added)->tts_values + grouping->ncolumns;
	bool by_start = list->aggregation->query->start_output >= 0 || list->rules->merges;

	key_to_slot(grouping, key, list->added);
	values[SORTED_FIRST_BOUND] = TimestampGetDatum(by_start ? window.start : window.end);
	values[SORTED_END] = TimestampGetDatum(window.end);
	values[SORTED_START] = TimestampGetDatum(window.start);
	values[SORTED_IN_STORE] = BoolGetDatum(in_store);
	values[SORTED_PLACE] = Int64GetDatum(place);
	memset(list->added->tts_isnull + grouping->ncolumns, false, SORTED_COLUMNS);
	tuplesort_puttupleslot(list->sort, ExecStoreVirtualTuple(list->added));
}

/* Add a scan's windows, up to the first that lies beyond some time. */
static void
gather_scan(KnownList *list, StoreScan *scan, Timestamp last)
{
	MemoryContext caller = MemoryContextSwitchTo(list->scratch);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL &&
		   (list->rules->merges ? window->bounds.start : window->bounds.end) <= last)
	{
		if (is_near(list, window->key, window->bounds) &&
			selector_has_key(list->pairing->sources->only, window->key))
			add_known(list, window->key, window->bounds, true,
					  itemptr_encode(&window->stored->t_self));
		MemoryContextReset(list->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
gather_stored(KnownList *list)
{
	Store *store = list->pairing->store;
	Window hull = ranges_hull(&list->regions->rows);
	StoreScan *scan;
	ListCell *cell;

	if (!regions_have_all_keys(list->regions))
	{
		foreach (cell, keymap_entries(list->regions->keys))
		{
			KeyEntry *entry = lfirst(cell);

			hull = ranges_hull(&((Region *) entry->data)->rows);
			gather_scan(list, store_seek(store, entry->key, hull.start), hull.end);
		}
		return;
	}

	scan = store_scan_open(store);
	gather_scan(list, scan, DT_NOEND);
	store_end_scan(scan);
	scan = store_scan_due(store, NULL, AWAITS_RETENTION, hull.start,
						  time_add(hull.end, list->pairing->longest + 2));
	gather_scan(list, scan, DT_NOEND);
	store_end_scan(scan);
}

/* Add the rows of the table whose first indexed column is in a range. */
static void
gather_range(KnownList *list, Window range)
{
	const StreamQuery *query = list->aggregation->query;
	Store *store = list->pairing->store;
	Target *table = target_get(list->pairing->targets, PART_RESULT);
	Key key = key_create(list->aggregation->grouping);
	MemoryContext caller = MemoryContextSwitchTo(list->scratch);
	const Row *row;

	target_scan(table, &range, store ? NULL : list->pairing->sources->snapshot);
	while ((row = target_next(table)) != NULL)
	{
		Window window = result_window(query, row);

		result_key(list->aggregation, row, key);
		if (is_near(list, key, window) &&
			selector_has_row(list->pairing->sources->only, row) &&
			(store == NULL || (result_is_final(query, row) &&
							   kind_find_shown(query, store, key, window) == NULL)))
			add_known(list, key, window, false, target_place(table));
		MemoryContextReset(list->scratch);
	}
	MemoryContextSwitchTo(caller);
}

static void
gather_rows(KnownList *list)
{
	Ranges *rows = ranges_sort(&list->regions->rows);
	Ranges shown = {0};

	for (int i = 0; i < rows->count; i++)
		ranges_add(&shown,
				   list->rules->shown_range(list->aggregation->query, rows->ranges[i],
											list->pairing->longest),
				   CurrentMemoryContext);
	for (int i = 0; i < ranges_sort(&shown)->count; i++)
		gather_range(list, shown.ranges[i]);
}

static void
known_advance(KnownList *list)
{
	Datum *values = list->taken->tts_values + list->aggregation->grouping->ncolumns;

	list->at_end = !tuplesort_gettupleslot(list->sort, true, false, list->taken, NULL);
	if (list->at_end)
		return;
	slot_getallattrs(list->taken);
	list->current = (KnownWindow){.key = key_of_slot(list->taken),
								  .bounds = {DatumGetTimestamp(values[SORTED_START]),
											 DatumGetTimestamp(values[SORTED_END])},
								  .in_store = DatumGetBool(values[SORTED_IN_STORE]),
								  .place = DatumGetInt64(values[SORTED_PLACE])};
}

static void
known_begin(KnownList *list, const Pairing *pairing, Regions *regions)
{
	const Aggregation *aggregation = pairing->sources->aggregation;
	TupleDesc desc = grouping_extend(
		aggregation->grouping, SORTED_COLUMNS,
		(Oid[]){TIMESTAMPOID, TIMESTAMPOID, TIMESTAMPOID, BOOLOID, INT8OID});

	*list = (KnownList){pairing, aggregation, kind_rules(aggregation->query->spec.kind),
						regions};
	list->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing pair",
										  ALLOCSET_DEFAULT_SIZES);
	list->sort = grouping_begin_sort(aggregation->grouping, desc, 2);
	list->added = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	list->taken = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	if (pairing->store != NULL)
		gather_stored(list);
	if (pairing->store == NULL || pairing->with_final_rows)
		gather_rows(list);
	tuplesort_performsort(list->sort);
	known_advance(list);
}

static void
known_end(KnownList *list)
{
	tuplesort_end(list->sort);
	MemoryContextDelete(list->scratch);
}

/* A window whose rows have expired upstream is left alone. */
static void
visit_pair(KnownList *list, PairVisitor visit, void *arg, Fold *computed,
		   KnownWindow *known)
{
	MemoryContext caller = MemoryContextSwitchTo(list->scratch);

	if (clock_window_is_intact(list->pairing->clock,
							   computed ? computed->window : known->bounds))
		visit(arg, computed, known);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(list->scratch);
}

/*
 * Visit a computed window, and first the stream's windows that come before it or are in
 * its way.  So by the time that it is written, nothing else has its place in the table.
 */
static void
visit_up_to(KnownList *list, Fold *fold, PairVisitor visit, void *arg)
{
	KnownWindow same = {0};
	bool paired = false;
	bool remnant = false; /* is it what is left of a session that must stay as it is? */

	for (; !list->at_end; known_advance(list))
	{
		KnownWindow *known = &list->current;
		bool in_the_way = false;
		int order = key_compare(list->aggregation->grouping, known->key, fold->key);

		if (order == 0)
			order = list->rules->pair(list->aggregation->query, known->bounds,
									  fold->window, &in_the_way);
		if (order > 0)
			break;
		remnant |= (order == 0 || in_the_way) &&
				   !clock_window_is_intact(list->pairing->clock, known->bounds);
		known->superseded = order == 0 && paired;
		if (order == 0 && !paired)
		{
			same = *known;
			same.key = fold->key;
			paired = true;
		}
		else if (order == 0 || in_the_way || is_wanted(list, known->key, known->bounds))
			visit_pair(list, visit, arg, NULL, known);
	}
	if (!remnant)
		visit_pair(list, visit, arg, fold, paired ? &same : NULL);
}

/*
 * Visit each window of the regions that is computed, known or both.  Returns the earliest
 * start of one that the ceiling left out.
 */
Timestamp
pair_windows(const Pairing *pairing, Regions *regions, Fold *fold, PairVisitor visit,
			 void *arg)
{
	Timestamp unfinished = DT_NOEND;
	KnownList list;

	known_begin(&list, pairing, regions);
	while (fold_next(fold))
	{
		if (!is_wanted(&list, fold->key, fold->window))
			continue;
		if (clock_is_past(pairing->clock, fold->window, pairing->ceiling))
			visit_up_to(&list, fold, visit, arg);
		else
			unfinished = Min(unfinished, fold->window.start);
	}
	for (; !list.at_end; known_advance(&list))
	{
		if (is_wanted(&list, list.current.key, list.current.bounds))
			visit_pair(&list, visit, arg, NULL, &list.current);
	}
	known_end(&list);
	return unfinished;
}

/* Add the whole of a session that the regions touch.  Returns true if that is news. */
static bool
add_session(Regions *regions, Key key, Window session)
{
	Window times = {session.start, session.end + 1};

	if (!regions_meet(regions, key, times) || regions_hold(regions, key, times))
		return false;
	regions_add(regions, &key, times, times);
	return true;
}

static bool
add_known_sessions(const Pairing *pairing, Regions *regions)
{
	bool widened = false;
	KnownList list;

	for (known_begin(&list, pairing, regions); !list.at_end; known_advance(&list))
		widened |= add_session(regions, list.current.key, list.current.bounds);
	known_end(&list);
	return widened;
}

/* The regions with a margin, for the same keys or more. */
static Regions *
with_margin(const Aggregation *aggregation, Regions *regions, int64 margin)
{
	Regions *wider = regions_create(aggregation->grouping);
	List *entries =
		regions_have_all_keys(regions) ? list_make1(NULL) : keymap_entries(regions->keys);
	ListCell *cell;

	foreach (cell, entries)
	{
		KeyEntry *entry = lfirst(cell);
		Ranges *ranges =
			ranges_sort(entry ? &((Region *) entry->data)->rows : &regions->rows);

		for (int i = 0; i < ranges->count; i++)
			pair_add_times(aggregation->query, wider, entry ? &entry->key : NULL,
						   (Window){time_add(ranges->ranges[i].start, -margin),
									time_add(ranges->ranges[i].end, margin)});
	}
	return wider;
}

/*
 * Widen regions until no session, known or in the sources, is only partly in them.
 * A session can reach any distance, so look further each time that one is found.
 */
void
pair_widen_to_sessions(const Pairing *pairing, Regions *regions)
{
	const Aggregation *aggregation = pairing->sources->aggregation;
	const WindowSpec *spec = &aggregation->query->spec;
	int64 margin = spec->size.usecs + 1;
	bool widened = kind_rules(spec->kind)->merges;

	while (widened)
	{
		Regions *wider;
		Fold *fold;

		widened = add_known_sessions(pairing, regions);
		wider = with_margin(aggregation, regions, margin);
		fold = reread_regions(pairing->sources, wider, true, NULL);
		while (fold_next(fold))
			widened |= add_session(regions, fold->key, fold->window);
		fold_destroy(fold);
		MemoryContextDelete(wider->memory);
		margin = margin < PG_INT64_MAX / 16 ? margin * 4 : margin;
	}
}
