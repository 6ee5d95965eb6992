/*
 * progress.c
 *	  How far a stream has got: its row in windowing.progress.
 *
 * A stream without a row, as after a schema-only restore, has yet to be loaded.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_rewrite_d.h"
#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/catalog.h"
#include "stream/progress.h"

/* The struct's fields, in the order of the table's columns, which give their types. */
static const Size fields[] = {
	offsetof(Progress, stream),
	offsetof(Progress, home),
	offsetof(Progress, shape.keys),
	offsetof(Progress, shape.spelling),
	offsetof(Progress, shape.states),
	offsetof(Progress, paused),
	offsetof(Progress, rebuild),
	offsetof(Progress, recount),
	offsetof(Progress, resettle),
	offsetof(Progress, loaded),
	offsetof(Progress, load_from),
	offsetof(Progress, load_done),
	offsetof(Progress, load_changed.start),
	offsetof(Progress, load_changed.end),
	offsetof(Progress, load_fraction),
	offsetof(Progress, clock),
	offsetof(Progress, horizon),
	offsetof(Progress, settled),
	offsetof(Progress, expired),
	offsetof(Progress, closed_until),
	offsetof(Progress, drained),
	offsetof(Progress, rows_in),
	offsetof(Progress, rows_late),
	offsetof(Progress, last_late_id),
	offsetof(Progress, last_emission_id),
	offsetof(Progress, last_row_at),
	offsetof(Progress, last_step_at),
	offsetof(Progress, wake_at),
	offsetof(Progress, not_before),
	offsetof(Progress, failures),
	offsetof(Progress, unfinished),
	offsetof(Progress, last_error),
};

static Relation
progress_open(LOCKMODE lock)
{
	Relation table = table_open(catalog_relation("progress"), lock);

	if (RelationGetNumberOfAttributes(table) != lengthof(fields))
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("extension \"windowing\" does not match its library"),
				errhint("Run ALTER EXTENSION windowing UPDATE."));
	return table;
}

static void
read_field(void *field, Form_pg_attribute column, Datum value)
{
	if (column->atttypid == TEXTOID)
		*(char **) field = TextDatumGetCString(value);
	else if (column->atttypid == BYTEAOID)
		*(bytea **) field = DatumGetByteaPCopy(value);
	else
		store_att_byval(field, value, column->attlen);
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
	if (column->atttypid == BYTEAOID)
		return PointerGetDatum(*(bytea *const *) field);

	/* A time that could not be printed would fail a dump. */
	value = fetch_att(field, true, column->attlen);
	if (column->atttypid == TIMESTAMPTZOID && !IS_VALID_TIMESTAMP((Timestamp) value))
		return Int64GetDatum((Timestamp) value < 0 ? DT_NOBEGIN : DT_NOEND);
	return value;
}

Progress
progress_read(Oid stream, Snapshot snapshot)
{
	Relation table = progress_open(AccessShareLock);
	Progress progress = {
		.stream = stream,
		.home = catalog_home(stream),
		.load_from = DT_NOBEGIN,
		.load_done = DT_NOBEGIN,
		.load_changed = {DT_NOEND, DT_NOBEGIN},
		.clock = DT_NOBEGIN,
		.horizon = DT_NOBEGIN,
		.settled = DT_NOBEGIN,
		.expired = DT_NOBEGIN,
		.closed_until = DT_NOBEGIN,
		.last_row_at = DT_NOBEGIN,
		.last_step_at = DT_NOBEGIN,
		.wake_at = DT_NOBEGIN,
		.not_before = DT_NOBEGIN,
	};
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	catalog_key(&key, 1, BTEqualStrategyNumber, OIDOID, ObjectIdGetDatum(stream));
	scan = systable_beginscan(table, catalog_relation("progress_pkey"), true, snapshot, 1,
							  &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		Datum values[lengthof(fields)];
		bool nulls[lengthof(fields)];

		heap_deform_tuple(tuple, RelationGetDescr(table), values, nulls);
		for (int i = 0; i < (int) lengthof(fields); i++)
		{
			if (!nulls[i])
				read_field((char *) &progress + fields[i],
						   TupleDescAttr(RelationGetDescr(table), i), values[i]);
		}
		progress.place = tuple->t_self;
	}
	systable_endscan(scan);

	/* The lock keeps VACUUM FULL from moving the row before it is written. */
	table_close(table, NoLock);

	if (progress.home != catalog_home(stream))
		progress.drained = NULL;
	return progress;
}

Progress
progress_read_latest(Oid stream)
{
	Snapshot snapshot = catalog_snapshot();
	Progress progress = progress_read(stream, snapshot);

	/* Unlike an MVCC snapshot, this one can miss both versions as an update commits. */
	if (snapshot == SnapshotSelf && !ItemPointerIsValid(&progress.place))
		progress = progress_read(stream, snapshot);
	catalog_release(snapshot);
	return progress;
}

/* Is the row missing, or from elsewhere?  So it is from a restore until the next step. */
bool
progress_awaits_restore(const Progress *progress)
{
	return progress->home != catalog_home(progress->stream) ||
		   !ItemPointerIsValid(&progress->place);
}

void
progress_write(Progress *progress)
{
	Relation table = progress_open(RowExclusiveLock);
	Datum values[lengthof(fields)];
	bool nulls[lengthof(fields)];
	HeapTuple tuple;

	for (int i = 0; i < (int) lengthof(fields); i++)
		values[i] = write_field((char *) progress + fields[i],
								TupleDescAttr(RelationGetDescr(table), i), &nulls[i]);
	tuple = heap_form_tuple(RelationGetDescr(table), values, nulls);

	if (ItemPointerIsValid(&progress->place))
		CatalogTupleUpdate(table, &progress->place, tuple);
	else
		CatalogTupleInsert(table, tuple);
	progress->place = tuple->t_self;
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/*
 * The stream's lock is held until the transaction ends.  It has a tag of its own,
 * so that it conflicts with nothing that readers, writers or autovacuum do.
 */
static bool
acquire(Oid stream, bool dont_wait)
{
	LOCKTAG tag;

	SET_LOCKTAG_OBJECT(tag, MyDatabaseId, RewriteRelationId, stream, 1);
	if (LockAcquire(&tag, ExclusiveLock, false, dont_wait) == LOCKACQUIRE_NOT_AVAIL)
		return false;
	AcceptInvalidationMessages();
	return true;
}

void
progress_lock(Oid stream)
{
	(void) acquire(stream, false);
}

bool
progress_try_lock(Oid stream)
{
	return acquire(stream, true);
}
