/*
 * drop.c
 *	  Dropping a stream, by whatever command, and leaving nothing behind.
 *
 * Dependencies take care of the objects (see parts.c).  An event trigger removes
 * the stream's rows from the extension's tables.
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_class_d.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/catalog.h"
#include "stream/parse.h"
#include "stream/stream.h"

PG_FUNCTION_INFO_V1(windowing_drop_stream);
PG_FUNCTION_INFO_V1(windowing_forget_dropped);

static void
forget(Oid stream)
{
	catalog_delete_stream("progress", "progress_pkey", stream);
	catalog_delete_stream("queue", "queue_pkey", stream);
	catalog_delete_stream("state", "state_by_due", stream);
}

static void
drop_table(Oid relid, DropBehavior behavior)
{
	performDeletion(&(ObjectAddress){RelationRelationId, relid, 0}, behavior, 0);
	forget(relid);
}

/* No event trigger sees what our own drop cascades to, so we look for ourselves. */
static void
drop_in_cascade(Oid stream)
{
	List *before = definition_list();
	ListCell *cell;

	ereport(NOTICE, errmsg("drop cascades to stream %s", get_rel_name(stream)));
	drop_table(stream, DROP_CASCADE);
	foreach (cell, list_difference_oid(before, definition_list()))
	{
		if (get_rel_name(lfirst_oid(cell)) != NULL)
			drop_in_cascade(lfirst_oid(cell));
	}
}

/* The stream is given as a regclass, or as text so that it need not exist. */
Datum
windowing_drop_stream(PG_FUNCTION_ARGS)
{
	bool if_exists = !PG_ARGISNULL(1) && PG_GETARG_BOOL(1);
	Oid relid = InvalidOid;
	Oid source;
	Oid *types;
	int ntypes;
	Definition *definition;

	PreventCommandIfReadOnly("windowing.drop_stream()");
	get_func_signature(fcinfo->flinfo->fn_oid, &types, &ntypes);
	if (!PG_ARGISNULL(0))
		relid = types[0] == TEXTOID ? RangeVarGetRelid(parse_name(PG_GETARG_TEXT_PP(0)),
													   NoLock, if_exists)
									: PG_GETARG_OID(0);
	if (if_exists && get_rel_name(relid) == NULL)
	{
		ereport(NOTICE, errmsg("stream does not exist, skipping"));
		PG_RETURN_VOID();
	}
	stream_check_owner(relid);

	source = parts_lock_source(relid, AccessExclusiveLock);
	LockRelationOid(relid, AccessExclusiveLock);
	definition = definition_read(relid);

	/* It may have been restored, and not have taken a step since. */
	parts_bind(definition, source);
	drop_table(relid, DROP_RESTRICT);
	PG_RETURN_VOID();
}

/*
 * A stream whose rule went in a cascade is dropped, as a view would be.  One whose
 * rule was dropped by name becomes a plain table; pg_restore --clean does that.
 */
Datum
windowing_forget_dropped(PG_FUNCTION_ARGS)
{
	static const char query[] =
		"SELECT t.objid, r.address_names[1], r.address_names[2], r.original "
		"FROM pg_event_trigger_dropped_objects() r LEFT JOIN pg_event_trigger_dropped_objects() t "
		"ON t.object_type = 'table' AND t.address_names = r.address_names[1:2] "
		"WHERE r.object_type = 'rule' AND r.address_names[3] = '" STREAM_RULE_NAME "'";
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
	SPI_finish();
	PG_RETURN_VOID();
}
