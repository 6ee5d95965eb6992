/*
 * holistic.h
 *	  A query's distinct counts and sums, percentiles and modes.
 */
#ifndef WINDOWING_HOLISTIC_H
#define WINDOWING_HOLISTIC_H

#include "engine/reducer.h"
#include "engine/spool.h"

extern bool holistic_supports(const Aggref *aggref);
extern Reducer *holistic_create(const Aggref *bound, Spool *spool);

#endif
