/*
 * frame.c
 *	  Finding the windows over one key's panes.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "window/frame.h"

void
framer_start(Framer *framer, const WindowSpec *spec, PaneFetcher fetch, void *arg)
{
	*framer = (Framer){.spec = spec, .fetch = fetch, .arg = arg};
}

bool
framer_next(Framer *framer)
{
	if (!framer->spec->kind->frame(framer))
		return false;
	framer->started = true;
	return true;
}

/*
 * Does a row at "time" share all its windows with a run of rows in "pane"?  The
 * framer's input must be merged by this rule, which is what forms sessions.
 */
bool
span_joins(const WindowSpec *spec, Span run, Window pane, Timestamp time)
{
	if (spec->kind->merges)
		return time <= time_add(run.last, spec->size.usecs);
	return time < pane.end;
}

/* The frame method of every grid kind. */
bool
frame_on_grid(Framer *framer)
{
	const WindowSpec *spec = framer->spec;
	WindowCursor *cursor = &framer->cursor;
	Span span;

	if (spec->kind->disjoint || !framer->started)
	{
		framer->head = framer->tail;
		if (!framer->fetch(framer->arg, framer->head, &span))
			return false;
		spec->kind->seek(spec, span.first, cursor);
		framer->tail++;
		if (spec->kind->disjoint)
			return true;
	}
	else
		spec->kind->step(spec, cursor);

	for (;;)
	{
		WindowCursor ahead;

		CHECK_FOR_INTERRUPTS();
		if (!framer->fetch(framer->arg, framer->head, &span))
			return false;
		if (span.first < cursor->window.start)
		{
			framer->head++;
			continue;
		}
		if (span.first < cursor->window.end)
			break;

		/* This window is empty.  Skip to the next pane's, but never backwards. */
		spec->kind->seek(spec, span.first, &ahead);
		if (ahead.window.start >= cursor->window.start)
			*cursor = ahead;
		else
			spec->kind->step(spec, cursor);
	}

	/* Ends go backwards only around a change of clocks or a short month. */
	if (framer->tail <= framer->head ||
		(framer->fetch(framer->arg, framer->tail - 1, &span) &&
		 span.first >= cursor->window.end))
		framer->tail = framer->head + 1;
	while (framer->fetch(framer->arg, framer->tail, &span) &&
		   span.first < cursor->window.end)
		framer->tail++;
	return true;
}
