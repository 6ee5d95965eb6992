/*
 * rename.c
 *	  Having all that a stream has made follow its name and its schema.
 *
 * Otherwise they would be in the way of a new stream with the old name.  What a user has
 * given a name of another form stays as it is.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_rewrite.h"
#include "commands/defrem.h"
#include "commands/event_trigger.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "fmgr.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/base/depends.h"
#include "stream/base/extension.h"
#include "stream/catalog/tables.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"

PG_FUNCTION_INFO_V1(windowing_follow_rename);

/* If a relation's name is made from the old one of another, make it from the new. */
static void
rename_after(Oid relid, const char *old, Oid other)
{
	char *name = get_rel_name(relid);
	Size length = strlen(old);
	bool is_index = get_rel_relkind(relid) != RELKIND_RELATION;
	char *label;

	if (strncmp(name, old, length) != 0 || name[length] != '_')
		return;
	label = strrchr(name, '_');
	*label++ = '\0';

	/* A label is never cut short, and none of ours is nearly this long. */
	if (strlen(label) > NAMEDATALEN / 2)
		return;
	RenameRelationInternal(relid,
						   ChooseRelationName(get_rel_name(other),
											  name[length] ? name + length + 1 : NULL,
											  label, get_rel_namespace(relid), is_index),
						   true, is_index);
	CommandCounterIncrement();
}

static bool
rule_needs(Oid rule, Oid index)
{
	ListCell *cell;

	foreach (cell, dependencies_of(RewriteRelationId, rule))
	{
		if (((Form_pg_depend) lfirst(cell))->refclassid == RelationRelationId &&
			((Form_pg_depend) lfirst(cell))->refobjid == index)
			return true;
	}
	return false;
}

/*
 * "old" is the table's old name.  Users add indexes of their own to the tables that they
 * read.
 */
static void
rename_indexes(const Definition *definition, Oid relid, const char *old,
			   bool is_for_users)
{
	Relation table = table_open(relid, AccessShareLock);
	List *indexes = RelationGetIndexList(table);
	Oid primary_key = relid == definition->stream ? InvalidOid : table->rd_pkindex;
	ListCell *cell;

	table_close(table, NoLock);
	foreach (cell, indexes)
	{
		if (!is_for_users || lfirst_oid(cell) == primary_key ||
			rule_needs(definition->rule, lfirst_oid(cell)))
			rename_after(lfirst_oid(cell), old, relid);
	}
}

/* From 18, a NOT NULL constraint has a name, which by default starts with its table's. */
static void
rename_constraints(Oid relid, const char *old)
{
	char *new = get_rel_name(relid);
	Relation table;

	if (strcmp(old, new) == 0)
		return;
	table = table_open(relid, AccessShareLock);
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		char *name = pstrdup(NameStr(column->attname));
		HeapTuple tuple = findNotNullConstraintAttnum(relid, column->attnum);
		Form_pg_constraint constraint =
			tuple ? (Form_pg_constraint) GETSTRUCT(tuple) : NULL;

		if (constraint == NULL || strcmp(NameStr(constraint->conname),
										 makeObjectName(old, name, "not_null")) != 0)
			continue;
		RenameConstraintById(
			constraint->oid,
			ChooseConstraintName(new, name, "not_null", constraint->connamespace, NIL));
		CommandCounterIncrement();
	}
	table_close(table, NoLock);
}

static void
move_table(Oid relid, Oid schema)
{
	Relation table = table_open(relid, AccessExclusiveLock);

	if (RelationGetNamespace(table) != schema)
		AlterTableNamespaceInternal(table, RelationGetNamespace(table), schema,
									new_object_addresses());
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/* The suffix of a table that users read, or NULL for any other. */
static const char *
suffix_of(const Definition *definition, Oid table)
{
	return table == definition_table(definition, PART_LATE)	  ? LATE_SUFFIX
		   : table == definition_table(definition, PART_FEED) ? FEED_SUFFIX
															  : NULL;
}

/* "old" is the stream's old name, or NULL if it has changed schema. */
static void
follow(Oid stream, const char *old)
{
	const Definition *definition = definition_read(stream);
	Bookkeeping books = bookkeeping_find(stream);
	ListCell *cell;

	foreach (cell, ties_companions(definition, &books))
	{
		Oid table = lfirst_oid(cell);
		const char *suffix = suffix_of(definition, table);
		char *name = get_rel_name(table);

		if (!object_ownercheck(RelationRelationId, table, GetUserId()) &&
			!list_member_oid(
				dependents_on_table(stream, RelationRelationId, DEPENDENCY_AUTO), table))
			continue;
		if (suffix != NULL &&
			strcmp(name, psprintf("%s%s", old ? old : get_rel_name(stream), suffix)) != 0)
			continue;
		if (old == NULL)
			move_table(table,
					   suffix ? get_rel_namespace(stream) : bookkeeping_schema(stream));
		else if (suffix == NULL)
			rename_after(table, old, stream);
		else
			RenameRelationInternal(table, tables_companion_name(stream, suffix), true,
								   false);
		CommandCounterIncrement();

		if (stream_is_inner(table) && !definition->is_inner)
			follow(table, old ? name : NULL);
		else if (old != NULL)
		{
			rename_indexes(definition, table, name, suffix != NULL);
			rename_constraints(table, name);
		}
	}
	if (old != NULL)
	{
		rename_indexes(definition, stream, old, !definition->is_inner);
		rename_constraints(stream, old);
	}
	triggers_rename(stream);
}

/* The table that the statement has altered, under its new name. */
static Oid
altered_table(void)
{
	Oid table = InvalidOid;

	SPI_connect();
	if (SPI_execute("SELECT objid FROM pg_catalog.pg_event_trigger_ddl_commands()", true,
					1) != SPI_OK_SELECT)
		elog(ERROR, "could not list the altered objects");
	if (SPI_processed > 0)
		table = DatumGetObjectId(SPI_getbinval(SPI_tuptable->vals[0],
											   SPI_tuptable->tupdesc, 1, &(bool){false}));
	SPI_finish();
	return table;
}

/* A ddl_command_end event trigger, for ALTER TABLE. */
Datum
windowing_follow_rename(PG_FUNCTION_ARGS)
{
	Node *statement;
	bool is_rename;
	Oid table;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	statement = ((EventTriggerData *) fcinfo->context)->parsetree;
	is_rename = IsA(statement, RenameStmt) &&
				((RenameStmt *) statement)->renameType == OBJECT_TABLE;
	table =
		is_rename || IsA(statement, AlterObjectSchemaStmt) ? altered_table() : InvalidOid;
	if (OidIsValid(stream_rule(table)) && !stream_is_inner(table))
		follow(table, is_rename ? ((RenameStmt *) statement)->relation->relname : NULL);
	PG_RETURN_VOID();
}
