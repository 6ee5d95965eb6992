/*
 * partitions.c
 *	  Noticing that a table of the source has lost all its rows at once.
 *
 * No trigger fires when a partition is dropped or truncated, or when a crash empties an
 * unlogged table.  So the progress has a list of the source's tables that hold rows, with
 * the range of time that each can hold, and every step compares that with the catalogs.
 *
 * A detached partition stays in the list, as "away".  Its rows count as lost only for as
 * long as it is, and are known not to be new if it comes back.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/partition.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_partitioned_table.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/capture/layout.h"
#include "stream/state/partitions.h"

typedef struct Partition
{
	Oid table;
	Oid file; /* invalid while it is away */
	Window times;
} Partition;

struct Partitions
{
	Progress *progress;
	const StreamQuery *query;
	const Source *source;
	Purges *purges;
	List *list;	 /* the source's tables, in order of OID */
	List *away;	 /* the others, which have been detached */
	Ranges lost; /* in this step */
	bool changed;
};

static Partition *
make_partition(Oid table, Oid file, Window times)
{
	Partition *partition = palloc(sizeof(Partition));

	*partition = (Partition){table, file, times};
	return partition;
}

static List *
read_list(const Progress *progress)
{
	bytea *stored = progress->partitions ? pg_detoast_datum(progress->partitions) : NULL;
	StringInfoData in = {0};
	List *list = NIL;

	if (stored != NULL)
		in = (StringInfoData){.data = VARDATA(stored),
							  .len = (int) (VARSIZE(stored) - VARHDRSZ)};
	while (in.cursor < in.len)
	{
		Partition *partition = palloc(sizeof(Partition));

		partition->table = pq_getmsgint(&in, sizeof(Oid));
		partition->file = pq_getmsgint(&in, sizeof(Oid));
		partition->times.start = pq_getmsgint64(&in);
		partition->times.end = pq_getmsgint64(&in);
		list = lappend(list, partition);
	}
	return list;
}

static bytea *
write_list(List *list)
{
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	foreach (cell, list)
	{
		const Partition *partition = lfirst(cell);

		pq_sendint32(&out, partition->table);
		pq_sendint32(&out, partition->file);
		pq_sendint64(&out, partition->times.start);
		pq_sendint64(&out, partition->times.end);
	}
	return pq_endtypsend(&out);
}

static int
compare_tables(const ListCell *a, const ListCell *b)
{
	Oid x = ((const Partition *) lfirst(a))->table;
	Oid y = ((const Partition *) lfirst(b))->table;

	return (x > y) - (x < y);
}

/* NULL if a list in order of OID does not have the table. */
static Partition *
find(List *list, Oid table)
{
	ListCell sought = {.ptr_value = &(Partition){table}};
	ListCell *found =
		list == NIL ? NULL
					: bsearch(&sought, list->elements, list->length, sizeof(ListCell),
							  (int (*)(const void *, const void *)) compare_tables);

	return found ? lfirst(found) : NULL;
}

/* Has the stream counted the rows of a table, as one of its source's now or before? */
bool
partitions_include(const Progress *progress, Oid table)
{
	return find(read_list(progress), table) != NULL;
}

/*
 * Returns how many columns a table's key has if it is a range and starts with the time.
 */
static int
is_divided_by_time(const Partitions *partitions, Oid table)
{
	const Var *time = (const Var *) partitions->query->windowed.time;
	HeapTuple tuple =
		IsA(time, Var) ? SearchSysCache1(PARTRELID, ObjectIdGetDatum(table)) : NULL;
	Form_pg_partitioned_table key;
	int columns = 0;

	if (!HeapTupleIsValid(tuple))
		return 0;
	key = (Form_pg_partitioned_table) GETSTRUCT(tuple);
	if (key->partstrat == PARTITION_STRATEGY_RANGE &&
		key->partattrs.values[0] ==
			get_attnum(table,
					   get_attname(partitions->source->relid, time->varattno, false)))
		columns = key->partnatts;
	ReleaseSysCache(tuple);
	return columns;
}

