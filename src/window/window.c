/*
 * window.c
 *	  The kinds of window, and the checks on arguments that they share.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "window/window.h"
#include "window/zone.h"

/* Far above real use, and low enough that sums of a few lengths fit in 64 bits. */
#define MAX_PERIOD_YEARS 10000
#define MAX_PERIOD_USECS (USECS_PER_DAY * 366 * MAX_PERIOD_YEARS)

#define PANE_CACHE_PAIRS 2048

static const WindowKind *const kinds[] = {
	&tumble_kind, &hop_kind, &cumulate_kind, &session_kind, &sliding_kind,
};

const WindowKind *
window_kind_lookup(const char *name)
{
	for (size_t i = 0; i < lengthof(kinds); i++)
	{
		if (strcmp(kinds[i]->name, name) == 0)
			return kinds[i];
	}
	elog(ERROR, "unrecognized kind of window \"%s\"", name);
}

static char *
interval_to_cstring(const Interval *interval)
{
	return DatumGetCString(DirectFunctionCall1(interval_out, PointerGetDatum(interval)));
}

char *
period_to_cstring(Period period)
{
	Interval interval = {.month = period.months,
						 .day = (int32) (period.usecs / USECS_PER_DAY),
						 .time = period.usecs % USECS_PER_DAY};

	return interval_to_cstring(&interval);
}

static Period
period_from_interval(const Interval *interval, const char *name)
{
	Period period = {.months = interval->month};
	bool overflow = pg_mul_s64_overflow(interval->day, USECS_PER_DAY, &period.usecs) ||
					pg_add_s64_overflow(period.usecs, interval->time, &period.usecs);

	if (period.months > MAX_PERIOD_YEARS * MONTHS_PER_YEAR ||
		(overflow ? interval->day > 0 : period.usecs > MAX_PERIOD_USECS))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("%s \"%s\" is too long", name, interval_to_cstring(interval)),
				errhint("The limit is %d years.", MAX_PERIOD_YEARS));
	if (overflow || (period.months <= 0 && period.usecs <= 0))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be positive, not \"%s\"", name,
					   interval_to_cstring(interval)),
				errhint("Give a length of time, such as '5 minutes'."));
	if (period.months != 0 && period.usecs != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s \"%s\" mixes months with smaller units", name,
					   interval_to_cstring(interval)),
				errhint("Use whole months, or days and smaller units alone."));
	return period;
}

void
window_spec_init(WindowSpec *spec, const WindowKind *kind,
				 const WindowArguments *arguments)
{
	memset(spec, 0, sizeof(WindowSpec));
	spec->kind = kind;
	spec->size = period_from_interval(arguments->size, kind->size_name);
	spec->slide = arguments->slide
					  ? period_from_interval(arguments->slide, kind->slide_name)
					  : spec->size;
	spec->zone = arguments->zone ? zone_lookup(arguments->zone) : NULL;
	spec->origin = arguments->origin ? *arguments->origin : UNIX_EPOCH;

	if (TIMESTAMP_NOT_FINITE(spec->origin))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("origin must be finite"),
				errhint("Give any time at which a window starts."));
	if (!kind->on_grid && spec->size.months > 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s of %s() must have a fixed length, not \"%s\"", kind->size_name,
					   kind->name, period_to_cstring(spec->size)),
				errhint("Give it in days or smaller units."));

	kind->prepare(spec);
}

void
window_check_overlap(const WindowSpec *spec)
{
	if ((period_longest(spec->size) - 1) / period_shortest(spec->slide) >=
		MAX_WINDOWS_PER_ROW)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a row would be in more than %d windows", MAX_WINDOWS_PER_ROW),
				errdetail("The size is \"%s\" and the %s is \"%s\".",
						  period_to_cstring(spec->size), spec->kind->slide_name,
						  period_to_cstring(spec->slide)),
				errhint("Use a longer %s or a shorter size.", spec->kind->slide_name));
}

/* Move a cursor to the next window that holds "time", if there is one. */
bool
window_next_holding(const WindowSpec *spec, Timestamp time, WindowCursor *cursor)
{
	if (spec->kind->disjoint)
		return false;

	/* Around a change of clocks, a later window can end sooner. */
	do
	{
		CHECK_FOR_INTERRUPTS();
		spec->kind->step(spec, cursor);
	} while (cursor->window.start <= time && cursor->window.end <= time);
	return cursor->window.start <= time;
}

/* No window is longer than this.  (A session can be: this is then its gap.) */
int64
window_longest(const WindowSpec *spec)
{
	int64 size = period_longest(spec->size);

	return spec->zone ? size + Min(size, ZONE_REACH) : size;
}

/*
 * The times of all rows that bear on the windows of a row in "times".  For
 * sessions, which can reach any distance, this is just the next link.
 */
Window
window_reach(const WindowSpec *spec, Window times)
{
	Window reach = times;
	WindowCursor cursor;

	if (!spec->kind->on_grid)
		return (Window){time_add(times.start, -spec->size.usecs - 1),
						time_add(times.end, spec->size.usecs + 1)};

	if (IS_VALID_TIMESTAMP(times.start))
	{
		spec->kind->seek(spec, times.start, &cursor);
		reach.start = cursor.window.start;
	}
	if (IS_VALID_TIMESTAMP(times.end) && times.start < times.end)
	{
		spec->kind->seek(spec, times.end - 1, &cursor);
		do
			reach.end = Max(reach.end, cursor.window.end);
		while (window_next_holding(spec, times.end - 1, &cursor));
	}
	return reach;
}

void
window_check_range(Window window)
{
	if (unlikely(!window_in_range(window)))
		ereport(
			ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("window bound is out of range for a timestamp"),
			errhint("Leave out times this extreme with WHERE, or use a shorter window."));
}

void
pane_cache_init(PaneCache *cache, const WindowSpec *spec)
{
	*cache = (PaneCache){.spec = spec};
	if (spec->zone == NULL && spec->cuts.period.months == 0)
		return;

	/* A slot is no wider than a pane, so it seldom meets more than two. */
	cache->shift = pg_leftmost_one_pos64(period_shortest(spec->cuts.period));
	cache->slots = palloc0(sizeof(Window) * 2 * PANE_CACHE_PAIRS);
}

Window
pane_cache_find(PaneCache *cache, Timestamp time)
{
	Window *pair;

	if (cache->slots == NULL)
		return cache->spec->kind->pane(cache->spec, time);

	pair = &cache->slots[((uint64) time >> cache->shift) % PANE_CACHE_PAIRS * 2];
	if (window_holds(pair[1], time))
		return pair[1];
	if (!window_holds(pair[0], time))
	{
		pair[1] = pair[0];
		pair[0] = cache->spec->kind->pane(cache->spec, time);
	}
	return pair[0];
}

/*
 * On a grid, the end of the window before this one.  Once that has passed, this window is
 * the next to end.
 */
Timestamp
window_previous_end(const WindowSpec *spec, Window window)
{
	if (spec->kind->disjoint)
		return window.start;
	if (spec->kind->shares_starts)
		return grid_floor(&spec->cuts, window.end - 1).instant;
	return Min(
		grid_add(&spec->starts, grid_floor(&spec->starts, window.start - 1), spec->size),
		window.end);
}
