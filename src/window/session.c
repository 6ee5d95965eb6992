/*
 * session.c
 *	  Runs of rows, each at most a gap after the one before.
 *
 * Panes are one gap wide, so the rows of a pane are always in one session.
 * span_joins() merges neighbouring panes before they reach the framer, which
 * therefore sees whole sessions.
 */
#include "postgres.h"

#include "window/frame.h"

static void
session_prepare(WindowSpec *spec)
{
	spec->cuts = grid_make(spec->size, 0, NULL);
}

static Window
session_pane(const WindowSpec *spec, Timestamp time)
{
	Timestamp start = grid_floor(&spec->cuts, time).instant;

	return (Window){start, time_add(start, spec->size.usecs)};
}

static bool
session_frame(Framer *framer)
{
	Span span;

	framer->head = framer->tail++;
	if (!framer->fetch(framer->arg, framer->head, &span))
		return false;
	framer->cursor.window.start = span.first;
	framer->cursor.window.end = time_add(span.last, framer->spec->size.usecs);
	return true;
}

const WindowKind session_kind = {
	.name = "session",
	.size_name = "gap",
	.disjoint = true,
	.merges = true,
	.prepare = session_prepare,
	.pane = session_pane,
	.frame = session_frame,
};
