/*
 * forest.c
 *	  Where the nodes of multisets are kept: a stream's values table.
 *
 * It has a row for each node, found by its grove and its number.  Only a stream with an
 * aggregate that does not combine has the table, and only the holder of its lock touches
 * it.
 *
 * A window that is to be read once and not stored, as in a first load or in verify(), has
 * a "passing" grove.  Its nodes go to the spool, and their numbers are their places
 * there.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "catalog/indexing.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "stream/base/btree.h"
#include "stream/base/extension.h"
#include "stream/base/snapshots.h"
#include "stream/state/forest.h"

/* The first two are the primary key. */
enum
{
	VALUES_GROVE,
	VALUES_NODE,
	VALUES_DATA,
	VALUES_COLUMNS
};

struct Forest
{
	const Bookkeeping *books;
	const Aggregation *aggregation;
	const Seal *seal;
	MemoryContext memory;

	/* NULL until the table is first used. */
	Relation table;
	TupleDesc desc;
	Relation index;
	CatalogIndexState maintained;
	TupleTableSlot *found;
	IndexScanDesc scan;
	ScanKeyData keys[2];

	int64 last_grove; /* zero until one is needed */
};

static TupleDesc
describe(void)
{
	TupleDesc desc = CreateTemplateTupleDesc(VALUES_COLUMNS);

	TupleDescInitEntry(desc, VALUES_GROVE + 1, "grove", INT8OID, -1, 0);
	TupleDescInitEntry(desc, VALUES_NODE + 1, "node", INT8OID, -1, 0);
	TupleDescInitEntry(desc, VALUES_DATA + 1, "data", extension_type("aggregate_state"),
					   -1, 0);
	for (int i = 0; i < VALUES_DATA; i++)
		TupleDescAttr(desc, i)->attnotnull = true;
	return desc;
}

static List *
key_columns(void)
{
	return list_make2_int(VALUES_GROVE, VALUES_NODE);
}

void
forest_create_table(Bookkeeping *books)
{
	Relation table = bookkeeping_create(books, VALUES_TABLE, describe());

	(void) bookkeeping_add_index(table, key_columns(), true);
	table_close(table, NoLock);
}

/* With no "books" and no "seal", all groves must be passing ones. */
Forest *
forest_open(const Bookkeeping *books, const Aggregation *aggregation, const Seal *seal)
{
	Forest *forest = palloc(sizeof(Forest));

	*forest = (Forest){books, aggregation, seal, CurrentMemoryContext};
	return forest;
}

const Aggregation *
forest_aggregation(const Forest *forest)
{
	return forest->aggregation;
}

/* Returns the caller's memory context, having left it for the forest's. */
static MemoryContext
enter(Forest *forest)
{
	MemoryContext caller = MemoryContextSwitchTo(forest->memory);

	CHECK_FOR_INTERRUPTS();
	if (forest->table != NULL)
		return caller;
	forest->desc = describe();
	forest->table =
		bookkeeping_open(forest->books, VALUES_TABLE, forest->desc, RowExclusiveLock);
	forest->index =
		bookkeeping_open_index(forest->books, forest->table, key_columns(), true);
	forest->maintained = CatalogOpenIndexes(forest->table);
	forest->found = table_slot_create(forest->table, NULL);
	forest->scan =
		index_beginscan(forest->table, forest->index, SnapshotSelf, NULL, 2, 0);
	for (int i = 0; i < 2; i++)
		scan_key_for_index(&forest->keys[i], forest->index, i, BTEqualStrategyNumber);
	return caller;
}

void
forest_close(Forest *forest)
{
	if (forest->table == NULL)
		return;
	index_endscan(forest->scan);
	ExecDropSingleTupleTableSlot(forest->found);
	CatalogCloseIndexes(forest->maintained);
	index_close(forest->index, NoLock);
	table_close(forest->table, NoLock);
}

static NodePlace
place_of(HeapTuple tuple, int64 number)
{
	return (NodePlace){number, tuple->t_self,
					   HeapTupleHeaderGetRawCommandId(tuple->t_data)};
}

static void
delete_at(Forest *forest, NodePlace *place)
{
	command_pass(place->written_by);
	CatalogTupleDelete(forest->table, &place->row);
	ItemPointerSetInvalid(&place->row);
}

