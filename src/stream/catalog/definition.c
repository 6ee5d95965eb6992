/*
 * definition.c
 *	  What a stream is, as PostgreSQL stores it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_rewrite.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/base/extension.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/rules.h"

#define FORMAT_1_ACTIONS 7

/* A dump would rename a user's table that had one of these names. */
static const char *const aliases[PART_COUNT] = {
	[PART_QUERY] = "windowing_query", [PART_RESULT] = "windowing_result",
	[PART_LATE] = "windowing_late",	  [PART_FEED] = "windowing_feed",
	[PART_EARLY] = "windowing_early", [PART_CLOSE_WHEN] = "windowing_close_when",
};

/* InvalidOid if the relation is not a stream.  Takes no lock. */
Oid
definition_rule(Oid stream)
{
	return GetSysCacheOid2(RULERELNAME, Anum_pg_rewrite_oid, ObjectIdGetDatum(stream),
						   CStringGetDatum(STREAM_RULE_NAME));
}

void
definition_not_a_stream(Oid relid)
{
	char *name = get_rel_name(relid);

	ereport(ERROR, errcode(name ? ERRCODE_WRONG_OBJECT_TYPE : ERRCODE_UNDEFINED_TABLE),
			name ? errmsg("\"%s\" is not a stream", name)
				 : errmsg("stream does not exist"),
			errhint("The view windowing.streams lists the streams."));
}

void
definition_damaged(Oid stream, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("stream \"%s\" is incomplete or has been altered by hand",
			   get_rel_name(stream)),
		errdetail_internal("%s", detail),
		errhint(
			"If a restore is running, wait for it to finish. Otherwise drop the stream and create it again."));
}

void
definition_replaced(Oid stream)
{
	definition_damaged(stream, "Its rule has been replaced.");
}

/* The actions were the query, the options, then the other parts; empty if unused. */
static void
read_format_1(Definition *definition, List *actions)
{
	definition->format = 1;
	options_from_rule(&definition->options, lsecond(actions));
	actions = list_delete_nth_cell(actions, 1);
	for (int part = 0; part < PART_COUNT; part++)
	{
		Query *action = list_nth_node(Query, actions, part);

		if (action->jointree->fromlist != NIL)
			definition->parts[part] = action;
	}
}

static void
read_action(Definition *definition, const Query *action)
{
	NullableDatum format = rule_find_constant(action, "format", INT4OID);

	if (format.isnull)
		definition_replaced(definition->stream);
	definition->format = DatumGetInt32(format.value);
	if (definition->format != DEFINITION_FORMAT)
		extension_unknown_format(
			psprintf("the definition of stream \"%s\"", get_rel_name(definition->stream)),
			definition->format);

	options_from_rule(&definition->options, action);
	for (int part = 0; part < PART_COUNT; part++)
		definition->parts[part] = rule_find_subquery(action, aliases[part]);
}

/* Keeps a lock on the table, so that the definition stays true. */
Definition *
definition_read(Oid stream)
{
	Definition *definition = palloc0(sizeof(Definition));
	List *actions;
	ListCell *cell;

	LockRelationOid(stream, AccessShareLock);
	definition->stream = stream;
	definition->rule = definition_rule(stream);
	if (!OidIsValid(definition->rule) || get_rel_relkind(stream) != RELKIND_RELATION)
		definition_not_a_stream(stream);

	actions = rule_read(stream, definition->rule);
	foreach (cell, actions)
	{
		if (lfirst_node(Query, cell)->commandType != CMD_SELECT)
			definition_replaced(stream);
	}
	if (list_length(actions) == FORMAT_1_ACTIONS)
		read_format_1(definition, actions);
	else if (actions != NIL)
		read_action(definition, linitial(actions));

	if (definition->parts[PART_QUERY] == NULL ||
		definition_table(definition, PART_RESULT) != stream ||
		!OidIsValid(definition_table(definition, PART_LATE)))
		definition_replaced(stream);
	return definition;
}

/* This forgets what ties_record() added to the rule's dependencies. */
void
definition_write(Definition *definition)
{
	TargetEntry *format = rule_constant(
		"format", INT4OID, (NullableDatum){Int32GetDatum(DEFINITION_FORMAT), false});
	List *names = NIL;
	List *parts = NIL;

	for (int part = 0; part < PART_COUNT; part++)
	{
		if (definition->parts[part] == NULL)
			continue;
		names = lappend(names, pstrdup(aliases[part]));
		parts = lappend(parts, definition->parts[part]);
	}
	definition->format = DEFINITION_FORMAT;
	definition->rule =
		rule_write(definition->stream, STREAM_RULE_NAME,
				   lcons(format, options_to_rule(&definition->options)), names, parts);
}

/* The table whose columns a part selects; InvalidOid if there is no such part. */
Oid
definition_table(const Definition *definition, DefinitionPart part)
{
	const Query *query = definition->parts[part];
	Oid table = InvalidOid;
	ListCell *cell;

	foreach (cell, query ? query->targetList : NIL)
	{
		Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;
		RangeTblEntry *rte = IsA(column, Var) && column->varattno > 0
								 ? rt_fetch(column->varno, query->rtable)
								 : NULL;

		if (rte == NULL || rte->rtekind != RTE_RELATION ||
			rte->relkind != RELKIND_RELATION ||
			(OidIsValid(table) && rte->relid != table))
			definition_replaced(definition->stream);
		table = rte->relid;
	}
	return table;
}

/* The OIDs of this database's streams. */
List *
definition_list(void)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	List *streams = NIL;
	NameData name;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	namestrcpy(&name, STREAM_RULE_NAME);
	ScanKeyInit(&key, Anum_pg_rewrite_rulename, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&name));
	scan = systable_beginscan(rules, RewriteRelRulenameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid stream = ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class;

		if (get_rel_relkind(stream) == RELKIND_RELATION &&
			get_rel_persistence(stream) != RELPERSISTENCE_TEMP)
			streams = lappend_oid(streams, stream);
	}
	systable_endscan(scan);
	table_close(rules, AccessShareLock);
	return streams;
}
