/*
 * definition.c
 *	  What a stream is, as PostgreSQL stores it.
 *
 * The table's owner can replace the rule with anything, so what is read from it
 * is checked, here and by its users, before it is trusted.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_rewrite.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteDefine.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "stream/definition.h"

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

/* Keeps a lock on the table, so that the definition stays true. */
Definition *
definition_read(Oid stream)
{
	Definition *definition = palloc0(sizeof(Definition));
	Relation table = try_relation_open(stream, AccessShareLock);
	List *actions = NIL;

	definition->stream = stream;
	definition->rule = definition_rule(stream);
	if (table == NULL || !OidIsValid(definition->rule) ||
		table->rd_rel->relkind != RELKIND_RELATION)
		definition_not_a_stream(stream);

	for (int i = 0; table->rd_rules != NULL && i < table->rd_rules->numLocks; i++)
	{
		if (table->rd_rules->rules[i]->ruleId == definition->rule)
			actions = copyObject(table->rd_rules->rules[i]->actions);
	}
	relation_close(table, NoLock);

	for (int i = 0; i < PART_COUNT; i++)
	{
		if (list_length(actions) != PART_COUNT ||
			list_nth_node(Query, actions, i)->commandType != CMD_SELECT)
			definition_damaged(stream, "Its rule has been replaced.");
		definition->parts[i] = list_nth(actions, i);
	}
	options_from_query(&definition->options, definition->parts[PART_OPTIONS]);
	return definition;
}

void
definition_write(Definition *definition)
{
	List *actions = NIL;
	Relation table;

	definition->parts[PART_OPTIONS] = options_to_query(&definition->options);
	for (int i = 0; i < PART_COUNT; i++)
		actions = lappend(actions, definition->parts[i]);
	definition->rule = DefineQueryRewrite(STREAM_RULE_NAME, definition->stream, NULL,
										  CMD_DELETE, false, true, actions)
						   .objectId;
	CommandCounterIncrement();

	table = table_open(definition->stream, NoLock);
	EnableDisableRule(table, STREAM_RULE_NAME, RULE_DISABLED);
	table_close(table, NoLock);
	CommandCounterIncrement();
}

/* The table whose columns a part selects; InvalidOid if it selects none. */
Oid
definition_table(const Definition *definition, DefinitionPart part)
{
	const Query *query = definition->parts[part];
	Oid table = InvalidOid;
	ListCell *cell;

	foreach (cell, query->targetList)
	{
		Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;
		RangeTblEntry *rte = IsA(column, Var) && column->varattno > 0
								 ? rt_fetch(column->varno, query->rtable)
								 : NULL;

		if (rte == NULL || rte->rtekind != RTE_RELATION ||
			rte->relkind != RELKIND_RELATION ||
			(OidIsValid(table) && rte->relid != table))
			definition_damaged(definition->stream, "Its rule has been replaced.");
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
