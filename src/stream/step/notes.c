/*
 * notes.c
 *	  Acting on what has been done to whole tables of the source.
 *
 * None of it says which rows have changed, so the open windows are recomputed.  Notes
 * that take rows away, or leave them as they were, are the business of
 * state/census.c.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/base/extension.h"
#include "stream/step/notes.h"
#include "stream/step/pair.h"

static bool
changes_rows(const Note *note)
{
	return note->tag != NOTE_LEAVE && note->tag != NOTE_OLD_FILE &&
		   note->tag != NOTE_NEW_FILE && note->tag != NOTE_MARKER;
}

/* Does any of them call for a recompute? */
bool
notes_change_rows(List *notes)
{
	ListCell *cell;

	foreach (cell, notes)
	{
		if (changes_rows(lfirst(cell)))
			return true;
	}
	return false;
}

static void
recompute_open(Settler *settler, Window times)
{
	Timestamp horizon = clock_least(settler->clock).prior_horizon;

	/* One sliding window starts just after a row. */
	if (window_is_row_aligned(settler->query->spec.kind))
		times.end = time_add(times.end, 1);
	if (settler->rules->merges ||
		times.end > query_earliest_start(settler->query, horizon))
		requests_add(settler->requests, SCOPE_OPEN, NULL,
					 times.end > horizon ? (Window){Max(times.start, horizon), times.end}
										 : times);
}

/* No window that was final before the step has rows from this time on. */
static Timestamp
end_of_final_rows(const Settler *settler)
{
	const WindowKind *kind = settler->query->spec.kind;
	Timestamp horizon = clock_most(settler->clock).prior_horizon;

	if (kind->on_grid && kind->disjoint && !settler->query->per_row)
		horizon = query_earliest_start(settler->query, horizon);
	return Max(horizon, clock_closed_until(settler->clock));
}

static bool
was_final(Settler *settler, Key key, Window bounds)
{
	const OpenWindow *stored;

	if (bounds.start < settler->options->since)
		return false;
	stored = settler->rules->merges
				 ? store_next(store_seek(settler->store, key, bounds.start))
				 : store_find(settler->store, key, bounds);
	if (stored != NULL && stored->bounds.start <= bounds.start)
		return window_is(stored, WINDOW_FINAL);
	return clock_was_final(settler->clock, key, bounds);
}

/* The start of the first final window that has rows at some times; or infinity. */
static Timestamp
find_final_window(const Refusals *refusals, Window times)
{
	Settler *settler = refusals->settler;
	Timestamp first = DT_NOEND;
	Regions *regions;
	MemoryContext caller;
	Fold *fold;

	times.end = Min(times.end, end_of_final_rows(settler));
	if (times.start >= times.end)
		return DT_NOEND;
	regions = regions_create(refusals->sources->aggregation->grouping);
	regions_add(regions, NULL, times, times);
	fold = reread_regions(refusals->sources, regions, true, NULL);
	caller = MemoryContextSwitchTo(settler->scratch);
	while (fold_next(fold))
	{
		if (fold->window.start < first && was_final(settler, fold->key, fold->window))
			first = fold->window.start;
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
	fold_destroy(fold);
	MemoryContextDelete(regions->memory);
	return first == DT_NOEND ? first : Max(first, times.start);
}

/* Returns the time of the partition's first row that is late; or infinity. */
static Timestamp
apply_attach(Refusals *refusals, Window times)
{
	Settler *settler = refusals->settler;
	Window final = {times.start, Min(times.end, end_of_final_rows(settler))};

	if (times.start >= times.end)
		return DT_NOEND;
	refusals_note_unseen(refusals, "ATTACH", times);
	recompute_open(settler, times);
	if (settler->options->on_late != LATE_REPAIR)
		return find_final_window(refusals, times);
	if (final.start < final.end)
	{
		requests_add(settler->requests, SCOPE_LATE, NULL,
					 window_hull(final, settler->rules->touched_by(settler->query,
																   final.end - 1)));
		ranges_add(&refusals->attached, final, GetMemoryChunkContext(refusals));
	}
	return DT_NOEND;
}

/* Call before the step takes any row. */
void
notes_apply(List *notes, const Census *census, Refusals *refusals)
{
	Timestamp attached_late = DT_NOEND;
	ListCell *cell;

	foreach (cell, notes)
	{
		const Note *note = lfirst(cell);

		if (note->tag == NOTE_ATTACH)
		{
			Timestamp late = apply_attach(refusals, census_times_of(census, note->table));

			attached_late = Min(attached_late, late);
		}
		else if (changes_rows(note))
			recompute_open(refusals->settler, ALL_TIME);

		refusals->counts_differ |=
			note->tag == NOTE_TRUNCATE || note->tag == NOTE_UNKNOWN;
		if (note->tag == NOTE_TRUNCATE)
		{
			refusals_note_unseen(refusals, "TRUNCATE", NO_TIMES);

			/*
			 * A stream that is reset loads again, which is to repair our final windows.
			 * The open ones must let go of all that it gave them, or they would get it
			 * twice.
			 */
			if (OidIsValid(stream_rule(note->table)))
				refusals->source_was_reset = true;
			else
				purges_mark(refusals->purges, MARK_DELETED, NULL,
							(Window){DT_NOBEGIN, end_of_final_rows(refusals->settler)});
		}
		else if (note->tag == NOTE_UNKNOWN)
			refusals_note_unseen(refusals, "UNKNOWN", ALL_TIME);
	}
	if (attached_late != DT_NOEND)
		late_record_operation(refusals->late, "ATTACH", attached_late, REASON_LATE);
}
