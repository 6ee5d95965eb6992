/*
 * cumulate.c
 *	  Windows that share a tumbling start and grow a step at a time.
 */
#include "postgres.h"

#include "window/frame.h"

static bool
step_divides_size(Period step, Period size)
{
	if (step.months > 0)
		return size.months > 0 && size.months % step.months == 0;
	return (size.months > 0 ? USECS_PER_DAY : size.usecs) % step.usecs == 0;
}

static void
cumulate_prepare(WindowSpec *spec)
{
	if (!step_divides_size(spec->slide, spec->size))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("size \"%s\" is not a multiple of step \"%s\"",
				   period_to_cstring(spec->size), period_to_cstring(spec->slide)),
			errhint("The order is cumulate(ts, size, step); Flink's is the reverse."));
	window_check_overlap(spec);

	spec->starts = grid_make(spec->size, spec->origin, spec->zone);
	spec->cuts = grid_make(spec->slide, spec->origin, spec->zone);
}

static Window
cumulate_pane(const WindowSpec *spec, Timestamp time)
{
	return (Window){grid_floor(&spec->cuts, time).instant,
					grid_next(&spec->cuts, time).instant};
}

static void
cumulate_seek(const WindowSpec *spec, Timestamp time, WindowCursor *cursor)
{
	cursor->window.start = grid_floor(&spec->starts, time).instant;
	cursor->window.end = grid_next(&spec->cuts, time).instant;
	cursor->period_end = grid_next(&spec->starts, time).instant;
}

static void
cumulate_step(const WindowSpec *spec, WindowCursor *cursor)
{
	if (cursor->window.end < cursor->period_end)
		cursor->window.end = grid_next(&spec->cuts, cursor->window.end).instant;
	else
		cumulate_seek(spec, cursor->period_end, cursor);
}

const WindowKind cumulate_kind = {
	.name = "cumulate",
	.size_name = "size",
	.slide_name = "step",
	.on_grid = true,
	.shares_starts = true,
	.prepare = cumulate_prepare,
	.pane = cumulate_pane,
	.seek = cumulate_seek,
	.step = cumulate_step,
	.frame = frame_on_grid,
};
