/*
 * strays.c
 *	  Rows that a change to a followed table may have left without a session.
 *
 * Such a change can give rows another key, under which they are late.  Recomputing the
 * open sessions finds a place for most of them; see open_sessions.c.  The rest lie at or
 * before a final session of their new key, and the late table gets one record for them
 * all.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/input/region.h"
#include "stream/step/strays.h"

struct Strays
{
	Regions *late;	 /* the keys and times of the rows as they now are */
	Ranges standing; /* the times of those that final sessions go on counting */
};

Strays *
strays_create(const Grouping *grouping)
{
	Strays *strays = palloc0(sizeof(Strays));

	strays->late = regions_create(grouping);
	return strays;
}

void
strays_add(Strays *strays, Key key, Timestamp time)
{
	regions_add(strays->late, &key, (Window){time, time + 1}, (Window){time, time + 1});
}

void
strays_note_standing(Strays *strays, Timestamp time)
{
	ranges_add(&strays->standing, (Window){time, time + 1}, strays->late->memory);
}

static bool
is_in_open_session(Settler *settler, Key key, Window times)
{
	MemoryContext caller = MemoryContextSwitchTo(settler->scratch);
	const OpenWindow *session = store_next(store_seek(settler->store, key, times.start));
	bool found =
		session != NULL && !window_is(session, WINDOW_FINAL) &&
		window_covers(window_extent(&settler->query->spec, session->bounds), times);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
	return found;
}

/* Call once the open sessions have been recomputed. */
void
strays_record(Strays *strays, Settler *settler, LateWriter *late)
{
	Timestamp earliest = DT_NOEND;
	ListCell *cell;

	foreach (cell, keymap_entries(strays->late->keys))
	{
		const KeyEntry *entry = lfirst(cell);
		const Ranges *times = &((Region *) entry->data)->rows;

		for (int i = 0; i < times->count; i++)
		{
			if (!ranges_cover(&strays->standing, times->ranges[i]) &&
				!is_in_open_session(settler, entry->key, times->ranges[i]))
				earliest = Min(earliest, times->ranges[i].start);
		}
	}
	if (earliest != DT_NOEND)
		late_record_operation(late, "UPDATE", earliest, REASON_LATE);
}
