/*
 * reversible.h
 *	  Kernels that can take rows out again.
 */
#ifndef WINDOWING_REVERSIBLE_H
#define WINDOWING_REVERSIBLE_H

#include "datatype/timestamp.h"

#include "engine/kernel.h"

/* A sum of floats that knows how much precision subtracting has cost it. */
typedef struct TrackedSum
{
	FloatSum total;
	float8 mass;  /* the sum of the rows' magnitudes */
	float8 drift; /* the error, as the size of a number whose rounding would cause it */
} TrackedSum;

typedef struct IntervalSum
{
	int128 time;
	int64 days;
	int64 months;
	int64 count;
	int64 infinities[2]; /* those of the rows that are negative, and positive */
} IntervalSum;

extern KernelAggregate *reversible_lookup(Oid aggregate);
extern void interval_sum_take(IntervalSum *state, const Interval *value);

#endif
