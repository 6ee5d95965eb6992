/*
 * queue.c
 *	  Rows on their way from writers to a step: windowing.queue.
 *
 * Writers insert chunks in their own transactions.  A step deletes the chunks
 * that its snapshot sees, in the transaction that writes the results.  So each
 * row counts exactly once, in whatever order writers commit, and a step's view of
 * the queue always agrees with its view of the source.
 *
 * While an old snapshot is held, deleted chunks cannot be vacuumed, and a step
 * would wade through them all.  So chunks are indexed by transaction ID, and each
 * step notes which transactions it could not see: those still running, and all
 * from its snapshot's xmax on.  The next step looks for those alone.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "stream/catalog.h"
#include "stream/queue.h"
#include "stream/wake.h"

enum
{
	QUEUE_STREAM = 1,
	QUEUE_ROWS,
	QUEUE_WRITER,
	QUEUE_QUEUED_AT,
	QUEUE_CHUNK,
	QUEUE_COLUMNS = QUEUE_CHUNK
};

struct QueueScan
{
	Oid stream;
	Snapshot snapshot;
	Relation table;
	Relation index;
	SysScanDesc scan;

	/* Transactions left to look for; the last stands for all later ones too. */
	const char *writers;
	int nwriters;
};

/* Roughly the bytes that this process has deleted, for the worker to vacuum. */
int64 queue_garbage;

void
queue_append(Oid stream, int nrows, bytea *chunk)
{
	/* The time also keeps a transaction's chunks in order. */
	static TimestampTz queued_at;
	Relation table = table_open(catalog_relation("queue"), RowExclusiveLock);
	TimestampTz now = GetCurrentTimestamp();
	Datum values[] = {ObjectIdGetDatum(stream), Int32GetDatum(nrows),
					  FullTransactionIdGetDatum(GetTopFullTransactionId()),
					  TimestampTzGetDatum(queued_at = Max(now, queued_at + 1)),
					  PointerGetDatum(chunk)};
	bool nulls[QUEUE_COLUMNS] = {0};
	HeapTuple tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);

	CatalogTupleInsert(table, tuple);
	heap_freetuple(tuple);
	table_close(table, NoLock);
	wake_at_commit();
}

/* Have a stream take a step, without touching anything that it locks. */
void
queue_nudge(Oid stream)
{
	StringInfoData empty;

	initStringInfo(&empty);
	pack_start(&empty);
	queue_append(stream, 0, pack_finish(&empty));
}

static QueueScan *
scan_open(const Progress *progress, Snapshot snapshot, LOCKMODE lock)
{
	static const uint64 everyone = 0;
	QueueScan *scan = palloc0(sizeof(QueueScan));

	scan->stream = progress->stream;
	scan->snapshot = snapshot;
	scan->table = table_open(catalog_relation("queue"), lock);
	scan->index = index_open(catalog_relation("queue_pkey"), AccessShareLock);
	scan->writers =
		progress->drained ? VARDATA(progress->drained) : (const char *) &everyone;
	scan->nwriters =
		progress->drained
			? (int) ((VARSIZE(progress->drained) - VARHDRSZ) / sizeof(uint64))
			: 1;
	return scan;
}

static HeapTuple
scan_next(QueueScan *scan)
{
	for (;;)
	{
		HeapTuple tuple = scan->scan
							  ? systable_getnext_ordered(scan->scan, ForwardScanDirection)
							  : NULL;
		ScanKeyData keys[2];
		uint64 writer;

		CHECK_FOR_INTERRUPTS();
		if (tuple != NULL)
			return tuple;
		if (scan->scan != NULL)
			systable_endscan_ordered(scan->scan);
		scan->scan = NULL;
		if (scan->nwriters == 0)
			return NULL;

		unpack_bytes(&scan->writers, &writer, sizeof(uint64));
		catalog_key(&keys[0], QUEUE_STREAM, BTEqualStrategyNumber, OIDOID,
					ObjectIdGetDatum(scan->stream));
		catalog_key(&keys[1], QUEUE_WRITER,
					--scan->nwriters > 0 ? BTEqualStrategyNumber
										 : BTGreaterEqualStrategyNumber,
					XID8OID, UInt64GetDatum(writer));
		scan->scan =
			systable_beginscan_ordered(scan->table, scan->index, scan->snapshot, 2, keys);
	}
}

static void
scan_close(QueueScan *scan)
{
	if (scan->scan != NULL)
		systable_endscan_ordered(scan->scan);
	index_close(scan->index, NoLock);
	table_close(scan->table, NoLock);
}

static Datum
column_of(const QueueScan *scan, HeapTuple tuple, int column)
{
	bool isnull;

	return heap_getattr(tuple, column, RelationGetDescr(scan->table), &isnull);
}

Backlog
queue_backlog(const Progress *progress, Snapshot snapshot, bool first_only)
{
	QueueScan *scan = scan_open(progress, snapshot, AccessShareLock);
	Backlog backlog = {0, DT_NOEND};
	HeapTuple tuple;

	while ((tuple = scan_next(scan)) != NULL)
	{
		backlog.rows += DatumGetInt32(column_of(scan, tuple, QUEUE_ROWS));
		backlog.oldest = Min(
			backlog.oldest, DatumGetTimestampTz(column_of(scan, tuple, QUEUE_QUEUED_AT)));
		if (first_only)
			break;
	}
	scan_close(scan);
	return backlog;
}

QueueScan *
queue_begin(const Progress *progress, Snapshot snapshot)
{
	return scan_open(progress, snapshot, RowExclusiveLock);
}

/* Delete the next chunk and return a copy of it, or NULL at the end. */
bytea *
queue_take(QueueScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
	HeapTuple tuple = scan_next(scan);
	bytea *chunk;

	MemoryContextSwitchTo(caller);
	if (tuple == NULL)
		return NULL;
	chunk = DatumGetByteaPCopy(column_of(scan, tuple, QUEUE_CHUNK));
	CatalogTupleDelete(scan->table, &tuple->t_self);
	queue_garbage += 256 + VARSIZE(chunk);
	return chunk;
}

/* Any transaction ID in a snapshot is less than 2^31 before the next one. */
static uint64
widen(TransactionId xid, FullTransactionId next)
{
	return U64FromFullTransactionId(next) -
		   (uint32) (XidFromFullTransactionId(next) - xid);
}

/* Call once every chunk has been taken. */
void
queue_end(QueueScan *scan, Progress *progress)
{
	Snapshot snapshot = scan->snapshot;
	FullTransactionId next = ReadNextFullTransactionId();
	TransactionId own = GetTopTransactionIdIfAny();
	StringInfoData unseen;

	initStringInfo(&unseen);
	pack_start(&unseen);
	for (uint32 i = 0; i < snapshot->xcnt; i++)
		pack_bytes(&unseen, &(uint64){widen(snapshot->xip[i], next)}, sizeof(uint64));

	/* A snapshot leaves out its own transaction, which may write more. */
	if (TransactionIdIsValid(own) && TransactionIdPrecedes(own, snapshot->xmax))
		pack_bytes(&unseen, &(uint64){widen(own, next)}, sizeof(uint64));
	pack_bytes(&unseen, &(uint64){widen(snapshot->xmax, next)}, sizeof(uint64));

	progress->drained = pack_finish(&unseen);
	scan_close(scan);
}

void
queue_discard(Progress *progress, Snapshot snapshot)
{
	QueueScan *scan = queue_begin(progress, snapshot);
	bytea *chunk;

	while ((chunk = queue_take(scan)) != NULL)
		pfree(chunk);
	queue_end(scan, progress);
}
