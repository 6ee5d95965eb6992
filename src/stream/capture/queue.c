/*
 * queue.c
 *	  Chunks on their way from writers to a step.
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
 *
 * A writer that cannot use the stream's own queue at once uses the spare one (spare.c).
 * A step starts by moving what its snapshot sees there to the stream's own.
 *
 * Notes are indexed after all the chunks of rows, so that a step can read them first.
 * One more, the marker, is indexed before them and stays in the queue.  If a restore
 * brings it back, then the dump had all the rows that were queued; see
 * windowing_chunk_out().
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "citus/citus.h"
#include "lib/qunique.h"
#include "stream/base/btree.h"
#include "stream/base/extension.h"
#include "stream/base/wake.h"
#include "stream/capture/chunk.h"
#include "stream/capture/queue.h"
#include "stream/capture/spare.h"
#include "stream/catalog/shared.h"
#include "utils/builtins.h"

/* The first two are the primary key. */
enum
{
	QUEUE_WRITER,
	QUEUE_QUEUED_AT,
	QUEUE_ROWS,
	QUEUE_CHUNK, /* NULL in a row that only asks for a step */
	QUEUE_COLUMNS
};

/* In the place of a transaction ID.  A note has that of its writer added. */
#define MARKER_WRITER UINT64CONST(0)
#define FIRST_WRITER UINT64CONST(1)
#define NOTE_WRITERS (UINT64CONST(1) << 63)

struct QueueScan
{
	Snapshot snapshot;
	TupleDesc desc;
	Relation table;
	Relation index;
	SysScanDesc scan;
	bool deleting;

	/* Transactions left to look for; the last stands for all later ones too. */
	const char *writers;
	int nwriters;
	uint64 last_writer;
};

int64 queue_garbage;

static TupleDesc
describe(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(QUEUE_COLUMNS);

	TupleDescInitEntry(desc, QUEUE_WRITER + 1, "writer", XID8OID, -1, 0);
	TupleDescInitEntry(desc, QUEUE_QUEUED_AT + 1, "queued_at", TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, QUEUE_ROWS + 1, "row_count", INT4OID, -1, 0);
	TupleDescInitEntry(desc, QUEUE_CHUNK + 1, "chunk", extension_type("chunk"), -1, 0);
	for (int i = 0; i < QUEUE_CHUNK; i++)
		TupleDescAttr(desc, i)->attnotnull = true;
	return desc;
}

static List *
key_columns(void)
{
	return list_make2_int(QUEUE_WRITER, QUEUE_QUEUED_AT);
}

/* The time also keeps a transaction's chunks apart and in order. */
static TimestampTz
next_queued_at(void)
{
	static TimestampTz last;
	TimestampTz now = GetCurrentTimestamp();

	return last = Max(now, last + 1);
}

static void
insert(Relation table, TupleDesc desc, Datum writer, TimestampTz queued_at, int nrows,
	   bytea *chunk)
{
	Datum values[QUEUE_COLUMNS] = {[QUEUE_WRITER] = writer,
								   [QUEUE_QUEUED_AT] = TimestampTzGetDatum(queued_at),
								   [QUEUE_ROWS] = Int32GetDatum(nrows),
								   [QUEUE_CHUNK] = PointerGetDatum(chunk)};
	bool nulls[QUEUE_COLUMNS] = {[QUEUE_CHUNK] = chunk == NULL};

	CatalogTupleInsert(table, heap_form_tuple(desc, values, nulls));
}

static void
insert_marker(Relation table, Oid stream)
{
	insert(table, describe(), UInt64GetDatum(MARKER_WRITER), next_queued_at(), 0,
		   chunk_of_note((Note){NOTE_MARKER, stream}));
}

void
queue_create_table(Bookkeeping *books)
{
	Relation table = bookkeeping_create(books, QUEUE_TABLE, describe());

	(void) bookkeeping_add_index(table, key_columns(), true);
	insert_marker(table, books->stream);
	table_close(table, NoLock);
}

/* For a queue that Citus has made. */
void
queue_insert_marker(const Bookkeeping *books)
{
	Relation table = bookkeeping_open(books, QUEUE_TABLE, describe(), RowExclusiveLock);

	insert_marker(table, books->stream);
	table_close(table, NoLock);
}

static void
insert_spare(Oid stream, Datum writer, int nrows, bytea *chunk)
{
	Relation table = shared_open(SHARED_QUEUE, RowExclusiveLock);
	Datum values[] = {ObjectIdGetDatum(stream), Int32GetDatum(nrows), writer,
					  TimestampTzGetDatum(next_queued_at()),
					  PointerGetDatum(spare_from_chunk(stream, chunk))};
	bool nulls[lengthof(values)] = {0};

	Assert(RelationGetNumberOfAttributes(table) == lengthof(values));
	CatalogTupleInsert(table, heap_form_tuple(RelationGetDescr(table), values, nulls));
	table_close(table, NoLock);
}

