/*
 * heap_reader.c
 *	  Reading a sequential scan of a heap table a page at a time.
 *
 * With an MVCC snapshot, the heap access method judges a whole page when it
 * reaches it, takes any predicate locks, and lists the visible tuples in the
 * scan descriptor.  We ask it for the first of them, take the others from that
 * list, and tell it that the page is done.  So visibility, pruning, read-ahead,
 * and synchronized and parallel scans all remain its business.  Its pin keeps
 * the tuples in place until we ask again.
 *
 * The batch has the table's columns.  The caller must apply the scan's quals.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "engine/heap_reader.h"
#include "engine/pack.h"

#define CACHE_LINE_BYTES 64

/* At one go, a parallel process takes at most this fraction of the pages left. */
#define PARALLEL_TURNS 16

typedef struct HeapField
{
	Storage storage;
	int alignment;
	int offset;		/* in a tuple with no NULLs, for the fixed fields */
	Column *column; /* NULL if nobody reads it */
} HeapField;

typedef struct HeapReader
{
	Reader reader;
	SeqScanState *scan;
	TupleDesc desc;
	HeapField *fields;
	int nfields; /* up to the last one that is read */
	int nfixed;	 /* leading fields whose place does not depend on the values */
	int fixed_end;
	Buffer last_buffer;
	Batch batch;
	HeapTupleHeader tuples[BATCH_ROWS];
	const char *data[BATCH_ROWS];
} HeapReader;

bool
heap_reader_supports(SeqScanState *scan)
{
	return scan->ss.ss_currentRelation->rd_tableam == GetHeapamTableAmRoutine() &&
		   IsMVCCSnapshot(scan->ss.ps.state->es_snapshot) &&
		   scan->ss.ps.state->es_epq_active == NULL;
}

/* For a tuple that may have NULLs, or lack some fields. */
static inline void
deform_tuple(HeapReader *reader, int row)
{
	HeapTupleHeader tuple = reader->tuples[row];
	const char *data = reader->data[row];
	int present = Min(reader->nfields, (int) HeapTupleHeaderGetNatts(tuple));
	bool has_nulls = (tuple->t_infomask & HEAP_HASNULL) != 0;
	Size offset = 0;
	int i;

	for (i = 0; i < present; i++)
	{
		const HeapField *field = &reader->fields[i];

		if (has_nulls && att_isnull(i, tuple->t_bits))
		{
			if (field->column != NULL)
				column_set(field->column, row, (Datum) 0, true);
			continue;
		}

		/* A short varlena is not aligned, and padding is zero, as no header is. */
		if (field->storage.length != -1 || !VARATT_NOT_PAD_BYTE(data + offset))
			offset = TYPEALIGN(field->alignment, offset);
		if (field->column != NULL)
			field->column->values[row] =
				fetch_att(data + offset, field->storage.by_value, field->storage.length);
		offset = att_addlength_pointer(offset, field->storage.length, data + offset);
	}

	/* Columns added since the tuple was written. */
	for (; i < reader->nfields; i++)
	{
		bool isnull;
		Datum value = getmissingattr(reader->desc, i + 1, &isnull);

		if (reader->fields[i].column != NULL)
			column_set(reader->fields[i].column, row, value, isnull);
	}
}

static pg_attribute_always_inline void
deform_fixed_as(HeapReader *reader, const HeapField *field, bool by_value, int length)
{
	Datum *values = field->column->values;
	int offset = field->offset;
	int count = reader->batch.count;

	for (int row = 0; row < count; row++)
		values[row] = fetch_att(reader->data[row] + offset, by_value, length);
}

/* Take a field from every tuple, at or after where "data" has got to, and go past it. */
static pg_attribute_always_inline void
deform_varying_as(HeapReader *reader, const HeapField *field, bool by_value, int length)
{
	Datum *values = field->column ? field->column->values : NULL;
	uintptr_t alignment = field->alignment;
	int count = reader->batch.count;

	for (int row = 0; row < count; row++)
	{
		const char *data = reader->data[row];

		if (length != -1 || !VARATT_NOT_PAD_BYTE(data))
			data += -(uintptr_t) data & (alignment - 1);
		if (values != NULL)
			values[row] = fetch_att(data, by_value, length);
		reader->data[row] = att_addlength_pointer(data, length, data);
	}
}

static void
deform_varying(HeapReader *reader)
{
	for (int row = 0; row < reader->batch.count; row++)
		reader->data[row] += reader->fixed_end;
	for (int i = reader->nfixed; i < reader->nfields; i++)
	{
		const HeapField *field = &reader->fields[i];

		if (field->storage.length == -1)
			deform_varying_as(reader, field, false, -1);
		else if (field->storage.by_value && field->storage.length == sizeof(int64))
			deform_varying_as(reader, field, true, sizeof(int64));
		else
			deform_varying_as(reader, field, field->storage.by_value,
							  field->storage.length);
	}
}

