/*
 * distribute.c
 *	  On the coordinator: making, changing and ending a distributed stream.
 *
 * It is all ordinary DDL, which Citus passes on to the nodes in the caller's transaction.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "stream/api/existing.h"
#include "stream/base/relations.h"
#include "stream/base/settings.h"
#include "stream/catalog/fit.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/step/prepare.h"

/*
 * A node must see all of a stream's tables when it takes up the definition, so Citus is
 * to use one connection to each, for the rest of the transaction.
 */
void
citus_begin_ddl(void)
{
	(void) set_config_option("citus.multi_shard_modify_mode", "sequential", PGC_USERSET,
							 PGC_S_SESSION, GUC_ACTION_LOCAL, true, 0, false);
}

static void
alter(Oid table, const char *action)
{
	run_statement(psprintf("ALTER TABLE %s %s", relation_qualified_name(table), action));
}

/*
 * Replace any primary key with a plain index, since Citus allows no key that lacks the
 * distribution column.  "leading" is more columns for the start of the index.
 */
static void
loosen_primary_key(Oid table, const char *leading)
{
	Relation relation = table_open(table, AccessExclusiveLock);
	Oid index;
	char *columns;

	(void) RelationGetIndexList(relation);
	index = relation->rd_pkindex;
	table_close(relation, NoLock);
	if (!OidIsValid(index))
		return;
	columns = pg_get_indexdef_columns(index, false);
	alter(table, psprintf("DROP CONSTRAINT %s, REPLICA IDENTITY FULL",
						  quote_identifier(get_rel_name(index))));
	run_statement(psprintf("CREATE INDEX ON %s (%s%s)", relation_qualified_name(table),
						   leading, columns));
}

static void
distribute_table(Oid table, const char *column, Oid source)
{
	run_statement(psprintf(
		"SELECT pg_catalog.create_distributed_table(%s, %s, colocate_with => %s)",
		quote_literal_cstr(relation_qualified_name(table)), quote_literal_cstr(column),
		quote_literal_cstr(relation_qualified_name(source))));
}

/* Distribute a stream's feed, its late table or one of its bookkeeping tables. */
static void
distribute_companion(const Draft *own, Oid table, Oid source)
{
	bool is_feed = table == definition_table(own->definition, PART_FEED);
	bool names_shard = is_feed || table == definition_table(own->definition, PART_LATE);
	Oid key_type = get_atttype(source, table_distribution(source).column);

	if (is_feed && get_attnum(table, SHARD_COLUMN) > 0)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("the feed would have two columns named \"%s\"", SHARD_COLUMN),
				errhint("Give the query's column another name with AS."));
	if (names_shard)
		alter(table, "ADD " SHARD_COLUMN " bigint");
	if (!is_feed)
		alter(table, psprintf("ADD " SHARD_KEY_COLUMN " %s",
							  format_type_be_qualified(key_type)));
	loosen_primary_key(table, names_shard ? SHARD_COLUMN ", " : "");
	run_statement(psprintf("TRUNCATE %s", relation_qualified_name(table)));
	distribute_table(table,
					 is_feed ? fit_column_name(own->definition, PART_FEED,
											   find_distribution_key(own->query))
							 : SHARD_KEY_COLUMN,
					 source);
}

/* With use_existing, it may be distributed already. */
static void
distribute_result(const Draft *own, Oid source)
{
	Oid table = own->definition->stream;
	const char *key =
		fit_column_name(own->definition, PART_RESULT, find_distribution_key(own->query));
	Distribution is = table_distribution(table);

	if (is.spread == SPREAD_NONE)
		distribute_table(table, key, source);
	else if (is.spread != SPREAD_HASHED || is.column != get_attnum(table, key) ||
			 is.colocation != table_distribution(source).colocation)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" is not distributed along with \"%s\"",
					   get_rel_name(table), get_rel_name(source)),
				errhint("Distribute it by \"%s\", and with colocate_with.", key));
}

static void
publish(const Draft *own, int request)
{
	Oid stream = own->definition->stream;
	Oid source = ((Source *) linitial(own->query->sources))->relid;
	Bookkeeping books = bookkeeping_find(stream);
	Oid progress = books.tables[PROGRESS_TABLE];
	ListCell *cell;

	if (!published_is_in(progress))
		alter(progress, "ADD " DEFINITION_COLUMN " pg_catalog.text, ADD " REQUEST_COLUMN
						" pg_catalog.text");
	foreach (cell, ties_companions(own->definition, &books))
	{
		if (!citus_has_table(lfirst_oid(cell)))
			distribute_companion(own, lfirst_oid(cell), source);
	}
	published_write(progress, DEFINITION_COLUMN, published_definition(stream));
	published_write(progress, REQUEST_COLUMN, psprintf("%d", request));
}

/* Finish a new stream whose definition has been stored. */
void
citus_distribute(const Draft *own, const History *history, bool paused)
{
	Oid stream = own->definition->stream;
	Bookkeeping books;
	char *arguments;
	int settings;

	prepare_only(stream);
	prepare_indexes(stream);
	distribute_result(own, ((Source *) linitial(own->query->sources))->relid);
	publish(own, (paused ? REQUEST_PAUSE : 0) |
					 (history->keeps_later ? REQUEST_KEEP_LATER : 0));

	books = bookkeeping_find(stream);
	arguments = psprintf(
		"%s, %s", quote_literal_cstr(relation_qualified_name(stream)),
		quote_literal_cstr(relation_qualified_name(books.tables[PROGRESS_TABLE])));

	/* Citus passes triggers on only if it is told that they keep to their own shard. */
	settings = NewGUCNestLevel();
	setting_fix("citus.enable_unsafe_triggers", "on");
	run_statement(
		psprintf("CREATE TRIGGER " RESET_TRIGGER_NAME
				 " AFTER TRUNCATE ON %s EXECUTE FUNCTION windowing.reset_truncated(%s)",
				 relation_qualified_name(stream), arguments));
	triggers_create_placeholders(stream, own->query, arguments);
	AtEOXact_GUC(false, settings);
	ties_record(own->definition, own->query, &books);
}

/* Have the shards go by a definition that has just been stored. */
void
citus_publish(const Draft *own, NullableDatum paused)
{
	Bookkeeping books = bookkeeping_find(own->definition->stream);

	ties_record(own->definition, own->query, &books);
	publish(own, paused.isnull				  ? 0
				 : DatumGetBool(paused.value) ? REQUEST_PAUSE
											  : REQUEST_RESUME);
}

/*
 * End a distributed stream, and keep its table.  The request has each node drop the rules
 * first, since dropping a table that one needs would take the stream's table along.
 */
void
citus_keep_only_table(Oid stream)
{
	Bookkeeping books = bookkeeping_find(stream);
	List *companions = ties_companions(definition_read(stream), &books);
	ListCell *cell;

	citus_begin_ddl();
	published_write(books.tables[PROGRESS_TABLE], REQUEST_COLUMN,
					psprintf("%d", REQUEST_END));
	foreach (cell, companions)
		run_statement(
			psprintf("DROP TABLE %s", relation_qualified_name(lfirst_oid(cell))));
}
