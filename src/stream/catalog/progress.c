/*
 * progress.c
 *	  How far a stream has got: the one row of its progress table.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/base/extension.h"
#include "stream/base/snapshots.h"
#include "stream/catalog/options.h"
#include "stream/catalog/progress.h"
#include "stream/catalog/shared.h"

/* The table's columns.  The first is its key, and stays first in every format. */
static const struct
{
	const char *name;
	Oid type; /* invalid for one of the extension's */
	Size offset;
	const char *format_1_name; /* NULL if that format had no such column */
	const char *own_type;
} fields[] = {
#define FIELD(name, type, format_1_name)                                                 \
	{                                                                                    \
#name, type, offsetof(Progress, name), format_1_name                             \
	}
	FIELD(format, INT4OID, NULL),
	FIELD(paused, BOOLOID, "paused"),
	FIELD(written_on, INT8OID, "home"),
	FIELD(state_shape, BYTEAOID, NULL),
	FIELD(zones, TEXTOID, NULL),
	FIELD(zone_rules, INT8OID, NULL),
	FIELD(has_windows, BOOLOID, NULL),
	FIELD(has_recent, BOOLOID, NULL),
	FIELD(recover, BOOLOID, NULL),
	FIELD(rebuild, BOOLOID, "rebuild"),
	FIELD(counts_only, BOOLOID, "recount"),
	FIELD(resettle, BOOLOID, "resettle"),
	FIELD(loaded, BOOLOID, "loaded"),
	FIELD(load_from, TIMESTAMPTZOID, "load_from"),
	FIELD(load_done, TIMESTAMPTZOID, "load_done"),
	{"load_changed_from", TIMESTAMPTZOID, offsetof(Progress, load_changed.start),
	 "load_changed_from"},
	{"load_changed_to", TIMESTAMPTZOID, offsetof(Progress, load_changed.end),
	 "load_changed_to"},
	FIELD(load_late_before, TIMESTAMPTZOID, NULL),
	FIELD(load_fraction, FLOAT8OID, "load_fraction"),
	FIELD(clock, TIMESTAMPTZOID, "clock"),
	FIELD(horizon, TIMESTAMPTZOID, "horizon"),
	FIELD(expired, TIMESTAMPTZOID, "expired"),
	FIELD(closed_until, TIMESTAMPTZOID, "closed_until"),
	FIELD(last_row_at, TIMESTAMPTZOID, "last_row_at"),
	FIELD(source_clocks, BYTEAOID, NULL),
	FIELD(slowest_clock, TIMESTAMPTZOID, NULL),
	FIELD(fastest_clock, TIMESTAMPTZOID, NULL),
	FIELD(fastest_horizon, TIMESTAMPTZOID, NULL),
	FIELD(least_clock, TIMESTAMPTZOID, NULL),
	FIELD(least_horizon, TIMESTAMPTZOID, NULL),
	FIELD(lagging_clock, TIMESTAMPTZOID, NULL),
	FIELD(stable_before, TIMESTAMPTZOID, "settled"),
	FIELD(stable_end, TIMESTAMPTZOID, NULL),
	FIELD(unended_start, TIMESTAMPTZOID, NULL),
	FIELD(oldest_session, TIMESTAMPTZOID, NULL),
	{"purges", InvalidOid, offsetof(Progress, purges), NULL, "aggregate_state"},
	{"partitions", InvalidOid, offsetof(Progress, partitions), NULL, "partition_list"},
	FIELD(next_xid, INT8OID, NULL),
	FIELD(statistics_reset, TIMESTAMPTZOID, NULL),
	FIELD(unsurveyed, TIMESTAMPTZOID, NULL),
	FIELD(drained, BYTEAOID, NULL),
	FIELD(longest_window, INT8OID, NULL),
	FIELD(rows_in, INT8OID, "rows_in"),
	FIELD(rows_late, INT8OID, "rows_late"),
	FIELD(rows_reread, INT8OID, NULL),
	FIELD(last_late_id, INT8OID, "last_late_id"),
	FIELD(last_emission_id, INT8OID, "last_emission_id"),
	FIELD(feed_mode, INT4OID, NULL),
	FIELD(feed_stopped_at, TIMESTAMPTZOID, NULL),
	FIELD(last_step_at, TIMESTAMPTZOID, "last_step_at"),
	FIELD(last_step_time, INT8OID, NULL),
	FIELD(wake_at, TIMESTAMPTZOID, "wake_at"),
	FIELD(not_before, TIMESTAMPTZOID, "not_before"),
	FIELD(poll_at, TIMESTAMPTZOID, NULL),
	FIELD(failures, INT8OID, "failures"),
	FIELD(unfinished, INT8OID, "unfinished"),
	FIELD(last_error, TEXTOID, "last_error"),
#undef FIELD
};

