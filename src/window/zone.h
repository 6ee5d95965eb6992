/*
 * zone.h
 *	  What a time zone's clock shows, and when it jumps.
 */
#ifndef WINDOWING_ZONE_H
#define WINDOWING_ZONE_H

#include "datatype/timestamp.h"
#include "pgtime.h"

/* No zone's clock jumps by this much. */
#define ZONE_REACH (2 * USECS_PER_DAY)

/* The rule in force at some instant, and the one that follows it. */
typedef struct ZoneRule
{
	int64 offset;	   /* the clock shows the instant plus this */
	Timestamp until;   /* the next transition, or infinity */
	int64 next_offset; /* the offset from then on */
} ZoneRule;

extern ZoneRule zone_rule(const pg_tz *zone, Timestamp time);
extern Timestamp zone_first_showing(const pg_tz *zone, Timestamp wall);
extern int64 zone_setbacks(const pg_tz *zone, Timestamp from, Timestamp to);

/* zone_name.c */
extern const pg_tz *zone_lookup(const char *name);

#endif
