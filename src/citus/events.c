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
#include "plan/match.h"
#include "stream/base/depends.h"
#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/ties.h"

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
check_none_fires_always(Oid table)
{
	Relation relation = table_open(table, AccessShareLock);
	TriggerDesc *triggers = CopyTriggerDesc(relation->trigdesc);

	table_close(relation, NoLock);
	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		const Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgenabled == TRIGGER_FIRES_ALWAYS &&
			trigger->tgfoid == windowing_function("capture", 0, NULL))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("trigger \"%s\" of a distributed stream cannot fire always",
					   trigger->tgname),
				errhint(
					"It would count rows twice while a shard moves. Use ENABLE TRIGGER."));
	}
}

/* The shards' own rules follow a rename, but one that is moved later goes by the text. */
static void
keep_published(void *arg)
{
	const Bookkeeping *books = arg;
	Oid progress = books->tables[PROGRESS_TABLE];
	char *definition = published_definition(books->stream);
	Oid caller;
	int security;

	if (strcmp(definition, published_read(progress, DEFINITION_COLUMN)) == 0)
		return;

	/* Whoever renames need not own the stream. */
	GetUserIdAndSecContext(&caller, &security);
	if (!object_ownercheck(RelationRelationId, progress, caller))
		SetUserIdAndSecContext(relation_owner(progress),
							   security | SECURITY_LOCAL_USERID_CHANGE);
	published_write(progress, DEFINITION_COLUMN, definition);
	SetUserIdAndSecContext(caller, security);
}

/* Has the statement given a table or its schema a new name? */
static bool
has_renamed(Oid table)
{
	return metadata_ask_about(
			   "SELECT 1 FROM pg_event_trigger_ddl_commands() WHERE (object_type, objid) IN (('table', $1::oid), ('schema', $2::oid))",
			   table, get_rel_namespace(table)) != NIL;
}

static void
follow_rename(void)
{
	ListCell *cell;

	foreach (cell, definition_list())
	{
		Bookkeeping books = bookkeeping_find(lfirst_oid(cell));
		ErrorData *error;

		if (!citus_has_shards(books.stream))
			continue;

		/* Its triggers name these two, and cannot be told new names. */
		if (has_renamed(books.stream) || has_renamed(books.tables[PROGRESS_TABLE]))
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a distributed stream cannot change its name or its schema's"),
				errhint(
					"Drop it with keep_table, rename the table, and create it again with use_existing."));

		/* One broken stream must not stop every rename in the database. */
		error = guard_call(keep_published, &books, BLAME_SERVER);
		if (error != NULL)
			ereport(WARNING, errcode(error->sqlerrcode),
					errmsg("the shards of stream \"%s\" may not be movable: %s",
						   get_rel_name(books.stream), error->message),
					errhint("Call windowing.alter_stream() for it, with no options."));
	}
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
follow_alter_table(const AlterTableStmt *statement)
{
	Oid table = RangeVarGetRelid(statement->relation, NoLock, true);
	ListCell *cell;

	foreach (cell, OidIsValid(table) ? statement->cmds : NIL)
	{
		const AlterTableCmd *change = lfirst(cell);
		bool is_request = change->subtype == AT_ColumnDefault &&
						  strcmp(change->name, REQUEST_COLUMN) == 0 &&
						  published_is_in(table);

		if (is_request && citus_is_shard(table))
			shard_take_request(table);
		else if (is_request && citus_has_table(table))
			shell_take_request(table);
		else if (change->subtype == AT_EnableAlwaysTrig && citus_has_table(table))
			check_none_fires_always(table);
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
		follow_rename();
	PG_RETURN_VOID();
}
