/*
 * reset.c
 *	  windowing.reset(), and TRUNCATE of a stream's table.
 *
 * Every step holds a lock on the stream's table, so whoever truncates that has the stream
 * to itself, and need not wait for the stream's own lock.
 *
 * The stream is left as one that has lost its bookkeeping; see step/recover.c.  So if its
 * table is still empty at the next step, it loads again.  But if someone has truncated
 * the table in order to restore its rows, those stay.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/catalog.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "fmgr.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/api/admit.h"
#include "stream/api/arguments.h"
#include "stream/api/define.h"
#include "stream/base/extension.h"
#include "stream/base/relations.h"
#include "stream/base/snapshots.h"
#include "stream/base/wake.h"
#include "stream/capture/buffer.h"
#include "stream/capture/queue.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/locks.h"
#include "stream/catalog/shared.h"
#include "stream/catalog/ties.h"
#include "stream/step/prepare.h"
#include "stream/step/step.h"

PG_FUNCTION_INFO_V1(windowing_reset);
PG_FUNCTION_INFO_V1(windowing_reset_truncated);

/*
 * Truncate some tables.  An empty one is passed over, since the caller's own TRUNCATE may
 * have it open.
 */
static void
truncate_tables(List *relids)
{
	List *tables = NIL;
	List *oids = NIL;
	List *logged = NIL;
	ListCell *cell;

	foreach (cell, relids)
	{
		Relation table = table_open(lfirst_oid(cell), AccessExclusiveLock);

		if (table->rd_rel->relkind != RELKIND_RELATION ||
			RelationGetNumberOfBlocks(table) == 0)
		{
			table_close(table, NoLock);
			continue;
		}
		CheckTableNotInUse(table, "TRUNCATE");
		tables = lappend(tables, table);
		oids = lappend_oid(oids, lfirst_oid(cell));
		if (RelationIsLogicallyLogged(table))
			logged = lappend_oid(logged, lfirst_oid(cell));
	}
	if (tables != NIL)
		ExecuteTruncateGuts(tables, oids, logged, DROP_RESTRICT, false, false);
	foreach (cell, tables)
		table_close(lfirst(cell), NoLock);
}

/*
 * The numbers of late records and emissions go on, for the sake of those who read by
 * them.
 */
static void
reset_progress(const Definition *definition, const Bookkeeping *books)
{
	Progress old = progress_read_latest(books);
	Progress progress = progress_blank(definition->stream);
	Snapshot snapshot = snapshot_take();

	if (OidIsValid(books->tables[QUEUE_TABLE]))
		queue_discard(books, &progress, snapshot);
	snapshot_release(snapshot);
	shared_delete(SHARED_QUEUE, definition->stream);

	/* If the row has been truncated too, a restore may be about to bring it. */
	if (!ItemPointerIsValid(&old.place))
		return;
	progress.place = old.place;
	progress.drained = NULL;
	progress.written_on = old.written_on;
	progress.paused = old.paused;
	progress.last_late_id = old.last_late_id;
	progress.last_emission_id = old.last_emission_id;
	progress.feed_mode = definition->options.changes;
	progress_write(books, &progress);
}

/* Empty all that a stream has besides its table. */
static void
reset_rest(Oid relid)
{
	List *family = lappend_oid(stream_inner_streams(definition_read(relid)), relid);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, lcons_oid(relid, list_delete_last(list_copy(family))))
	{
		const Definition *definition = definition_read(lfirst_oid(cell));
		Bookkeeping books = bookkeeping_find(definition->stream);

		ties_follow_owner(definition, &books);
		tables = list_concat(
			tables, list_difference_oid(ties_companions(definition, &books),
										list_make2_oid(books.tables[PROGRESS_TABLE],
													   books.tables[QUEUE_TABLE])));
	}
	truncate_tables(tables);

	buffer_flush_all();
	foreach (cell, family)
	{
		Bookkeeping books = bookkeeping_find(lfirst_oid(cell));

		reset_progress(definition_read(books.stream), &books);
	}
	wake_at_commit();
}

/* A statement trigger after TRUNCATE, on the stream's table. */
Datum
windowing_reset_truncated(PG_FUNCTION_ARGS)
{
	const TriggerData *data = (TriggerData *) fcinfo->context;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(data->tg_event) ||
		!TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		ereport(
			ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			errmsg(
				"windowing.reset_truncated() is only for the trigger that a stream makes"),
			errhint("Use windowing.reset()."));
	if (OidIsValid(stream_rule(RelationGetRelid(data->tg_relation))) &&
		!stream_is_inner(RelationGetRelid(data->tg_relation)))
		reset_rest(RelationGetRelid(data->tg_relation));
	return PointerGetDatum(NULL);
}

static bool
sources_are_empty(Oid relid)
{
	bool empty = true;
	ListCell *cell;

	foreach (cell, flow_sources(relid))
		empty &= define_is_empty(lfirst_oid(cell));
	return empty;
}

Datum
windowing_reset(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	List *below;

	if (leave_to_shards(fcinfo, "windowing.reset()"))
		PG_RETURN_VOID();
	locks_take_together(relid, flow_sources(relid), AccessShareLock);
	take_stream(relid, "windowing.reset()");
	prepare_only(relid);

	/* TRUNCATE resets the rest by a trigger, but someone may have disabled that. */
	run_statement(psprintf("TRUNCATE %s", relation_qualified_name(relid)));
	reset_rest(relid);

	/* As for a new stream, conditions and the feed then see every row that comes. */
	if (!IsolationUsesXactSnapshot() && sources_are_empty(relid))
		step_run(relid, &ordinary_request);
	below = flow_downstream(relid);
	if (below != NIL)
		ereport(
			NOTICE,
			errmsg(
				"stream %s keeps its clock, and the windows that this one does not make again",
				relation_qualified_name(linitial_oid(below))),
			errhint("To have it start afresh too, reset it as well."));
	PG_RETURN_VOID();
}
