/*
 * parts.c
 *	  The objects that make up a stream, and whether they are all in order.
 *
 * A dump keeps the objects but not the dependencies that tie them together, so
 * those are recorded at creation and again at the first step after a restore:
 *
 *	- The capture triggers, the late table and the feed go with the table.
 *	- The rule needs the triggers and the indexes, so that they cannot be dropped
 *	  alone, and so that a restore makes the rule last.
 *	- The table needs the extension.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/indexing.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_extension_d.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_rewrite_d.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "stream/capture.h"
#include "stream/catalog.h"
#include "stream/internal.h"

/* The OIDs of the objects of one class that depend on a table. */
static List *
dependents(Oid table, Oid class, DependencyType type)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	List *objects = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	catalog_key(&keys[0], Anum_pg_depend_refclassid, BTEqualStrategyNumber, OIDOID,
				ObjectIdGetDatum(RelationRelationId));
	catalog_key(&keys[1], Anum_pg_depend_refobjid, BTEqualStrategyNumber, OIDOID,
				ObjectIdGetDatum(table));
	scan = systable_beginscan(dependencies, DependReferenceIndexId, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependency->classid == class && dependency->deptype == (char) type &&
			dependency->refobjsubid == 0)
			objects = lappend_oid(objects, dependency->objid);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return objects;
}

/* The rows in pg_trigger of those of some triggers that capture. */
static List *
read_triggers(List *oids)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	Oid function = capture_function();
	List *found = NIL;
	ListCell *cell;

	foreach (cell, oids)
	{
		HeapTuple tuple =
			get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, lfirst_oid(cell));

		if (tuple != NULL && ((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid == function)
			found = lappend(found, tuple);
	}
	table_close(triggers, AccessShareLock);
	return found;
}

/* The rows in pg_trigger of a stream's capture triggers, partitions' copies included. */
List *
parts_triggers(Oid stream)
{
	return read_triggers(dependents(stream, TriggerRelationId, DEPENDENCY_NORMAL));
}

/* Streams over this one have triggers too, which are on its own table. */
static Oid
source_among(Oid stream, DependencyType type)
{
	ListCell *cell;

	foreach (cell, read_triggers(dependents(stream, TriggerRelationId, type)))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (!TRIGGER_FOR_ROW(trigger->tgtype) && trigger->tgrelid != stream)
			return trigger->tgrelid;
	}
	return InvalidOid;
}

/*
 * A stream's source, found without a lock on anything; InvalidOid if it has none.  Once
 * its own triggers are bound to it, any others that name it are not believed.
 */
Oid
parts_source(Oid stream)
{
	Oid source = source_among(stream, DEPENDENCY_AUTO);

	return OidIsValid(source) ? source : source_among(stream, DEPENDENCY_NORMAL);
}

Oid
parts_lock_source(Oid stream, LOCKMODE lock)
{
	Oid source = parts_source(stream);

	if (OidIsValid(source))
		LockRelationOid(source, lock);
	return source;
}

/* Has someone disabled a capture trigger, or enabled it again? */
bool
parts_are_disturbed(Oid stream)
{
	ListCell *cell;

	foreach (cell, parts_triggers(stream))
	{
		if (((Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell)))->tgenabled !=
			TRIGGER_FIRES_ALWAYS)
			return true;
	}
	return false;
}

/* May a role have a stream on a table, and would it see all the changes? */
void
parts_check_source(Oid source, Oid owner)
{
	if (pg_class_aclcheck(source, owner, ACL_SELECT) != ACLCHECK_OK)
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("permission denied for table %s", get_rel_name(source)),
				errhint("Grant SELECT on the whole table to the stream's owner, %s.",
						GetUserNameFromId(owner, false)));
	if (check_enable_rls(source, owner, true) == RLS_ENABLED)
		ereport(
			ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
			errmsg("row-level security on table \"%s\" applies to the stream's owner",
				   get_rel_name(source)),
			errhint(
				"Give the stream to a role that it does not apply to, and put policies on the stream's table."));
	if (get_rel_relkind(source) == RELKIND_RELATION &&
		find_inheritance_children(source, NoLock) != NIL)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("table \"%s\" has inheritance children, whose writes cannot be seen",
				   get_rel_name(source)),
			errhint("Use a plain table or declarative partitioning as the source."));
}

/* Raise an error if the stream cannot or may not run.  Returns the tables captured. */
List *
parts_check(const Definition *definition, Oid source, List *triggers)
{
	List *tables = NIL;
	int row_triggers = 0;
	int truncate_triggers = 0;
	ListCell *cell;

	parts_check_source(source, stream_owner(definition->stream));
	foreach (cell, triggers)
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (trigger->tgrelid != source && !OidIsValid(trigger->tgparentid))
			continue;
		if (trigger->tgenabled == TRIGGER_DISABLED ||
			trigger->tgenabled == TRIGGER_FIRES_ON_REPLICA)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("capture trigger \"%s\" on table \"%s\" is disabled",
					   NameStr(trigger->tgname), get_rel_name(trigger->tgrelid)),
				errhint(
					"Enable it with ALTER TABLE. The open windows are then recomputed; for final ones, call windowing.repair()."));
		if (trigger->tgrelid == source && TRIGGER_FOR_ROW(trigger->tgtype))
			row_triggers++;
		else if (trigger->tgrelid == source)
			truncate_triggers++;
		if (TRIGGER_FOR_ROW(trigger->tgtype))
			tables = lappend_oid(tables, trigger->tgrelid);
	}
	if (row_triggers != 1 || truncate_triggers != 1)
		definition_damaged(
			definition->stream,
			"Its source must have one capture trigger for rows, and one for TRUNCATE.");
	return tables;
}

