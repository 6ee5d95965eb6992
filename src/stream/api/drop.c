/*
 * drop.c
 *	  Dropping a stream, by whatever command, and leaving nothing behind.
 *
 * Dependencies take care of the objects (see ties.c).  An event trigger removes
 * any rows that the stream has in the shared tables.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class_d.h"
#include "catalog/pg_extension.h"
#include "catalog/pg_rewrite.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "stream/api/arguments.h"
#include "stream/api/ddl.h"
#include "stream/base/relations.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/locks.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/shared.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"

PG_FUNCTION_INFO_V1(windowing_drop_stream);
PG_FUNCTION_INFO_V1(windowing_forget_dropped);

static void
forget(Oid stream)
{
	for (SharedTable which = 0; which < SHARED_TABLES; which++)
		shared_delete(which, stream);
}

/*
 * Whoever caused this need not own the stream, so it cannot be a DROP TABLE.  No event
 * trigger sees what it cascades to in turn, so we look for ourselves.
 */
static void
drop_in_cascade(Oid stream)
{
	List *before = definition_list();
	ListCell *cell;

	/* Citus would not hear of it.  This also stops undistribute_table() of the source. */
	if (citus_has_table(stream))
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("this would drop distributed stream \"%s\"", get_rel_name(stream)),
				errhint("Drop the stream first, with keep_table if you want its rows."));
	ereport(NOTICE, errmsg("drop cascades to stream %s", get_rel_name(stream)));
	performDeletion(&(ObjectAddress){RelationRelationId, stream, 0}, DROP_CASCADE, 0);
	forget(stream);
	foreach (cell, list_difference_oid(before, definition_list()))
	{
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			drop_in_cascade(lfirst_oid(cell));
	}
}

static void
release_table(Oid stream)
{
	(void) deleteDependencyRecordsForSpecific(RelationRelationId, stream,
											  DEPENDENCY_NORMAL, ExtensionRelationId,
											  get_extension_oid("windowing", false));
	forget(stream);
	CommandCounterIncrement();
}

/* Make a stream a plain table, and leave its other tables and triggers to the caller. */
void
drop_definition(Oid stream)
{
	performDeletion(&(ObjectAddress){RewriteRelationId, stream_rule(stream), 0},
					DROP_RESTRICT, 0);
	release_table(stream);
}

/*
 * All that goes is dropped at once, as it would be with the table, since the parts need
 * each other.
 */
static void
drop_all_but_table(Oid stream)
{
	const Definition *definition = definition_read(stream);
	Bookkeeping books = bookkeeping_find(stream);
	Oid reset = get_trigger_oid(stream, RESET_TRIGGER_NAME, true);
	ObjectAddresses *objects = new_object_addresses();
	ListCell *cell;

	ties_follow_owner(definition, &books);
	add_exact_object_address(&(ObjectAddress){RewriteRelationId, definition->rule, 0},
							 objects);
	if (OidIsValid(reset))
		add_exact_object_address(&(ObjectAddress){TriggerRelationId, reset, 0}, objects);
	foreach (cell, triggers_read(stream))
	{
		if (!OidIsValid(trigger_form(lfirst(cell))->tgparentid))
			add_exact_object_address(
				&(ObjectAddress){TriggerRelationId, trigger_form(lfirst(cell))->oid, 0},
				objects);
	}
	foreach (cell, ties_companions(definition, &books))
		add_exact_object_address(
			&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0}, objects);
	performMultipleDeletions(objects, DROP_RESTRICT, 0);
	release_table(stream);
}

/* The stream is given as a regclass, or as text so that it need not exist. */
Datum
windowing_drop_stream(PG_FUNCTION_ARGS)
{
	NullableDatum stream = argument_named(fcinfo, "stream");
	bool if_exists = argument_is_true(fcinfo, "if_exists");
	Oid relid = InvalidOid;
	Oid *types;
	int ntypes;
	ListCell *cell;

	PreventCommandIfReadOnly("windowing.drop_stream()");
	get_func_signature(fcinfo->flinfo->fn_oid, &types, &ntypes);
	if (!stream.isnull)
		relid = types[0] == TEXTOID
					? RangeVarGetRelid(parse_name(DatumGetTextPP(stream.value)), NoLock,
									   if_exists)
					: DatumGetObjectId(stream.value);
	if (if_exists && get_rel_name(relid) == NULL)
	{
		ereport(NOTICE, errmsg("stream does not exist, skipping"));
		PG_RETURN_VOID();
	}
	stream_check_owner(relid);

	locks_take_together(relid, flow_all_captured(relid), AccessExclusiveLock);

	/* It may have been restored, and not have taken a step since. */
	foreach (cell,
			 lappend_oid(definition_tables(definition_read(relid), PART_INNER), relid))
	{
		Bookkeeping books = bookkeeping_find(lfirst_oid(cell));

		if (OidIsValid(stream_rule(books.stream)))
			ties_record_owned(definition_read(books.stream), &books);
	}
	if (!argument_is_true(fcinfo, "keep_table"))
		run_statement(psprintf("DROP TABLE %s", relation_qualified_name(relid)));
	else if (citus_has_shards(relid))
		citus_keep_only_table(relid);
	else
		drop_all_but_table(relid);
	PG_RETURN_VOID();
}

/*
 * A stream whose rule went in a cascade is dropped, as a view would be.  One whose
 * rule was dropped by name becomes a plain table; pg_restore --clean does that.  An inner
 * stream goes with its outer one.
 */
Datum
windowing_forget_dropped(PG_FUNCTION_ARGS)
{
	static const char query[] =
		"SELECT t.objid, r.address_names[1], r.address_names[2], r.original OR r.address_names[3] = '" INNER_RULE_NAME
		"' "
		"FROM pg_event_trigger_dropped_objects() r LEFT JOIN pg_event_trigger_dropped_objects() t "
		"ON t.object_type = 'table' AND t.address_names = r.address_names[1:2] "
		"WHERE r.object_type = 'rule' AND r.address_names[3] IN ('" STREAM_RULE_NAME
		"', '" INNER_RULE_NAME "')";
	SPITupleTable *dropped;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");

	SPI_connect();
	if (SPI_execute(query, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not list the dropped objects");
	dropped = SPI_tuptable;
	for (uint64 i = 0; i < dropped->numvals; i++)
	{
		Datum values[4];
		bool nulls[4];
		Oid relid;

		heap_deform_tuple(dropped->vals[i], dropped->tupdesc, values, nulls);
		relid = nulls[0] ? get_relname_relid(
							   TextDatumGetCString(values[2]),
							   get_namespace_oid(TextDatumGetCString(values[1]), true))
						 : DatumGetObjectId(values[0]);
		if (nulls[0] && OidIsValid(relid) && !DatumGetBool(values[3]))
			drop_in_cascade(relid);
		else
			forget(relid);
	}
	note_dropped_partitions();
	SPI_finish();
	PG_RETURN_VOID();
}
