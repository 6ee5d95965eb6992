/*
 * grid.c
 *	  Evenly spaced times on a zone's clock, and the instants they fall on.
 *
 * The grid times are the origin plus any whole number of periods.  Time is cut
 * at each instant when the zone's clock shows one, or jumps over one.  A grid
 * of days or months is cut only the first time, so that a repeated midnight
 * starts its day once.
 *
 * Nothing here raises an error for a time out of range: results stick at the
 * infinities, and callers check the bounds that they go on to use.
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "window/grid.h"
#include "window/zone.h"

/* Months since the year 0, and the day of the month. */
static int64
month_number(Timestamp wall, int *day)
{
	int64 julian =
		wall / USECS_PER_DAY - (wall % USECS_PER_DAY < 0) + POSTGRES_EPOCH_JDATE;
	int year;
	int month;

	j2date((int) Max(julian, 0), &year, &month, day);
	return (int64) year * MONTHS_PER_YEAR + month - 1;
}

/* Move by whole months, keeping the day where the new month has it. */
Timestamp
time_add_months(Timestamp wall, int64 months)
{
	int day;
	int64 target = month_number(wall, &day) + months;
	int month = (int) floor_mod(target, MONTHS_PER_YEAR);
	int year = (int) ((target - month) / MONTHS_PER_YEAR);
	Timestamp midnight;

	if (TIMESTAMP_NOT_FINITE(wall))
		return wall;
	if (!IS_VALID_JULIAN(year, month + 1, day))
		return months < 0 ? DT_NOBEGIN : DT_NOEND;

	day = Min(day, day_tab[isleap(year)][month]);
	if (pg_mul_s64_overflow(date2j(year, month + 1, day) - POSTGRES_EPOCH_JDATE,
							USECS_PER_DAY, &midnight))
		return DT_NOEND;
	return time_add(midnight, floor_mod(wall, USECS_PER_DAY));
}

/* Months from the origin to the last grid time at or before "wall". */
static int64
months_from_origin(const Grid *grid, Timestamp wall)
{
	int day;
	int64 months = month_number(wall, &day) - month_number(grid->origin, &day);

	months -= floor_mod(months, grid->period.months);
	if (time_add_months(grid->origin, months) > wall)
		months -= grid->period.months;
	return months;
}

/* The last grid time at or before "wall". */
static Timestamp
wall_floor(const Grid *grid, Timestamp wall)
{
	int64 usecs = grid->period.usecs;

	if (TIMESTAMP_NOT_FINITE(wall))
		return wall;
	if (usecs > 0)
		return wall - floor_mod(wall - grid->origin, usecs);
	return time_add_months(grid->origin, months_from_origin(grid, wall));
}

/* The first grid time after "wall". */
static Timestamp
wall_next(const Grid *grid, Timestamp wall)
{
	if (grid->period.usecs > 0 || wall == DT_NOEND)
		return time_add(wall_floor(grid, wall), grid->period.usecs);
	return time_add_months(grid->origin,
						   months_from_origin(grid, wall) + grid->period.months);
}

Grid
grid_make(Period period, Timestamp origin, const pg_tz *zone)
{
	Grid grid = {period, origin, zone, period_is_calendar(period)};

	/* A small origin keeps wall_floor() clear of overflow. */
	if (period.usecs > 0)
		grid.origin = floor_mod(origin, period.usecs);
	return grid;
}

static Boundary
floor_once(const Grid *grid, Timestamp time)
{
	Timestamp wall = wall_floor(grid, time_add(time, zone_rule(grid->zone, time).offset));

	/* The clock may have shown the next grid time already, and been set back. */
	while (zone_first_showing(grid->zone, wall_next(grid, wall)) <= time)
		wall = wall_next(grid, wall);
	return (Boundary){zone_first_showing(grid->zone, wall), wall};
}

/* The last boundary at or before a finite time. */
Boundary
grid_floor(const Grid *grid, Timestamp time)
{
	if (grid->zone == NULL || TIMESTAMP_NOT_FINITE(time))
	{
		Timestamp wall = wall_floor(grid, time);

		return (Boundary){wall, wall};
	}
	if (grid->once)
		return floor_once(grid, time);

	for (;;)
	{
		int64 offset = zone_rule(grid->zone, time).offset;
		Timestamp wall = wall_floor(grid, time_add(time, offset));
		ZoneRule rule = zone_rule(grid->zone, wall - offset);
		ZoneRule last;

		if (rule.until > time)
			return (Boundary){wall - offset, wall};

		/* The clock jumped since.  Did the last jump skip this grid time? */
		do
		{
			last = rule;
			rule = zone_rule(grid->zone, rule.until);
		} while (rule.until <= time);
		if (wall >= last.until + last.offset)
			return (Boundary){last.until, wall};
		time = last.until - 1;
	}
}

/* The first boundary after a time. */
Boundary
grid_next(const Grid *grid, Timestamp time)
{
	if (grid->zone == NULL || TIMESTAMP_NOT_FINITE(time))
	{
		Timestamp wall = wall_next(grid, time);

		return (Boundary){wall, wall};
	}
	if (grid->once)
	{
		Timestamp wall = wall_next(grid, floor_once(grid, time).wall);

		/* Where a whole day is skipped, the later grid time names the boundary. */
		return grid_floor(grid, zone_first_showing(grid->zone, wall));
	}

	for (;;)
	{
		ZoneRule rule = zone_rule(grid->zone, time);
		Timestamp wall = wall_next(grid, time_add(time, rule.offset));
		Timestamp instant = time_add(wall, -rule.offset);
		Timestamp shown;

		if (instant < rule.until || rule.until == DT_NOEND)
			return (Boundary){instant, wall};

		/* The clock jumps first: onto a grid time, over one, or neither. */
		shown = time_add(rule.until, rule.next_offset);
		if (wall <= shown || wall_floor(grid, shown) == shown)
			return (Boundary){rule.until, wall_floor(grid, shown)};
		time = rule.until;
	}
}

/*
 * The end of a window of the given length that starts at a boundary of "grid":
 * the end that it would have if it tumbled from there.
 */
Timestamp
grid_add(const Grid *grid, Boundary from, Period length)
{
	Grid own;

	if (TIMESTAMP_NOT_FINITE(from.wall))
		return DT_NOEND;
	if (length.months > 0)
	{
		/* Count from the origin where possible, so that the 31st does not drift. */
		Timestamp wall =
			grid->period.months > 0
				? time_add_months(grid->origin,
								  months_from_origin(grid, from.wall) + length.months)
				: time_add_months(from.wall, length.months);

		return zone_first_showing(grid->zone, wall);
	}
	if (grid->zone == NULL)
		return time_add(from.instant, length.usecs);

	own = grid_make(length, from.wall, grid->zone);
	return grid_next(&own, from.instant).instant;
}
