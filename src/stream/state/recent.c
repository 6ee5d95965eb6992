/*
 * recent.c
 *	  A sliding stream's own copy of the rows that can still be in an open window.
 *
 * A row brings about new sliding windows, whose other rows no state has kept apart.  So
 * the windows around it are made again, and they are made from here.  That reads no
 * source row, needs no index of the user's, and loses nothing to a purge.
 *
 * The table has a row's key, its time, and the columns that the query reads.  Only the
 * holder of the stream's lock touches it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "engine/plan_reader.h"
#include "stream/base/btree.h"
#include "stream/base/snapshots.h"
#include "stream/state/recent.h"

/* A scan of one of the two indexes, each of which ends with the time. */
typedef struct RecentScan
{
	Relation index;
	IndexScanDesc scan;
	int nkeys; /* columns before the time */
	ScanKeyData conditions[INDEX_MAX_KEYS + 1];
} RecentScan;

struct Recent
{
	const Input *input;
	int nkeys;
	MemoryContext memory;
	MemoryContext scratch; /* reset for each row */

	Relation table;
	TupleDesc desc;
	CatalogIndexState maintained;
	TupleTableSlot *found;
	TupleTableSlot *row; /* to be added or removed */
	RecentScan by_key;
	RecentScan by_time;

	/* Old images that came before the rows that they remove, as writers' order allows. */
	Tuplestorestate *unmatched;
};

/* Reading the rows of some regions, range by range. */
typedef struct RegionScan
{
	Recent *recent;
	Regions *regions;
	List *keys; /* of KeyEntry; just a NULL for all keys */
	int key;
	int range;
	RecentScan *scan; /* NULL between ranges */
	TupleTableSlot *image;
} RegionScan;

static TupleDesc
describe(const Input *input)
{
	const Grouping *grouping = input->aggregation->grouping;
	int nkeys = grouping->ncompared;
	TupleDesc desc = CreateTemplateTupleDesc(nkeys + 1 + input->layout->nread);

	for (int i = 0; i < nkeys; i++)
		bookkeeping_describe_column(desc, i, psprintf("key_%d", i + 1),
									TupleDescAttr(grouping->desc, i));
	TupleDescInitEntry(desc, (AttrNumber) (nkeys + 1), "event_time", TIMESTAMPTZOID, -1,
					   0);
	for (int i = 0; i < input->layout->nread; i++)
		bookkeeping_describe_column(
			desc, nkeys + 1 + i, psprintf("column_%d", i + 1),
			TupleDescAttr(input->image_desc, IMAGE_CAPTURED + input->read_order[i]));
	return desc;
}

/* The last "nkeys" of the key's columns, which is all or none, and then the time. */
static List *
index_columns(const Input *input, int nkeys)
{
	int time = input->aggregation->grouping->ncompared;
	List *columns = NIL;

	for (int i = time - nkeys; i <= time; i++)
		columns = lappend_int(columns, i);
	return columns;
}

void
recent_create_table(Bookkeeping *books, const Input *input)
{
	Relation table = bookkeeping_create(books, RECENT_TABLE, describe(input));
	int nkeys = input->aggregation->grouping->ncompared;

	(void) bookkeeping_add_index(table, index_columns(input, 0), false);
	if (nkeys > 0)
		(void) bookkeeping_add_index(table, index_columns(input, nkeys), false);
	bookkeeping_identify_by_row(table);
	table_close(table, NoLock);
}

bool
recent_fits(const Bookkeeping *books, const Input *input)
{
	Relation table = table_open(books->tables[RECENT_TABLE], AccessShareLock);
	TupleDesc desc = describe(input);
	bool fits = bookkeeping_fits(table, desc) &&
				RelationGetNumberOfAttributes(table) == desc->natts;

	table_close(table, NoLock);
	return fits;
}

static void
scan_open(RecentScan *scan, const Recent *recent, const Bookkeeping *books, int nkeys)
{
	scan->index = bookkeeping_open_index(books, recent->table,
										 index_columns(recent->input, nkeys), false);
	scan->nkeys = nkeys;
	for (int i = 0; i < nkeys; i++)
		scan_key_for_index(&scan->conditions[i], scan->index, i, BTEqualStrategyNumber);
	scan_key_for_index(&scan->conditions[nkeys], scan->index, nkeys,
					   BTGreaterEqualStrategyNumber);
	scan_key_for_index(&scan->conditions[nkeys + 1], scan->index, nkeys,
					   BTLessStrategyNumber);
	scan->scan =
		index_beginscan(recent->table, scan->index, SnapshotSelf, NULL, nkeys + 2, 0);
}