/*
 * Make the capture triggers fire always, logical replication included.  Returns
 * true if one did not, in which case rows may have been missed: that is how ENABLE
 * TRIGGER leaves one.  ALTER TABLE would need the source's owner, and a lock that
 * blocks writers.
 */
static bool
arm_triggers(List *tuples)
{
	bool armed = false;
	ListCell *cell;

	foreach (cell, tuples)
	{
		HeapTuple tuple = lfirst(cell);
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT(tuple);
		Relation triggers;

		if (trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN)
			continue;
		LockRelationOid(trigger->tgrelid, AccessShareLock);
		triggers = table_open(TriggerRelationId, RowExclusiveLock);
		trigger->tgenabled = TRIGGER_FIRES_ALWAYS;
		CatalogTupleUpdate(triggers, &tuple->t_self, tuple);
		CacheInvalidateRelcacheByRelid(trigger->tgrelid);
		table_close(triggers, NoLock);
		armed = true;
	}
	CommandCounterIncrement();
	return armed;
}

/*
 * We write the late table and the feed without checking rights, so they must have
 * the stream's owner.  If they are tied to it, they follow it to a new one.
 */
static void
follow_owner(Oid stream, Oid table)
{
	if (!OidIsValid(table) || stream_owner(table) == stream_owner(stream))
		return;
	if (!list_member_oid(dependents(stream, RelationRelationId, DEPENDENCY_AUTO), table))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("table \"%s\" and stream \"%s\" have different owners",
					   get_rel_name(table), get_rel_name(stream)),
				errhint("Give them the same one with ALTER TABLE."));
	ATExecChangeOwner(table, stream_owner(stream), true, AccessExclusiveLock);
	CommandCounterIncrement();
}

/* Put right what DDL may have upset.  Returns true if rows may have been missed. */
bool
parts_mend(const Definition *definition, List *triggers)
{
	if (definition_table(definition, PART_RESULT) != definition->stream)
		definition_damaged(definition->stream, "Its rule has been replaced.");
	follow_owner(definition->stream, definition_table(definition, PART_LATE));
	follow_owner(definition->stream, definition_table(definition, PART_FEED));
	return arm_triggers(triggers);
}

static void
depend(Oid class, Oid object, Oid on_class, Oid on_object, DependencyType type)
{
	ObjectAddress depender;
	ObjectAddress referenced;

	ObjectAddressSet(depender, class, object);
	ObjectAddressSet(referenced, on_class, on_object);
	deleteDependencyRecordsForSpecific(class, object, (char) type, on_class, on_object);
	recordDependencyOn(&depender, &referenced, type);
}

/* Make the triggers and the other tables go with the stream's table. */
void
parts_bind(const Definition *definition, Oid source)
{
	Oid stream = definition->stream;
	ListCell *cell;

	foreach (cell, parts_triggers(stream))
	{
		Form_pg_trigger trigger = (Form_pg_trigger) GETSTRUCT((HeapTuple) lfirst(cell));

		if (trigger->tgrelid != source)
			continue;
		depend(TriggerRelationId, trigger->oid, RelationRelationId, stream,
			   DEPENDENCY_AUTO);
		depend(RewriteRelationId, definition->rule, TriggerRelationId, trigger->oid,
			   DEPENDENCY_NORMAL);
	}
	for (DefinitionPart part = PART_LATE; part <= PART_FEED; part++)
	{
		Oid table = definition_table(definition, part);

		if (OidIsValid(table) && table != stream &&
			stream_owner(table) == stream_owner(stream))
			depend(RelationRelationId, table, RelationRelationId, stream,
				   DEPENDENCY_AUTO);
	}
	CommandCounterIncrement();
}

/* Record all the dependencies. */
void
parts_link(const Definition *definition, const StreamQuery *query)
{
	depend(RelationRelationId, definition->stream, ExtensionRelationId,
		   get_extension_oid("windowing", false), DEPENDENCY_NORMAL);
	for (DefinitionPart part = PART_RESULT; part <= PART_FEED; part++)
	{
		if (OidIsValid(definition_table(definition, part)))
			depend(RewriteRelationId, definition->rule, RelationRelationId,
				   target_find_index(definition, query, part), DEPENDENCY_NORMAL);
	}
	parts_bind(definition, query->source);
}

/* The streams whose source is a given table, which the caller has locked. */
List *
parts_downstream(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	List *streams = NIL;

	/* Any catalog lookup may free the relation's own. */
	TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		Oid stream = trigger->tgfoid == capture_function()
						 ? capture_trigger_stream(trigger->tgqual)
						 : InvalidOid;

		if (OidIsValid(definition_rule(stream)))
			streams = list_append_unique_oid(streams, stream);
	}
	table_close(table, NoLock);
	return streams;
}
