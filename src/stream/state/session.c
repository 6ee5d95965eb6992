/*
 * session.c
 *	  A stream's rules for sessions.
 *
 * A key's sessions never overlap, so they are in the same order by start as by end.  Its
 * final ones come before its open ones, unless close_when has closed them.
 */
#include "postgres.h"

#include "stream/state/kind.h"

/*
 * The first of the key's sessions to end at or after the row decides.  The sessions are
 * those from before the step, so that the order of the step's rows cannot matter.
 */
static Verdict
session_judge(const OldRow *row, Store *store)
{
	int64 gap = row->input->aggregation->query->spec.size.usecs;
	OpenWindow *session = store_next(store_seek_prior(store, row->key, row->time));
	bool counted;

	if (session != NULL && window_is(session, WINDOW_FINAL))
		counted = false;
	else
		counted = (session != NULL && session->bounds.start <= row->time) ||
				  row->time + gap >= row->horizon;

	/* A row just before "since" decides whether the session after it starts too early. */
	return (Verdict){counted, !counted && row->time + gap >= row->since};
}

/* The start of a key's first final session to end at or after a time; or infinity. */
Timestamp
session_next_final(Store *store, Key key, Timestamp time)
{
	StoreScan *scan = store_seek(store, key, time);
	OpenWindow *session;

	while ((session = store_next(scan)) != NULL)
	{
		if (window_is(session, WINDOW_FINAL))
			return session->bounds.start;
	}
	return DT_NOEND;
}

/*
 * Does a closed session keep out a row that alone would make one with some bounds?
 * Before such a session, a row counts only inside an open one, which it must not make
 * reach the closed one.  "next" is the key's first session to end at or after the row, if
 * any.
 */
bool
session_bars_row(Window alone, const OpenWindow *next, Timestamp next_final)
{
	return next_final != DT_NOEND &&
		   (next == NULL || next->bounds.start > alone.start || next_final <= alone.end);
}

static void
session_first_window(const Input *input, const Batch *batch, int row, Timestamp time,
					 WindowCursor *cursor)
{
	cursor->window = (Window){time, time + input->aggregation->query->spec.size.usecs};
}

/* Rows exactly one gap apart are in one session, so bounds that only touch join too. */
static int
session_locate(Window session, Window bounds)
{
	return session.end < bounds.start ? -1 : session.start > bounds.end ? 1 : 0;
}

static Timestamp
session_least_end(Window bounds)
{
	return bounds.start;
}

/* For one more gap, the horizon alone would let in a row that belongs to it. */
static Timestamp
session_keep_until(const WindowSpec *spec, Window session)
{
	return time_add(window_limit(spec->kind, session.end), spec->size.usecs);
}

/* With one bound, a stored session does not tell what it may have split into. */
static bool
shows_both_bounds(const StreamQuery *query)
{
	return query->start_output >= 0 && query->end_output >= 0;
}

/*
 * Any session that starts within a gap of a row is the row's own, or was until the row
 * was deleted.  Nothing else tells of it if HAVING hid the session that the two were in.
 * With one bound, session_reach() adds that gap.
 */
static Window
session_touched_by(const StreamQuery *query, Timestamp time)
{
	int64 gap = shows_both_bounds(query) ? query->spec.size.usecs : 0;

	return (Window){time, time_add(time, gap + 1)};
}

/* This is only where to start; see pair_widen_to_sessions(). */
static Reach
session_reach(const StreamQuery *query, Window times)
{
	if (!shows_both_bounds(query))
		times.end = time_add(times.end, query->spec.size.usecs);
	return (Reach){times, times};
}

/* The index starts with the end if the table has that. */
static Window
session_shown_range(const StreamQuery *query, Window rows, int64 longest)
{
	if (query->end_output < 0)
		return (Window){time_add(rows.start, -query->longest), rows.end};
	return (Window){rows.start, time_add(time_add(rows.end, longest), 1)};
}

/* A stored session that overlaps a computed one is that session, or must make way. */
static int
session_pair(const StreamQuery *query, Window stored, Window computed, bool *in_the_way)
{
	if (query->start_output >= 0 ? stored.start == computed.start
								 : stored.end == computed.end)
		return 0;
	*in_the_way = session_locate(stored, computed) == 0;
	return stored.start <= computed.end ? -1 : 1;
}

const KindRules session_rules = {
	.merges = true,
	.judge = session_judge,
	.first_window = session_first_window,
	.locate = session_locate,
	.least_end = session_least_end,
	.keep_until = session_keep_until,
	.touched_by = session_touched_by,
	.reach = session_reach,
	.shown_range = session_shown_range,
	.pair = session_pair,
};
