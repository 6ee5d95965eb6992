/*
 * refusal.c
 *	  Keeping a recompute from losing purged rows.
 *
 * A purged row goes on counting.  So before a window is replaced with what the source
 * has, we ask whether the source lacks any of its rows.  If so the window stays as it is,
 * and the changes that called for the recompute are recorded as late; see replay.c.
 *
 * An open window on a grid knows how many rows the source should have, so counting tells.
 * For any other window, and whenever that count may be off, the marks of purges.c decide.
 */
#include "postgres.h"

#include "stream/step/refusal.h"

Refusals *
refusals_create(Settler *settler, const Sources *sources, Purges *purges,
				LateWriter *late)
{
	Refusals *refusals = palloc(sizeof(Refusals));

	*refusals = (Refusals){settler, sources, purges, late};
	refusals->unseen_times = refusals->repaired_times = NO_TIMES;
	refusals->attached_from = refusals->unseen_from = DT_NOEND;
	return refusals;
}

/* "times" are those at which the operation may have added rows to the source. */
void
refusals_note_unseen(Refusals *refusals, const char *operation, Window times)
{
	if (refusals->unseen == NULL)
		refusals->unseen = operation;
	refusals->unseen_times = window_hull(refusals->unseen_times, times);
}

/* An image's event has been counted in rows_late, and is perhaps to be repaired. */
void
refusals_note_late(Refusals *refusals, Image image, const Timestamp *repair_at)
{
	int64 event = image_event(image);

	if (event >= refusals->nevents)
	{
		uint8 *events =
			MemoryContextAllocExtended(GetMemoryChunkContext(refusals), 2 * (event + 1),
									   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

		if (refusals->events != NULL)
		{
			memcpy(events, refusals->events, refusals->nevents);
			pfree(refusals->events);
		}
		refusals->events = events;
		refusals->nevents = 2 * (event + 1);
	}
	refusals->events[event] |=
		EVENT_WAS_COUNTED_LATE | (repair_at ? EVENT_REPAIRS(image) : 0);
	if (repair_at != NULL)
		refusals->repaired_times =
			window_hull(refusals->repaired_times, (Window){*repair_at, *repair_at + 1});
}

/*
 * Is an image anything but that of a row which is sure to be new?  An attached partition
 * may hold rows that a window counts already, if some were lost at those times.
 */
bool
refusals_is_revision(Refusals *refusals, Image image, Key key, Timestamp time)
{
	if (image_tag(image) == RECORD_ATTACH)
		return purges_are_marked(refusals->purges, MARK_LOST, &key,
								 (Window){time, time + 1});
	return image_tag(image) != RECORD_INSERT;
}

/*
 * Would recomputing a window lose rows?  "window" is NULL if the stream has none with
 * those bounds, and "found" is how many rows the source has for it.
 */
bool
refusals_lacks_rows(Refusals *refusals, Scope scope, Key key, Window bounds,
					const OpenWindow *window, int64 found)
{
	const StreamQuery *query = refusals->settler->query;
	const WindowKind *kind = query->spec.kind;
	bool final = window ? window_is(window, WINDOW_FINAL)
						: clock_is_final(refusals->settler->clock, key, bounds);
	bool marked;
	bool fewer;

	if (scope == SCOPE_OPEN && refusals->source_was_reset)
		return false;

	/* A purged row within a gap of a session would have been a part of it. */
	if (kind->merges && scope == SCOPE_LATE)
		return purges_affect(
			refusals->purges, &key,
			window_reach(&query->spec, window_extent(&query->spec, bounds)), true);

	/*
	 * Rows may have a new key by now.  So a window is repaired for all keys or for none,
	 * or a row would count under its new key while the old key's window stands.
	 */
	if (scope == SCOPE_LATE && query->keys_follow)
		return purges_affect(refusals->purges, NULL, window_extent(&query->spec, bounds),
							 true);

	/* A new sliding window takes in old rows.  A final one may be hidden by HAVING. */
	marked =
		purges_affect(refusals->purges, &key, window_extent(&query->spec, bounds), final);
	if (window == NULL)
		return marked && (window_is_row_aligned(kind) || (final && query->having != NIL));
	if (!final && window->state == NULL && !window_is(window, WINDOW_FROZEN) &&
		window->rows == 0)
		return false;
	if (final || !kind->on_grid || !query->repeatable || window->rows < 0)
		return marked;

	fewer = found < window->rows;
	if (scope == SCOPE_OPEN && refusals->counts_differ)
		return marked || (fewer && window_is(window, WINDOW_PURGED));

	/* An attached partition takes no row away, but may bring back those that had gone. */
	if (scope == SCOPE_OPEN && refusals->unseen != NULL)
		return marked || fewer;
	return fewer || window_is(window, WINDOW_PURGED) || (marked && scope == SCOPE_OPEN);
}

static void
add_window(Refusals *refusals, Refused kind, Key key, Window extent)
{
	if (refusals->windows[kind] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(refusals));

		refusals->windows[kind] =
			regions_create(refusals->sources->aggregation->grouping);
		MemoryContextSwitchTo(caller);
	}
	regions_add(refusals->windows[kind], &key, extent, extent);
}

