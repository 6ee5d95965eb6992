/*
 * numeric_sum.h
 *	  sum() and avg() of numeric, in a form that is quick, and can take rows out again.
 */
#ifndef WINDOWING_NUMERIC_SUM_H
#define WINDOWING_NUMERIC_SUM_H

#include "engine/reducer.h"

extern Reducer *numeric_sum_create(const Aggref *bound, List **types);
extern void numeric_sum_take(void *place, Datum sum, int64 rows, ExprContext *memory);

#endif
