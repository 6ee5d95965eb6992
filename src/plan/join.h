/*
 * join.h
 *	  Joining rows to their windows, with no function scan for each row.
 */
#ifndef WINDOWING_JOIN_H
#define WINDOWING_JOIN_H

#include "nodes/extensible.h"

/*
 * The node's custom_exprs are the generator's arguments.  Its custom_private has these,
 * each as a list.  A place is a column of the input row, from zero, or a PLACE_ value.
 */
enum
{
	JOIN_TYPES,	  /* OIDs: of the generator, and the base type of its time */
	JOIN_NUMBERS, /* the place of the time, and whether it is a left join */
	JOIN_PLACES	  /* for each column of the scan tuple */
};

#define PLACE_START (-1)
#define PLACE_END (-2)
#define PLACE_COMPUTED (-3) /* for a time that is no plain column */

extern const CustomScanMethods join_scan_methods;

extern void join_init(void);

#endif
