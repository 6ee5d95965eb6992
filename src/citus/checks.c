/*
 * checks.c
 *	  Which streams can be distributed, and whether one still is as it should be.
 */
#include "postgres.h"

#include "commands/trigger.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "stream/api/build.h"
#include "stream/base/extension.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/ties.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

/* A node puts shards in the place of tables, and cannot do so inside a view or a type. */
static void
check_tables(const Draft *own, const Source *source)
{
	ListCell *level;
	ListCell *cell;

	if (source->whole_row || own->definition->parts[PART_REWRITTEN] != NULL)
		query_refuse("it uses a table form or a whole row of a distributed table",
					 "Join the table to a generator, and name its columns.");
	foreach (level, tree_levels(own->definition->parts[PART_QUERY]))
	{
		foreach (cell, lfirst_node(Query, level)->rtable)
		{
			const RangeTblEntry *rte = lfirst(cell);

			if (rte->rtekind == RTE_RELATION && rte->relid != source->relid &&
				table_distribution(rte->relid).spread != SPREAD_REFERENCE)
				query_refuse(
					psprintf("it reads \"%s\" along with a distributed table",
							 get_rel_name(rte->relid)),
					"Name the distributed table itself, and join only reference tables to it.");
		}
	}
}

/*
 * The position of the source's distribution column among the query's outputs, or -1 if it
 * is not a key of every group.
 */
int
find_distribution_key(const StreamQuery *query)
{
	const Source *source = linitial(query->sources);
	AttrNumber wanted = table_distribution(source->relid).column;
	ListCell *cell;

	foreach (cell, query->nsets > 1 ? NIL : query->key_outputs)
	{
		Expr *key = list_nth_node(TargetEntry, query->outputs, lfirst_int(cell))->expr;
		Var *column = (Var *) source_translate(source, (Node *) key);

		if (IsA(column, Var) && (Index) column->varno == source->index &&
			column->varattno == wanted)
			return lfirst_int(cell);
	}
	return -1;
}

/*
 * Returns true if a stream of this query is to be distributed.  Raises an error if the
 * query reads a table of Citus, and its stream cannot be distributed.
 */
bool
citus_accept_query(const Draft *own)
{
	const StreamQuery *query = own->query;
	const Source *source;
	Distribution distribution;

	if (!citus_is_read_by(query->query))
		return false;
	if (query->composite || list_length(query->sources) > 1)
		query_refuse(
			"it reads a distributed table, and is more than one GROUP BY over its rows and their lookups",
			"Make a stream of each GROUP BY, and rank or join their tables in a view.");

	source = linitial(query->sources);
	distribution = table_distribution(source->relid);
	if (distribution.spread != SPREAD_HASHED)
		query_refuse(
			psprintf(
				"it reads a table of Citus, and its source \"%s\" is not distributed by hash",
				get_rel_name(source->relid)),
			"Call create_distributed_table() for the source, with citus.shard_replication_factor at 1.");
	check_tables(own, source);
	if (find_distribution_key(query) < 0)
		query_refuse(
			psprintf("not all its groups have the distribution column \"%s\"",
					 get_attname(source->relid, distribution.column, false)),
			"Add that column to GROUP BY, and total the stream's rows in a view.");
	return true;
}

pg_noreturn static void
cannot_go_on(Oid stream, const char *why)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("stream \"%s\" cannot go on, because %s", get_rel_name(stream), why),
		errhint(
			"Drop it with keep_table, distribute its source, and create it again with use_existing."));
}

/* A shard that moves must take along all that belongs with it. */
static void
check_shells(Oid stream, List *tables)
{
	int colocation = table_distribution(stream).colocation;
	ListCell *cell;

	foreach (cell, tables)
	{
		Distribution distribution = table_distribution(lfirst_oid(cell));

		if (distribution.spread != SPREAD_HASHED || distribution.colocation != colocation)
			cannot_go_on(stream, psprintf("\"%s\" is not distributed along with the rest",
										  get_rel_name(lfirst_oid(cell))));
	}
}

/* Raise an error if Citus has done to a stream what it cannot survive. */
void
citus_check_stream(Oid stream)
{
	Bookkeeping books = bookkeeping_find(stream);
	bool published = published_is_in(books.tables[PROGRESS_TABLE]);
	List *tables;
	ListCell *cell;

	if (published ? citus_is_shard(stream) : !metadata_exists())
		return;
	tables = list_concat(lcons_oid(stream, flow_captured(stream)),
						 ties_companions(definition_read(stream), &books));
	if (published)
	{
		check_shells(stream, tables);
		return;
	}
	foreach (cell, tree_tables(expand_query(definition_read(stream)->parts[PART_QUERY],
											EXPAND_TO_RUN)))
		tables = lappend_oid(tables, lfirst_node(RangeTblEntry, cell)->relid);
	foreach (cell, tables)
	{
		if (citus_has_table(lfirst_oid(cell)) || citus_is_shard(lfirst_oid(cell)))
			cannot_go_on(stream, psprintf("\"%s\" has been given to Citus since",
										  get_rel_name(lfirst_oid(cell))));
	}
}

/* Is a stream one that we have distributed, and not someone else? */
bool
citus_has_shards(Oid stream)
{
	Bookkeeping books = bookkeeping_find(stream);

	return OidIsValid(stream_rule(stream)) &&
		   published_is_in(books.tables[PROGRESS_TABLE]) && citus_has_table(stream);
}
