/*
 * reads.c
 *	  Which tables a stream captures, and which of their columns.
 *
 * A writer captures the columns that the stream's rule depends on; see capture/layout.c.
 * The query alone makes it depend on no column that is behind a view, or in a whole row.
 * So two parts of the definition select them all by name.  There, "tableoid" stands for
 * the whole row, with any column that is added later.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/catalog.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "citus/citus.h"
#include "stream/base/plans.h"
#include "stream/catalog/reads.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

#define WHOLE_ROW (InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber)

static Read *
find_read(List *reads, Oid table)
{
	ListCell *cell;

	foreach (cell, reads)
	{
		if (((Read *) lfirst(cell))->table == table)
			return lfirst(cell);
	}
	return NULL;
}

List *
reads_add(List *reads, Oid table, const Bitmapset *columns)
{
	Read *read = find_read(reads, table);

	if (read == NULL)
	{
		read = palloc0(sizeof(Read));
		read->table = table;
		reads = lappend(reads, read);
	}
	read->columns = bms_union(read->columns, columns);
	return reads;
}

/* Add what a plain query reads of its sources. */
List *
reads_of_sources(List *reads, const StreamQuery *query)
{
	ListCell *cell;

	foreach (cell, query->sources)
	{
		const Source *source = lfirst(cell);

		reads = reads_add(reads, source->relid,
						  tree_columns_read(source->rows, source->relid));
		if (source->whole_row)
			reads = reads_add(reads, source->relid, bms_make_singleton(WHOLE_ROW));
	}
	return reads;
}

/*
 * A part that lists some tables, and selects what is read of them.  NULL for no tables.
 */
Query *
reads_to_part(List *tables, List *reads)
{
	ParseState *parse = make_parsestate(NULL);
	List *columns = NIL;
	Query *part;
	ListCell *cell;

	foreach (cell, tables)
	{
		Relation table = table_open(lfirst_oid(cell), AccessShareLock);
		const Read *read = find_read(reads, lfirst_oid(cell));
		int item =
			addRangeTableEntryForRelation(parse, table, AccessShareLock, NULL, true, true)
				->p_rtindex;

		for (int member = WHOLE_ROW - 1;
			 read != NULL && (member = bms_next_member(read->columns, member)) >= 0;)
		{
			AttrNumber attnum =
				(AttrNumber) (member == WHOLE_ROW
								  ? TableOidAttributeNumber
								  : member + FirstLowInvalidHeapAttributeNumber);
			Oid type;
			int32 typmod;
			Oid collation;

			get_atttypetypmodcoll(read->table, attnum, &type, &typmod, &collation);
			columns = lappend(columns, makeVar(item, attnum, type, typmod, collation, 0));
		}
		table_close(table, NoLock);
	}
	part = plan_make_select(parse, columns, NIL);
	for (int item = 2; item <= list_length(tables); item++)
		part->jointree->fromlist =
			lappend(part->jointree->fromlist, tree_reference(item));
	return tables != NIL ? part : NULL;
}

