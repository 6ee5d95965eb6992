/*
 * partition_list.c
 *	  The type windowing.partition_list: a source's tables, as the last step found them.
 *
 * It is the stream's OID and then the fields of each Partition, in network byte order.
 * Its text is that of a bytea.  No OID outlives a dump, so after a restore nothing could
 * tell that a table had been emptied and filled again, or that its rows had been left
 * out.  So the output function looks at each table as the dump sees it.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xlog.h"
#include "catalog/pg_class.h"
#include "libpq/pqformat.h"
#include "storage/lmgr.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/progress.h"
#include "stream/state/partition.h"
#include "stream/state/partition_list.h"

PG_FUNCTION_INFO_V1(windowing_partition_list_in);
PG_FUNCTION_INFO_V1(windowing_partition_list_out);

static List *
unpack(struct varlena *stored, Oid *stream)
{
	bytea *bytes = pg_detoast_datum(stored);
	StringInfoData in = {.data = VARDATA(bytes),
						 .len = (int) (VARSIZE(bytes) - VARHDRSZ)};
	List *list = NIL;

	*stream = pq_getmsgint(&in, sizeof(Oid));
	while (in.cursor < in.len)
	{
		Partition *partition = palloc(sizeof(Partition));

		partition->table = pq_getmsgint(&in, sizeof(Oid));
		partition->file = pq_getmsgint(&in, sizeof(Oid));
		partition->away_since = pq_getmsgint(&in, sizeof(TransactionId));
		partition->times.start = pq_getmsgint64(&in);
		partition->times.end = pq_getmsgint64(&in);
		partition->is_empty = pq_getmsgbyte(&in) != 0;
		list = lappend(list, partition);
	}
	return list;
}

/* "stored" may be NULL. */
List *
partition_list_read(struct varlena *stored)
{
	return stored ? unpack(stored, &(Oid){0}) : NIL;
}

bytea *
partition_list_write(Oid stream, List *list)
{
	StringInfoData out;
	ListCell *cell;

	pq_begintypsend(&out);
	pq_sendint32(&out, stream);
	foreach (cell, list)
	{
		const Partition *partition = lfirst(cell);

		pq_sendint32(&out, partition->table);
		pq_sendint32(&out, partition->file);
		pq_sendint32(&out, partition->away_since);
		pq_sendint64(&out, partition->times.start);
		pq_sendint64(&out, partition->times.end);
		pq_sendbyte(&out, partition->is_empty);
	}
	return pq_endtypsend(&out);
}

Datum
windowing_partition_list_in(PG_FUNCTION_ARGS)
{
	List *list = partition_list_read(
		DatumGetByteaP(DirectFunctionCall1(byteain, PG_GETARG_DATUM(0))));
	ListCell *cell;

	foreach (cell, list)
		((Partition *) lfirst(cell))->table = InvalidOid;
	PG_RETURN_BYTEA_P(partition_list_write(InvalidOid, list));
}

/* A new file with old rows in it is the work of VACUUM FULL, and not of TRUNCATE. */
static bool
has_lost_rows(const Partition *partition, const Progress *progress, List *sources)
{
	Oid table = partition->table;

	if (get_rel_name(table) == NULL ||
		(RecoveryInProgress() && get_rel_persistence(table) == RELPERSISTENCE_UNLOGGED) ||
		partition_was_emptied_by_crash(table, progress))
		return true;
	return !list_member_oid(sources, table) &&
		   (!get_rel_relispartition(table) ||
			(partition_file(table) != partition->file &&
			 !partition_has_row_from_before(table, partition_oldest_unseen(progress))));
}

/*
 * A parallel dump would deadlock if this waited for a lock.  A table that we cannot look
 * at is taken to have rows, and to have lost its old ones if it has a new file.
 */
static void
bring_up_to_date(List *list, Oid stream)
{
	Bookkeeping books = bookkeeping_find(stream);
	Progress progress = progress_read(&books, GetActiveSnapshot());
	List *sources = flow_captured(stream);
	ListCell *cell;

	foreach (cell, list)
	{
		Partition *partition = lfirst(cell);
		bool locked;

		if (TransactionIdIsValid(partition->away_since))
			continue;
		locked = ConditionalLockRelationOid(partition->table, AccessShareLock);
		if (locked ? has_lost_rows(partition, &progress, sources)
				   : partition_file(partition->table) != partition->file)
			partition->away_since = FrozenTransactionId;
		else if (locked)
			partition->is_empty =
				partition_is_empty(partition->table, GetActiveSnapshot());
		if (locked)
			UnlockRelationOid(partition->table, AccessShareLock);
	}
}

Datum
windowing_partition_list_out(PG_FUNCTION_ARGS)
{
	Oid stream;
	List *list = unpack(PG_GETARG_RAW_VARLENA_P(0), &stream);

	if (ActiveSnapshotSet() && !HistoricSnapshotActive() &&
		OidIsValid(stream_rule(stream)))
		bring_up_to_date(list, stream);
	return DirectFunctionCall1(byteaout,
							   PointerGetDatum(partition_list_write(InvalidOid, list)));
}
