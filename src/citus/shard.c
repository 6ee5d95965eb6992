/*
 * shard.c
 *	  On a node: making a stream of a group of shards.
 *
 * Citus makes a source shard's triggers after all the tables of its group, and before it
 * sends the shard any write.  That holds for a new stream and for a move.  So that is
 * when we run the published rules, with shards in the place of shells, and give the
 * trigger the WHEN clause that a local stream's has.  If that fails, so does the creation
 * or the move.
 *
 * A moved shard's triggers are armed only by its first step.  Until then it may be a
 * subscriber, which is sent the queue's rows as well as the source's.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/heap.h"
#include "catalog/namespace.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_trigger.h"
#include "commands/tablecmds.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parser.h"
#include "rewrite/rewriteDefine.h"
#include "storage/lmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "citus/shard.h"
#include "stream/api/alter.h"
#include "stream/api/ddl.h"
#include "stream/api/define.h"
#include "stream/api/existing.h"
#include "stream/base/crew.h"
#include "stream/base/depends.h"
#include "stream/base/relations.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/triggers.h"

static Oid
require_shard(Oid shell, int64 beside)
{
	Oid shard = shard_beside(shell, beside);

	if (!OidIsValid(shard))
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("this node has no shard of \"%s\" to go with shard %lld",
				   get_rel_name(shell), (long long) beside),
			errhint(
				"Create or alter the stream in a transaction of its own, and keep its tables co-located."));
	return shard;
}

/*
 * Make each table in a raw parse tree its shard that goes with the shard "beside".  In a
 * printed rule a table's name has a schema, which tells it from a CTE's.
 */
static bool
name_shards(Node *node, void *beside)
{
	RangeVar *table = (RangeVar *) node;

	if (node == NULL)
		return false;
	if (IsA(node, RangeVar) && table->schemaname != NULL)
	{
		Oid shell = RangeVarGetRelid(table, NoLock, false);

		if (table->alias == NULL)
			table->alias = makeAlias(table->relname, NIL);
		table->relname = get_rel_name(require_shard(shell, *(int64 *) beside));
	}
	return raw_expression_tree_walker(node, name_shards, beside);
}

static Oid
define_rule(RuleStmt *rule, const char *source, int64 beside)
{
	Oid stream = RangeVarGetRelid(rule->relation, NoLock, false);
	Relation table;

	(void) name_shards((Node *) rule->actions, &beside);
	rule->replace = true;
	(void) DefineRule(rule, source);
	CommandCounterIncrement();
	table = table_open(stream, NoLock);
	EnableDisableRule(table, rule->rulename, RULE_DISABLED);
	table_close(table, NoLock);
	CommandCounterIncrement();
	return stream;
}

