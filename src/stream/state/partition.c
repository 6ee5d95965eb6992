/*
 * partition.c
 *	  What the catalogs, and a table's own pages, tell of one table of a source.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/transam.h"
#include "catalog/partition.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "pgstat.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "engine/pack.h"
#include "stream/input/scan.h"
#include "stream/state/partition.h"
#include "window/epoch.h"

/*
 * A table and all those under it.  The partitioned ones are locked, so that none can lose
 * a partition meanwhile.  The others are not, so that work on an old one stops no stream.
 */
List *
partition_tree(Oid table)
{
	List *tables = list_make1_oid(table);

	for (int i = 0; i < list_length(tables); i++)
	{
		Oid parent = list_nth_oid(tables, i);

		if (get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE)
			continue;
		LockRelationOid(parent, AccessShareLock);
		tables = list_concat(tables, find_inheritance_children(parent, NoLock));
	}
	return tables;
}

/* A number that TRUNCATE changes.  A table starts with its own OID, and may keep it. */
Oid
partition_file(Oid table)
{
	Oid file =
		GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(table));

	return OidIsValid(file) ? file : table;
}

bool
partition_is_by_range(Oid table)
{
	Datum strategy = GetSysCacheOid1(PARTRELID, Anum_pg_partitioned_table_partstrat,
									 ObjectIdGetDatum(table));

	return DatumGetChar(strategy) == PARTITION_STRATEGY_RANGE;
}

/*
 * Returns how many columns a table's key has if it is a range and starts with the time.
 */
static int
is_divided_by_time(const Source *source, Oid table)
{
	const Var *time = (const Var *) scan_time_to_index(source);
	HeapTuple tuple = time && IsA(time, Var)
						  ? SearchSysCache1(PARTRELID, ObjectIdGetDatum(table))
						  : NULL;
	Form_pg_partitioned_table key;
	int columns = 0;

	if (!HeapTupleIsValid(tuple))
		return 0;
	key = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	if (key->partstrat == PARTITION_STRATEGY_RANGE &&
		key->partattrs.values[0] ==
			get_attnum(table, get_attname(source->relid, time->varattno, false)))
		columns = key->partnatts;
	ReleaseSysCache(tuple);
	return columns;
}

/* "rounded" is set if the bound falls within a microsecond, and was rounded down. */
static Timestamp
read_bound(const Source *source, List *datums, bool *rounded)
{
	PartitionRangeDatum *bound = linitial_node(PartitionRangeDatum, datums);
	Datum value;
	Epoch epoch;

	*rounded = false;
	if (bound->kind != PARTITION_RANGE_DATUM_VALUE)
		return bound->kind == PARTITION_RANGE_DATUM_MINVALUE ? DT_NOBEGIN : DT_NOEND;
	value = castNode(Const, bound->value)->constvalue;
	if (!epoch_match(source->time, &epoch))
		return time_from_datum(value, getBaseType(exprType((Node *) source->time)));
	*rounded = !epoch_is_exact(&epoch, value);
	return epoch_read(&epoch, value);
}

/* NULL if the table is no partition, or a default one.  This takes no lock. */
static PartitionBoundSpec *
read_bounds(Oid table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(table));
	PartitionBoundSpec *bounds = NULL;
	Datum stored;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return NULL;
	stored = SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull);
	if (!isnull)
		bounds = stringToNode(TextDatumGetCString(stored));
	ReleaseSysCache(tuple);
	return bounds && !bounds->is_default ? bounds : NULL;
}

/*
 * The times that a table's rows can have, by its own bounds and those of its parents.
 * "exclusive" is set to whether every row of the source at those times must be in it.
 */
