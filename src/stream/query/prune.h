/*
 * prune.h
 *	  Leaving out the columns of a windowed subquery that nothing reads.
 */
#ifndef WINDOWING_PRUNE_H
#define WINDOWING_PRUNE_H

#include "nodes/parsenodes.h"

extern void prune_query(Query *query);

#endif