/* Lock a queue and its indexes for writing, and open it; or NULL if that would wait. */
static Relation
open_without_waiting(Oid queue)
{
	Relation table =
		OidIsValid(queue) && ConditionalLockRelationOid(queue, RowExclusiveLock)
			? try_table_open(queue, NoLock)
			: NULL;
	ListCell *cell;

	foreach (cell, table ? RelationGetIndexList(table) : NIL)
	{
		if (!ConditionalLockRelationOid(lfirst_oid(cell), RowExclusiveLock))
		{
			table_close(table, NoLock);
			return NULL;
		}
	}
	return table;
}

static void
append(Oid stream, Oid queue, uint64 writers, int nrows, bytea *chunk)
{
	Datum writer =
		UInt64GetDatum(writers + U64FromFullTransactionId(GetTopFullTransactionId()));
	Relation table = open_without_waiting(queue);
	TupleDesc desc;

	/* The spare queue would stay behind if a shard were moved. */
	if (table == NULL && OidIsValid(queue) && citus_is_shard(stream))
		table = try_table_open(queue, RowExclusiveLock);
	desc = table ? describe() : NULL;
	if (table != NULL && bookkeeping_fits(table, desc))
		insert(table, desc, writer, next_queued_at(), nrows, chunk);
	else
		insert_spare(stream, writer, nrows, chunk);
	if (table != NULL)
		table_close(table, NoLock);
}

/*
 * Queue a chunk of rows.  "queue" is the stream's own table, or InvalidOid.  If that is
 * missing, altered or locked, the chunk goes to the spare queue.  Only the writer of a
 * shard waits for the lock instead.
 */
void
queue_append(Oid stream, Oid queue, int nrows, bytea *chunk)
{
	append(stream, queue, 0, nrows, chunk);
}

/* Have a stream take a step, without touching anything that it locks. */
void
queue_nudge(Oid stream)
{
	queue_append(stream, bookkeeping_find(stream).tables[QUEUE_TABLE], 0, NULL);
	wake_at_commit();
}

/* Tell a stream what has happened to a table.  This wakes no worker. */
void
queue_note(Oid stream, char tag, Oid table)
{
	append(stream, bookkeeping_find(stream).tables[QUEUE_TABLE], NOTE_WRITERS, 0,
		   chunk_of_note((Note){tag, table}));
}

/*
 * Begin a scan of the chunks of rows that the last step did not see.  With
 * RowExclusiveLock, queue_take() deletes them as it goes.
 */