#define FIELD_COUNT ((int) lengthof(fields))

/*
 * Tells one stream on one server from its copy on another.  A physical copy is the same
 * server.  After a restore or pg_upgrade, transaction IDs mean something else.
 */
int64
progress_server(Oid stream)
{
	return (int64) hash_combine64(GetSystemIdentifier(),
								  (uint64) (PG_VERSION_NUM / 10000) << 32 | stream);
}

/* The leading columns of the table. */
static TupleDesc
describe(int count)
{
	TupleDesc desc = CreateTemplateTupleDesc(count);

	for (int i = 0; i < count; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), fields[i].name,
						   OidIsValid(fields[i].type)
							   ? fields[i].type
							   : extension_type(fields[i].own_type),
						   -1, 0);
	TupleDescAttr(desc, 0)->attnotnull = true;
	return desc;
}

void
progress_create_table(Bookkeeping *books)
{
	Relation table = bookkeeping_create(books, PROGRESS_TABLE, describe(FIELD_COUNT));

	(void) bookkeeping_add_index(table, list_make1_int(0), true);
	table_close(table, NoLock);
}

/* What a stream with no row goes by, as after a restore of its schema alone. */
Progress
progress_blank(Oid stream)
{
	Progress progress = {.stream = stream};

	for (int i = 0; i < FIELD_COUNT; i++)
	{
		if (fields[i].type == TIMESTAMPTZOID)
			*(Timestamp *) ((char *) &progress + fields[i].offset) = DT_NOBEGIN;
	}
	progress.format = BOOKKEEPING_FORMAT;
	progress.recover = true;
	progress.longest_window = -1;
	progress.feed_mode = FEED_NONE;
	progress.load_changed.start = DT_NOEND;
	progress.oldest_session = progress.feed_stopped_at = progress.lagging_clock =
		DT_NOEND;
	return progress;
}

/*
 * Read a column into the field with a given number.  The purges and the partitions are
 * left toasted, since they can be big and few callers want them.
 */
static void
read_field(Progress *progress, int number, HeapTuple tuple, TupleDesc desc, int attnum)
{
	void *field = (char *) progress + fields[number].offset;
	bool isnull;
	Datum value = heap_getattr(tuple, attnum, desc, &isnull);

	if (isnull)
		return;
	if (fields[number].type == TEXTOID)
		*(char **) field = TextDatumGetCString(value);
	else if (field == &progress->purges || field == &progress->partitions)
		*(struct varlena **) field =
			(struct varlena *) DatumGetPointer(datumCopy(value, false, -1));
	else if (fields[number].type == BYTEAOID)
		*(bytea **) field = DatumGetByteaPCopy(value);
	else
		store_att_byval(field, value, TupleDescAttr(desc, attnum - 1)->attlen);
}

static Datum
write_field(const void *field, Form_pg_attribute column, bool *isnull)
{
	Datum value;

	*isnull = !column->attbyval && *(void *const *) field == NULL;
	if (*isnull)
		return (Datum) 0;
	if (column->atttypid == TEXTOID)
		return CStringGetTextDatum(*(char *const *) field);
	if (!column->attbyval)
		return PointerGetDatum(*(bytea *const *) field);

	/* A time that could not be printed would fail a dump. */
	value = fetch_att(field, true, column->attlen);
	if (column->atttypid == TIMESTAMPTZOID)
		return TimestampTzGetDatum(time_clamp(DatumGetTimestampTz(value)));
	return value;
}