/* An empty hypertable has no children yet, so only TimescaleDB's catalog tells. */
bool
reads_is_hypertable(Oid relid)
{
	Datum names[2];
	bool found;

	if (!OidIsValid(get_extension_oid("timescaledb", true)))
		return false;

	/* Looking up the listed names would need the right to use each of their schemas. */
	names[0] = CStringGetTextDatum(get_namespace_name(get_rel_namespace(relid)));
	names[1] = CStringGetTextDatum(get_rel_name(relid));
	SPI_connect();
	SPI_execute_with_args(
		"SELECT FROM timescaledb_information.hypertables "
		"WHERE hypertable_schema OPERATOR(pg_catalog.=) $1 AND hypertable_name OPERATOR(pg_catalog.=) $2",
		2, (Oid[]){TEXTOID, TEXTOID}, names, NULL, true, 1);
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/*
 * The tables that the option "lookups" names, with a view standing for all that it reads.
 */
List *
reads_named_lookups(const Options *options)
{
	List *tables = NIL;
	ListCell *named;
	ListCell *cell;

	foreach (named, options->lookups)
	{
		Relation view;

		if (get_rel_relkind(lfirst_oid(named)) != RELKIND_VIEW)
		{
			tables = lappend_oid(tables, lfirst_oid(named));
			continue;
		}
		view = table_open(lfirst_oid(named), AccessShareLock);
		foreach (cell, tree_tables(expand_query(get_view_query(view), EXPAND_TO_RUN)))
			tables = lappend_oid(tables, lfirst_node(RangeTblEntry, cell)->relid);
		table_close(view, NoLock);
	}
	return tables;
}

/* Would a trigger see all that can change in the columns that are read of a table? */
static bool
writes_can_be_seen(const Read *read)
{
	char kind = get_rel_relkind(read->table);
	bool seen = (kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE) &&
				!IsCatalogRelationOid(read->table) && !citus_has_table(read->table) &&
				!reads_is_hypertable(read->table);
	ListCell *cell;

	foreach (cell, seen ? find_all_inheritors(read->table, AccessShareLock, NULL) : NIL)
		seen &= lfirst_oid(cell) == read->table ||
				(kind == RELKIND_PARTITIONED_TABLE &&
				 get_rel_relkind(lfirst_oid(cell)) != RELKIND_FOREIGN_TABLE);
	for (int member = -1; seen && (member = bms_next_member(read->columns, member)) >= 0;)
		seen = member == WHOLE_ROW ||
			   (member > WHOLE_ROW &&
				get_attgenerated(
					read->table,
					(AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)) !=
					ATTRIBUTE_GENERATED_VIRTUAL);
	return seen;
}

/* Does a query see just the rows that a table has, and may its owner see them all too? */
static bool
may_follow(Query *query, Oid table, Oid owner)
{
	bool allowed = pg_class_aclcheck(table, owner, ACL_SELECT) == ACLCHECK_OK &&
				   pg_class_aclcheck(table, owner, ACL_TRIGGER) == ACLCHECK_OK &&
				   check_enable_rls(table, owner, true) != RLS_ENABLED;
	ListCell *level;
	ListCell *cell;

	foreach (level, tree_levels(query))
	{
		foreach (cell, lfirst_node(Query, level)->rtable)
		{
			RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

			if (rte->rtekind == RTE_RELATION && rte->relid == table)
				allowed &=
					(rte->inh || rte->relkind == RELKIND_RELATION) &&
					check_enable_rls(table, item_reader(lfirst_node(Query, level), rte),
									 true) != RLS_ENABLED;
		}
	}
	return allowed;
}

/*
 * The part that lists the joined tables which a stream is to follow.  Those that it
 * cannot are added to a list, unless they are named as lookups.
 */
Query *
reads_choose_followed(const StreamQuery *query, const Options *options, Oid owner,
					  List **unfollowable)
{
	List *readers = query->composite ? list_make1(query->query) : NIL;
	List *passed = reads_named_lookups(options);
	List *followed = NIL;
	List *reads = NIL;
	ListCell *joined;
	ListCell *cell;

	foreach (cell, query->composite ? NIL : query->sources)
		readers = lappend(readers, ((Source *) lfirst(cell))->rows);
	foreach (joined, sources_joined_tables(query))
	{
		Oid table = lfirst_node(RangeTblEntry, joined)->relid;

		/* On processing time, nothing tells which window an old row is in. */
		bool possible = query->composite || !query->processing_time;

		if (list_member_oid(passed, table))
			continue;
		passed = lappend_oid(passed, table);
		foreach (cell, readers)
		{
			reads = reads_add(reads, table, tree_columns_read(lfirst(cell), table));
			possible &= may_follow(lfirst(cell), table, owner);
		}
		if (possible && writes_can_be_seen(find_read(reads, table)))
			followed = lappend_oid(followed, table);
		else
			*unfollowable = list_append_unique_oid(*unfollowable, table);
	}
	return reads_to_part(followed, reads);
}
