/*
 * pane_table.h
 *	  Summing rows into panes, and returning the panes in order.
 *
 * A pane comes out as a row of the key, the time of one of its rows (for
 * sessions, the earliest), and a bytea.  That holds the time of the latest row,
 * for sessions, and then the packed aggregate state.  Rows are sorted by key and
 * time.  The same pane may come out more than once, to be merged by the reader.
 */
#ifndef WINDOWING_PANE_TABLE_H
#define WINDOWING_PANE_TABLE_H

#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "window/window.h"

typedef struct PaneTable PaneTable;

typedef struct PaneStatistics
{
	int64 spills;
	int64 peak_bytes;
} PaneStatistics;

extern TupleTableSlot *pane_to_row(const Grouping *grouping, Key key, Timestamp time,
								   const bytea *packed, TupleTableSlot *slot);
extern PaneTable *pane_table_create(const WindowSpec *spec, const Grouping *grouping,
									Aggregates *aggregates);
extern void pane_table_add(PaneTable *table, const Batch *batch);
extern TupleTableSlot *pane_table_next(void *arg);
extern PaneStatistics pane_table_statistics(const PaneTable *table);
extern void pane_table_destroy(PaneTable *table);

#endif
