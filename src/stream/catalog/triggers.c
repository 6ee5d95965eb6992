/*
 * triggers.c
 *	  The triggers that capture a source's changes, as objects in the catalogs.
 *
 * A source has one for rows, which PostgreSQL copies to its partitions, and one for
 * TRUNCATE.  Each names its stream in its WHEN clause, as a regclass constant that is
 * never NULL.  Unlike an argument, that follows renames and orders a dump.  Unlike the
 * FROM of a constraint trigger, it asks no rights on the stream of whoever adds a
 * partition to the source.
 *
 * A joined table that the stream follows has the same two, with an argument to say so.
 * The stream's own table has one of another kind, by which TRUNCATE resets the stream.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/partition.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "stream/base/depends.h"
#include "stream/base/relations.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/triggers.h"

static Oid
trigger_function(void)
{
	return windowing_function("capture", 0, NULL);
}

/* A partition's trigger counts too, since a copy of ours would replace it. */
static bool
is_taken(Oid stream, Oid table, const char *name)
{
	List *own = NIL;
	ListCell *cell;

	foreach (cell, triggers_read(stream))
		own = lappend_oid(own, trigger_form(lfirst(cell))->oid);
	foreach (cell, find_all_inheritors(table, NoLock, NULL))
	{
		Oid trigger = get_trigger_oid(lfirst_oid(cell), name, true);

		if (OidIsValid(trigger) && !list_member_oid(own, trigger))
			return true;
	}
	return false;
}

/*
 * Choose a name for a capture trigger.  It must differ from stream to stream, since that
 * is how the triggers of a dropped partition are told apart.  So a name that is too long
 * is cut short and ends in a hash.
 */
static char *
choose_name(Oid stream, Oid table, const char *label)
{
	char *schema = get_namespace_name(get_rel_namespace(stream));
	char *own = strcmp(schema, "public") == 0
					? get_rel_name(stream)
					: psprintf("%s.%s", schema, get_rel_name(stream));
	char *name = psprintf("windowing_%s_%s", own, label);
	uint32 hash = hash_bytes((unsigned char *) own, (int) strlen(own));

	while (strlen(name) >= NAMEDATALEN || is_taken(stream, table, name))
		name = makeObjectName("windowing", own, psprintf("%s_%08x", label, hash++));
	return name;
}

/* The WHEN clause that names a stream. */
char *
triggers_condition(Oid stream)
{
	return psprintf("%s::pg_catalog.regclass IS NOT NULL",
					quote_literal_cstr(relation_qualified_name(stream)));
}

/* "action" is all that comes after FOR EACH ROW or STATEMENT. */
static void
create_trigger(Oid stream, const StreamQuery *query, Oid table, bool for_rows,
			   const char *action)
{
	bool inserts_only = query->processing_time && !query->composite;

	run_statement(psprintf(
		"CREATE OR REPLACE TRIGGER %s AFTER %s ON %s FOR EACH %s %s",
		quote_identifier(choose_name(stream, table, for_rows ? "rows" : "truncate")),
		!for_rows	   ? "TRUNCATE"
		: inserts_only ? "INSERT"
					   : "INSERT OR UPDATE OR DELETE",
		relation_qualified_name(table), for_rows ? "ROW" : "STATEMENT", action));
}

static char *
capture_action(Oid stream, bool followed)
{
	return psprintf("WHEN (%s) EXECUTE FUNCTION windowing.capture(%s)",
					triggers_condition(stream), followed ? "'followed'" : "");
}

/*
 * Give triggers to those of a stream's tables that have none.  This waits for their
 * writers, so any later write is captured.
 */
void
triggers_create(Oid stream, const StreamQuery *query, List *having_them)
{
	ListCell *cell;

	foreach (cell, list_difference_oid(sources_oids(query_tables(query)), having_them))
	{
		bool followed = !list_member_oid(sources_oids(query->sources), lfirst_oid(cell));

		create_trigger(stream, query, lfirst_oid(cell), true,
					   capture_action(stream, followed));
		create_trigger(stream, query, lfirst_oid(cell), false,
					   capture_action(stream, followed));
	}
	(void) triggers_arm(triggers_read(stream));
}

/*
 * For a distributed stream.  They capture nothing, and have two arguments; see
 * citus/published.h.  They replace any that a node has of an earlier stream of this name.
 */
void
triggers_create_placeholders(Oid stream, const StreamQuery *query, const char *arguments)
{
	Oid source = ((Source *) linitial(query->sources))->relid;
	char *action = psprintf("EXECUTE FUNCTION windowing.capture(%s)", arguments);

	create_trigger(stream, query, source, true, action);
	create_trigger(stream, query, source, false, action);
}

/* For a new shard, to which Citus has sent just the trigger for rows. */
void
triggers_complete(Oid stream, const StreamQuery *query)
{
	create_trigger(stream, query, ((Source *) linitial(query->sources))->relid, false,
				   capture_action(stream, false));
	triggers_create_reset(stream);
	(void) triggers_arm(triggers_read(stream));
}

