/*
 * hop.c
 *	  Hopping windows, and tumbling ones, whose slide is their size.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "window/frame.h"
#include "window/zone.h"

static int64
gcd(int64 a, int64 b)
{
	while (b != 0)
	{
		int64 remainder = a % b;

		a = b;
		b = remainder;
	}
	return a;
}

static bool
has_fixed_length(const WindowSpec *spec)
{
	return spec->zone == NULL && spec->size.months == 0 && spec->slide.months == 0;
}

static void
hop_prepare(WindowSpec *spec)
{
	Period size = spec->size;
	Period slide = spec->slide;
	bool in_months = size.months > 0 && slide.months > 0;
	Period cut = {0};

	if (in_months ? slide.months > size.months
				  : period_longest(slide) > period_shortest(size))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("slide \"%s\" is longer than size \"%s\"",
					   period_to_cstring(slide), period_to_cstring(size)),
				errhint("The order is hop(ts, size, slide); Flink's is the reverse."));
	window_check_overlap(spec);

	if (has_fixed_length(spec))
	{
		/* At most two panes a slide, however the size divides. */
		cut = slide;
		spec->end_phase = size.usecs % slide.usecs;
	}
	else if (in_months)
		cut.months = (int32) gcd(size.months, slide.months);
	else
		cut.usecs = gcd(size.months > 0 ? USECS_PER_DAY : size.usecs,
						slide.months > 0 ? USECS_PER_DAY : slide.usecs);

	spec->starts = grid_make(slide, spec->origin, spec->zone);
	spec->cuts = grid_make(cut, spec->origin, spec->zone);
	spec->shares_ends = !spec->kind->disjoint && !in_months && !has_fixed_length(spec);
}

static Window
hop_pane(const WindowSpec *spec, Timestamp time)
{
	Window pane;

	pane.start = grid_floor(&spec->cuts, time).instant;
	pane.end = has_fixed_length(spec) ? time_add(pane.start, spec->slide.usecs)
									  : grid_next(&spec->cuts, time).instant;
	if (spec->end_phase > 0)
	{
		Timestamp cut = time_add(pane.start, spec->end_phase);

		if (time < cut)
			pane.end = cut;
		else
			pane.start = cut;
	}
	return pane;
}

/* Go to the first window that starts after "time". */
static void
hop_after(const WindowSpec *spec, Timestamp time, WindowCursor *cursor)
{
	Boundary start = grid_next(&spec->starts, time);

	cursor->window.start = start.instant;
	cursor->window.end = grid_add(&spec->starts, start, spec->size);
}

static void
hop_step(const WindowSpec *spec, WindowCursor *cursor)
{
	if (has_fixed_length(spec))
	{
		cursor->window.start = time_add(cursor->window.start, spec->slide.usecs);
		cursor->window.end = time_add(cursor->window.start, spec->size.usecs);
	}
	else
		hop_after(spec, cursor->window.start, cursor);
}

static void
hop_seek(const WindowSpec *spec, Timestamp time, WindowCursor *cursor)
{
	int64 size = period_longest(spec->size);

	/* A window lasts longer than its size when the clock is set back in it. */
	int64 stretch = zone_setbacks(spec->zone, time - window_longest(spec), time);

	hop_after(spec, time - size - Min(stretch, size), cursor);
	while (cursor->window.end <= time)
	{
		CHECK_FOR_INTERRUPTS();
		hop_step(spec, cursor);
	}
}

static void
tumble_seek(const WindowSpec *spec, Timestamp time, WindowCursor *cursor)
{
	cursor->window = hop_pane(spec, time);
}

const WindowKind hop_kind = {
	.name = "hop",
	.size_name = "size",
	.slide_name = "slide",
	.on_grid = true,
	.prepare = hop_prepare,
	.pane = hop_pane,
	.seek = hop_seek,
	.step = hop_step,
	.frame = frame_on_grid,
};

const WindowKind tumble_kind = {
	.name = "tumble",
	.size_name = "size",
	.on_grid = true,
	.disjoint = true,
	.prepare = hop_prepare,
	.pane = hop_pane,
	.seek = tumble_seek,
	.step = hop_step,
	.frame = frame_on_grid,
};
