/*
 * attach.c
 *	  Noticing that a partition has been attached to a source, or has left it.
 *
 * The rows of a table that a stream has never seen are queued, like those of a COPY.  So
 * they count even in windows that could not be recomputed.  For a table that comes back,
 * or that would take long to read under ATTACH's locks, a note has the step recompute its
 * range.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "stream/api/ddl.h"
#include "stream/base/guard.h"
#include "stream/base/snapshots.h"
#include "stream/base/wake.h"
#include "stream/capture/capture.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/triggers.h"
#include "stream/state/census.h"
#include "stream/state/partition.h"

PG_FUNCTION_INFO_V1(windowing_note_partitions);

/* Queueing this much takes a second or two. */
#define MAX_QUEUED_PAGES (128 * 1024 * 1024 / BLCKSZ)

/* Asking a stream whether it has ever counted a table's rows. */
typedef struct Inquiry
{
	Oid stream;
	Oid table;
	bool is_new; /* false if that cannot be told at once */
} Inquiry;

static void
inquire(void *arg)
{
	Inquiry *inquiry = arg;
	Bookkeeping books = bookkeeping_find(inquiry->stream);
	Snapshot snapshot;
	Progress progress;
	bool seen;
	ListCell *cell;

	if (!bookkeeping_try_lock(&books, PROGRESS_TABLE) ||
		!bookkeeping_try_lock(&books, QUEUE_TABLE))
		return;
	snapshot = snapshot_take();
	progress = progress_read(&books, snapshot);
	seen = census_includes(&progress, inquiry->table) ||
		   queue_has_spare(inquiry->stream, snapshot);
	foreach (cell, queue_read_notes(&books, snapshot))
		seen |= ((Note *) lfirst(cell))->table == inquiry->table &&
				((Note *) lfirst(cell))->tag == NOTE_LEAVE;
	snapshot_release(snapshot);
	inquiry->is_new = !seen;
}

static void
attach(Relation table, Oid stream, bool is_small)
{
	const Trigger *trigger = triggers_find_for_rows(table, stream);
	Inquiry inquiry = {stream, RelationGetRelid(table)};

	/* A stream on processing time takes new inserts only. */
	if (trigger == NULL || !TRIGGER_FOR_DELETE(trigger->tgtype))
		return;
	(void) guard_call(inquire, &inquiry, BLAME_SERVER);
	queue_note(stream, NOTE_NEW_FILE, partition_file(inquiry.table));
	if (inquiry.is_new && is_small)
		capture_attached(table, stream);
	else
		queue_note(stream, NOTE_ATTACH, inquiry.table);
}

/* The tables with rows of their own that a partition consists of. */
static List *
tables_of(const PartitionCmd *command)
{
	Oid partition = RangeVarGetRelid(command->name, NoLock, true);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell,
			 OidIsValid(partition) ? find_all_inheritors(partition, NoLock, NULL) : NIL)
	{
		if (get_rel_relkind(lfirst_oid(cell)) != RELKIND_PARTITIONED_TABLE)
			tables = lappend_oid(tables, lfirst_oid(cell));
	}
	return tables;
}

static void
tell_streams(List *streams, List *tables, bool attaching)
{
	uint64 pages = 0;
	ListCell *cell;
	ListCell *stream;

	foreach (cell, tables)
	{
		Relation table = attaching ? table_open(lfirst_oid(cell), AccessShareLock) : NULL;
		bool is_local = attaching && table->rd_rel->relkind == RELKIND_RELATION;
		BlockNumber own_pages = is_local ? RelationGetNumberOfBlocks(table) : 0;

		pages += (uint64) own_pages * list_length(streams);
		foreach (stream, streams)
		{
			if (attaching)
				attach(table, lfirst_oid(stream),
					   is_local && (own_pages == 0 || pages <= MAX_QUEUED_PAGES));
			else
				queue_note(lfirst_oid(stream), NOTE_LEAVE, lfirst_oid(cell));
		}
		if (attaching)
			table_close(table, NoLock);
	}
	wake_at_commit();
}

/* A ddl_command_end event trigger, for ALTER TABLE. */
Datum
windowing_note_partitions(PG_FUNCTION_ARGS)
{
	AlterTableStmt *statement;
	AlterTableCmd *change;
	Oid parent;
	List *streams;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	note_rewritten_partitions();
	statement = (AlterTableStmt *) ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(statement, AlterTableStmt))
		PG_RETURN_VOID();

	/* Each of these has a statement to itself. */
	change = linitial_node(AlterTableCmd, statement->cmds);
	if (change->subtype != AT_AttachPartition && change->subtype != AT_DetachPartition &&
		change->subtype != AT_DetachPartitionFinalize)
		PG_RETURN_VOID();

	parent = RangeVarGetRelid(statement->relation, AccessShareLock, true);
	streams = OidIsValid(parent) ? triggers_streams_over(parent) : NIL;

	/* A shard that is being moved here gets its partitions last, and their rows count. */
	if (streams == NIL || citus_is_elsewhere(parent))
		PG_RETURN_VOID();

	/* DETACH CONCURRENTLY ends in a transaction that has no snapshot. */
	PushActiveSnapshot(GetTransactionSnapshot());
	tell_streams(streams, tables_of(castNode(PartitionCmd, change->def)),
				 change->subtype == AT_AttachPartition);
	PopActiveSnapshot();
	PG_RETURN_VOID();
}

/*
 * For an sql_drop event trigger that is connected to SPI.  A partition takes with it a
 * copy of each of the source's triggers, which has the name of the original.  A self-join
 * of the dropped objects would take quadratic time.
 */
void
note_dropped_partitions(void)
{
	static const char query[] =
		"SELECT address_names[3], table_oid FROM ("
		"SELECT *, max(objid) FILTER (WHERE object_type <> 'trigger') OVER (PARTITION BY address_names[1:2]) AS table_oid "
		"FROM pg_event_trigger_dropped_objects() WHERE object_type IN ('table', 'foreign table', 'trigger')) dropped "
		"WHERE object_type = 'trigger' AND table_oid IS NOT NULL";
	List *originals;
	ListCell *cell;

	if (SPI_execute(query, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the dropped triggers");
	originals = SPI_processed > 0 ? triggers_on_partitioned_tables() : NIL;
	for (uint64 i = 0; originals != NIL && i < SPI_tuptable->numvals; i++)
	{
		HeapTuple row = SPI_tuptable->vals[i];
		char *name = SPI_getvalue(row, SPI_tuptable->tupdesc, 1);
		Datum table = SPI_getbinval(row, SPI_tuptable->tupdesc, 2, &(bool){false});

		foreach (cell, originals)
		{
			const NamedTrigger *original = lfirst(cell);

			if (strcmp(NameStr(original->name), name) != 0)
				continue;
			queue_note(original->stream, NOTE_LEAVE, DatumGetObjectId(table));
			wake_at_commit();
		}
	}
}
