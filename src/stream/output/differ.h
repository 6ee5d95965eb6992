/*
 * differ.h
 *	  Comparing the rows that a composite stream's table has with those that it should.
 */
#ifndef WINDOWING_DIFFER_H
#define WINDOWING_DIFFER_H

#include "stream/input/region.h"
#include "stream/output/target.h"

typedef struct Differ Differ;

typedef struct ComparedRow
{
	Row row;
	Place place; /* these two are only for one that is in the table */
	bool final;
} ComparedRow;

/*
 * The rows on either side that have one bound, and the same bytes in the columns
 * compared.
 */
typedef struct Matches
{
	Timestamp bound;
	List *stored; /* of ComparedRow */
	List *computed;
} Matches;

extern Differ *differ_create(const StreamQuery *query, List *compared);
extern void differ_add_stored(Differ *differ, Target *table, Ranges *bounds,
							  Snapshot snapshot);
extern void differ_add_computed(void *differ, TupleTableSlot *row);
extern const Matches *differ_next(Differ *differ);
extern void differ_destroy(Differ *differ);

#endif
