/*
 * frame.h
 *	  Finding the windows over one key's panes.
 *
 * Panes are numbered from 0 in order of time.  Every window is a contiguous run
 * of them, called its frame.  Windows come out in order of start, then end, and
 * none is empty.
 */
#ifndef WINDOWING_FRAME_H
#define WINDOWING_FRAME_H

#include "window/window.h"

/*
 * Fetch the times of a pane, or return false if the key has no such pane.  The
 * framer never asks for one before its "head".
 */
typedef bool (*PaneFetcher)(void *arg, int64 number, Span *span);

struct Framer
{
	const WindowSpec *spec;
	PaneFetcher fetch;
	void *arg;

	WindowCursor cursor; /* the current window ... */
	int64 head;			 /* ... holds panes from this one ... */
	int64 tail;			 /* ... up to, but not including, this one */

	bool started;
};

/*
 * A frame is summed in constant time, whatever the overlap, by splitting it at a
 * pivot.  Each pane before the pivot has a stored sum from itself to the pivot,
 * its suffix, and one running sum, the prefix, covers the panes from there on.
 */
typedef struct Pivot
{
	int64 at;
	int64 reached; /* the prefix covers panes from "at" up to this one */
} Pivot;

/* Returns true if the pivot had to move: remake the suffixes and empty the prefix. */
static inline bool
pivot_move(Pivot *pivot, const Framer *framer)
{
	if (framer->head < pivot->at && pivot->reached <= framer->tail)
		return false;
	pivot->at = pivot->reached = framer->tail;
	return true;
}

extern void framer_start(Framer *framer, const WindowSpec *spec, PaneFetcher fetch,
						 void *arg);
extern bool framer_next(Framer *framer);
extern bool span_joins(const WindowSpec *spec, Span run, Window pane, Timestamp time);

/* For the kinds' own use. */
extern bool frame_on_grid(Framer *framer);

#endif
