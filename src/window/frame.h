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

extern void framer_start(Framer *framer, const WindowSpec *spec, PaneFetcher fetch,
						 void *arg);
extern bool framer_next(Framer *framer);
extern bool span_joins(const WindowSpec *spec, Span run, Window pane, Timestamp time);

/* For the kinds' own use. */
extern bool frame_on_grid(Framer *framer);

#endif