/* No tuple on the page lacks a field that we read, so most have known places. */
static void
deform_regular(HeapReader *reader)
{
	for (int i = 0; i < reader->nfixed; i++)
	{
		const HeapField *field = &reader->fields[i];

		if (field->column == NULL)
			continue;
		if (field->storage.by_value && field->storage.length == sizeof(int64))
			deform_fixed_as(reader, field, true, sizeof(int64));
		else if (field->storage.by_value && field->storage.length == sizeof(int32))
			deform_fixed_as(reader, field, true, sizeof(int32));
		else
			deform_fixed_as(reader, field, field->storage.by_value,
							field->storage.length);
	}
	if (reader->nfixed < reader->nfields)
		deform_varying(reader);
}

/*
 * Waiting for memory is half the cost of a scan, and a processor does not read ahead
 * from one page to the next.  Blocks that were loaded in order are mostly in adjacent
 * buffers, so that is our guess.  It is only prefetched, and may be wrong.
 */
static const char *
guess_next_page(HeapReader *reader, Buffer buffer)
{
	Buffer next = buffer + (buffer - reader->last_buffer);

	reader->last_buffer = buffer;
	return BufferGetPage(next > 0 && next <= NBuffers ? next : buffer);
}

/*
 * Parallel processes that take turns every few pages would each meet almost every pane.
 * So we ask for longer runs of pages, which get shorter towards the end of the table.
 */
static void
lengthen_turns(const HeapScanDescData *scan)
{
	ParallelBlockTableScanWorker turns = scan->rs_parallelworkerdata;

	if (scan->rs_base.rs_parallel != NULL && turns->phsw_nallocated < scan->rs_nblocks)
		turns->phsw_chunk_size =
			1 + (uint32) ((scan->rs_nblocks - turns->phsw_nallocated) / PARALLEL_TURNS);
}

static const Batch *
heap_reader_read(Reader *base)
{
	HeapReader *reader = (HeapReader *) base;
	ScanState *node = &reader->scan->ss;
	HeapScanDesc scan;
	Page page;
	const char *ahead;
	int count;
	bool irregular = false;

	/* As in SeqNext(): a parallel scan has its descriptor by now. */
	if (node->ss_currentScanDesc == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(node->ps.state->es_query_cxt);

		node->ss_currentScanDesc = table_beginscan(node->ss_currentRelation,
												   node->ps.state->es_snapshot, 0, NULL);
		MemoryContextSwitchTo(caller);
	}
	if (!table_scan_getnextslot(node->ss_currentScanDesc, ForwardScanDirection,
								node->ss_ScanTupleSlot))
		return NULL;

	scan = (HeapScanDesc) node->ss_currentScanDesc;
	if (!(scan->rs_base.rs_flags & SO_ALLOW_PAGEMODE) || scan->rs_cindex != 0)
		elog(ERROR, "heap scan is not at the start of a page");
	lengthen_turns(scan);
	page = BufferGetPage(scan->rs_cbuf);
	ahead = guess_next_page(reader, scan->rs_cbuf);
	count = (int) scan->rs_ntuples;
	scan->rs_cindex = count - 1;
	pgstat_count_heap_getnexts(node->ss_currentRelation, count - 1);

	for (Size offset = 0; offset < SizeOfPageHeaderData + count * sizeof(ItemIdData);
		 offset += CACHE_LINE_BYTES)
		__builtin_prefetch(ahead + offset);
	for (int row = 0; row < count; row++)
	{
		HeapTupleHeader tuple = (HeapTupleHeader) PageGetItem(
			page, PageGetItemId(page, scan->rs_vistuples[row]));
		__builtin_prefetch(ahead + ((char *) tuple - page));
		reader->tuples[row] = tuple;
		reader->data[row] = (char *) tuple + tuple->t_hoff;
		irregular |= (tuple->t_infomask & HEAP_HASNULL) |
					 ((int) HeapTupleHeaderGetNatts(tuple) < reader->nfields);
	}

	batch_clear(&reader->batch);
	reader->batch.count = count;
	if (irregular)
	{
		for (int row = 0; row < count; row++)
			deform_tuple(reader, row);
	}
	else
		deform_regular(reader);
	return &reader->batch;
}

Reader *
heap_reader_create(SeqScanState *scan, const Bitmapset *columns)
{
	HeapReader *reader = palloc0(sizeof(HeapReader));

	reader->reader.read = heap_reader_read;
	reader->scan = scan;
	reader->desc = RelationGetDescr(scan->ss.ss_currentRelation);
	reader->nfields = bms_is_empty(columns) ? 0 : bms_prev_member(columns, -1) + 1;
	reader->fields = palloc0(reader->nfields * sizeof(HeapField));
	batch_init(&reader->batch, reader->nfields);

	for (int i = 0; i < reader->nfields; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(reader->desc, i);
		HeapField *field = &reader->fields[i];

		field->storage = (Storage){attribute->attlen, attribute->attbyval};
		field->alignment = (int) att_align_nominal(1, attribute->attalign);
		if (bms_is_member(i, columns))
			field->column = reader->batch.columns[i] = column_create();
		if (reader->nfixed == i && attribute->attlen > 0)
		{
			field->offset = (int) TYPEALIGN(field->alignment, reader->fixed_end);
			reader->fixed_end = field->offset + attribute->attlen;
			reader->nfixed++;
		}
	}
	return &reader->reader;
}
