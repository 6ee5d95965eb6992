/*
 * crossing.h
 *	  Making sure that no part of a composite query crosses from one window to another.
 */
#ifndef WINDOWING_CROSSING_H
#define WINDOWING_CROSSING_H

#include "stream/query/query.h"

/* The numbers of the columns of a stream's table that have its bounds; zero for none. */
typedef struct BoundColumns
{
	AttrNumber start;
	AttrNumber end;
} BoundColumns;

typedef BoundColumns (*BoundFinder)(Oid stream);

extern StreamQuery *crossing_check(const Query *expanded, List *lookups,
								   BoundFinder find_bounds);

#endif
