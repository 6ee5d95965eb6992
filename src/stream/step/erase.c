/*
 * erase.c
 *	  Removing all that a stream has of some keys.
 *
 * This comes last in a step, so the keys have no rows left in the queue, and whatever the
 * step has written of them goes too.  The streams over this one hear of the deletes as of
 * any others.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/output/late_keys.h"
#include "stream/step/erase.h"

/* Delete the keys' rows from the result and the feed.  Nothing is retracted. */
void
erase_rows(Targets *targets, const Selector *selector)
{
	static const DefinitionPart parts[] = {PART_RESULT, PART_FEED};
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing erase",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	for (size_t i = 0; selector->sought != NULL && i < lengthof(parts); i++)
	{
		Target *table;
		const Row *row;

		if (targets->definition->parts[parts[i]] == NULL)
			continue;
		table = target_get(targets, parts[i]);
		target_scan(table, NULL, NULL);
		for (; (row = target_next(table)) != NULL; MemoryContextReset(scratch))
		{
			if (selector_has_row(selector, row))
				target_delete(table);
		}
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

static void
erase_late_records(const Refusals *refusals, const Selector *selector)
{
	Targets *targets = late_targets(refusals->late);
	LateKeys *keys = late_keys_create(selector, refusals->sources->inputs, targets,
									  refusals->sources->snapshot);
	Target *late = target_get(targets, PART_LATE);
	const Row *record;

	target_scan(late, NULL, NULL);
	while ((record = target_next(late)) != NULL)
	{
		if (late_keys_have(keys, record))
			target_delete(late);
	}
	late_keys_destroy(keys);
}

/*
 * The source may still have the rows of an open window, which a window of the same key
 * must not subtract if they are deleted later.  The mark that says so cannot name the
 * key.
 */
static void
erase_stored(const Refusals *refusals, const Selector *selector)
{
	Settler *settler = refusals->settler;
	StoreScan *scan = store_scan_all(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		if (!selector_has_key(selector, window->key))
			continue;
		if (window->rows != 0 && !window_is(window, WINDOW_FINAL) &&
			!settler->query->processing_time)
			purges_mark(refusals->purges, MARK_UNCOUNTED, NULL,
						window_extent(&settler->query->spec, window->bounds));
		store_delete(settler->store, window);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/* Where each of some numbers is in a list; NIL if any is not there. */
static List *
positions_in(List *list, List *sought)
{
	List *positions = NIL;
	ListCell *number;
	ListCell *cell;

	foreach (number, sought)
	{
		foreach (cell, list)
		{
			if (lfirst_int(cell) == lfirst_int(number) &&
				list_length(positions) == foreach_current_index(number))
				positions = lappend_int(positions, foreach_current_index(cell));
		}
	}
	return list_length(positions) == list_length(sought) ? positions : NIL;
}

/*
 * A clock goes only if all its rows are the keys', since other windows may be final by
 * it.
 */
static void
erase_clocks(const Clock *clock, const Selector *selector)
{
	const Source *source = linitial(clock->query->sources);
	const Selection *selection = selections_find(selector->selections, source->relid);
	List *positions = positions_in(clock->query->clock_keys, selector->keys);
	List *attnums = NIL;
	ListCell *cell;

	if (positions != NIL)
		value_clocks_erase(clock->sources->values, selector->sought, positions);
	foreach (cell, source->clock_by)
		attnums =
			lappend_int(attnums, IsA(lfirst(cell), Var) ? lfirst_node(Var, cell)->varattno
														: InvalidAttrNumber);
	positions = selection ? positions_in(attnums, selection->attnums) : NIL;
	if (positions != NIL)
		value_clocks_erase(clock->sources->values, sought_create(selection), positions);
}

/* For a plain stream.  Even one that lacks the key may have late records of its rows. */
void
erase_windows(Refusals *refusals, const Selector *selector)
{
	Settler *settler = refusals->settler;

	erase_late_records(refusals, selector);
	if (settler->clock->sources->values != NULL)
		erase_clocks(settler->clock, selector);
	if (selector->sought == NULL)
		return;
	erase_rows(settler->targets, selector);
	purges_forget(refusals->purges, selector, ALL_TIME);
	erase_stored(refusals, selector);
	if (refusals->sources->recent != NULL)
		recent_clear(refusals->sources->recent, ALL_TIME, selector, NULL);
}
