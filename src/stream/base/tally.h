/*
 * tally.h
 *	  Counting the rows that have the same bytes, as packer.c makes them.
 */
#ifndef WINDOWING_TALLY_H
#define WINDOWING_TALLY_H

#include "nodes/pg_list.h"

typedef struct Tally Tally;

typedef struct TallyEntry
{
	bytea *bytes;
	int64 count; /* these two are the caller's, and start as zero */
	int64 mark;
} TallyEntry;

extern Tally *tally_create(void);
extern TallyEntry *tally_find(Tally *tally, const bytea *bytes, bool create);
extern List *tally_entries(const Tally *tally);
extern bool tally_is_full(const Tally *tally);
extern void tally_reset(Tally *tally);

#endif