Recent *
recent_open(const Bookkeeping *books, const Input *input)
{
	Recent *recent = palloc0(sizeof(Recent));

	recent->input = input;
	recent->nkeys = input->aggregation->grouping->ncompared;
	recent->memory = CurrentMemoryContext;
	recent->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing recent row",
											ALLOCSET_DEFAULT_SIZES);
	recent->desc = describe(input);
	recent->table = bookkeeping_open(books, RECENT_TABLE, recent->desc, RowExclusiveLock);
	recent->maintained = CatalogOpenIndexes(recent->table);
	recent->found = table_slot_create(recent->table, NULL);
	recent->row = MakeSingleTupleTableSlot(recent->desc, &TTSOpsVirtual);
	scan_open(&recent->by_key, recent, books, recent->nkeys);
	scan_open(&recent->by_time, recent, books, 0);
	return recent;
}

/* Has the table never had a row, since it was made or truncated? */
bool
recent_is_blank(const Recent *recent)
{
	return RelationGetNumberOfBlocks(recent->table) == 0;
}

void
recent_close(Recent *recent)
{
	index_endscan(recent->by_key.scan);
	index_endscan(recent->by_time.scan);
	index_close(recent->by_key.index, NoLock);
	index_close(recent->by_time.index, NoLock);
	ExecDropSingleTupleTableSlot(recent->found);
	CatalogCloseIndexes(recent->maintained);
	table_close(recent->table, NoLock);
}