static Timestamp
read_bound(const Partitions *partitions, List *datums)
{
	PartitionRangeDatum *bound = linitial_node(PartitionRangeDatum, datums);

	if (bound->kind != PARTITION_RANGE_DATUM_VALUE)
		return bound->kind == PARTITION_RANGE_DATUM_MINVALUE ? DT_NOBEGIN : DT_NOEND;
	return time_from_datum(castNode(Const, bound->value)->constvalue,
						   partitions->query->windowed.time_type);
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

/* The times that a table's rows can have, by its own bounds and those of its parents. */
static Window
find_times(const Partitions *partitions, Oid table)
{
	Window times = ALL_TIME;
	ListCell *cell;

	foreach (cell, get_partition_ancestors(table))
	{
		PartitionBoundSpec *bounds = read_bounds(table);
		int columns = bounds ? is_divided_by_time(partitions, lfirst_oid(cell)) : 0;

		/* With more columns, a row can have the upper bound's time. */
		if (columns > 0)
			times = (Window){
				Max(times.start, read_bound(partitions, bounds->lowerdatums)),
				Min(times.end,
					time_add(read_bound(partitions, bounds->upperdatums), columns > 1))};
		table = lfirst_oid(cell);
	}
	return times;
}

/*
 * Does a table have a row, live or dead, that was written before some transaction began?
 */
static bool
has_row_from_before(Oid relid, TransactionId xid)
{
	Relation table = try_table_open(relid, AccessShareLock);
	BlockNumber pages = table && table->rd_rel->relam == HEAP_TABLE_AM_OID
							? RelationGetNumberOfBlocks(table)
							: 0;
	bool found = false;

	for (BlockNumber number = 0; !found && number < pages; number++)
	{
		Buffer buffer = ReadBuffer(table, number);
		Page page = BufferGetPage(buffer);

		LockBuffer(buffer, BUFFER_LOCK_SHARE);
		for (OffsetNumber i = FirstOffsetNumber;
			 !found && i <= PageGetMaxOffsetNumber(page); i++)
			found = ItemIdIsNormal(PageGetItemId(page, i)) &&
					TransactionIdPrecedes(
						HeapTupleHeaderGetRawXmin(
							(HeapTupleHeader) PageGetItem(page, PageGetItemId(page, i))),
						xid);
		UnlockReleaseBuffer(buffer);
		CHECK_FOR_INTERRUPTS();
	}
	if (table != NULL)
		table_close(table, NoLock);
	return found;
}

static bool
has_note(List *notes, char tag, Oid table)
{
	ListCell *cell;

	foreach (cell, notes)
	{
		if (((Note *) lfirst(cell))->tag == tag &&
			((Note *) lfirst(cell))->table == table)
			return true;
	}
	return false;
}

/* New files are the work of TRUNCATE, unless they have old rows, as after VACUUM FULL. */
static bool
was_truncated(const Partitions *partitions, Oid table, List *notes)
{
	const bytea *unseen = partitions->progress->drained;
	uint64 oldest = PG_UINT64_MAX;

	if (has_note(notes, NOTE_TRUNCATE, InvalidOid) ||
		has_note(notes, NOTE_REWRITE, table))
		return false;
	for (const char *in = unseen ? VARDATA(unseen) : NULL;
		 unseen != NULL &&
		 in + sizeof(uint64) <= (const char *) unseen + VARSIZE(unseen);)
	{
		uint64 xid;

		unpack_bytes(&in, &xid, sizeof(uint64));
		oldest = Min(oldest, xid);
	}
	return unseen == NULL || !has_row_from_before(table, (TransactionId) oldest);
}

/* Recovery from a crash also resets the statistics, which is the cheaper thing to ask. */
static bool
was_emptied_by_crash(const Partitions *partitions, Oid table, TimestampTz *reset)
{
	const Progress *progress = partitions->progress;

	if (get_rel_persistence(table) != RELPERSISTENCE_UNLOGGED)
		return false;
	*reset = pgstat_fetch_stat_archiver()->stat_reset_timestamp;
	return *reset != progress->statistics_reset &&
		   !has_row_from_before(table, (TransactionId) progress->next_xid);
}

static void
lose(Partitions *partitions, Window times)
{
	partitions->changed = true;
	if (times.start < times.end)
		ranges_add(&partitions->lost, times, GetMemoryChunkContext(partitions));
	purges_mark_for_now(partitions->purges, times);
}

/* Make the list of the tables that the source has now, given the old one. */
static void
list_present(Partitions *partitions, List *old, List *notes)
{
	Progress *progress = partitions->progress;
	TimestampTz reset = progress->statistics_reset;
	ListCell *cell;

	foreach (cell, find_all_inheritors(partitions->source->relid, NoLock, NULL))
	{
		Oid table = lfirst_oid(cell);
		Oid file =
			GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(table));
		const Partition *was = find(old, table);
		bool stayed = was != NULL && OidIsValid(was->file);

		if (!OidIsValid(file))
			continue;
		partitions->list =
			lappend(partitions->list,
					make_partition(table, file,
								   stayed && !has_note(notes, NOTE_DETACH, table)
									   ? was->times
									   : find_times(partitions, table)));
		partitions->changed |=
			!stayed || was->file != file ||
			!window_equal(was->times, ((Partition *) llast(partitions->list))->times);

		/* TRUNCATE of the source itself is captured. */
		if ((was_emptied_by_crash(partitions, table, &reset) ||
			 (stayed && was->file != file && table != partitions->source->relid &&
			  was_truncated(partitions, table, notes))) &&
			stayed)
			lose(partitions, was->times);
	}
	list_sort(partitions->list, compare_tables);
	progress->statistics_reset = reset;
}

