/*
 * open_window.h
 *	  A window that a stream is keeping track of, and the changes that it can go through.
 *
 * docs/architecture.md has a table of these.  Nothing outside open_window.c changes a
 * window's flags, state or counters, except to fill them in from a stored row.
 */
#ifndef WINDOWING_OPEN_WINDOW_H
#define WINDOWING_OPEN_WINDOW_H

#include "access/htup.h"

#include "stream/input/aggregation.h"

/* For a window's "rows".  No number of changes brings it up to zero. */
#define ROWS_UNKNOWN (PG_INT64_MIN / 4)

/* These numbers are stored. */
typedef enum WindowFlag
{
	WINDOW_SHOWN = 0x01,   /* it has a row in the table, with the bounds "shown_as" */
	WINDOW_IN_FEED = 0x02, /* the feed has an emission of it that still stands */
	WINDOW_ON_TIME = 0x04, /* it has been emitted since the clock reached its end */
	WINDOW_CHANGED = 0x08, /* since it was last emitted */
	WINDOW_STALE = 0x10,  /* it must be recomputed from the source before the step ends */
	WINDOW_WHOLE = 0x20,  /* "delta" does not account for the change */
	WINDOW_FINAL = 0x40,  /* only a repair can change it */
	WINDOW_FROZEN = 0x80, /* its state is lost, and its row is all there is */
	WINDOW_HELD = 0x100,  /* the step has updates or deletes for it still to come */
	WINDOW_REOPENED = 0x200, /* its row still says final, though a repair reopened it */
	WINDOW_BEHIND = 0x400, /* it is stale because its state could not take some changes */
	WINDOW_PURGED = 0x800, /* the source is known to lack some of its rows */
	WINDOW_COARSE = 0x1000,	   /* its state, from 0.1.0, is not fit to subtract from */
	WINDOW_IN_PIECES = 0x2000, /* the feed has parts of it under earlier bounds */
} WindowFlag;

/* What a stored window waits for to reach its "due".  These numbers are stored. */
typedef enum Awaiting
{
	AWAITS_CLOCK = 1,
	AWAITS_HORIZON = 2,
	AWAITS_RETENTION = 3, /* it is final, and kept only because its row lacks its end */

	/* These two are no windows; see pending.c. */
	AWAITS_RELEASE = 4, /* a key's carry */
	AWAITS_CARRY = 5	/* a pane */
} Awaiting;

typedef struct OpenWindow
{
	Key key;
	Window bounds;
	bytea *state;		/* NULL if it has no rows */
	bytea *delta;		/* the same for those since the last emission, if discarding */
	bytea *roots;		/* of its multisets; NULL if those are empty */
	int64 grove;		/* that has their other nodes; zero for none */
	bytea *delta_roots; /* the same two for the delta */
	int64 delta_grove;
	int64 rows; /* that the source should have for it; below zero if unknown */
	int flags;
	Window shown_as;
	int64 place; /* of its row, as a hint for target_find() */

	/* What conditions read. */
	int64 emissions;
	int64 new_rows;
	TimestampTz waiting_since;

	/* Set by window_settle(), for the store. */
	Awaiting awaits;
	Timestamp due;
	TimestampTz test_at; /* when to test its conditions; see conditions_next_test() */

	HeapTuple stored; /* NULL if it is not in the store */
} OpenWindow;

static inline bool
window_is(const OpenWindow *window, WindowFlag flag)
{
	return (window->flags & flag) != 0;
}

static inline bool
window_is_pending(const OpenWindow *window)
{
	return window->awaits >= AWAITS_RELEASE;
}

/* Call for a row that has gone into a state which window_add_state() will be given. */
static inline void
window_count_row(OpenWindow *window)
{
	window->new_rows++;
	window->rows++;
}

extern OpenWindow *window_create(Key key, Window bounds, TimestampTz now);
extern OpenWindow *window_of_row(Key key, Window bounds, TimestampTz now, bool final,
								 bool past_end);
extern bool window_is_consistent(const OpenWindow *window);

extern void window_add_state(OpenWindow *window, const Aggregation *aggregation,
							 const bytea *state, int64 new_rows, bool with_delta);
extern void window_hold(OpenWindow *window, bool held);
extern void window_revise(OpenWindow *window, const Aggregation *aggregation,
						  const bytea *added, const bytea *removed);
extern void window_fall_behind(OpenWindow *window, int64 added, int64 removed);
extern void window_go_stale(OpenWindow *window);
extern void window_keep_state(OpenWindow *window, bool purged);
extern void window_set_values(OpenWindow *window, bytea *state, bytea *roots,
							  int64 grove);
extern OpenWindow window_delta(const OpenWindow *window);
extern void window_set_delta(OpenWindow *window, const OpenWindow *delta);
extern void window_forget_delta(OpenWindow *window);
extern void window_swap_contents(OpenWindow *window, OpenWindow *other);
extern void window_lose_state(OpenWindow *window, bool for_good);
extern void window_add_lost_rows(OpenWindow *window, int64 rows, bool for_good);
extern void window_replace_state(OpenWindow *window, bytea *state);
extern void window_prefer(OpenWindow *window, OpenWindow *other);
extern void window_absorb(OpenWindow *window, const OpenWindow *other,
						  const Aggregation *aggregation);

extern void window_cut_short(OpenWindow *window, const WindowSpec *spec);
extern void window_move(OpenWindow *window, Window bounds);
extern void window_note_ahead_of_clock(OpenWindow *window);
extern void window_note_in_feed(OpenWindow *window, bool in_feed, int64 sequence);
extern void window_note_in_pieces(OpenWindow *window);
extern void window_note_withdrawn(OpenWindow *window);
extern void window_note_nothing_to_show(OpenWindow *window);
extern void window_note_emission(OpenWindow *window, TimestampTz now);
extern void window_note_shown(OpenWindow *window, bool past_end);
extern void window_close(OpenWindow *window);
extern void window_drop_state(OpenWindow *window);
extern void window_reopen(OpenWindow *window);

#endif
