/*
 * adopt.c
 *	  Taking over what an earlier step left, when the world has changed since.
 *
 * The stream may have been restored on another server, DDL may have changed the shape of
 * its states (see shape.c), or a zone's rules may have moved its windows' bounds.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "stream/step/adopt.h"
#include "window/zone.h"

/* Only sessions have no limit to their length, and only the table knows theirs. */
static int64
measure_longest(Settler *settler)
{
	const StreamQuery *query = settler->query;
	int64 longest = query->longest;
	Target *table;
	const Row *row;

	if (!settler->rules->merges)
		return longest;
	table = target_get(settler->targets, PART_RESULT);
	target_scan(table, &ALL_TIME, NULL);
	while ((row = target_next(table)) != NULL)
	{
		Window bounds = result_window(query, row);

		if (window_in_range(bounds))
			longest = Max(longest, bounds.end - bounds.start);
	}
	return longest;
}

/*
 * On processing time there is nothing to recompute a lost state from.  Its window turns
 * final as it stands, and the clock moves past it so that no row can reach it.
 */
static void
pass_frozen_windows(Settler *settler)
{
	StoreScan *scan = store_scan_open(settler->store);
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		if (window_is(window, WINDOW_FROZEN))
			clock_start_at(settler->clock,
						   window_limit(settler->query->spec.kind, window->bounds.end));
		MemoryContextReset(settler->scratch);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
}

/*
 * A state that cannot be read is lost as soon as the store reads it.  So if there could
 * be any, it is enough to have this step settle every window.
 */
void
adopt_windows(Progress *progress, Settler *settler)
{
	bytea *shape = store_shape(settler->store)->digest;

	if (progress->longest_window < 0)
		progress->longest_window = measure_longest(settler);
	if (!progress_awaits_restore(progress) && !progress->recover &&
		progress->state_shape != NULL &&
		datum_image_eq(PointerGetDatum(progress->state_shape), PointerGetDatum(shape),
					   false, -1))
		return;

	progress->written_on = progress_server(progress->stream);
	progress->state_shape = shape;
	progress->resettle = true;
	if (settler->query->processing_time)
		pass_frozen_windows(settler);
}

/*
 * If the rules of a zone have changed, ask for the open windows to be made again, and
 * return true.  Some of those may lie a little before any that today's rules give.
 */
bool
adopt_zones(Progress *progress, Settler *settler, Zones *zones)
{
	bool changed = zones_hash_rules(zones) != progress->zone_rules;

	zones_note(zones, settler->query->spec.zone);
	if (!changed || settler->query->processing_time || !progress->loaded)
		return false;
	requests_add(
		settler->requests, SCOPE_OPEN, NULL,
		(Window){time_add(clock_horizon(settler->clock), -ZONE_REACH), DT_NOEND});
	return true;
}

/* At the end of a step, note the rules that it went by. */
void
adopt_note_zones(Progress *progress, const Zones *zones)
{
	progress->zones = zones_names(zones);
	progress->zone_rules = zones_hash_rules(zones);
}