/* Deal with a table that the source has had, unless it still does. */
static List *
add_if_absent(Partitions *partitions, List *away, Partition *was)
{
	if (find(partitions->list, was->table) != NULL)
		return away;
	if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(was->table)))
	{
		lose(partitions, was->times);
		return away;
	}
	partitions->changed |= OidIsValid(was->file);
	purges_mark_for_now(partitions->purges, was->times);
	return lappend(away, was);
}

/*
 * After a restore, OIDs mean nothing.  Each old table should have a twin with its times.
 */
static void
match_by_times(Partitions *partitions, List *old)
{
	List *unmatched = list_copy(partitions->list);
	ListCell *cell;

	foreach (cell, old)
	{
		const Partition *was = lfirst(cell);
		int i = 0;

		while (i < list_length(unmatched) &&
			   !window_equal(((Partition *) list_nth(unmatched, i))->times, was->times))
			i++;
		if (i < list_length(unmatched) && OidIsValid(was->file))
			unmatched = list_delete_nth_cell(unmatched, i);
		else
			lose(partitions, was->times);
	}
}

/* Compare the list with the catalogs, and tell "purges" what is missing. */
Partitions *
partitions_review(Progress *progress, const StreamQuery *query, List *notes,
				  bool restored, Purges *purges)
{
	Partitions *partitions = palloc(sizeof(Partitions));
	List *old = read_list(progress);
	List *away = NIL;
	ListCell *cell;

	*partitions = (Partitions){progress, query, linitial(query->sources), purges};
	list_present(partitions, restored ? NIL : old, notes);
	if (restored)
		match_by_times(partitions, old);
	foreach (cell, restored ? NIL : old)
		away = add_if_absent(partitions, away, lfirst(cell));

	/* One may have come and gone since the last step.  Its bounds went with it. */
	foreach (cell, notes)
	{
		const Note *note = lfirst(cell);

		if (note->tag == NOTE_DETACH && !restored && find(old, note->table) == NULL)
		{
			Partition *unlisted = make_partition(note->table, note->table, ALL_TIME);

			away = add_if_absent(partitions, away, unlisted);
			old = lappend(old, unlisted);
			list_sort(old, compare_tables);
		}
	}
	partitions->away = away;
	return partitions;
}

/* All of time if the table is not known, and none if it is no longer the source's. */
Window
partitions_times_of(const Partitions *partitions, Oid table)
{
	const Partition *partition = find(partitions->list, table);

	return !OidIsValid(table) ? ALL_TIME : partition ? partition->times : (Window){0};
}

/*
 * Give the earliest time of the step's new rows.  If no table can hold that, then its own
 * was made, filled and dropped since the last step, and perhaps others after it.
 */
void
partitions_note_row(Partitions *partitions, Timestamp time)
{
	Timestamp next = DT_NOEND;
	ListCell *cell;

	foreach (cell, list_concat_copy(partitions->list, partitions->away))
	{
		Window times = ((Partition *) lfirst(cell))->times;

		if (times.end > time)
			next = Min(next, times.start);
	}
	if (time < next && !ranges_meet(&partitions->lost, (Window){time, time + 1}))
		lose(partitions, (Window){time, next});
}

/* After a repair, no window counts the rows that a table took away from those times. */
void
partitions_forget(Partitions *partitions, Window times)
{
	ListCell *cell;

	ranges_remove(&partitions->lost, times, GetMemoryChunkContext(partitions));
	foreach (cell, partitions->away)
	{
		Window *held = &((Partition *) lfirst(cell))->times;

		if (times.start <= held->start)
			held->start = Min(Max(held->start, times.end), held->end);
		else if (times.end >= held->end)
			held->end = Min(held->end, times.start);
		partitions->changed = true;
	}
}

/* Does partitions_save() need to know how late any row has been? */
bool
partitions_have_losses(const Partitions *partitions)
{
	return partitions->changed && (partitions->lost.count > 0 || partitions->away != NIL);
}

/* Put what has changed in the progress.  No row has been seen from "rows_before" on. */
void
partitions_save(Partitions *partitions, Timestamp rows_before)
{
	ListCell *cell;

	partitions->progress->next_xid =
		(int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	if (!partitions->changed)
		return;
	for (int i = 0; i < partitions->lost.count; i++)
		purges_mark(partitions->purges, MARK_LOST, NULL,
					(Window){partitions->lost.ranges[i].start,
							 Min(partitions->lost.ranges[i].end, rows_before)});
	foreach (cell, partitions->away)
	{
		Partition *partition = lfirst(cell);

		if (OidIsValid(partition->file))
			partition->times.end = Min(partition->times.end, rows_before);
		partition->file = InvalidOid;
	}
	partitions->list = list_concat(partitions->list, partitions->away);
	list_sort(partitions->list, compare_tables);
	partitions->progress->partitions = write_list(partitions->list);
}
