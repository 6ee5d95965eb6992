/*
 * zone.c
 *	  What a time zone's clock shows, and when it jumps.
 *
 * A thin layer over PostgreSQL's zone data, in microseconds since its epoch.
 * A NULL zone is UTC.
 */
#include "postgres.h"

#include "window/grid.h"
#include "window/zone.h"

#define UNIX_EPOCH_SECS ((int64) (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * SECS_PER_DAY)

/* A zone in the POSIX style can be a week from UTC: -0100 is a hundred hours. */
#define MAX_OFFSET (8 * USECS_PER_DAY)

ZoneRule
zone_rule(const pg_tz *zone, Timestamp time)
{
	ZoneRule rule = {.until = DT_NOEND};
	pg_time_t seconds;
	pg_time_t transition;
	long before;
	long after;
	int isdst;
	int found;

	if (zone == NULL || TIMESTAMP_NOT_FINITE(time))
		return rule;

	seconds = time / USECS_PER_SEC - (time % USECS_PER_SEC < 0) + UNIX_EPOCH_SECS;
	found = pg_next_dst_boundary(&seconds, &before, &isdst, &transition, &after, &isdst,
								 zone);
	if (found < 0)
		elog(ERROR, "could not find the next transition of a time zone");

	rule.offset = rule.next_offset = before * USECS_PER_SEC;
	if (found > 0 && transition - UNIX_EPOCH_SECS < PG_INT64_MAX / USECS_PER_SEC)
	{
		rule.until = (transition - UNIX_EPOCH_SECS) * USECS_PER_SEC;
		rule.next_offset = after * USECS_PER_SEC;
	}
	return rule;
}

/* The first instant at which the clock shows "wall", or jumps past it. */
Timestamp
zone_first_showing(const pg_tz *zone, Timestamp wall)
{
	Timestamp from = time_add(wall, -MAX_OFFSET);

	for (;;)
	{
		ZoneRule rule = zone_rule(zone, from);
		Timestamp instant = time_add(wall, -rule.offset);

		if (instant < rule.until || rule.until == DT_NOEND)
			return Max(instant, from);
		from = rule.until;
	}
}

/* How far the clock is set back, in all, in (from, to]. */
int64
zone_setbacks(const pg_tz *zone, Timestamp from, Timestamp to)
{
	int64 total = 0;

	for (ZoneRule rule = zone_rule(zone, from);
		 rule.until <= to && rule.until != DT_NOEND; rule = zone_rule(zone, rule.until))
		total += Max(rule.offset - rule.next_offset, 0);
	return total;
}
