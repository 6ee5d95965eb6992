/*
 * ties.c
 *	  Tying together the objects that make up a stream.
 *
 * A dump keeps the objects but not these dependencies, so they are recorded at creation
 * and again at the first step after a restore:
 *
 *	- The capture triggers and the stream's other tables go with its result table.
 *	- The rule needs the triggers, the indexes, the bookkeeping's labels and the rules of
 *	  any inner streams, so that they cannot be dropped alone, and so that a restore makes
 *	  it last.
 *	- The rule needs the views that are named as lookups, which its query may not read.
 *	- The result table needs the extension.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension_d.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_rewrite_d.h"
#include "commands/extension.h"
#include "commands/tablecmds.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "stream/base/depends.h"
#include "stream/base/relations.h"
#include "stream/catalog/columns.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"

/* The stream's tables, other than the result. */
List *
ties_companions(const Definition *definition, const Bookkeeping *books)
{
	List *tables = NIL;

	for (DefinitionPart part = PART_LATE; part <= PART_FEED; part++)
		tables = list_append_unique_oid(tables, definition_table(definition, part));
	for (int i = 0; i < BOOKKEEPING_TABLES; i++)
		tables = list_append_unique_oid(tables, books->tables[i]);
	tables = list_concat_unique_oid(tables, definition_tables(definition, PART_INNER));
	return list_delete_oid(list_delete_oid(tables, InvalidOid), definition->stream);
}

static void
tie_triggers(const Definition *definition, List *sources)
{
	ListCell *cell;

	foreach (cell, triggers_read(definition->stream))
	{
		Form_pg_trigger trigger = trigger_form(lfirst(cell));

		if (!list_member_oid(sources, trigger->tgrelid))
			continue;
		dependency_record(TriggerRelationId, trigger->oid, RelationRelationId,
						  definition->stream, DEPENDENCY_AUTO);
		dependency_record(RewriteRelationId, definition->rule, TriggerRelationId,
						  trigger->oid, DEPENDENCY_NORMAL);
	}
}

static void
tie_companions(const Definition *definition, const Bookkeeping *books)
{
	ListCell *cell;

	foreach (cell, ties_companions(definition, books))
	{
		if (relation_owner(lfirst_oid(cell)) == relation_owner(definition->stream))
			dependency_record(RelationRelationId, lfirst_oid(cell), RelationRelationId,
							  definition->stream, DEPENDENCY_AUTO);
	}
}

static List *
named_views(const Definition *definition)
{
	List *views = NIL;
	ListCell *cell;

	foreach (cell, definition->options.lookups)
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_VIEW)
			views = lappend_oid(views, lfirst_oid(cell));
	}
	return views;
}

/* Record enough for DROP TABLE to take the rest along.  The query need not be sound. */
void
ties_record_owned(const Definition *definition, const Bookkeeping *books)
{
	tie_triggers(definition, flow_captured(definition->stream));
	tie_companions(definition, books);
}

/* Record all the dependencies.  All the objects must be there. */
void
ties_record(const Definition *definition, const StreamQuery *query, Bookkeeping *books)
{
	Oid reset = get_trigger_oid(definition->stream, RESET_TRIGGER_NAME, true);
	ListCell *cell;

	if (OidIsValid(reset))
		dependency_record(RewriteRelationId, definition->rule, TriggerRelationId, reset,
						  DEPENDENCY_NORMAL);
	tie_triggers(definition, sources_oids(query_tables(query)));
	tie_companions(definition, books);
	foreach (cell, stream_inner_streams(definition))
		dependency_record(RewriteRelationId, definition->rule, RewriteRelationId,
						  stream_rule(lfirst_oid(cell)), DEPENDENCY_NORMAL);
	foreach (cell, named_views(definition))
		dependency_record(RewriteRelationId, definition->rule, RelationRelationId,
						  lfirst_oid(cell), DEPENDENCY_NORMAL);

	dependency_record(RelationRelationId, definition->stream, ExtensionRelationId,
					  get_extension_oid("windowing", false), DEPENDENCY_NORMAL);
	for (DefinitionPart part = PART_RESULT; part <= PART_FEED; part++)
	{
		if (definition->parts[part] != NULL)
			dependency_record(RewriteRelationId, definition->rule, RelationRelationId,
							  columns_find_index(definition, query, part),
							  DEPENDENCY_NORMAL);
	}
	for (int i = 0; i < BOOKKEEPING_TABLES; i++)
	{
		if (OidIsValid(books->labels[i]))
			dependency_record(RewriteRelationId, definition->rule, RewriteRelationId,
							  books->labels[i], DEPENDENCY_NORMAL);
	}
	books->tied = true;
}

/*
 * We write the stream's other tables without checking rights, so they must have its
 * owner.  If they are tied to it, they follow it to a new one.
 */
void
ties_follow_owner(const Definition *definition, const Bookkeeping *books)
{
	Oid stream = definition->stream;
	ListCell *cell;

	foreach (cell, ties_companions(definition, books))
	{
		Oid table = lfirst_oid(cell);

		if (relation_owner(table) == relation_owner(stream))
			continue;
		if (!list_member_oid(
				dependents_on_table(stream, RelationRelationId, DEPENDENCY_AUTO), table))
			ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("table \"%s\" and stream \"%s\" have different owners",
						   get_rel_name(table), get_rel_name(stream)),
					errhint("Give them the same one with ALTER TABLE."));
		ATExecChangeOwner(table, relation_owner(stream), true, AccessExclusiveLock);
		CommandCounterIncrement();
	}
}

/* Refuse an object if it is temporary, or needs one that is, however indirectly. */
static void
check_lasting(const ObjectAddress *object, ObjectAddresses *seen)
{
	ListCell *cell;

	if (object_address_present(object, seen))
		return;
	add_exact_object_address(object, seen);
	check_stack_depth();

	foreach (cell, dependencies_of(object->classId, object->objectId))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == NamespaceRelationId &&
			isAnyTempNamespace(dependency->refobjid))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot use a temporary object"),
				errdetail("It would need %s.", getObjectDescription(object, false)),
				errhint(
					"That would be dropped when this session ends. Create it in an ordinary schema."));
		check_lasting(&(ObjectAddress){dependency->refclassid, dependency->refobjid, 0},
					  seen);
	}

	/* What a view reads is recorded for its rule. */
	if (object->classId == RelationRelationId &&
		get_rel_relkind(object->objectId) == RELKIND_VIEW)
	{
		foreach (cell, dependents_on_table(object->objectId, RewriteRelationId,
										   DEPENDENCY_INTERNAL))
			check_lasting(&(ObjectAddress){RewriteRelationId, lfirst_oid(cell), 0}, seen);
	}
}

/* The end of a session drops its objects in cascade, and no event trigger sees that. */
void
ties_check_lasting(const Definition *definition)
{
	ObjectAddresses *seen = new_object_addresses();
	ListCell *cell;

	check_lasting(&(ObjectAddress){RewriteRelationId, definition->rule, 0}, seen);
	foreach (cell, named_views(definition))
		check_lasting(&(ObjectAddress){RelationRelationId, lfirst_oid(cell), 0}, seen);
}
