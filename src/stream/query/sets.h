/*
 * sets.h
 *	  Turning GROUPING SETS, ROLLUP and CUBE into one plain GROUP BY.
 */
#ifndef WINDOWING_SETS_H
#define WINDOWING_SETS_H

#include "nodes/parsenodes.h"

extern List *sets_optional_keys(const Query *query);
extern int sets_replace(Query *query);

#endif
