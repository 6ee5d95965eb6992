/*
 * crew.h
 *	  How many workers a database needs just now.
 */
#ifndef WINDOWING_CREW_H
#define WINDOWING_CREW_H

#include "port/atomics.h"

#include "stream/base/wake.h"

/*
 * Like the registry in wake.h, this is shared between releases, so its fields must not
 * change.  Their values are only hints.
 */
typedef struct Crew
{
	pg_atomic_uint32 held_up; /* workers whose round is taking long */
	pg_atomic_uint32 streams;
	pg_atomic_uint32 max_workers; /* as set for the database */
} Crew;

extern int max_workers;

extern Crew *crew_of_slot(const WakeSlot *slot);
extern int crew_helpers_allowed(Crew *crew);
extern int crew_helpers_needed(Crew *crew);
extern void crew_expect_stream(void);

#endif