static QueueScan *
scan_open(const Bookkeeping *books, const Progress *progress, Snapshot snapshot,
		  LOCKMODE lock)
{
	static const uint64 everyone = FIRST_WRITER;
	QueueScan *scan = palloc0(sizeof(QueueScan));

	scan->snapshot = snapshot;
	scan->deleting = lock == RowExclusiveLock;
	scan->last_writer = NOTE_WRITERS - 1;
	scan->desc = describe();
	scan->table = bookkeeping_open(books, QUEUE_TABLE, scan->desc, lock);
	scan->index = bookkeeping_open_index(books, scan->table, key_columns(), true);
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
		scan_key_init(&keys[0], QUEUE_WRITER + 1, BTGreaterEqualStrategyNumber, XID8OID,
					  UInt64GetDatum(writer));
		scan_key_init(&keys[1], QUEUE_WRITER + 1, BTLessEqualStrategyNumber, XID8OID,
					  UInt64GetDatum(--scan->nwriters > 0 ? writer : scan->last_writer));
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

/* Zero for a NULL. */
static Datum
column_of(const QueueScan *scan, HeapTuple tuple, int column)
{
	bool isnull;

	return heap_getattr(tuple, column + 1, scan->desc, &isnull);
}

static void
backlog_add(Backlog *backlog, Datum rows, Datum queued_at)
{
	backlog->rows += DatumGetInt32(rows);
	backlog->oldest = Min(backlog->oldest, DatumGetTimestampTz(queued_at));
}

static Backlog
spare_backlog(Oid stream, Snapshot snapshot, bool first_only)
{
	SharedScan *scan = shared_begin(SHARED_QUEUE, stream, snapshot, false);
	Backlog backlog = {0, DT_NOEND};
	HeapTuple tuple;

	while (!(first_only && backlog.oldest != DT_NOEND) &&
		   (tuple = shared_next(scan)) != NULL)
		backlog_add(&backlog, shared_value(scan, tuple, "row_count").value,
					shared_value(scan, tuple, "queued_at").value);
	shared_end(scan);
	return backlog;
}

/* What waits in both queues.  With "first_only", just enough to tell if anything does. */
Backlog
queue_backlog(const Bookkeeping *books, const Progress *progress, Snapshot snapshot,
			  bool first_only)
{
	Backlog backlog = spare_backlog(books->stream, snapshot, first_only);
	QueueScan *scan;
	HeapTuple tuple;

	if (!OidIsValid(books->tables[QUEUE_TABLE]))
		return backlog;
	scan = scan_open(books, progress, snapshot, AccessShareLock);
	scan->last_writer = PG_UINT64_MAX;
	while (!(first_only && backlog.oldest != DT_NOEND) &&
		   (tuple = scan_next(scan)) != NULL)
		backlog_add(&backlog, column_of(scan, tuple, QUEUE_ROWS),
					column_of(scan, tuple, QUEUE_QUEUED_AT));
	scan_close(scan);
	return backlog;
}

bool
queue_has_spare(Oid stream, Snapshot snapshot)
{
	return spare_backlog(stream, snapshot, true).oldest != DT_NOEND;
}

/*
 * Put one row of the spare queue in a stream's own, in its writer's place in the order.
 */
static void
move_spare(QueueScan *own, Oid stream, SharedScan *spare, HeapTuple tuple,
		   const Layout *layout)
{
	bytea *stored = DatumGetByteaP(shared_value(spare, tuple, "chunk").value);
	List *chunks = spare_to_chunks(stream, stored, layout);
	Datum writer = shared_value(spare, tuple, "writer").value;
	TimestampTz queued_at =
		DatumGetTimestampTz(shared_value(spare, tuple, "queued_at").value);
	int nrows = DatumGetInt32(shared_value(spare, tuple, "row_count").value);

	/* There are several only if the writer ran DDL, which takes over a microsecond. */
	for (int i = 0; i < Max(list_length(chunks), 1); i++)
		insert(own->table, own->desc, writer,
			   queued_at - Max(list_length(chunks) - 1, 0) + i, i == 0 ? nrows : 0,
			   chunks != NIL ? list_nth(chunks, i) : NULL);
}

/*
 * Move a stream's rows from the spare queue to its own.  Returns true if there were any;
 * a snapshot must then be brought up to the new command in order to see them.
 */
bool
queue_collect_spare(const Bookkeeping *books, Progress *progress, const Layout *layout,
					Snapshot snapshot)
{
	MemoryContext memory;
	MemoryContext caller;
	SharedScan *spare;
	QueueScan *own;
	HeapTuple tuple;

	if (!queue_has_spare(books->stream, snapshot))
		return false;

	/* Their writers may be among those that the next step would not look for. */
	progress->drained = NULL;
	own = scan_open(books, progress, snapshot, RowExclusiveLock);
	spare = shared_begin(SHARED_QUEUE, books->stream, snapshot, true);
	memory = AllocSetContextCreate(CurrentMemoryContext, "windowing spare chunk",
								   ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(memory);
	while ((tuple = shared_next(spare)) != NULL)
	{
		move_spare(own, books->stream, spare, tuple, layout);
		MemoryContextReset(memory);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	shared_end(spare);
	scan_close(own);
	CommandCounterIncrement();
	return true;
}

QueueScan *
queue_begin(const Bookkeeping *books, const Progress *progress, Snapshot snapshot)
{
	return scan_open(books, progress, snapshot, RowExclusiveLock);
}

/*
 * Go through the same chunks without deleting them, before that or after, since the
 * step's snapshot still sees them.  "before" is the progress that queue_begin() is given.
 */
QueueScan *
queue_begin_again(const Bookkeeping *books, const Progress *before, Snapshot snapshot)
{
	return scan_open(books, before, snapshot, AccessShareLock);
}

/*
 * Return a copy of the next chunk, or NULL at the end.  The chunk is deleted, unless the
 * scan only reads, as one from queue_begin_again() does.
 */
bytea *
queue_take(QueueScan *scan)
{
	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
		HeapTuple tuple = scan_next(scan);
		Datum stored;
		bytea *chunk;

		MemoryContextSwitchTo(caller);
		if (tuple == NULL)
			return NULL;
		stored = column_of(scan, tuple, QUEUE_CHUNK);
		chunk = stored != (Datum) 0 ? DatumGetByteaPCopy(stored) : NULL;
		if (scan->deleting)
		{
			CatalogTupleDelete(scan->table, &tuple->t_self);
			queue_garbage += 256 + (chunk ? VARSIZE(chunk) : 0);
		}
		if (chunk != NULL)
			return chunk;
	}
}

/*
 * The oldest transaction that has rows in the queue, leaving out rows that a restore has
 * loaded.  If there is none, returns the next transaction ID to be assigned.
 */
TransactionId
queue_first_writer_here(const Bookkeeping *books, Snapshot snapshot)
{
	QueueScan *scan = scan_open(books, &(Progress){0}, snapshot, AccessShareLock);
	TransactionId first = ReadNextTransactionId();
	HeapTuple tuple;

	while ((tuple = scan_next(scan)) != NULL)
	{
		TransactionId writer = HeapTupleHeaderGetRawXmin(tuple->t_data);
		uint64 recorded = DatumGetUInt64(column_of(scan, tuple, QUEUE_WRITER));

		/* A dump's rows are inserted by another transaction than the one they name. */
		if ((TransactionId) recorded == writer && TransactionIdPrecedes(writer, first))
			first = writer;
	}
	scan_close(scan);
	return first;
}

/* Add to a list the notes of the writers in a range. */
static List *
read_notes(QueueScan *scan, uint64 first, uint64 last, List *notes)
{
	bytea *chunk;

	scan->writers = (const char *) &first;
	scan->nwriters = 1;
	scan->last_writer = last;
	while ((chunk = queue_take(scan)) != NULL)
	{
		notes = lappend(notes, palloc(sizeof(Note)));
		*(Note *) llast(notes) = chunk_read_note(chunk);
	}
	scan->writers = NULL;
	return notes;
}

/* The notes in a stream's own queue, which are left there. */
List *
queue_read_notes(const Bookkeeping *books, Snapshot snapshot)
{
	QueueScan *scan = scan_open(books, &(Progress){0}, snapshot, AccessShareLock);
	List *notes = read_notes(scan, NOTE_WRITERS, PG_UINT64_MAX, NIL);

	scan_close(scan);
	return notes;
}

/*
 * Delete the notes in a stream's own queue, and return them.  After a restore, the list
 * starts with the marker, or with NOTE_UNKNOWN if the dump did not bring that back.
 */
List *
queue_take_notes(const Bookkeeping *books, Snapshot snapshot, bool restored)
{
	static const Note no_marker = {NOTE_UNKNOWN};
	QueueScan *scan = scan_open(books, &(Progress){0}, snapshot, RowExclusiveLock);
	List *notes = NIL;

	if (restored)
	{
		notes = read_notes(scan, MARKER_WRITER, MARKER_WRITER, NIL);
		if (notes == NIL)
			notes = list_make1((Note *) &no_marker);
		insert_marker(scan->table, books->stream);
	}
	notes = read_notes(scan, NOTE_WRITERS, PG_UINT64_MAX, notes);
	scan_close(scan);
	return notes;
}

/* Any transaction ID in a snapshot is less than 2^31 before the next one. */
static uint64
widen(TransactionId xid, FullTransactionId next)
{
	return U64FromFullTransactionId(next) -
		   (uint32) (XidFromFullTransactionId(next) - xid);
}

/*
 * End a scan that has taken every chunk, and record in "progress" the transactions that
 * its snapshot could not see.  Pass NULL for a scan from queue_begin_again().
 */
void
queue_end(QueueScan *scan, Progress *progress)
{
	Snapshot snapshot = scan->snapshot;
	FullTransactionId next = ReadNextFullTransactionId();
	TransactionId own = GetTopTransactionIdIfAny();
	Size bytes = snapshot->xcnt * sizeof(TransactionId);
	TransactionId *running = palloc(bytes);
	StringInfoData unseen;
	size_t count;

	if (bytes > 0)
		memcpy(running, snapshot->xip, bytes);
	initStringInfo(&unseen);
	pack_start(&unseen);

	/* A transaction that is just being prepared is listed twice. */
	qsort(running, snapshot->xcnt, sizeof(TransactionId), xidComparator);
	count = qunique(running, snapshot->xcnt, sizeof(TransactionId), xidComparator);
	for (size_t i = 0; i < count; i++)
		pack_bytes(&unseen, &(uint64){widen(running[i], next)}, sizeof(uint64));

	/* A snapshot leaves out its own transaction, which may write more. */
	if (TransactionIdIsValid(own) && TransactionIdPrecedes(own, snapshot->xmax))
		pack_bytes(&unseen, &(uint64){widen(own, next)}, sizeof(uint64));
	pack_bytes(&unseen, &(uint64){widen(snapshot->xmax, next)}, sizeof(uint64));

	if (progress != NULL)
		progress->drained = pack_finish(&unseen);
	scan_close(scan);
}

void
queue_discard(const Bookkeeping *books, Progress *progress, Snapshot snapshot)
{
	QueueScan *scan = queue_begin(books, progress, snapshot);
	bytea *chunk;

	while ((chunk = queue_take(scan)) != NULL)
		pfree(chunk);
	queue_end(scan, progress);
}
