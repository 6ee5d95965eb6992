/*
 * fit.c
 *	  Making tables that are there already fit a query.
 *
 * They are a table that a stream takes over, and those of a stream whose query is
 * replaced.  Columns match by name.  As in tables.c, this is ordinary DDL, run as the
 * caller.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/base/btree.h"
#include "stream/base/relations.h"
#include "stream/catalog/columns.h"
#include "stream/catalog/fit.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/slices.h"
#include "stream/catalog/tables.h"

/* What a table calls one of our columns today. */
char *
fit_column_name(const Definition *definition, DefinitionPart part, int column)
{
	const Var *selected = castNode(
		Var,
		list_nth_node(TargetEntry, definition->parts[part]->targetList, column)->expr);

	return get_attname(definition_table(definition, part), selected->varattno, false);
}

static Query *
select_columns(Oid table, List *names)
{
	StringInfo list = makeStringInfo();
	ListCell *cell;

	foreach (cell, names)
		appendStringInfo(list, "%s%s", list->len ? ", " : "",
						 quote_identifier(strVal(lfirst(cell))));
	return parse_select(
		psprintf("SELECT %s FROM %s", list->data, relation_qualified_name(table)));
}

static void
alter_column(Oid table, const char *command, const char *column, const char *rest)
{
	run_statement(psprintf("ALTER TABLE %s %s %s %s", relation_qualified_name(table),
						   command, quote_identifier(column), rest));
}

/* We write values as they are, so a column must not ask for another length or scale. */
static bool
can_hold(Oid table, const char *name, Node *expression)
{
	Oid type;
	int32 typmod;
	Oid collation;

	get_atttypetypmodcoll(table, get_attnum(table, name), &type, &typmod, &collation);
	return type == exprType(expression) &&
		   (typmod < 0 || typmod == exprTypmod(expression)) &&
		   (collation == exprCollation(expression) ||
			!OidIsValid(exprCollation(expression))) &&
		   !get_attgenerated(table, get_attnum(table, name));
}

static Node *
output_of(const StreamQuery *query, int output)
{
	return (Node *) list_nth_node(TargetEntry, query->outputs, output)->expr;
}

static void
check_plain_table(Relation table)
{
	char kind = table->rd_rel->relkind;

	if (!RelationIsPermanent(table) || table->rd_rel->relispartition ||
		(kind != RELKIND_PARTITIONED_TABLE &&
		 (kind != RELKIND_RELATION || table->rd_rel->relam != HEAP_TABLE_AM_OID ||
		  find_inheritance_children(RelationGetRelid(table), NoLock) != NIL)))
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("\"%s\" cannot be the table of a stream",
				   RelationGetRelationName(table)),
			errdetail(
				"That must be an ordinary or a partitioned table which is logged, is no partition, and has no inheritance children."),
			errhint("Copy its rows to such a table, and give that one."));
}

static void
check_column(Oid table, const char *name, Node *expression)
{
	if (get_attnum(table, name) <= 0)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("table \"%s\" lacks the column \"%s\"", get_rel_name(table), name),
			errhint(
				"Add it with type %s, or give the query's column the table's name with AS.",
				tables_declare_type(expression)));
	if (!can_hold(table, name, expression))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of table \"%s\" must be an ordinary one of type %s",
				   name, get_rel_name(table), tables_declare_type(expression)),
			errhint("Alter the table, or cast the query's column to the table's type."));
}

/*
 * Make a table the result of a new stream.  If it lacks is_final, all its rows are final.
 */
void
fit_existing(Definition *definition, const StreamQuery *query, Oid relid)
{
	List *names = tables_name_outputs(query);
	List *indexed = NIL;
	List *columns;
	Relation table = table_open(relid, AccessExclusiveLock);
	bool has_index;
	ListCell *cell;

	check_plain_table(table);
	table_close(table, NoLock);
	for (int i = 0; i < list_length(query->outputs); i++)
		check_column(relid, strVal(list_nth(names, i)), output_of(query, i));
	if (get_attnum(relid, "is_final") <= 0)
		alter_column(relid, "ADD", "is_final", "boolean NOT NULL DEFAULT true");
	check_column(relid, "is_final", makeBoolConst(true, false));
	definition->stream = relid;
	definition->parts[PART_RESULT] = select_columns(relid, names);

	table = table_open(relid, NoLock);
	columns = columns_in_table(definition, query, PART_RESULT);
	(void) slices_of(table, columns, columns_bounds(query));
	foreach (cell, query->index_outputs)
		indexed = lappend_int(indexed, list_nth_int(columns, lfirst_int(cell)));
	has_index = OidIsValid(index_find(table, indexed, !query->composite));
	table_close(table, NoLock);
	if (!has_index)
		tables_create_index(relid, query, names);
}

