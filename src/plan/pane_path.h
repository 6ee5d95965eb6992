/*
 * pane_path.h
 *	  Building the paths of a pane plan, once paths.c has decided on its nodes.
 */
#ifndef WINDOWING_PANE_PATH_H
#define WINDOWING_PANE_PATH_H

#include "plan/node.h"
#include "plan/regroup.h"

/* All that has been decided about one query's pane plan. */
typedef struct PanePlanner
{
	PlannerInfo *root;
	RelOptInfo *grouped;
	List *having;
	WindowedQuery windowed;
	NodeSettings settings;
	Node *outputs;			/* all that is computed for a group */
	Regrouping *regrouping; /* NULL unless there is a Regroup */
	bool sorts_groups;		/* is there a Sort above Windows? */

	List *keys;			/* with the columns that are only carried along */
	PathTarget *input;	/* of Panes, or of Sort */
	List *input_order;	/* pathkeys: the key and the time */
	PathTarget *output; /* of Windows ... */
	List *scanned;		/* ... computed from these ... */
	List *quals;		/* ... if these hold */
	List *summed;		/* the aggregates' inputs, if Windows computes them */
	bool filters;		/* is there a Window Filter ... */
	List *filter_quals; /* ... and with which conditions? */
	double rows;
	double panes;
	double overlap;
} PanePlanner;

extern PathTarget *pane_path_target(PlannerInfo *root, List *expressions);
extern List *collect_row_columns(const WindowedQuery *windowed, List *expressions,
								 List *found);
extern Expr *pane_path_state_column(void);
extern List *pane_path_order(PlannerInfo *root, List *expressions, List *clauses);
extern void pane_path_add(const PanePlanner *planner, Path *path, bool partial);

#endif
