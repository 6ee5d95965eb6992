/*
 * zones.h
 *	  The time zones that a stream's windows have been cut by, and whether their rules
 *	  hold.
 */
#ifndef WINDOWING_ZONES_H
#define WINDOWING_ZONES_H

#include "nodes/pg_list.h"
#include "pgtime.h"

typedef struct Zones
{
	List *zones; /* of pg_tz */
	MemoryContext memory;
} Zones;

extern Zones *zones_create(const char *names);
extern void zones_note(Zones *zones, const pg_tz *zone);
extern char *zones_names(const Zones *zones);
extern int64 zones_hash_rules(const Zones *zones);

#endif