Window
partition_times(const Source *source, Oid table, bool *exclusive)
{
	Window times = ALL_TIME;
	ListCell *cell;

	*exclusive = get_rel_relkind(table) != RELKIND_PARTITIONED_TABLE;
	foreach (cell, get_partition_ancestors(table))
	{
		PartitionBoundSpec *bounds = read_bounds(table);
		int columns = bounds ? is_divided_by_time(source, lfirst_oid(cell)) : 0;

		if (columns > 0)
		{
			bool shares_start;
			bool shares_end;
			Window own = {read_bound(source, bounds->lowerdatums, &shares_start),
						  read_bound(source, bounds->upperdatums, &shares_end)};

			/* With more columns, too, a row can have the upper bound's time. */
			own.end = time_add(own.end, shares_end || columns > 1);
			times = window_overlap(times, own);
			*exclusive &= !shares_start && !shares_end;
		}
		*exclusive &= columns == 1;
		table = lfirst_oid(cell);
	}
	return times;
}

/*
 * A frozen row keeps its transaction's ID, which after two billion more seems to be one
 * that is yet to come.
 */
static bool
is_from_before(HeapTupleHeader row, TransactionId xid, TransactionId next_xid)
{
	TransactionId writer = HeapTupleHeaderGetRawXmin(row);

	return TransactionIdPrecedes(writer, xid) ||
		   (HeapTupleHeaderXminFrozen(row) &&
			TransactionIdFollowsOrEquals(writer, next_xid));
}

/*
 * Does a table have a row, live or dead, that was written before some transaction began?
 */
bool
partition_has_row_from_before(Oid relid, TransactionId xid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	BlockNumber pages = table && table->rd_rel->relkind == RELKIND_RELATION &&
								table->rd_rel->relam == HEAP_TABLE_AM_OID
							? RelationGetNumberOfBlocks(table)
							: 0;
	TransactionId next_xid = ReadNextTransactionId();
	bool found = false;

	for (BlockNumber number = 0; !found && number < pages; number++)
	{
		Buffer buffer = ReadBuffer(table, number);
		Page page = BufferGetPage(buffer);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		for (OffsetNumber i = FirstOffsetNumber;
			 !found && i <= PageGetMaxOffsetNumber(page); i++)
			found = ItemIdIsNormal(PageGetItemId(page, i)) &&
					is_from_before(
						(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, i)), xid,
						next_xid);
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	if (table != NULL)
		table_close(table, AccessShareLock);
	return found;
}

/* Does a snapshot see no row in a table?  Any but an ordinary table counts as empty. */
bool
partition_is_empty(Oid relid, Snapshot snapshot)
{
	Relation table = get_rel_relkind(relid) == RELKIND_RELATION
						 ? try_table_open(relid, AccessShareLock)
						 : NULL;
	TupleTableSlot *row;
	TableScanDesc scan;
	bool is_empty;

	if (table == NULL)
		return true;
	row = table_slot_create(table, NULL);
	scan = table_beginscan(table, snapshot, 0, NULL);
	is_empty = !table_scan_getnextslot(scan, ForwardScanDirection, row);
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	table_close(table, AccessShareLock);
	return is_empty;
}

/* The oldest transaction whose rows the last step did not see. */
TransactionId
partition_oldest_unseen(const Progress *progress)
{
	const bytea *unseen = progress->drained;
	uint64 oldest = (uint64) progress->next_xid;

	for (const char *in = unseen ? VARDATA(unseen) : NULL;
		 unseen != NULL &&
		 in + sizeof(uint64) <= (const char *) unseen + VARSIZE(unseen);)
	{
		uint64 xid;

		unpack_bytes(&in, &xid, sizeof(uint64));
		oldest = Min(oldest, xid);
	}
	return (TransactionId) oldest;
}

/* Recovery from a crash resets the statistics.  So can a user, so this is only a hint. */
TimestampTz
partition_last_recovery(void)
{
	return pgstat_fetch_stat_archiver()->stat_reset_timestamp;
}

/* Has a crash emptied an unlogged table since the stream's last step? */
bool
partition_was_emptied_by_crash(Oid table, const Progress *progress)
{
	return get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED &&
		   get_rel_relkind(table) == RELKIND_RELATION &&
		   partition_last_recovery() != progress->statistics_reset &&
		   !partition_has_row_from_before(table, partition_oldest_unseen(progress));
}
