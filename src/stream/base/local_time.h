/*
 * local_time.h
 *	  Between a stream's own times and the timestamptz that users give and get.
 *
 * A stream on a timestamp or a date works in the times as they are written.  Its calls,
 * its status and its late table have timestamptz, which goes by TimeZone as a cast would.
 * So repair(s, '2025-01-01 10:00') means what WHERE ts >= '2025-01-01 10:00' does.
 */
#ifndef WINDOWING_LOCAL_TIME_H
#define WINDOWING_LOCAL_TIME_H

#include "catalog/pg_type_d.h"

#include "window/window.h"
#include "window/zone.h"

/*
 * The zone to pass to the conversions below, given the type of a stream's bounds.  It is
 * NULL if the stream's times are instants already.
 */
static inline const pg_tz *
local_zone(Oid bound_type)
{
	return bound_type == TIMESTAMPOID ? session_timezone : NULL;
}

/*
 * The instant at which the clocks jump forward stands for the first time that they skip.
 */
static inline Timestamp
local_from_instant(const pg_tz *zone, TimestampTz instant)
{
	return zone == NULL || !IS_VALID_TIMESTAMP(instant)
			   ? instant
			   : time_clamp(instant + Min(zone_rule(zone, instant).offset,
										  zone_rule(zone, instant - 1).offset));
}

static inline TimestampTz
local_to_instant(const pg_tz *zone, Timestamp local)
{
	return zone == NULL || !IS_VALID_TIMESTAMP(local)
			   ? local
			   : time_clamp(zone_first_showing(zone, local));
}

#endif
