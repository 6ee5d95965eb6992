/*
 * flatten.h
 *	  Merging a query's levels, so that its generator and its source are in one.
 */
#ifndef WINDOWING_FLATTEN_H
#define WINDOWING_FLATTEN_H

#include "nodes/parsenodes.h"

extern bool flatten_has_lateral_outer_join(const RangeTblEntry *rte);
extern bool flatten_can_pull_up(const Query *query, int item);
extern void flatten_pull_up(Query *query, int item);
extern void flatten_set_returning(Query *query);
extern Node *flatten_fields(const Query *query, Node *node);
extern Query *flatten_selection(Query *query);

#endif
