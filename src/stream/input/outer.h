/*
 * outer.h
 *	  Running a composite stream's outer query over some of its windows.
 */
#ifndef WINDOWING_OUTER_H
#define WINDOWING_OUTER_H

#include "stream/catalog/progress.h"
#include "stream/input/region.h"
#include "stream/input/table_rows.h"

/* The table of a stream, inner or other, that the outer query reads. */
typedef struct WindowedTable
{
	Oid relid;
	bool is_inner;
	Progress progress;

	/*
	 * Column numbers in the table, or zero for a column that it lacks.  "bound" is either
	 * "start" or "end", whichever the composite stream goes by.
	 */
	AttrNumber bound;
	AttrNumber start;
	AttrNumber end;
	AttrNumber copies;
} WindowedTable;

extern List *outer_tables(const StreamQuery *query, Snapshot snapshot);
extern void outer_run(const StreamQuery *query, List *tables, Ranges *bounds,
					  Timestamp since, Snapshot snapshot, RowTaker take, void *arg);

#endif
