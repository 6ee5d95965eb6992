/*
 * rewrite.c
 *	  Noticing DDL that rewrites a source, or a stream's own table.
 *
 * ALTER COLUMN SET EXPRESSION, new in 17, changes rows without firing any trigger.  It
 * can do so for a whole source, or for one partition.  Any other rewrite leaves them as
 * they were, and must not be taken for a TRUNCATE.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "commands/event_trigger.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/api/ddl.h"
#include "stream/base/depends.h"
#include "stream/base/wake.h"
#include "stream/capture/layout.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/triggers.h"
#include "stream/state/partition.h"

PG_FUNCTION_INFO_V1(windowing_note_rewrite);

/*
 * Each partition that ALTER TABLE is rewriting, followed by its old file.  The list is
 * void once its subtransaction has ended.
 */
static List *rewritten;
static TransactionId rewriter;

static void
begin_rewrite(Oid partition)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);

	if (rewriter != GetCurrentTransactionId())
		rewritten = NIL;
	rewriter = GetCurrentTransactionId();
	rewritten = lappend_oid(lappend_oid(rewritten, partition), partition_file(partition));
	MemoryContextSwitchTo(caller);
}

/* Call at the end of ALTER TABLE, when the new files are known. */
void
note_rewritten_partitions(void)
{
	List *done = rewriter == GetCurrentTransactionIdIfAny() ? rewritten : NIL;
	ListCell *stream;

	rewritten = NIL;
	for (int i = 0; i < list_length(done); i += 2)
	{
		foreach (stream, triggers_streams_over(list_nth_oid(done, i)))
		{
			queue_note(lfirst_oid(stream), NOTE_OLD_FILE, list_nth_oid(done, i + 1));
			queue_note(lfirst_oid(stream), NOTE_NEW_FILE,
					   partition_file(list_nth_oid(done, i)));
		}
	}
}

/* Does a stream read a column of that name from any source? */
static bool
reads_column(Oid stream, const char *name)
{
	ListCell *cell;

	foreach (cell, flow_captured(stream))
	{
		Layout *layout = layout_create(stream_rule(stream), lfirst_oid(cell));

		for (int i = 0; i < layout->nread; i++)
		{
			if (layout->columns[i].attnum == get_attnum(layout->source, name))
				return true;
		}
	}
	return false;
}

/* A crash would empty the table, while the stream's bookkeeping said that it was full. */
static void
check_may_be_unlogged(Oid table)
{
	Oid stream = table;
	ListCell *cell;

	foreach (cell, dependencies_of(RelationRelationId, table))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == RelationRelationId &&
			dependency->deptype == DEPENDENCY_AUTO)
			stream = dependency->refobjid;
	}
	if (OidIsValid(stream_rule(stream)))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("table \"%s\" of a stream cannot be unlogged", get_rel_name(table)),
			errdetail("A crash would empty it, and final windows are not made again."),
			errhint(
				"The source can be unlogged. To write less, set min_interval or emit."));
}

/* A table_rewrite event trigger, which fires once for each table with rows of its own. */
Datum
windowing_note_rewrite(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(no_arguments, 0);
	Node *statement;
	Oid table;
	List *streams;
	ListCell *command;
	ListCell *stream;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(statement, AlterTableStmt))
		PG_RETURN_VOID();
	InitFunctionCallInfoData(*no_arguments, NULL, 0, InvalidOid, NULL, NULL);
	table = DatumGetObjectId(pg_event_trigger_table_rewrite_oid(no_arguments));
	streams = triggers_streams_over(table);
	if (streams != NIL && get_rel_relispartition(table))
		begin_rewrite(table);

	foreach (command, ((AlterTableStmt *) statement)->cmds)
	{
		AlterTableCmd *change = lfirst_node(AlterTableCmd, command);

		if (change->subtype == AT_SetUnLogged)
			check_may_be_unlogged(table);
		foreach (stream, streams)
		{
			if (!sets_expression(change) ||
				!reads_column(lfirst_oid(stream), change->name))
				continue;
			queue_note(lfirst_oid(stream), NOTE_UNKNOWN, InvalidOid);
			wake_at_commit();
		}
	}
	PG_RETURN_VOID();
}