/*
 * Make the trigger by which TRUNCATE resets a stream.  This is done as a superuser, since
 * the stream's owner may have no right to make it, as when the extension is updated.
 */
void
triggers_create_reset(Oid stream)
{
	CreateTrigStmt statement = {T_CreateTrigStmt, .trigname = RESET_TRIGGER_NAME,
								.events = TRIGGER_TYPE_TRUNCATE,
								.timing = TRIGGER_TYPE_AFTER};
	Oid caller;
	int security;

	GetUserIdAndSecContext(&caller, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID,
						   security | SECURITY_LOCAL_USERID_CHANGE);
	(void) CreateTriggerFiringOn(&statement, NULL, stream, InvalidOid, InvalidOid,
								 InvalidOid,
								 windowing_function("reset_truncated", 0, NULL),
								 InvalidOid, NULL, false, false, TRIGGER_FIRES_ALWAYS);
	SetUserIdAndSecContext(caller, security);
	CommandCounterIncrement();
}

/*
 * Name a stream's triggers after it again.  ALTER TRIGGER would block the writers of
 * their tables.
 */
void
triggers_rename(Oid stream)
{
	Relation catalog = table_open(TriggerRelationId, RowExclusiveLock);
	ListCell *table;
	ListCell *cell;

	foreach (table, flow_captured(stream))
	{
		List *tree;
		char *for_rows;
		char *for_truncate;

		/* A partition that was added meanwhile would copy the old name. */
		LockRelationOid(lfirst_oid(table), ShareUpdateExclusiveLock);
		tree = find_all_inheritors(lfirst_oid(table), ShareUpdateExclusiveLock, NULL);
		for_rows = choose_name(stream, lfirst_oid(table), "rows");
		for_truncate = choose_name(stream, lfirst_oid(table), "truncate");
		foreach (cell, triggers_read(stream))
		{
			HeapTuple tuple = lfirst(cell);
			Form_pg_trigger trigger = trigger_form(tuple);

			if (!list_member_oid(tree, trigger->tgrelid))
				continue;
			namestrcpy(&trigger->tgname,
					   TRIGGER_FOR_ROW(trigger->tgtype) ? for_rows : for_truncate);
			CatalogTupleUpdate(catalog, &tuple->t_self, tuple);
			CacheInvalidateRelcacheByRelid(trigger->tgrelid);
		}
		CommandCounterIncrement();
	}
	table_close(catalog, NoLock);
}

/* Drop a stream's triggers on some tables.  Its rule must no longer be tied to them. */
void
triggers_drop(Oid stream, List *tables)
{
	ListCell *cell;

	foreach (cell, triggers_read(stream))
	{
		Form_pg_trigger trigger = trigger_form(lfirst(cell));

		if (!OidIsValid(trigger->tgparentid) && list_member_oid(tables, trigger->tgrelid))
			performDeletion(&(ObjectAddress){TriggerRelationId, trigger->oid, 0},
							DROP_RESTRICT, PERFORM_DELETION_INTERNAL);
	}
	CommandCounterIncrement();
}

/* The stream named in a trigger's WHEN clause, or InvalidOid. */
Oid
trigger_stream(const char *when)
{
	NullTest *test = when ? stringToNode(when) : NULL;
	Const *stream = test && IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL
						? (Const *) test->arg
						: NULL;

	if (stream == NULL || !IsA(stream, Const) || stream->consttype != REGCLASSOID ||
		stream->constisnull)
		return InvalidOid;
	return DatumGetObjectId(stream->constvalue);
}

/* The rows in pg_trigger of the capture triggers among some OIDs. */
List *
triggers_read_among(List *oids)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	Oid function = trigger_function();
	List *found = NIL;
	ListCell *cell;

	foreach (cell, oids)
	{
		HeapTuple tuple =
			get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, lfirst_oid(cell));

		if (tuple != NULL && trigger_form(tuple)->tgfoid == function)
			found = lappend(found, tuple);
	}
	table_close(triggers, AccessShareLock);
	return found;
}

/* The rows in pg_trigger of a stream's capture triggers, partitions' copies included. */
List *
triggers_read(Oid stream)
{
	List *found = triggers_read_among(
		dependents_on_table(stream, TriggerRelationId, DEPENDENCY_NORMAL));

	/* A copy depends only on its original. */
	for (int i = 0; i < list_length(found); i++)
	{
		Form_pg_trigger trigger = trigger_form(list_nth(found, i));

		if (get_rel_relkind(trigger->tgrelid) == RELKIND_PARTITIONED_TABLE)
			found = list_concat(found, triggers_read_among(dependents_on(
										   TriggerRelationId, trigger->oid,
										   TriggerRelationId, DEPENDENCY_PARTITION_PRI)));
	}
	return found;
}

/* Has someone disabled a capture trigger, or enabled it again? */
bool
triggers_are_disturbed(Oid stream)
{
	ListCell *cell;

	foreach (cell, triggers_read(stream))
	{
		if (trigger_form(lfirst(cell))->tgenabled != TRIGGER_FIRES_ALWAYS)
			return true;
	}
	return false;
}

/* May a role have a stream on a table, and would it see all the changes? */
void
triggers_check_source(Oid source, Oid owner)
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