/* A NULL key stands for all. */
static RecentScan *
seek(Recent *recent, const Key *key, Window times)
{
	RecentScan *scan = key ? &recent->by_key : &recent->by_time;
	MemoryContext caller = MemoryContextSwitchTo(recent->memory);

	for (int i = 0; key != NULL && i < scan->nkeys; i++)
	{
		scan->conditions[i].sk_argument = key->values[i];
		scan->conditions[i].sk_flags = key->nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	scan->conditions[scan->nkeys].sk_argument = TimestampGetDatum(times.start);
	scan->conditions[scan->nkeys + 1].sk_argument = TimestampGetDatum(times.end);
	index_rescan(scan->scan, scan->conditions, scan->nkeys + 2, NULL, 0);
	MemoryContextSwitchTo(caller);
	return scan;
}

/* Put the scan's next row in "found". */
static bool
next(Recent *recent, RecentScan *scan)
{
	MemoryContext caller = MemoryContextSwitchTo(recent->memory);
	bool found = index_getnext_slot(scan->scan, ForwardScanDirection, recent->found);

	if (found)
		slot_getallattrs(recent->found);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return found;
}

static void
delete_found(Recent *recent)
{
	HeapTuple tuple = ExecFetchSlotHeapTuple(recent->found, false, NULL);

	command_pass(HeapTupleHeaderGetRawCommandId(tuple->t_data));
	CatalogTupleDelete(recent->table, &tuple->t_self);
}

static bool
found_equals(const Recent *recent, const TupleTableSlot *row)
{
	const TupleTableSlot *found = recent->found;

	for (int i = recent->nkeys + 1; i < recent->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(recent->desc, i);

		if (found->tts_isnull[i] != row->tts_isnull[i] ||
			(!row->tts_isnull[i] &&
			 !datum_image_eq(found->tts_values[i], row->tts_values[i], column->attbyval,
							 column->attlen)))
			return false;
	}
	return true;
}

/* Returns false if there is no such row. */
static bool
remove_row(Recent *recent, TupleTableSlot *row)
{
	Timestamp time = DatumGetTimestamp(row->tts_values[recent->nkeys]);
	Key key = key_of_slot(row);
	RecentScan *scan = seek(recent, &key, (Window){time, time + 1});

	while (next(recent, scan))
	{
		if (found_equals(recent, row))
		{
			delete_found(recent);
			return true;
		}
	}
	return false;
}

/* Add an evaluated row, or if it is an old image, remove one that is the same. */
void
recent_take(Recent *recent, const Batch *batch, int row, Timestamp time)
{
	const Input *input = recent->input;
	Image image = input_image(input, batch, row);
	TupleTableSlot *slot = ExecClearTuple(recent->row);
	MemoryContext caller = MemoryContextSwitchTo(recent->scratch);

	for (int i = 0; i < recent->desc->natts; i++)
	{
		int read = i - recent->nkeys - 1;
		const Column *column =
			read >= 0 ? image.columns[IMAGE_CAPTURED + input->read_order[read]]
					  : batch->columns[i];

		slot->tts_values[i] =
			i == recent->nkeys ? TimestampGetDatum(time) : column->values[row];
		slot->tts_isnull[i] = i != recent->nkeys && column->nulls[row];
	}
	ExecStoreVirtualTuple(slot);

	if (!image_is_removed(image))
		CatalogTupleInsertWithInfo(recent->table, ExecCopySlotHeapTuple(slot),
								   recent->maintained);
	else if (!remove_row(recent, slot))
	{
		MemoryContextSwitchTo(recent->memory);
		if (recent->unmatched == NULL)
			recent->unmatched = tuplestore_begin_heap(false, false, work_mem);
		tuplestore_puttupleslot(recent->unmatched, slot);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(recent->scratch);
}

/*
 * Call after a step's last change.  An old image that still has no row was never counted.
 */
void
recent_end_changes(Recent *recent)
{
	TupleTableSlot *slot;

	if (recent->unmatched == NULL)
		return;
	slot = MakeSingleTupleTableSlot(recent->desc, &TTSOpsMinimalTuple);
	while (tuplestore_gettupleslot(recent->unmatched, true, false, slot))
	{
		slot_getallattrs(slot);
		(void) remove_row(recent, slot);
	}
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(recent->unmatched);
	recent->unmatched = NULL;
}

/*
 * Remove the rows at some times, except any that "keeping" marks as lost.  It may be
 * NULL.
 */
void
recent_clear(Recent *recent, Window times, const Selector *only, Purges *keeping)
{
	RecentScan *scan = seek(recent, NULL, times);

	while (next(recent, scan))
	{
		Timestamp time = DatumGetTimestamp(recent->found->tts_values[recent->nkeys]);

		if (selector_has_key(only, key_of_slot(recent->found)) &&
			(keeping == NULL ||
			 !purges_are_marked(keeping, MARK_LOST, NULL, (Window){time, time + 1})))
			delete_found(recent);
	}
}

/* Remove one key's rows before some time. */
void
recent_trim(Recent *recent, Key key, Timestamp before)
{
	RecentScan *scan = seek(recent, &key, (Window){DT_NOBEGIN, before});

	while (next(recent, scan))
		delete_found(recent);
}

/* Returns false if there is no range left. */
static bool
seek_next_range(RegionScan *reading)
{
	for (; reading->key < list_length(reading->keys); reading->key++, reading->range = 0)
	{
		KeyEntry *entry = list_nth(reading->keys, reading->key);
		Ranges *ranges = ranges_sort(entry ? &((Region *) entry->data)->rows
										   : &reading->regions->rows);

		if (reading->range < ranges->count)
		{
			reading->scan = seek(reading->recent, entry ? &entry->key : NULL,
								 ranges->ranges[reading->range++]);
			return true;
		}
	}
	return false;
}

static TupleTableSlot *
next_image(void *arg)
{
	RegionScan *reading = arg;
	Recent *recent = reading->recent;
	const Input *input = recent->input;

	while (reading->scan == NULL || !next(recent, reading->scan))
	{
		reading->scan = NULL;
		if (!seek_next_range(reading))
			return NULL;
	}
	for (int i = 0; i < input->layout->nread; i++)
	{
		int column = IMAGE_CAPTURED + input->read_order[i];

		reading->image->tts_values[column] =
			recent->found->tts_values[recent->nkeys + 1 + i];
		reading->image->tts_isnull[column] =
			recent->found->tts_isnull[recent->nkeys + 1 + i];
	}
	return reading->image;
}

/* Read at least the rows of some regions, each as the image of an insert. */
Reader *
recent_read(Recent *recent, Regions *regions)
{
	RegionScan *reading = palloc(sizeof(RegionScan));
	TupleDesc desc = recent->input->image_desc;

	*reading =
		(RegionScan){recent, regions,
					 regions_have_all_keys(regions) ? list_make1(NULL)
													: keymap_entries(regions->keys)};
	reading->image =
		ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	reading->image->tts_values[IMAGE_EVENT] = Int64GetDatum(RECORD_INSERT);
	reading->image->tts_isnull[IMAGE_EVENT] = false;
	return row_reader_create(desc, next_image, reading);
}
