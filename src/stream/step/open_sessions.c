/*
 * open_sessions.c
 *	  Which rows to read, in order to recompute all the open sessions.
 *
 * Those are the rows from the horizon on, and behind it the rows of the open sessions
 * themselves.  Three things make it harder:
 *
 *	- A session that close_when has closed may lie ahead of the horizon.
 *	- A change to a followed table can give the rows of an open session another key, so
 *	  those of all keys are read from the start of the oldest open session.
 *	- If each key has its own clock, they are all read from the least horizon.
 *
 * In each case the rows of final sessions must be left out.  In the first two, a row that
 * was late can then come to count after all, if it is linked to an open session.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/step/open_sessions.h"
#include "stream/step/pair.h"

typedef struct Finals
{
	Settler *settler;
	KeyMap *ends;	  /* of each key's last session that the horizon had passed */
	Timestamp before; /* no final session has a row from here on */
} Finals;

static bool
is_left_out(void *arg, Key key, Timestamp time)
{
	const Finals *finals = arg;
	Settler *settler = finals->settler;
	const KeyEntry *last;
	MemoryContext caller;
	const OpenWindow *next;
	Timestamp next_final;
	bool barred;

	if (time >= finals->before)
		return false;
	last = keymap_find(finals->ends, key, false);
	if (last != NULL && time <= *(Timestamp *) last->data)
		return true;

	caller = MemoryContextSwitchTo(settler->scratch);
	next_final = session_next_final(settler->store, key, time);
	next = store_next(store_seek(settler->store, key, time));
	barred = session_bars_row((Window){time, time + settler->query->spec.size.usecs},
							  next, next_final);
	if (settler->query->followed == NIL &&
		time < clock_of_key(settler->clock, key).prior_horizon)
		barred |= next == NULL || next->bounds.start > time;
	MemoryContextSwitchTo(caller);
	MemoryContextReset(settler->scratch);
	return barred;
}

/* Note the sessions that have left the store, and may have rows from some time on. */
static void
read_final_rows(Finals *finals, const Aggregation *aggregation, Timestamp from,
				MemoryContext memory)
{
	Settler *settler = finals->settler;
	const StreamQuery *query = settler->query;
	Target *table = target_get(settler->targets, PART_RESULT);
	Window times = {query->end_output < 0 ? time_add(from, -*settler->longest) : from,
					clock_most(settler->clock).prior_horizon};
	const Row *row;

	target_scan(table, &times, NULL);
	for (; (row = target_next(table)) != NULL; MemoryContextReset(settler->scratch))
	{
		Timestamp end = result_window(query, row).end;
		Key key = key_create(aggregation->grouping);
		KeyEntry *entry;

		result_key(aggregation, row, key);
		if (!result_is_final(query, row) ||
			end >= clock_of_key(settler->clock, key).prior_horizon)
			continue;
		entry = keymap_find(finals->ends, key, true);
		if (entry->data == NULL)
			entry->data = MemoryContextAlloc(memory, sizeof(Timestamp));

		/* A key's rows come in order. */
		*(Timestamp *) entry->data = end;
	}
}

/* The settler's scratch must be the current memory context. */
void
open_sessions_add(Settler *settler, const Aggregation *aggregation, Regions *regions)
{
	const Clock *clock = settler->clock;
	bool follows = settler->query->followed != NIL;
	Timestamp horizon = clock_least(clock).prior_horizon;
	Timestamp from = follows ? Min(clock->progress->stable_before, horizon) : horizon;
	StoreScan *scan = store_scan_open(settler->store);
	OpenWindow *window;
	Finals *finals;

	pair_add_times(settler->query, regions, NULL, (Window){from, DT_NOEND});
	for (; (window = store_next(scan)) != NULL; MemoryContextReset(settler->scratch))
	{
		if (!window_is(window, WINDOW_FINAL))
			pair_add_window(settler->query, regions, window);
	}
	store_end_scan(scan);
	if (!follows && !clock_has_closed_windows(clock) && !clock_is_by_key(clock))
		return;

	MemoryContextSwitchTo(regions->memory);
	finals = palloc(sizeof(Finals));
	*finals = (Finals){settler, keymap_create(aggregation->grouping, regions->memory),
					   Max(clock_closed_until(clock), clock_most(clock).prior_horizon)};
	MemoryContextSwitchTo(settler->scratch);
	if (follows)
		read_final_rows(finals, aggregation, from, regions->memory);
	regions->leaves_out = is_left_out;
	regions->leaves_out_arg = finals;
}

/*
 * May those rows make a session?  One that is final already must be part of an open one.
 */
bool
open_sessions_allow(const Settler *settler, Key key, Window session)
{
	const OpenWindow *was;

	if (settler->query->followed == NIL || !clock_was_final(settler->clock, key, session))
		return true;
	was = store_next(store_seek_prior(settler->store, key, session.start));
	return was != NULL && !window_is(was, WINDOW_FINAL) &&
		   was->bounds.start <= session.end;
}
