/*
 * zone_name.c
 *	  Finding the time zone that a user has named.
 */
#include "postgres.h"

#include "access/parallel.h"
#include "access/xact.h"
#include "miscadmin.h"
#include "parser/scansup.h"

#include "compat.h"
#include "window/zone.h"

/*
 * NULL if there is no such abbreviation.  One whose meaning has changed over the years,
 * such as MSK, stands for the zone that PostgreSQL looks it up in.
 */
static pg_tz *
find_abbreviation(const char *name)
{
	char *lowered = downcase_identifier(name, (int) strlen(name), false, false);
	pg_tz *zone;
	int east;
	int type;

	if (strlen(lowered) > TOKMAXLEN ||
		DecodeTimezoneAbbrev(0, lowered, &type, &east, &zone, &(DateTimeErrorExtra){0}) !=
			0)
		return NULL;
	if (type == TZ || type == DTZ)
		return pg_tzset_offset(-east);
	return type == DYNTZ ? zone : NULL;
}

/* Is it a bare offset, such as +05:30, 05:30 or UTC+3? */
static bool
looks_like_iso(const char *name)
{
	if (pg_strncasecmp(name, "UTC", 3) == 0 || pg_strncasecmp(name, "GMT", 3) == 0)
		name += 3;
	return name[0] != '\0' && name[strspn(name, "+-0123456789:")] == '\0';
}

/*
 * Warn that a bare offset has the POSIX sign.  A statement may look the zone up many
 * times, and is warned once.  Parallel workers and the steps of streams do not warn.
 */
static void
warn_of_sign(const char *name, long east)
{
	static TimestampTz warned_in;

	if (warned_in == GetCurrentStatementStartTimestamp() || IsParallelWorker() ||
		InSecurityRestrictedOperation())
		return;
	warned_in = GetCurrentStatementStartTimestamp();
	ereport(WARNING,
			east < 0 ? errmsg("time zone \"%s\" is west of Greenwich", name)
					 : errmsg("time zone \"%s\" is east of Greenwich", name),
			errdetail(
				"As with AT TIME ZONE, its sign is the opposite of that in a timestamp."),
			errhint("Use a name from pg_timezone_names, such as 'Asia/Kolkata'."));
}

/* Only a rule in the POSIX style can fail this, and all its jumps are alike. */
static void
check_reach(const pg_tz *zone, const char *name)
{
	ZoneRule rule = zone_rule(zone, 0);

	if (Max(rule.offset, rule.next_offset) - Min(rule.offset, rule.next_offset) >=
		ZONE_REACH)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time zone \"%s\" moves its clock by two days or more", name),
				errhint("Use a name from pg_timezone_names, such as 'Europe/Paris'."));
}

/*
 * Returns NULL for UTC, and raises an error for an unknown name.  A name is tried as a
 * zone's before it is tried as an abbreviation, so CET has summer time.
 */
const pg_tz *
zone_lookup(const char *name)
{
	pg_tz *zone = pg_tzset(name);
	long east;

	if (zone == NULL)
		zone = find_abbreviation(name);
	if (zone == NULL || !pg_tz_acceptable(zone))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("time zone \"%s\" not recognized", name),
			isdigit((unsigned char) name[0])
				? errhint("An origin is passed by name, as in origin => '2000-01-03'.")
				: errhint("Use a name from pg_timezone_names, such as 'Europe/Paris'."));

	check_reach(zone, name);

	if (!pg_get_timezone_offset(zone, &east))
		return zone;
	if (east != 0 && looks_like_iso(name))
		warn_of_sign(name, east);
	return east == 0 ? NULL : zone;
}
