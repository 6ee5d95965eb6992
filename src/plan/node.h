/*
 * node.h
 *	  The executor nodes of the pane plan, and what they share.
 *
 * Panes reads rows of the key, the time and the aggregates' inputs, and returns
 * the rows of a pane table.  Windows reads those, and returns the key, the bounds
 * and the aggregates' values.  Or it reads raw rows, sorted, and returns each
 * with the bounds added, once for each of its windows.  Or it reads raw rows and
 * sums them itself, if they are in a window that passes WHERE.  Window Filter
 * comes first where needed, to remove the rows that are in no such window.  And
 * Regroup comes last, if windows are not the groups that the query asks for.
 */
#ifndef WINDOWING_NODE_H
#define WINDOWING_NODE_H

#include "executor/executor.h"
#include "nodes/extensible.h"

#include "compat.h"
#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "window/window.h"

/* Which node computes the aggregates. */
typedef enum Summing
{
	SUM_IN_PANES,
	SUM_DEFERRING_ERRORS, /* Panes, with a last aggregate that keeps an input's error */
	SUM_IN_WINDOWS,		  /* from raw rows, as each window passes WHERE */
	SUM_IN_PARENT,		  /* a GroupAggregate, to which Windows returns raw rows */
} Summing;

/*
 * What the planner tells a node; kept in custom_private.  custom_exprs has two
 * lists: the generator's arguments, and for SUM_IN_WINDOWS the aggregates' inputs.
 */
typedef struct NodeSettings
{
	Oid generator;
	int nkeys;
	Summing summing;
	int nconditions; /* the leading quals of Windows, which read no aggregate */
	bool packs;		 /* does Windows return its states packed, for Regroup? */
	List *order;
	List *aggregates; /* bound to the input of Panes, or to what Windows computes */
	List *sets;		  /* for Regroup; see Regrouping */
	List *groupings;
} NodeSettings;

typedef struct WindowNode
{
	CustomScanState scan;
	NodeSettings settings;
	ExecScanAccessMtd next; /* fills and returns the scan slot */
	List *arguments;		/* the generator's */
	WindowSpec spec;
	Grouping *grouping;
	Aggregates *aggregates; /* NULL for raw rows */
} WindowNode;

extern const CustomScanMethods filter_scan_methods;
extern const CustomScanMethods panes_scan_methods;
extern const CustomScanMethods regroup_scan_methods;
extern const CustomScanMethods windows_scan_methods;

extern List *node_settings_to_list(const NodeSettings *settings);
extern Node *node_create(Size size, const CustomExecMethods *methods);
extern void node_begin(WindowNode *node, EState *estate, int eflags,
					   ExecScanAccessMtd next);
extern bool node_make_spec(WindowNode *node);
extern void node_rescan_input(WindowNode *node);
extern TupleTableSlot *node_exec(CustomScanState *state);
extern void node_explain_call(const CustomScanState *state, Oid generator,
							  List *arguments, List *ancestors, ExplainState *es);
extern void node_explain_key(const WindowNode *node, List *ancestors, ExplainState *es);

extern Reader *filter_reader_create(PlanState *state, const NodeSettings *panes);

#endif
