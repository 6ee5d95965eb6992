/*
 * shared.c
 *	  The extension's own three tables, which all streams share.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/indexing.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/base/btree.h"
#include "stream/base/extension.h"
#include "stream/base/snapshots.h"
#include "stream/catalog/shared.h"

/* Each table has the stream as its first column, and an index that starts with it. */
static const struct
{
	const char *table;
	const char *index;
} names[SHARED_TABLES] = {
	[SHARED_PROGRESS] = {"progress", "progress_pkey"},
	[SHARED_QUEUE] = {"queue", "queue_pkey"},
	[SHARED_STATE] = {"state", "state_by_due"},
};

Relation
shared_open(SharedTable which, LOCKMODE lock)
{
	return table_open(extension_relation(names[which].table), lock);
}

/* Rows come in the order of the index.  If "deleting", each is deleted as it comes. */
SharedScan *
shared_begin(SharedTable which, Oid stream, Snapshot snapshot, bool deleting)
{
	SharedScan *scan = palloc(sizeof(SharedScan));
	ScanKeyData key;

	scan->table = shared_open(which, deleting ? RowExclusiveLock : AccessShareLock);
	scan->desc = RelationGetDescr(scan->table);
	scan->index = index_open(extension_relation(names[which].index), AccessShareLock);
	scan->deleting = deleting;
	scan_key_init(&key, 1, BTEqualStrategyNumber, OIDOID, ObjectIdGetDatum(stream));
	scan->scan = systable_beginscan_ordered(scan->table, scan->index, snapshot, 1, &key);
	return scan;
}

/* The row is valid until the next is read.  NULL at the end. */
HeapTuple
shared_next(SharedScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	HeapTuple tuple = systable_getnext_ordered(scan->scan, ForwardScanDirection);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	if (tuple != NULL && scan->deleting)
		CatalogTupleDelete(scan->table, &tuple->t_self);
	return tuple;
}

int
shared_column(const SharedScan *scan, const char *name)
{
	int attnum = SPI_fnumber(scan->desc, name);

	if (attnum <= 0)
		elog(ERROR, "table \"%s\" has no column \"%s\"",
			 RelationGetRelationName(scan->table), name);
	return attnum;
}

NullableDatum
shared_value(const SharedScan *scan, HeapTuple tuple, const char *name)
{
	NullableDatum result;

	result.value =
		heap_getattr(tuple, shared_column(scan, name), scan->desc, &result.isnull);
	return result;
}

void
shared_end(SharedScan *scan)
{
	systable_endscan_ordered(scan->scan);
	index_close(scan->index, NoLock);
	table_close(scan->table, NoLock);
}

void
shared_delete(SharedTable which, Oid stream)
{
	Snapshot snapshot = snapshot_take();
	SharedScan *scan = shared_begin(which, stream, snapshot, true);

	while (shared_next(scan) != NULL)
		continue;
	shared_end(scan);
	snapshot_release(snapshot);
}
