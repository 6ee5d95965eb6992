/*
 * tables.c
 *	  Making the tables that users read: the result, the late table and the feed.
 *
 * This is ordinary DDL, run as the caller, so the usual rights are checked and
 * event triggers see it.  Every name in it is quoted.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/typcache.h"

#include "stream/base/relations.h"
#include "stream/catalog/bookkeeping.h"
#include "stream/catalog/columns.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/tables.h"
#include "stream/query/tree.h"

/* Open windows are updated often, and can stay on their page if there is room. */
#define RESULT_FILLFACTOR 90

/* Make a table, and return a SELECT of all its columns. */
static Query *
create_table(Oid schema, const char *name, const char *columns, Oid *table)
{
	char *qualified = quote_qualified_identifier(get_namespace_name(schema), name);

	run_statement(psprintf("CREATE TABLE %s (%s) USING heap", qualified, columns));
	*table = get_relname_relid(name, schema);
	return parse_select(psprintf("SELECT * FROM %s", qualified));
}

char *
tables_companion_name(Oid stream, const char *suffix)
{
	char *name = psprintf("%s%s", get_rel_name(stream), suffix);

	if (strlen(name) >= NAMEDATALEN)
		ereport(
			ERROR, errcode(ERRCODE_NAME_TOO_LONG),
			errmsg("stream name \"%s\" is too long to add \"%s\" to",
				   get_rel_name(stream), suffix),
			errhint("Use at most %d bytes.", (int) (NAMEDATALEN - sizeof(FEED_SUFFIX))));
	return name;
}

/* Make a table named after the stream, for the stream's owner, and index it. */
static Query *
create_companion(Oid stream, const char *suffix, const char *columns, const char *indexed)
{
	char *name = tables_companion_name(stream, suffix);
	Query *select;
	Oid table;

	select = create_table(get_rel_namespace(stream), name, columns, &table);
	run_statement(
		psprintf("CREATE INDEX ON %s (%s)", relation_qualified_name(table), indexed));
	ATExecChangeOwner(table, relation_owner(stream), true, AccessExclusiveLock);
	CommandCounterIncrement();
	return select;
}

/* Move is_final, in a SELECT of all a table's columns, to after the query's outputs. */
static Query *
put_in_our_order(Query *select, const StreamQuery *query, int nselected)
{
	TargetEntry *is_final = list_nth(select->targetList, nselected);
	ListCell *cell;

	select->targetList =
		list_insert_nth(list_delete_nth_cell(select->targetList, nselected),
						query_final_column(query), is_final);
	foreach (cell, select->targetList)
		lfirst_node(TargetEntry, cell)->resno =
			(AttrNumber) (foreach_current_index(cell) + 1);
	return select;
}

/* The type of a column that is to hold an expression, with any collation. */
char *
tables_declare_type(Node *expression)
{
	Oid collation = exprCollation(expression);
	char *type =
		format_type_extended(exprType(expression), exprTypmod(expression),
							 FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY);

	if (!OidIsValid(collation) || collation == get_typcollation(exprType(expression)))
		return type;
	return psprintf("%s COLLATE %s", type, generate_collation_name(collation));
}

static List *
reserve(List *reserved, String *name)
{
	if (list_member(reserved, name))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("a stream would have two columns named \"%s\"", strVal(name)),
				errhint("Give the query's column another name with AS."));
	return lappend(reserved, name);
}

/* The names of the result's columns, in our order, and so with is_final last. */
List *
tables_name_outputs(const StreamQuery *query)
{
	List *names = NIL;
	ListCell *cell;

	foreach (cell, query->outputs)
		names = reserve(names, makeString(lfirst_node(TargetEntry, cell)->resname));
	return reserve(names, makeString("is_final"));
}

/*
 * Declare the query's outputs, under the given names, with is_final after some of them.
 */
