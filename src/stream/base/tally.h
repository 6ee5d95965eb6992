/*
 * tally.h
 *	  Telling rows apart by their bytes, and counting those that are the same.
 */
#ifndef WINDOWING_TALLY_H
#define WINDOWING_TALLY_H

#include "access/tupdesc.h"
#include "nodes/pg_list.h"

#include "stream/base/row.h"

typedef struct Packer Packer;
typedef struct Tally Tally;

typedef struct TallyEntry
{
	bytea *bytes;
	int64 count; /* these two are the caller's, and start as zero */
	int64 mark;
} TallyEntry;

extern Packer *packer_create(TupleDesc desc, List *columns);
extern bytea *packer_pack(Packer *packer, Row row);
extern void packer_unpack(const Packer *packer, const bytea *bytes, Row row);

extern Tally *tally_create(void);
extern TallyEntry *tally_find(Tally *tally, const bytea *bytes, bool create);
extern List *tally_entries(const Tally *tally);
extern bool tally_is_full(const Tally *tally);
extern void tally_reset(Tally *tally);

#endif