/*
 * May late rows at some times bear on a window that neither the table nor the source
 * tells of?  So it is if their own partition has just gone, or if HAVING hides a window
 * of purged rows.  A late row is itself a session, so none of those is missed.  A NULL
 * key stands for any.
 */
bool
refusals_may_be_unseen(Refusals *refusals, const Key *key, Window times)
{
	const StreamQuery *query = refusals->settler->query;
	Window reach = query->per_row ? times : window_reach(&query->spec, times);

	if (query->spec.kind->on_grid && !query->per_row)
		reach.end = Min(reach.end, Max(clock_most(refusals->settler->clock).prior_horizon,
									   clock_closed_until(refusals->settler->clock)));
	return purges_are_marked_for_now(refusals->purges, times) ||
		   (query->having != NIL && !query->spec.kind->merges &&
			purges_affect(refusals->purges, key, reach, true));
}

/* The source may now have rows that a window does not count, and must not subtract. */
static void
miss_unseen(Refusals *refusals, const Key *key, Window extent)
{
	refusals->unseen_from = Min(refusals->unseen_from, extent.start);
	if (key != NULL)
		purges_mark(refusals->purges, MARK_UNCOUNTED, key,
					(Window){Max(extent.start, refusals->unseen_times.start),
							 Min(extent.end, refusals->unseen_times.end)});
}

/* The recent rows at some times have been read again, apart from any that may be lost. */
void
refusals_keep_recent(Refusals *refusals, Window times)
{
	if (refusals->unseen != NULL &&
		purges_are_marked(refusals->purges, MARK_LOST, NULL, times))
		miss_unseen(refusals, NULL, times);
}

/*
 * Leave as it is a window that lacks rows, which must not be used afterwards.  The
 * exception is one that has lost its state and has no row to stand for it.  This then
 * returns false.
 */
bool
refusals_refuse(Refusals *refusals, Scope scope, Key key, Window bounds,
				OpenWindow *window)
{
	Settler *settler = refusals->settler;
	Window extent = window_extent(&settler->query->spec, bounds);
	bool frozen = window != NULL && window_is(window, WINDOW_FROZEN);
	bool behind = window != NULL && window_is(window, WINDOW_BEHIND);
	bool unseen = refusals->unseen != NULL && scope == SCOPE_OPEN;

	if (frozen && !(window_is(window, WINDOW_SHOWN) &&
					(window_is_showing(settler, window) ||
					 clock_has_reached_end(settler->clock, key, bounds))))
	{
		miss_unseen(refusals, NULL, extent);
		return false;
	}

	if (scope == SCOPE_LATE)
		add_window(refusals, REFUSED_LATE, key, extent);
	else if (window_is_row_aligned(settler->query->spec.kind) ||
			 (behind && (frozen || refusals->counts_only)))
		add_window(refusals, REFUSED_ALL, key, extent);
	else if (behind)
		add_window(refusals, REFUSED_REVISIONS, key, extent);

	/* The window may now hold rows that are joined to others as those no longer are. */
	if (refusals->has_followed_changes && scope != SCOPE_LATE &&
		(behind || window_is_row_aligned(settler->query->spec.kind)))
	{
		miss_unseen(refusals, NULL, extent);
		purges_mark(refusals->purges, MARK_UNCOUNTED, &key, extent);
	}
	if (unseen)
		miss_unseen(refusals, &key, extent);
	else if (scope == SCOPE_LATE && ranges_meet(&refusals->attached, extent))
		miss_unseen(refusals, NULL, extent);
	if (window == NULL || scope == SCOPE_LATE)
		return true;

	/* Only the count has told of this purge, and a final window has no count. */
	if (!purges_affect(refusals->purges, &key, extent, false))
		purges_mark(refusals->purges, MARK_LOST, &key, extent);
	window_keep_state(window, behind || unseen);
	window_settle(settler, window);
	return true;
}