/* Until it is upgraded, a stream of release 0.1.0 has its row in windowing.progress. */
static void
read_format_1(Progress *progress, Snapshot snapshot)
{
	SharedScan *scan = shared_begin(SHARED_PROGRESS, progress->stream, snapshot, false);
	HeapTuple tuple = shared_next(scan);

	for (int i = 0; tuple != NULL && i < FIELD_COUNT; i++)
	{
		if (fields[i].format_1_name != NULL)
			read_field(progress, i, tuple, scan->desc,
					   shared_column(scan, fields[i].format_1_name));
	}
	progress->recover = tuple == NULL;
	shared_end(scan);
}

static HeapTuple
read_row(const Bookkeeping *books, Relation table, Snapshot snapshot)
{
	Relation index = bookkeeping_open_index(books, table, list_make1_int(0), true);
	SysScanDesc scan = systable_beginscan_ordered(table, index, snapshot, 0, NULL);
	HeapTuple tuple =
		heap_copytuple(systable_getnext_ordered(scan, ForwardScanDirection));

	systable_endscan_ordered(scan);
	index_close(index, NoLock);
	return tuple;
}

Progress
progress_read(const Bookkeeping *books, Snapshot snapshot)
{
	Progress progress = progress_blank(books->stream);
	Relation table;
	HeapTuple tuple;

	if (!OidIsValid(books->tables[PROGRESS_TABLE]))
	{
		read_format_1(&progress, snapshot);
		return progress;
	}

	/* The format says what the other columns are, so look at that first. */
	table = bookkeeping_open(books, PROGRESS_TABLE, describe(1), AccessShareLock);
	tuple = read_row(books, table, snapshot);
	if (tuple != NULL)
	{
		TupleDesc desc = describe(FIELD_COUNT);

		read_field(&progress, 0, tuple, desc, 1);
		if (progress.format != BOOKKEEPING_FORMAT)
			extension_unknown_format(
				psprintf("table \"%s\"", RelationGetRelationName(table)),
				progress.format);

		/* Opening it again checks the form of the rest. */
		table_close(bookkeeping_open(books, PROGRESS_TABLE, desc, NoLock), NoLock);
		for (int i = 1; i < FIELD_COUNT; i++)
			read_field(&progress, i, tuple, desc, i + 1);
		progress.place = tuple->t_self;
	}

	/* The lock keeps VACUUM FULL from moving the row before it is written. */
	table_close(table, NoLock);

	if (progress_awaits_restore(&progress))
		progress.drained = NULL;
	return progress;
}

Progress
progress_read_latest(const Bookkeeping *books)
{
	Snapshot snapshot = snapshot_take();
	Progress progress = progress_read(books, snapshot);

	/* Unlike an MVCC snapshot, this one can miss both versions as an update commits. */
	if (snapshot == SnapshotSelf && !ItemPointerIsValid(&progress.place))
		progress = progress_read(books, snapshot);
	snapshot_release(snapshot);
	return progress;
}

/* The progress of another stream than the one in hand. */
Progress
progress_of(Oid stream, Snapshot snapshot)
{
	Bookkeeping books = bookkeeping_find(stream);

	return progress_read(&books, snapshot);
}

/*
 * Is the row missing, or written on another server?  That holds from a restore until the
 * next step.
 */
bool
progress_awaits_restore(const Progress *progress)
{
	return progress->written_on != progress_server(progress->stream);
}

void
progress_write(const Bookkeeping *books, Progress *progress)
{
	TupleDesc desc = describe(FIELD_COUNT);
	Relation table = bookkeeping_open(books, PROGRESS_TABLE, desc, RowExclusiveLock);
	Datum values[FIELD_COUNT];
	bool nulls[FIELD_COUNT];
	HeapTuple tuple;

	for (int i = 0; i < FIELD_COUNT; i++)
		values[i] = write_field((char *) progress + fields[i].offset,
								TupleDescAttr(desc, i), &nulls[i]);
	tuple = heap_form_tuple(desc, values, nulls);

	if (ItemPointerIsValid(&progress->place))
		CatalogTupleUpdate(table, &progress->place, tuple);
	else
		CatalogTupleInsert(table, tuple);
	progress->place = tuple->t_self;
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/* Like progress_write(), for a caller that has not looked up the bookkeeping. */
void
progress_save(Progress *progress)
{
	Bookkeeping books = bookkeeping_find(progress->stream);

	progress_write(&books, progress);
}
