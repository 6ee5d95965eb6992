/*
 * events.c
 *	  Following DDL, on the coordinator and on the nodes.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "commands/event_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "citus/shard.h"
#include "stream/base/system.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"

PG_FUNCTION_INFO_V1(windowing_follow_citus);

static bool
calls(const CreateTrigStmt *statement, const char *function)
{
	return list_length(statement->funcname) == 2 &&
		   strcmp(strVal(linitial(statement->funcname)), "windowing") == 0 &&
		   strcmp(strVal(lsecond(statement->funcname)), function) == 0;
}

/* The table that an argument of a trigger names, or InvalidOid. */
static Oid
named_table(const CreateTrigStmt *statement, int argument)
{
	RangeVar *name =
		parse_name(cstring_to_text(strVal(list_nth(statement->args, argument))));

	return name->schemaname ? get_relname_relid(name->relname,
												get_namespace_oid(name->schemaname, true))
							: InvalidOid;
}

/* This goes by the names alone, since Citus's catalogs may not show a new shard yet. */
static bool
is_on_shard(const CreateTrigStmt *statement)
{
	int64 id = name_shard_id(statement->relation->relname);

	return id != 0 && name_shard_id(statement->trigname) == id && metadata_exists();
}

static void
before_placeholder(CreateTrigStmt *statement)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, false);
	Oid stream = named_table(statement, 0);
	Oid progress = named_table(statement, 1);

	/*
	 * undistribute_table() and its like drop a table, and make its triggers again on a
	 * copy.  A new node, though, is given the shells one by one.
	 */
	if (!OidIsValid(stream) || !OidIsValid(progress))
	{
		if (is_on_shard(statement) || (metadata_exists() && node_is_coordinator()))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("this would leave distributed stream %s without its tables",
					   strVal(linitial(statement->args))),
				errhint("Drop the stream first, with keep_table if you want its rows."));
	}
	else if (is_on_shard(statement) && calls(statement, "capture") &&
			 pg_class_aclcheck(table, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK)
	{
		LockRelationOid(table, ShareRowExclusiveLock);
		(void) find_all_inheritors(table, ShareRowExclusiveLock, NULL);
		shard_before_trigger(statement, table, stream, progress);
	}
}

/* A shell's trigger has no WHEN clause to tie it to its stream. */
static void
after_capture_trigger(const CreateTrigStmt *statement)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, false);
	Oid trigger = get_trigger_oid(table, statement->trigname, false);
	Oid stream;
	ListCell *cell;

	if (is_on_shard(statement) && statement->row)
	{
		foreach (cell, dependencies_of(TriggerRelationId, trigger))
		{
			const FormData_pg_depend *dependency = lfirst(cell);

			if (dependency->refclassid == RelationRelationId &&
				dependency->deptype == DEPENDENCY_NORMAL &&
				OidIsValid(stream_rule(dependency->refobjid)))
				shard_after_trigger(dependency->refobjid);
		}
	}
	stream = list_length(statement->args) == PLACEHOLDER_ARGUMENTS
				 ? named_table(statement, 0)
				 : InvalidOid;
	if (!OidIsValid(stream))
		return;
	dependency_record(TriggerRelationId, trigger, RelationRelationId, stream,
					  DEPENDENCY_NORMAL);
	dependency_record(TriggerRelationId, trigger, RelationRelationId, stream,
					  DEPENDENCY_AUTO);
}

static void
follow_trigger(CreateTrigStmt *statement, bool is_done)
{
	if (is_done && calls(statement, "capture"))
		after_capture_trigger(statement);
	else if (!is_done && list_length(statement->args) == PLACEHOLDER_ARGUMENTS &&
			 (calls(statement, "capture") || calls(statement, "reset_truncated")))
		before_placeholder(statement);
}

static void
check_unarmed(Oid stream)
{
	ListCell *cell;

	foreach (cell, triggers_read(stream))
	{
		if (trigger_form(lfirst(cell))->tgenabled == TRIGGER_FIRES_ALWAYS)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a trigger of distributed stream \"%s\" cannot fire always",
					   get_rel_name(stream)),
				errhint(
					"It would count rows twice while a shard moves. Use ENABLE TRIGGER."));
	}
}

