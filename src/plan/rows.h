/*
 * rows.h
 *	  The rows that a generator is joined to, as the planner sees them.
 */
#ifndef WINDOWING_ROWS_H
#define WINDOWING_ROWS_H

#include "nodes/pathnodes.h"

#include "plan/match.h"

extern bool rows_separable(PlannerInfo *root, const WindowedQuery *windowed);
extern List *rows_order_quals(PlannerInfo *root, List *conditions);
extern List *rows_window_quals(PlannerInfo *root, const WindowedQuery *windowed,
							   RelOptInfo *joined);
extern RelOptInfo *rows_relation(PlannerInfo *root, const WindowedQuery *windowed,
								 RelOptInfo *joined);
extern double rows_time_span(PlannerInfo *root, const WindowedQuery *windowed);

#endif
