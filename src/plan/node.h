/*
 * node.h
 *	  The two executor nodes of the pane plan, and what they share.
 *
 * Panes reads rows of the key, the time and the aggregates' inputs, and returns
 * the rows of a pane table.  Windows reads those, and returns the key, the bounds
 * and the aggregates' values.  Or it reads raw rows, sorted, and returns each
 * with the bounds added, once for each of its windows.
 */
#ifndef WINDOWING_NODE_H
#define WINDOWING_NODE_H

#include "executor/executor.h"
#include "nodes/extensible.h"

#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "window/window.h"

/* What the planner tells a node; kept in custom_private. */
typedef struct NodeSettings
{
	Oid generator;
	int nkeys;
	bool raw;
	List *order;
	List *aggregates; /* bound to the input of Panes */
} NodeSettings;

typedef struct WindowNode
{
	CustomScanState scan;
	NodeSettings settings;
	ExecScanAccessMtd next; /* fills and returns the scan slot */
	List *arguments;		/* the generator's, from custom_exprs */
	WindowSpec spec;
	Grouping *grouping;
	Aggregates *aggregates; /* NULL for raw rows */
} WindowNode;

extern const CustomScanMethods panes_scan_methods;
extern const CustomScanMethods windows_scan_methods;

extern List *node_settings_to_list(const NodeSettings *settings);
extern Node *node_create(Size size, const CustomExecMethods *methods);
extern void node_begin(WindowNode *node, EState *estate, int eflags,
					   ExecScanAccessMtd next);
extern bool node_make_spec(WindowNode *node);
extern void node_rescan_input(WindowNode *node);
extern TupleTableSlot *node_exec(CustomScanState *state);

#endif