/*
 * A stream's triggers all name it and its progress table, and cannot be told new names.
 */
static void
check_names(const Bookkeeping *books)
{
	Relation table = table_open(books->stream, AccessShareLock);
	TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	table_close(table, NoLock);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (strcmp(trigger->tgname, RESET_TRIGGER_NAME) == 0 &&
			trigger->tgnargs == PLACEHOLDER_ARGUMENTS &&
			(strcmp(trigger->tgargs[0], relation_qualified_name(books->stream)) != 0 ||
			 strcmp(trigger->tgargs[1],
					relation_qualified_name(books->tables[PROGRESS_TABLE])) != 0))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("distributed stream %s cannot change its name or its schema's",
					   trigger->tgargs[0]),
				errhint(
					"Drop it with keep_table, rename the table, and create it again with use_existing."));
	}
}

/*
 * The shards' own rules follow a rename, but one that is moved later goes by the text.
 * Whoever renames need not own the stream.
 */
static void
keep_published(Oid stream, const Bookkeeping *books)
{
	Oid progress = books->tables[PROGRESS_TABLE];
	char *definition = published_definition(stream);
	Oid caller;
	int security;

	if (strcmp(definition, published_read(progress, DEFINITION_COLUMN)) == 0)
		return;
	GetUserIdAndSecContext(&caller, &security);
	if (!object_ownercheck(RelationRelationId, progress, caller))
		SetUserIdAndSecContext(relation_owner(progress),
							   security | SECURITY_LOCAL_USERID_CHANGE);
	published_write(progress, DEFINITION_COLUMN, definition);
	SetUserIdAndSecContext(caller, security);
}

/* Citus must be told, or a shard that moves would have tables of two owners. */
static void
follow_owner(Oid stream, const Bookkeeping *books)
{
	ListCell *cell;

	foreach (cell, ties_companions(definition_read(stream), books))
		run_statement(psprintf(
			"ALTER TABLE %s OWNER TO %s", relation_qualified_name(lfirst_oid(cell)),
			quote_identifier(GetUserNameFromId(relation_owner(stream), false))));
}

static void
review_streams(void)
{
	ListCell *cell;

	foreach (cell, definition_list())
	{
		Bookkeeping books = bookkeeping_find(lfirst_oid(cell));

		if (!citus_has_shards(books.stream))
			continue;
		check_unarmed(books.stream);
		check_names(&books);
		keep_published(books.stream, &books);
	}
}

static void
follow_alter_table(const AlterTableStmt *statement)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	foreach (cell, OidIsValid(table) ? statement->cmds : NIL)
	{
		const AlterTableCmd *change = lfirst(cell);

		if (change->subtype == AT_ColumnDefault &&
			strcmp(change->name, REQUEST_COLUMN) == 0 && citus_is_shard(table))
			shard_take_request(table);
		else if (change->subtype == AT_EnableAlwaysTrig)
			review_streams();
		else if (change->subtype == AT_ChangeOwner && citus_has_shards(table))
			follow_owner(table, (Bookkeeping[]){bookkeeping_find(table)});
	}
}

/* An event trigger, before CREATE TRIGGER and after any command. */
Datum
windowing_follow_citus(PG_FUNCTION_ARGS)
{
	const EventTriggerData *event = (EventTriggerData *) fcinfo->context;
	Node *statement;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	statement = event->parsetree;
	if (IsA(statement, CreateTrigStmt))
		follow_trigger((CreateTrigStmt *) statement,
					   strcmp(event->event, "ddl_command_end") == 0);
	else if (!metadata_exists())
		PG_RETURN_VOID();
	else if (IsA(statement, AlterTableStmt))
		follow_alter_table((AlterTableStmt *) statement);
	else if (IsA(statement, RenameStmt) || IsA(statement, AlterObjectSchemaStmt) ||
			 IsA(statement, AlterEnumStmt))
		review_streams();
	PG_RETURN_VOID();
}
