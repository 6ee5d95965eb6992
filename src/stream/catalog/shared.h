/*
 * shared.h
 *	  The extension's own three tables, which all streams share.
 *
 * Release 0.1.0 kept everything in them, and its dumps copy into them, so their columns
 * can never change.  Today a stream's rows are moved out of them as soon as they are
 * seen, and they are not dumped.  Users have no rights on them, so their bytes are
 * trusted.
 */
#ifndef WINDOWING_SHARED_H
#define WINDOWING_SHARED_H

#include "access/genam.h"
#include "utils/snapshot.h"

typedef enum SharedTable
{
	SHARED_PROGRESS,
	SHARED_QUEUE, /* also the spare queue; see spare.c */
	SHARED_STATE,
	SHARED_TABLES
} SharedTable;

/* One stream's rows in one of them. */
typedef struct SharedScan
{
	Relation table;
	TupleDesc desc;
	Relation index;
	SysScanDesc scan;
	bool deleting;
} SharedScan;

extern Relation shared_open(SharedTable which, LOCKMODE lock);
extern SharedScan *shared_begin(SharedTable which, Oid stream, Snapshot snapshot,
								bool deleting);
extern HeapTuple shared_next(SharedScan *scan);
extern int shared_column(const SharedScan *scan, const char *name);
extern NullableDatum shared_value(const SharedScan *scan, HeapTuple tuple,
								  const char *name);
extern void shared_end(SharedScan *scan);
extern void shared_delete(SharedTable which, Oid stream);

#endif