/* The position of the old query's output that the result has under some name; or -1. */
static int
find_old_output(const Definition *old, const StreamQuery *old_query, const char *name)
{
	for (int i = 0; i < list_length(old_query->outputs); i++)
	{
		if (strcmp(fit_column_name(old, PART_RESULT, i), name) == 0)
			return i;
	}
	return -1;
}

/*
 * Does every value of one type stay as it is in another?  PostgreSQL's implicit casts
 * will not do as a test: some round a value, cut it short, or go by the time zone.
 */
static bool
is_wider(Oid from, Oid to, int32 typmod)
{
	from = getBaseType(from);
	to = getBaseTypeAndTypmod(to, &typmod);
	if (typmod >= 0)
		return false;
	if (type_is_array(from) && type_is_array(to))
		return is_wider(get_element_type(from), get_element_type(to), -1);

	switch (from)
	{
		case INT2OID:
			return to == INT2OID || to == FLOAT4OID || is_wider(INT4OID, to, -1);
		case INT4OID:
			return to == INT4OID || to == FLOAT8OID || is_wider(INT8OID, to, -1);
		case INT8OID:
			return to == INT8OID || to == NUMERICOID;
		case FLOAT4OID:
			return to == FLOAT4OID || to == FLOAT8OID;
		case DATEOID:
			return to == DATEOID || to == TIMESTAMPOID;
		case BPCHAROID:
		case NAMEOID:
		case TEXTOID:
		case VARCHAROID:
			return to == from || to == TEXTOID || to == VARCHAROID;
		default:
			return to == from;
	}
}

/* Final windows are to keep their values, so a column may only become wider. */
static void
widen_column(Oid table, const char *name, Node *expression)
{
	Oid from = get_atttype(table, get_attnum(table, name));
	Oid to = exprType(expression);

	if (!is_wider(from, to, exprTypmod(expression)))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" cannot keep its values as type %s", name,
				   format_type_with_typemod(to, exprTypmod(expression))),
			errhint(
				"Give the new column another name, or cast it to the type that the table has."));
	alter_column(table, "ALTER", name,
				 psprintf("TYPE %s", tables_declare_type(expression)));
}

/*
 * "kept" has for each of the query's outputs the old one that it takes the place of, or
 * -1.  Returns the table's part of the definition.
 */
static Query *
change_columns(const Definition *old, DefinitionPart part, int nold,
			   const StreamQuery *query, List *kept)
{
	Oid table = definition_table(old, part);
	List *names = NIL;

	for (int i = 0; i < list_length(query->outputs); i++)
	{
		int was = list_nth_int(kept, i);
		char *name = was >= 0 ? fit_column_name(old, part, was)
							  : list_nth_node(TargetEntry, query->outputs, i)->resname;

		if (was < 0)
			alter_column(table, "ADD", name, tables_declare_type(output_of(query, i)));
		else if (!can_hold(table, name, output_of(query, i)))
			widen_column(table, name, output_of(query, i));
		names = lappend(names, makeString(name));
	}
	for (int i = 0; i < list_length(old->parts[part]->targetList); i++)
	{
		char *name = fit_column_name(old, part, i);

		if (i >= nold)
			names = lappend(names, makeString(name));
		if (i >= nold || list_member_int(kept, i))
			continue;
		if (part == PART_RESULT)
			ereport(
				NOTICE,
				errmsg("column \"%s\" is dropped, since the new query does not have it",
					   name),
				errhint(
					"If it was only to get another name, roll back, and first rename it with ALTER TABLE."));
		alter_column(table, "DROP", name, "");
	}
	return select_columns(table, names);
}

/*
 * Give the result and any feed the columns of a new query.  No rule may depend on the
 * old.
 */
void
fit_to_new_query(Definition *definition, const StreamQuery *query, const Definition *old,
				 const StreamQuery *old_query)
{
	int nold = list_length(old_query->outputs);
	List *kept = NIL;
	ListCell *cell;

	foreach (cell, list_delete_last(tables_name_outputs(query)))
		kept = lappend_int(kept, find_old_output(old, old_query, strVal(lfirst(cell))));
	definition->stream = old->stream;
	if (old->parts[PART_FEED] != NULL)
		definition->parts[PART_FEED] = change_columns(old, PART_FEED, nold, query, kept);
	definition->parts[PART_RESULT] = change_columns(old, PART_RESULT, nold, query, kept);
}

/* The late table gains the column "source" with a second source, and never loses it. */
void
fit_late_table(Definition *definition, const Definition *old, bool with_source)
{
	Oid table = definition_table(old, PART_LATE);
	List *names = NIL;

	definition->parts[PART_LATE] = old->parts[PART_LATE];
	if (!with_source || columns_late_has_source(old))
		return;
	for (int i = 0; i < LATE_SOURCE; i++)
		names = lappend(names, makeString(fit_column_name(old, PART_LATE, i)));
	alter_column(table, "ADD", "source", "pg_catalog.text");
	definition->parts[PART_LATE] =
		select_columns(table, lappend(names, makeString("source")));
}