/* Is a trigger on a table, or a copy on one of its partitions? */
static bool
is_trigger_of(Form_pg_trigger trigger, const Source *source, bool has_others)
{
	return trigger->tgrelid == source->relid ||
		   (OidIsValid(trigger->tgparentid) &&
			(!has_others ||
			 list_member_oid(get_partition_ancestors(trigger->tgrelid), source->relid)));
}

/* Raise an error if a source's changes do not all reach a stream, or may not. */
void
triggers_check(Oid stream, Source *source, List *triggers)
{
	int row_triggers = 0;
	int truncate_triggers = 0;
	bool has_others = false;
	ListCell *cell;

	foreach (cell, triggers)
		has_others |= trigger_form(lfirst(cell))->tgrelid != source->relid &&
					  get_rel_relkind(trigger_form(lfirst(cell))->tgrelid) ==
						  RELKIND_PARTITIONED_TABLE;
	triggers_check_source(source->relid, relation_owner(stream));
	source->tables = NIL;
	foreach (cell, triggers)
	{
		Form_pg_trigger trigger = trigger_form(lfirst(cell));

		if (!is_trigger_of(trigger, source, has_others))
			continue;
		if (trigger->tgenabled == TRIGGER_DISABLED ||
			trigger->tgenabled == TRIGGER_FIRES_ON_REPLICA)
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("capture trigger \"%s\" on table \"%s\" is disabled",
					   NameStr(trigger->tgname), get_rel_name(trigger->tgrelid)),
				errhint(
					"Enable it with ALTER TABLE. The open windows are then recomputed; for final ones, call windowing.repair()."));
		if (trigger->tgrelid == source->relid && TRIGGER_FOR_ROW(trigger->tgtype))
			row_triggers++;
		else if (trigger->tgrelid == source->relid)
			truncate_triggers++;
		if (TRIGGER_FOR_ROW(trigger->tgtype))
			source->tables = lappend_oid(source->tables, trigger->tgrelid);
	}
	if (row_triggers != 1 || truncate_triggers != 1)
		definition_damaged(
			stream,
			"Its source must have one capture trigger for rows, and one for TRUNCATE.");
}

/*
 * Make the capture triggers fire always, logical replication included.  Returns
 * true if one did not, in which case rows may have been missed: that is how ENABLE
 * TRIGGER leaves one.  ALTER TABLE would need the source's owner, and a lock that
 * blocks writers.
 */
bool
triggers_arm(List *tuples)
{
	bool armed = false;
	ListCell *cell;

	foreach (cell, tuples)
	{
		HeapTuple tuple = lfirst(cell);
		Form_pg_trigger trigger = trigger_form(tuple);
		Relation triggers;

		if (trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN || trigger->tgnargs > 1)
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

/* A copy of the trigger by which a table's rows reach a stream, or NULL. */
const Trigger *
triggers_find_for_rows(Relation table, Oid stream)
{
	TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];

		if (trigger->tgfoid == trigger_function() && TRIGGER_FOR_ROW(trigger->tgtype) &&
			trigger_stream(trigger->tgqual) == stream)
			return trigger;
	}
	return NULL;
}

/* The streams whose source is a given table, which the caller has locked. */
List *
triggers_streams_over(Oid relid)
{
	Relation table = table_open(relid, NoLock);
	List *streams = NIL;

	/* Any catalog lookup may free the relation's own. */
	TriggerDesc *triggers = CopyTriggerDesc(table->trigdesc);

	for (int i = 0; triggers != NULL && i < triggers->numtriggers; i++)
	{
		Trigger *trigger = &triggers->triggers[i];
		Oid stream = trigger->tgfoid == trigger_function()
						 ? trigger_stream(trigger->tgqual)
						 : InvalidOid;

		if (OidIsValid(stream_rule(stream)))
			streams = list_append_unique_oid(streams, stream);
	}
	table_close(table, NoLock);
	return streams;
}

/* A NamedTrigger for each stream's row trigger on a partitioned source. */
List *
triggers_on_partitioned_tables(void)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	SysScanDesc scan = systable_beginscan(triggers, InvalidOid, false, NULL, 0, NULL);
	List *found = NIL;
	HeapTuple tuple;

	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_trigger trigger = trigger_form(tuple);
		bool isnull;
		Datum when = heap_getattr(tuple, Anum_pg_trigger_tgqual,
								  RelationGetDescr(triggers), &isnull);
		Oid stream;

		if (isnull || OidIsValid(trigger->tgparentid) ||
			!TRIGGER_FOR_ROW(trigger->tgtype) ||
			get_rel_relkind(trigger->tgrelid) != RELKIND_PARTITIONED_TABLE)
			continue;
		stream = trigger_stream(TextDatumGetCString(when));
		if (!OidIsValid(stream_rule(stream)))
			continue;
		found = lappend(found, palloc(sizeof(NamedTrigger)));
		*(NamedTrigger *) llast(found) = (NamedTrigger){trigger->tgname, stream};
	}
	systable_endscan(scan);
	table_close(triggers, AccessShareLock);
	return found;
}