/* Delete the nodes of the groves whose IDs compare so with one. */
static void
clear(Forest *forest, StrategyNumber strategy, int64 grove)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	MemoryContextSwitchTo(enter(forest));
	scan_key_init(&key, VALUES_GROVE + 1, strategy, INT8OID, Int64GetDatum(grove));
	scan =
		systable_beginscan_ordered(forest->table, forest->index, SnapshotSelf, 1, &key);
	while ((tuple = systable_getnext_ordered(scan, ForwardScanDirection)) != NULL)
	{
		NodePlace place = place_of(tuple, 0);

		CHECK_FOR_INTERRUPTS();
		delete_at(forest, &place);
	}
	systable_endscan_ordered(scan);
}

void
forest_clear(Forest *forest, int64 grove)
{
	clear(forest, BTEqualStrategyNumber, grove);
}

void
forest_clear_all(Forest *forest)
{
	clear(forest, BTGreaterEqualStrategyNumber, PG_INT64_MIN);
}

static int64
new_grove(Forest *forest)
{
	if (forest->last_grove == 0)
	{
		SysScanDesc scan = systable_beginscan_ordered(forest->table, forest->index,
													  SnapshotSelf, 0, NULL);
		HeapTuple last = systable_getnext_ordered(scan, BackwardScanDirection);

		if (last != NULL)
			forest->last_grove = DatumGetInt64(
				heap_getattr(last, VALUES_GROVE + 1, forest->desc, &(bool){false}));
		systable_endscan_ordered(scan);
	}
	return ++forest->last_grove;
}

/* A node's packed bytes, or NULL if it is missing or must not be read. */
const char *
grove_read(const Grove *grove, int64 number, NodePlace *place)
{
	Forest *forest = grove->forest;
	MemoryContext caller;
	bytea *node = NULL;
	bool found;

	*place = (NodePlace){number};
	if (grove->passing)
		return spool_read(forest->aggregation->spool, number).data;

	caller = enter(forest);
	forest->keys[VALUES_GROVE].sk_argument = Int64GetDatum(grove->id);
	forest->keys[VALUES_NODE].sk_argument = Int64GetDatum(number);
	index_rescan(forest->scan, forest->keys, 2, NULL, 0);
	found = index_getnext_slot(forest->scan, ForwardScanDirection, forest->found);
	MemoryContextSwitchTo(caller);
	if (found && !slot_attisnull(forest->found, VALUES_DATA + 1))
	{
		*place = place_of(ExecFetchSlotHeapTuple(forest->found, false, NULL), number);
		node = seal_unwrap(forest->seal, forest->found->tts_values[VALUES_DATA]);
	}
	ExecClearTuple(forest->found);
	return node ? VARDATA(node) : NULL;
}

static int64
write_row(Grove *grove, NodePlace *place, const bytea *node)
{
	Forest *forest = grove->forest;
	bool replacing = ItemPointerIsValid(&place->row);
	Datum values[VALUES_COLUMNS];
	bool nulls[VALUES_COLUMNS] = {0};
	HeapTuple tuple;

	MemoryContextSwitchTo(enter(forest));
	if (grove->id == 0)
		grove->id = new_grove(forest);
	values[VALUES_GROVE] = Int64GetDatum(grove->id);
	values[VALUES_NODE] = Int64GetDatum(replacing ? place->number : ++grove->last_node);
	values[VALUES_DATA] = seal_wrap(forest->seal, node);
	tuple = heap_form_tuple(forest->desc, values, nulls);
	if (replacing)
	{
		command_pass(place->written_by);
		CatalogTupleUpdateWithInfo(forest->table, &place->row, tuple, forest->maintained);
		ItemPointerSetInvalid(&place->row);
	}
	else
		CatalogTupleInsertWithInfo(forest->table, tuple, forest->maintained);
	return DatumGetInt64(values[VALUES_NODE]);
}

/*
 * Write a node, in a place if that is valid, which it no longer is.  Returns its number.
 */
int64
grove_write(Grove *grove, NodePlace *place, const bytea *node)
{
	return grove->passing
			   ? spool_write(grove->forest->aggregation->spool,
							 (Bytes){VARDATA(node), (int) (VARSIZE(node) - VARHDRSZ)})
			   : write_row(grove, place, node);
}

/* Delete the node at a place, if that is valid. */
void
grove_delete(Grove *grove, NodePlace *place)
{
	if (ItemPointerIsValid(&place->row))
		delete_at(grove->forest, place);
}