/* Have the rows that a step adds to the late table or the feed say whose they are. */
static void
sign_rows(Oid relid, int64 id)
{
	RawColumnDefault value = {
		.attnum = get_attnum(relid, SHARD_COLUMN),
		.raw_default = linitial(parse_expressions(psprintf(INT64_FORMAT, id)))};
	Relation table;

	if (value.attnum <= 0)
		return;
	table = table_open(relid, AccessExclusiveLock);
	RemoveAttrDefault(relid, value.attnum, DROP_RESTRICT, false, true);
	CommandCounterIncrement();
	(void) AddRelationNewConstraints(table, list_make1(&value), NIL, false, true, true,
									 NULL);
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/*
 * Run the published rules for one group of shards.  The first is the stream's, and the
 * rest label its tables.  The owner of the progress table can choose the text, so it is
 * run with that owner's rights.
 */
static void
take_up_definition(Oid progress)
{
	char *source = published_read(progress, DEFINITION_COLUMN);
	int64 beside = shard_id(progress);
	int settings = settings_make_plain();
	Oid stream = InvalidOid;
	const Definition *definition;
	List *sources;
	Oid caller;
	int security;
	ListCell *cell;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(relation_owner(progress), security |
														 SECURITY_LOCAL_USERID_CHANGE |
														 SECURITY_RESTRICTED_OPERATION);
	foreach (cell, raw_parser(source, RAW_PARSE_DEFAULT))
	{
		RuleStmt *rule = (RuleStmt *) lfirst_node(RawStmt, cell)->stmt;

		if (!IsA(rule, RuleStmt))
			definition_replaced(progress);
		(void) name_shards((Node *) rule->relation, &beside);
		if (OidIsValid(stream))
			(void) bookkeeping_label(RangeVarGetRelid(rule->relation, NoLock, false),
									 rule->rulename, stream);
		else
			stream = define_rule(rule, source, beside);
	}

	definition = definition_read(stream);
	sources = definition_tables(definition, PART_SOURCES);
	if (list_length(sources) != 1)
		definition_replaced(stream);
	for (DefinitionPart part = PART_LATE; part <= PART_FEED; part++)
	{
		Oid table = definition_table(definition, part);

		if (OidIsValid(table) && relation_owner(table) == GetUserId())
			sign_rows(table, shard_id(linitial_oid(sources)));
	}
	SetUserIdAndSecContext(caller, security);
	AtEOXact_GUC(false, settings);
	crew_expect_stream();
	wake_at_commit();
}

static int
read_request(Oid progress)
{
	return (int) strtol(published_read(progress, REQUEST_COLUMN), NULL, 10);
}

/* A move makes the tables in one transaction, and their triggers in another. */
static bool
is_new(Oid progress)
{
	Relation table = table_open(progress, AccessShareLock);
	bool made_here = table->rd_createSubid != InvalidSubTransactionId;

	table_close(table, NoLock);
	return made_here;
}

/* Do what create_stream() does for a local stream once it has its tables. */
static void
start_new(Oid relid, int request)
{
	Stream *stream = stream_open(relid);
	Draft own = {stream->definition, stream->query};
	Progress progress = define_first_progress(&own);
	progress.paused = (request & REQUEST_PAUSE) != 0;
	existing_start_after(&own, &(History){(request & REQUEST_KEEP_LATER) != 0},
						 &progress);
	progress_write(&stream->books, &progress);
	queue_insert_marker(&stream->books);
	stream_close(stream);
}

/* The caller has locked the source, as a writer would before it comes to the queue. */
void
shard_before_trigger(CreateTrigStmt *statement, Oid source, Oid stream_shell,
					 Oid progress_shell)
{
	int64 id = name_shard_id(get_rel_name(source));
	Oid stream = require_shard(stream_shell, id);
	Oid progress = require_shard(progress_shell, id);
	MemoryContext caller;

	if (!OidIsValid(stream_rule(stream)))
	{
		take_up_definition(progress);
		if (is_new(progress))
			start_new(stream, read_request(progress));
	}

	caller = MemoryContextSwitchTo(GetMemoryChunkContext(statement));
	statement->whenClause = linitial(parse_expressions(triggers_condition(stream)));
	statement->args = NIL;
	MemoryContextSwitchTo(caller);
}

/*
 * Add a new shard's triggers for TRUNCATE, which Citus sends only to one that it moves.
 */
void
shard_after_trigger(Oid stream)
{
	if (!is_new(bookkeeping_find(stream).tables[PROGRESS_TABLE]))
		return;
	stream_check_owner(stream);
	triggers_complete(stream, ((Draft *) linitial(build_drafts(stream)))->query);
	define_rehearse(stream);
}

/* Make a shard or a shell a plain table.  DROP TRIGGER would need the source's owner. */
static void
end_stream(Oid stream)
{
	List *triggers = dependents_on_table(stream, TriggerRelationId, DEPENDENCY_AUTO);
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid reset = windowing_function("reset_truncated", 0, NULL);
	List *captures = triggers_read(stream);
	ListCell *cell;

	if (OidIsValid(stream_rule(stream)))
		drop_definition(stream);
	foreach (cell, triggers)
	{
		HeapTuple tuple =
			get_catalog_object_by_oid(catalog, Anum_pg_trigger_oid, lfirst_oid(cell));

		if (trigger_form(tuple)->tgfoid == reset)
			captures = lappend(captures, tuple);
	}
	foreach (cell, captures)
	{
		Form_pg_trigger trigger = trigger_form(lfirst(cell));

		if (!OidIsValid(trigger->tgparentid))
			performDeletion(&(ObjectAddress){TriggerRelationId, trigger->oid, 0},
							DROP_RESTRICT, 0);
	}
	table_close(catalog, NoLock);
}

/* Call on any node when a progress shell's REQUEST_COLUMN has been given a default. */
void
shell_take_request(Oid progress)
{
	List *rules;
	RuleStmt *rule;
	Oid stream;

	if (!(read_request(progress) & REQUEST_END))
		return;
	rules = raw_parser(published_read(progress, DEFINITION_COLUMN), RAW_PARSE_DEFAULT);
	rule = rules != NIL ? (RuleStmt *) linitial_node(RawStmt, rules)->stmt : NULL;
	if (rule == NULL || !IsA(rule, RuleStmt))
		definition_replaced(progress);
	stream = RangeVarGetRelidExtended(rule->relation, AccessExclusiveLock, 0,
									  RangeVarCallbackOwnsRelation, NULL);
	end_stream(stream);
}

/* Call when the default of a progress shard's REQUEST_COLUMN has been set. */
void
shard_take_request(Oid progress)
{
	Oid stream = bookkeeping_stream_of(progress);
	int request;
	Timestamp old_since;

	/* A new stream has no rule until it has a trigger. */
	if (!OidIsValid(stream))
		return;
	stream_check_owner(stream);
	stream_lock(stream);
	request = read_request(progress);
	if (request & REQUEST_END)
	{
		end_stream(stream);
		return;
	}
	old_since = stream_lock_definition(stream)->options.since;
	take_up_definition(progress);
	alter_take_up(stream, old_since,
				  (NullableDatum){BoolGetDatum((request & REQUEST_PAUSE) != 0),
								  (request & (REQUEST_PAUSE | REQUEST_RESUME)) == 0});
}
