/*
 * published.c
 *	  How a distributed stream's definition reaches its shards.
 */
#include "postgres.h"

#include "access/table.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "stream/base/extension.h"
#include "stream/base/relations.h"
#include "stream/base/settings.h"

/* Is this a distributed stream's progress table, or a shard or a dump of one? */
bool
published_is_in(Oid table)
{
	return get_attnum(table, DEFINITION_COLUMN) > 0;
}

static char *
print_rule(Oid rule)
{
	return linitial(metadata_ask_about("SELECT pg_get_ruledef($1::oid)", rule, 0));
}

/* What a stream's definition is now, as a dump would have it. */
char *
published_definition(Oid stream)
{
	Bookkeeping books = bookkeeping_find(stream);
	int settings = NewGUCNestLevel();
	char *statements;

	setting_fix("TimeZone", "UTC");
	statements = print_rule(stream_rule(stream));
	for (int i = 0; i < BOOKKEEPING_TABLES; i++)
	{
		if (OidIsValid(books.labels[i]))
			statements = psprintf("%s\n%s", statements, print_rule(books.labels[i]));
	}
	AtEOXact_GUC(false, settings);
	return statements;
}

void
published_write(Oid progress, const char *column, const char *value)
{
	run_statement(psprintf("ALTER TABLE %s ALTER %s SET DEFAULT %s",
						   relation_qualified_name(progress), column,
						   quote_literal_cstr(value)));
}

/*
 * Read a column's default from a progress table or a shard of one.  The table's owner may
 * have changed it to anything.
 */
char *
published_read(Oid progress, const char *column)
{
	Relation table = table_open(progress, AccessShareLock);
	AttrNumber attnum = get_attnum(progress, column);
	Const *value = attnum > 0 ? (Const *) build_column_default(table, attnum) : NULL;

	table_close(table, NoLock);
	if (value == NULL || !IsA(value, Const) || value->consttype != TEXTOID ||
		value->constisnull)
		ereport(
			ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("column \"%s\" of table \"%s\" has been altered by hand", column,
				   get_rel_name(progress)),
			errhint("Call windowing.alter_stream() for its stream, with no options."));
	return TextDatumGetCString(value->constvalue);
}
