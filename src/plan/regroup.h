/*
 * regroup.h
 *	  Queries whose groups are made of whole windows.
 */
#ifndef WINDOWING_REGROUP_H
#define WINDOWING_REGROUP_H

#include "nodes/pathnodes.h"

#include "plan/match.h"

typedef struct Regrouping
{
	List *columns;	/* all that the query groups by, as its select list has them ... */
	List *computed; /* ... and as they are computed from a window and its key */
	List *order;	/* a SortGroupClause for each */
	List *sets; /* for each grouping set, the positions of the columns that it lacks */

	List *functions; /* the calls to GROUPING() ... */
	List *groupings; /* ... and for each set, their values */
} Regrouping;

extern Regrouping *regroup_match(PlannerInfo *root, WindowedQuery *windowed,
								 Node *outputs);

#endif