static char *
declare_columns(const StreamQuery *query, int nselected, List *names, List *reserved)
{
	static const char is_final[] = "is_final boolean NOT NULL";
	StringInfoData columns;

	initStringInfo(&columns);
	for (int i = 0; i < list_length(query->outputs); i++)
	{
		Node *expression = (Node *) list_nth_node(TargetEntry, query->outputs, i)->expr;
		String *name = list_nth(names, i);

		reserved = reserve(reserved, name);
		if (i == nselected)
			appendStringInfo(&columns, "%s, ", is_final);
		appendStringInfo(&columns, "%s %s", quote_identifier(strVal(name)),
						 tables_declare_type(expression));
		if (i + 1 < list_length(query->outputs))
			appendStringInfoString(&columns, ", ");
	}
	if (nselected == list_length(query->outputs))
		appendStringInfo(&columns, ", %s", is_final);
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

/*
 * An index that allows NULLs cannot be the replica identity, so as a rule the whole row
 * is.  But a subscriber cannot compare rows that hold a type such as json.  If the bounds
 * alone identify a row, which are never NULL, its index can serve then.
 */
static void
set_replica_identity(const Definition *definition, const StreamQuery *query, List *names)
{
	char *table = relation_qualified_name(definition->stream);
	bool comparable = true;
	ListCell *cell;

	foreach (cell, query->outputs)
		comparable &= OidIsValid(
			lookup_type_cache(exprType((Node *) lfirst_node(TargetEntry, cell)->expr),
							  TYPECACHE_EQ_OPR)
				->eq_opr);
	if (comparable || query->key_outputs != NIL || query->composite)
	{
		run_statement(psprintf("ALTER TABLE %s REPLICA IDENTITY FULL", table));
		return;
	}

	foreach (cell, query->index_outputs)
		run_statement(
			psprintf("ALTER TABLE %s ALTER %s SET NOT NULL", table,
					 quote_identifier(strVal(list_nth(names, lfirst_int(cell))))));
	run_statement(psprintf("ALTER TABLE %s REPLICA IDENTITY USING INDEX %s", table,
						   quote_identifier(get_rel_name(
							   columns_find_index(definition, query, PART_RESULT)))));
}

/* The one by which the result's rows are found. */
void
tables_create_index(Oid table, const StreamQuery *query, List *names)
{
	run_statement(psprintf(query->composite
							   ? "CREATE INDEX ON %s (%s)"
							   : "CREATE UNIQUE INDEX ON %s (%s) NULLS NOT DISTINCT",
						   relation_qualified_name(table), list_indexed(query, names)));
}

void
tables_create_result(Definition *definition, const StreamQuery *query, RangeVar *name)
{
	Oid schema = RangeVarGetCreationNamespace(name);
	List *names = tables_name_outputs(query);

	if (isAnyTempNamespace(schema))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot be temporary"),
				errhint("Name an ordinary schema."));
	definition->parts[PART_RESULT] = put_in_our_order(
		create_table(schema, name->relname,
					 declare_columns(query, query->nselected, names, NIL),
					 &definition->stream),
		query, query->nselected);
	tables_create_index(definition->stream, query, names);
	run_statement(psprintf("ALTER TABLE %s SET (fillfactor = %d)",
						   relation_qualified_name(definition->stream),
						   RESULT_FILLFACTOR));
	set_replica_identity(definition, query, names);
}

/* No one else writes an inner stream's table, so its index need not be unique. */
void
tables_create_inner(Definition *definition, const StreamQuery *query, Oid outer,
					int number)
{
	List *columns = NIL;
	Relation table;
	ListCell *cell;

	foreach (cell, query->outputs)
	{
		TargetEntry *entry = flatCopyTargetEntry(lfirst(cell));

		entry->resname = tree_unused_name(columns, entry->resname);
		columns = lappend(columns, entry);
	}
	columns = lappend(columns, makeTargetEntry((Expr *) makeBoolConst(false, false),
											   (AttrNumber) (list_length(columns) + 1),
											   "is_final", false));
	definition->stream = bookkeeping_create_beside(
		outer, psprintf("windowing_%d", number), ExecTypeFromTL(columns), STATE_TABLE);
	table = table_open(definition->stream, NoLock);
	(void) bookkeeping_add_index(table, query->index_outputs, false);
	bookkeeping_identify_by_row(table);
	table_close(table, NoLock);
	definition->parts[PART_RESULT] = parse_select(
		psprintf("SELECT * FROM %s", relation_qualified_name(definition->stream)));
}

void
tables_create_late(Definition *definition, bool with_source)
{
	definition->parts[PART_LATE] = create_companion(
		definition->stream, LATE_SUFFIX,
		psprintf(
			"late_id bigint PRIMARY KEY, arrived_at pg_catalog.timestamptz NOT NULL, operation pg_catalog.text NOT NULL, "
			"event_time pg_catalog.timestamptz, reason pg_catalog.text NOT NULL, data pg_catalog.jsonb, old_data pg_catalog.jsonb%s",
			with_source ? ", source pg_catalog.text" : ""),
		"event_time");
}

void
tables_create_feed(Definition *definition, const StreamQuery *query)
{
	static const char *const own[] = {"is_final",	   "emission_id",
									  "emission_time", "emission_sequence",
									  "emission_type", "weight"};
	List *columns = columns_in_table(definition, query, PART_RESULT);
	List *reserved = NIL;
	List *names = NIL;
	int nselected = 0;
	ListCell *cell;

	for (size_t i = 0; i < lengthof(own); i++)
		reserved = lappend(reserved, makeString(pstrdup(own[i])));
	foreach (cell, columns)
	{
		names = lappend(
			names, makeString(get_attname(definition->stream,
										  (AttrNumber) (lfirst_int(cell) + 1), false)));
		nselected += lfirst_int(cell) < llast_int(columns);
	}

	definition->parts[PART_FEED] = put_in_our_order(
		create_companion(
			definition->stream, FEED_SUFFIX,
			psprintf(
				"%s, emission_id bigint PRIMARY KEY, emission_time pg_catalog.timestamptz NOT NULL, "
				"emission_sequence bigint NOT NULL, emission_type pg_catalog.text NOT NULL, weight integer NOT NULL",
				declare_columns(query, nselected, names, reserved)),
			psprintf("%s%s", list_indexed(query, names),
					 query->composite ? ", emission_id" : "")),
		query, nselected);
}
