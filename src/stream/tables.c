/*
 * tables.c
 *	  Making a stream's tables and triggers.
 *
 * This is ordinary DDL, run as the caller, so the usual rights are checked and
 * event triggers see it.  Every name in it is quoted.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "stream/parse.h"
#include "stream/stream.h"
#include "stream/tables.h"

#define LATE_SUFFIX "_late"
#define FEED_SUFFIX "_changes"

/* Open windows are updated often, and can stay on their page if there is room. */
#define RESULT_FILLFACTOR 90

static void
execute(const char *statement)
{
	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
}

/* Make a table, and return a SELECT of all its columns. */
static Query *
create_table(Oid schema, const char *name, const char *columns, Oid *table)
{
	char *qualified = quote_qualified_identifier(get_namespace_name(schema), name);

	execute(psprintf("CREATE TABLE %s (%s)", qualified, columns));
	*table = get_relname_relid(name, schema);
	return parse_select(psprintf("SELECT * FROM %s", qualified));
}

/* Make a table named after the stream, for the stream's owner, and index it. */
static Query *
create_companion(Oid stream, const char *suffix, const char *columns, const char *indexed)
{
	char *name = psprintf("%s%s", get_rel_name(stream), suffix);
	Query *select;
	Oid table;

	if (strlen(name) >= NAMEDATALEN)
		ereport(
			ERROR, errcode(ERRCODE_NAME_TOO_LONG),
			errmsg("stream name \"%s\" is too long to add \"%s\" to",
				   get_rel_name(stream), suffix),
			errhint("Use at most %d bytes.", (int) (NAMEDATALEN - sizeof(FEED_SUFFIX))));
	select = create_table(get_rel_namespace(stream), name, columns, &table);
	execute(psprintf("CREATE INDEX ON %s (%s)", stream_qualified_name(table), indexed));
	ATExecChangeOwner(table, stream_owner(stream), true, AccessExclusiveLock);
	CommandCounterIncrement();
	return select;
}

/* Declare the query's columns, under the given names, and is_final. */
static char *
declare_columns(const StreamQuery *query, List *names, List *reserved)
{
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < list_length(query->outputs); i++)
	{
		Node *expression = (Node *) list_nth_node(TargetEntry, query->outputs, i)->expr;
		String *name = list_nth(names, i);

		if (list_member(reserved, name))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("a stream would have two columns named \"%s\"", strVal(name)),
					errhint("Give the query's column another name with AS."));
		reserved = lappend(reserved, name);
		appendStringInfo(
			&columns, "%s %s", quote_identifier(strVal(name)),
			format_type_extended(exprType(expression), exprTypmod(expression),
								 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY));
		if (OidIsValid(exprCollation(expression)) &&
			exprCollation(expression) != get_typcollation(exprType(expression)))
			appendStringInfo(&columns, " COLLATE %s",
							 generate_collation_name(exprCollation(expression)));
		appendStringInfoString(&columns, ", ");
	}
	appendStringInfoString(&columns, "is_final boolean NOT NULL");
	return columns.data;
}

static char *
list_indexed(const StreamQuery *query, List *names)
{
	StringInfoData list;
	ListCell *cell;

	initStringInfo(&list);
	foreach (cell, query->index_outputs)
		appendStringInfo(&list, "%s%s", list.len ? ", " : "",
						 quote_identifier(strVal(list_nth(names, lfirst_int(cell)))));
	return list.data;
}

void
tables_create_result(Definition *definition, const StreamQuery *query, RangeVar *name)
{
	Oid schema = RangeVarGetCreationNamespace(name);
	List *names = NIL;
	ListCell *cell;
	char *table;

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot be temporary"),
				errhint("Name an ordinary schema."));
	foreach (cell, query->outputs)
		names = lappend(names, makeString(lfirst_node(TargetEntry, cell)->resname));

	definition->parts[PART_RESULT] =
		create_table(schema, name->relname,
					 declare_columns(query, names, list_make1(makeString("is_final"))),
					 &definition->stream);
	table = stream_qualified_name(definition->stream);

	/* An index that allows NULLs cannot be the replica identity. */
	execute(psprintf("CREATE UNIQUE INDEX ON %s (%s) NULLS NOT DISTINCT", table,
					 list_indexed(query, names)));
	execute(psprintf("ALTER TABLE %s REPLICA IDENTITY FULL, SET (fillfactor = %d)", table,
					 RESULT_FILLFACTOR));
}

void
tables_create_late(Definition *definition)
{
	definition->parts[PART_LATE] = create_companion(
		definition->stream, LATE_SUFFIX,
		"late_id bigint PRIMARY KEY, arrived_at pg_catalog.timestamptz NOT NULL, operation pg_catalog.text NOT NULL, "
		"event_time pg_catalog.timestamptz, reason pg_catalog.text NOT NULL, data pg_catalog.jsonb, old_data pg_catalog.jsonb",
		"event_time");
}

void
tables_create_feed(Definition *definition, const StreamQuery *query)
{
	static const char *const own[] = {"is_final",	   "emission_id",
									  "emission_time", "emission_sequence",
									  "emission_type", "weight"};
	List *reserved = NIL;
	List *names = NIL;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(own); i++)
		reserved = lappend(reserved, makeString(pstrdup(own[i])));
	foreach (cell, definition->parts[PART_RESULT]->targetList)
		names = lappend(
			names,
			makeString(get_attname(
				definition->stream,
				castNode(Var, lfirst_node(TargetEntry, cell)->expr)->varattno, false)));

	definition->parts[PART_FEED] = create_companion(
		definition->stream, FEED_SUFFIX,
		psprintf(
			"%s, emission_id bigint PRIMARY KEY, emission_time pg_catalog.timestamptz NOT NULL, "
			"emission_sequence bigint NOT NULL, emission_type pg_catalog.text NOT NULL, weight integer NOT NULL",
			declare_columns(query, names, reserved)),
		list_indexed(query, names));
}

static void
create_trigger(Oid stream, Oid source, const char *label, const char *events,
			   const char *level)
{
	execute(psprintf(
		"CREATE TRIGGER %s AFTER %s ON %s FOR EACH %s WHEN (%s::pg_catalog.regclass IS NOT NULL) EXECUTE FUNCTION windowing.capture()",
		quote_identifier(makeObjectName("windowing", get_rel_name(stream),
										psprintf("%s_%u", label, stream))),
		events, stream_qualified_name(source), level,
		quote_literal_cstr(stream_qualified_name(stream))));
}

/* This waits for the source's writers, so any later write is captured. */
void
tables_create_triggers(const Definition *definition, const StreamQuery *query)
{
	create_trigger(definition->stream, query->source, "rows",
				   query->processing_time ? "INSERT" : "INSERT OR UPDATE OR DELETE",
				   "ROW");
	create_trigger(definition->stream, query->source, "truncate", "TRUNCATE",
				   "STATEMENT");
}
