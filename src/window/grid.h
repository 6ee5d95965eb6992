/*
 * grid.h
 *	  Evenly spaced times on a zone's clock, and the instants they fall on.
 */
#ifndef WINDOWING_GRID_H
#define WINDOWING_GRID_H

#include "common/int.h"
#include "datatype/timestamp.h"
#include "pgtime.h"

/* A length of time.  Exactly one of the fields is positive. */
typedef struct Period
{
	int32 months;
	int64 usecs;
} Period;

typedef struct Grid
{
	Period period;
	Timestamp origin;  /* a grid time, on the zone's clock */
	const pg_tz *zone; /* NULL for UTC */
	bool once;		   /* is a repeated grid time a boundary only at first? */
} Grid;

/* An instant at which a grid is cut, and the grid time that cuts it there. */
typedef struct Boundary
{
	Timestamp instant;
	Timestamp wall;
} Boundary;

/* Addition that sticks at the infinities instead of wrapping. */
static inline Timestamp
time_add(Timestamp time, int64 usecs)
{
	Timestamp sum;

	if (unlikely(TIMESTAMP_NOT_FINITE(time)))
		return time;
	if (unlikely(pg_add_s64_overflow(time, usecs, &sum)))
		return usecs > 0 ? DT_NOEND : DT_NOBEGIN;
	return sum;
}

/* A time that is out of range becomes the nearer infinity. */
static inline Timestamp
time_clamp(Timestamp time)
{
	return IS_VALID_TIMESTAMP(time) ? time : time < 0 ? DT_NOBEGIN : DT_NOEND;
}

static inline int
time_compare(Timestamp a, Timestamp b)
{
	return (a > b) - (a < b);
}

/* The remainder of a division that rounds down. */
static inline int64
floor_mod(int64 value, int64 divisor)
{
	int64 remainder = value % divisor;

	return remainder < 0 ? remainder + divisor : remainder;
}

static inline bool
period_equal(Period a, Period b)
{
	return a.months == b.months && a.usecs == b.usecs;
}

static inline bool
period_is_calendar(Period period)
{
	return period.usecs % USECS_PER_DAY == 0;
}

/* Bounds on a period's length on the clock, whichever months it spans. */
static inline int64
period_shortest(Period period)
{
	return period.usecs + period.months * (28 * USECS_PER_DAY);
}

static inline int64
period_longest(Period period)
{
	return period.usecs + period.months * (31 * USECS_PER_DAY);
}

extern Timestamp time_add_months(Timestamp wall, int64 months);
extern Grid grid_make(Period period, Timestamp origin, const pg_tz *zone);
extern Boundary grid_floor(const Grid *grid, Timestamp time);
extern Boundary grid_next(const Grid *grid, Timestamp time);
extern Timestamp grid_add(const Grid *grid, Boundary from, Period length);

#endif
