/*
 * addition.h
 *	  The arithmetic of sum(DISTINCT) and avg(DISTINCT).
 */
#ifndef WINDOWING_ADDITION_H
#define WINDOWING_ADDITION_H

#include "fmgr.h"

/* How values of one type are summed.  A conversion that is not needed is NULL. */
typedef struct Addition
{
	Oid sum;		  /* the two aggregates */
	Oid average;	  /* may be invalid */
	Oid type;		  /* of the running sum */
	PGFunction widen; /* a value to that type */
	PGFunction plus;
	PGFunction narrow; /* the running sum to the result of sum() */
} Addition;

extern const Addition *addition_lookup(Oid aggregate);
extern Datum addition_finish(const Addition *addition, Oid aggregate, Datum sum,
							 int64 count);

#endif
