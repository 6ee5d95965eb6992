/*
 * sliding.c
 *	  Windows aligned to the rows, with both bounds inclusive.
 *
 * A window ends at each distinct time, and one starts just after it.  Slide a
 * window of the given size along the rows, and these are the positions at which
 * a row has just come in, or just gone out.  A pane is one microsecond.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "window/frame.h"

static void
sliding_prepare(WindowSpec *spec)
{
	spec->cuts = grid_make((Period){.usecs = 1}, 0, NULL);
}

static Window
sliding_pane(const WindowSpec *spec, Timestamp time)
{
	return (Window){time, time + 1};
}

static bool
sliding_frame(Framer *framer)
{
	int64 size = framer->spec->size.usecs;

	for (;;)
	{
		Span span;
		Timestamp comes_in = DT_NOEND; /* starts at which the frame next changes */
		Timestamp goes_out = DT_NOEND;
		Timestamp start;

		CHECK_FOR_INTERRUPTS();
		if (framer->fetch(framer->arg, framer->tail, &span))
			comes_in = span.first - size;
		if (framer->head < framer->tail &&
			framer->fetch(framer->arg, framer->head, &span))
			goes_out = span.first + 1;

		start = Min(comes_in, goes_out);
		if (start == DT_NOEND)
			return false;
		framer->tail += comes_in == start;
		framer->head += goes_out == start;
		if (framer->head < framer->tail)
		{
			framer->cursor.window = (Window){start, time_add(start, size)};
			return true;
		}
	}
}

const WindowKind sliding_kind = {
	.name = "sliding",
	.size_name = "size",
	.prepare = sliding_prepare,
	.pane = sliding_pane,
	.frame = sliding_frame,
};
