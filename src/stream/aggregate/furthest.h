/*
 * furthest.h
 *	  min(), max(), earliest() and latest() of any type, in a form that can take rows out.
 */
#ifndef WINDOWING_FURTHEST_H
#define WINDOWING_FURTHEST_H

#include "engine/reducer.h"

extern Reducer *furthest_create(const Aggref *original, const Aggref *bound, List *rtable,
								List **types);
extern void furthest_take(Reducer *reducer, void *state, Datum by, NullableDatum value,
						  ExprContext *memory);

#endif
