/*
 * rewrite.c
 *	  Noticing DDL that changes a source's rows without firing any trigger.
 *
 * ALTER COLUMN SET EXPRESSION, new in 17, computes a generated column afresh.  It can do
 * so for a whole source, or for one partition.
 */
#include "postgres.h"

#include "commands/event_trigger.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "stream/base/wake.h"
#include "stream/capture/layout.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/triggers.h"

PG_FUNCTION_INFO_V1(windowing_note_rewrite);

/* Does a stream read a column of that name from any source? */
static bool
reads_column(Oid stream, const char *name)
{
	ListCell *cell;

	foreach (cell, triggers_sources(stream))
	{
		Layout *layout = layout_create(definition_rule(stream), lfirst_oid(cell));

		for (int i = 0; i < layout->nread; i++)
		{
			if (layout->columns[i].attnum == get_attnum(layout->source, name))
				return true;
		}
	}
	return false;
}

/* A table_rewrite event trigger, which fires once for each table with rows of its own. */
Datum
windowing_note_rewrite(PG_FUNCTION_ARGS)
{
	LOCAL_FCINFO(no_arguments, 0);
	Node *statement;
	List *streams;
	ListCell *command;
	ListCell *stream;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	if (!IsA(statement, AlterTableStmt))
		PG_RETURN_VOID();
	InitFunctionCallInfoData(*no_arguments, NULL, 0, InvalidOid, NULL, NULL);
	streams = triggers_streams_over(
		DatumGetObjectId(pg_event_trigger_table_rewrite_oid(no_arguments)));

	foreach (command, ((AlterTableStmt *) statement)->cmds)
	{
		AlterTableCmd *change = lfirst_node(AlterTableCmd, command);

		foreach (stream, streams)
		{
			if (!sets_expression(change) ||
				!reads_column(lfirst_oid(stream), change->name))
				continue;
			queue_note_unknown_change(lfirst_oid(stream));
			wake_at_commit();
		}
	}
	PG_RETURN_VOID();
}
