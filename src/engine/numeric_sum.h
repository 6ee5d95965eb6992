/*
 * numeric_sum.h
 *	  sum() and avg() of numeric, in a form that can take rows out again.
 */
#ifndef WINDOWING_NUMERIC_SUM_H
#define WINDOWING_NUMERIC_SUM_H

#include "engine/reducer.h"

extern Reducer *numeric_sum_create(const Aggref *bound, List **types);
extern void numeric_sum_take(void *state, Datum sum, int64 rows, ExprContext *memory);

#endif
