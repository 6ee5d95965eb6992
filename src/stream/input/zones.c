/*
 * zones.c
 *	  The time zones that a stream's windows have been cut by, and whether their rules
 *	  hold.
 *
 * Governments change the rules, and an update of the zone files then moves the bounds of
 * windows that may be open.  Each process keeps the rules that it first read.  So a step
 * notes which zones it used and a hash of their rules, and the next one compares.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/stringinfo.h"
#include "utils/hsearch.h"

#include "stream/input/zones.h"
#include "window/zone.h"

/* After 2100, the rules only repeat themselves. */
#define LAST_HASHED (USECS_PER_DAY * 36525)

typedef struct HashedZone
{
	const pg_tz *zone;
	uint64 hash;
} HashedZone;

/* "names" is what zones_names() gave, or NULL.  A zone that is no more is left out. */
Zones *
zones_create(const char *names)
{
	Zones *zones = palloc(sizeof(Zones));
	char *rest;

	*zones = (Zones){NIL, CurrentMemoryContext};
	for (char *name = strtok_r(pstrdup(names ? names : ""), "\n", &rest); name != NULL;
		 name = strtok_r(NULL, "\n", &rest))
		zones_note(zones, pg_tzset(name));
	return zones;
}

/* NULL stands for UTC, whose rules never change. */
void
zones_note(Zones *zones, const pg_tz *zone)
{
	MemoryContext caller;

	if (zone == NULL || list_member_ptr(zones->zones, zone))
		return;
	caller = MemoryContextSwitchTo(zones->memory);
	zones->zones = lappend(zones->zones, (void *) zone);
	MemoryContextSwitchTo(caller);
}

char *
zones_names(const Zones *zones)
{
	StringInfoData names;
	ListCell *cell;

	initStringInfo(&names);
	foreach (cell, zones->zones)
		appendStringInfo(&names, "%s\n", pg_get_timezone_name(lfirst(cell)));
	return names.data;
}

static uint64
hash_rules(const pg_tz *zone)
{
	static HTAB *known;
	HashedZone *entry;
	bool found;

	if (known == NULL)
		known = hash_create(
			"windowing zones", 16,
			&(HASHCTL){.keysize = sizeof(pg_tz *), .entrysize = sizeof(HashedZone)},
			HASH_ELEM | HASH_BLOBS);
	entry = hash_search(known, &zone, HASH_ENTER, &found);
	if (found)
		return entry->hash;

	entry->hash = 0;
	for (Timestamp time = -LAST_HASHED; time < LAST_HASHED;)
	{
		ZoneRule rule = zone_rule(zone, time);

		entry->hash = hash_combine64(hash_combine64(entry->hash, time), rule.offset);
		time = rule.until;
	}
	return entry->hash;
}

/* Zero if there are no zones. */
int64
zones_hash_rules(const Zones *zones)
{
	uint64 sum = 0;
	ListCell *cell;

	foreach (cell, zones->zones)
		sum += hash_rules(lfirst(cell));
	return (int64) sum;
}
