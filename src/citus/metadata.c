/*
 * metadata.c
 *	  What Citus's catalogs say about tables and shards.
 *
 * Every node has those catalogs, and a shell of each distributed table.  A shard is a
 * table named as its shell is, with its ID after an underscore.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_publication.h"
#include "replication/slot.h"
#include "storage/lockdefs.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"

#include "citus/metadata.h"
#include "stream/catalog/bookkeeping.h"

/* The name of a shard of pg_dist_shard, without its schema. */
#define SHARD_NAME                                                                       \
	"(SELECT n[cardinality(n)] FROM parse_ident(shard_name(logicalrelid, shardid)) n)"

#define IS_HERE                                                                          \
	"shardid IN (SELECT shardid FROM pg_dist_placement JOIN pg_dist_local_group USING (groupid))"

/* Citus moves shards without blocking writes by a publication and a slot, so named. */
#define MOVE_PREFIX "citus_shard_"

bool
metadata_exists(void)
{
	return OidIsValid(get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE));
}

Distribution
table_distribution(Oid table)
{
	List *row;
	char method;
	char model;

	if (table < FirstNormalObjectId || !metadata_exists())
		return (Distribution){SPREAD_NONE};
	row = metadata_ask_about(
		"SELECT partmethod, repmodel, colocationid, column_to_column_name(logicalrelid, partkey) FROM pg_dist_partition WHERE logicalrelid = $1::oid",
		table, 0);
	if (row == NIL)
		return (Distribution){SPREAD_NONE};

	method = *(char *) linitial(row);
	model = *(char *) lsecond(row);
	if (method == 'n')
		return (Distribution){model == 't' ? SPREAD_REFERENCE : SPREAD_WHOLE};
	return (Distribution){method == 'h' && model == 's' ? SPREAD_HASHED : SPREAD_OTHER,
						  get_attnum(table, lfourth(row)),
						  (int) strtol(lthird(row), NULL, 10)};
}

/* Are a table's rows kept by Citus, and not in the table itself? */
bool
citus_has_table(Oid table)
{
	return table_distribution(table).spread != SPREAD_NONE;
}

bool
node_is_coordinator(void)
{
	return metadata_ask_about("SELECT 1 FROM pg_dist_local_group WHERE groupid = 0", 0,
							  0) != NIL;
}

/* The number that a name ends in after an underscore; otherwise zero. */
int64
name_shard_id(const char *name)
{
	const char *suffix = name ? strrchr(name, '_') : NULL;

	return suffix && strspn(suffix + 1, "0123456789") == strlen(suffix + 1)
			   ? strtoi64(suffix + 1, NULL, 10)
			   : 0;
}

/* Zero if the table is no shard. */
int64
shard_id(Oid table)
{
	int64 id = metadata_exists() ? name_shard_id(get_rel_name(table)) : 0;
	List *row;

	if (id == 0)
		return 0;
	row = metadata_ask_about(
		"SELECT " SHARD_NAME " FROM pg_dist_shard WHERE shardid = $1::int8", id, 0);
	return row != NIL && strcmp(linitial(row), get_rel_name(table)) == 0 ? id : 0;
}

bool
citus_is_shard(Oid table)
{
	return shard_id(table) != 0;
}

/*
 * The table on this node that has a shell's rows for the keys of some shard, or all its
 * rows if it is a reference table.  InvalidOid if there is none.
 */
Oid
shard_beside(Oid shell, int64 id)
{
	List *row = metadata_ask_about(
		"SELECT " SHARD_NAME " FROM pg_dist_shard WHERE logicalrelid = $1::oid "
		"AND (shardminvalue IS NULL OR shardminvalue = (SELECT shardminvalue FROM pg_dist_shard WHERE shardid = $2::int8))",
		shell, id);

	return row ? get_relname_relid(linitial(row), get_rel_namespace(shell)) : InvalidOid;
}

/* The OIDs of a shell's shards that this node serves. */
List *
shards_here(Oid shell)
{
	List *shards = NIL;
	ListCell *cell;

	foreach (cell, metadata_ask_about(
					   "SELECT " SHARD_NAME
					   " FROM pg_dist_shard WHERE logicalrelid = $1::oid AND " IS_HERE
					   " ORDER BY shardid",
					   shell, 0))
		shards = lappend_oid(shards,
							 get_relname_relid(lfirst(cell), get_rel_namespace(shell)));
	return shards;
}

int
shards_count(Oid shell)
{
	return list_length(metadata_ask_about(
		"SELECT 1 FROM pg_dist_shard WHERE logicalrelid = $1::oid", shell, 0));
}

static bool
is_here(int64 id)
{
	return metadata_ask_about(
			   "SELECT 1 FROM pg_dist_shard WHERE shardid = $1::int8 AND " IS_HERE, id,
			   0) != NIL;
}

/* Is a table the copy of a shard that is on its way to this node, or that has left it? */
bool
citus_is_elsewhere(Oid table)
{
	int64 id = shard_id(table);

	return id != 0 && !is_here(id);
}

static bool
is_for_move(const char *name)
{
	return strncmp(name, MOVE_PREFIX, strlen(MOVE_PREFIX)) == 0;
}

/* Is this process decoding WAL for a move? */
bool
citus_is_sending_shards(void)
{
	return MyReplicationSlot != NULL &&
		   is_for_move(NameStr(MyReplicationSlot->data.name));
}

/*
 * Once we have a transaction ID, a move that has yet to publish the table waits for us
 * before it copies it.
 */
static bool
is_being_copied(Oid table)
{
	ListCell *cell;

	(void) GetTopTransactionId();
	AcceptInvalidationMessages();
	foreach (cell, GetRelationPublications(table))
	{
		const char *name = get_publication_name(lfirst_oid(cell), true);

		if (name != NULL && is_for_move(name))
			return true;
	}
	return false;
}

/*
 * If a stream is a shard, keep it on this node until the transaction ends.  Returns false
 * if it must not be written, because it is not this node's or is being moved.
 *
 * The lock is the one that Citus takes for a write, which a move waits for.  A move that
 * lets writes go on could not follow a step's: it finds the rows to update by their text,
 * and without an index.  So the queue grows until the shard has arrived.
 */
bool
citus_hold_shard(Oid stream)
{
	int64 id = shard_id(stream);

	if (id == 0)
		return true;
	if (!is_here(id))
		return false;
	(void) metadata_ask_about("SELECT lock_shard_metadata($1::int, ARRAY[$2::int8])",
							  ShareLock, id);
	return is_here(id) &&
		   !is_being_copied(bookkeeping_find(stream).tables[PROGRESS_TABLE]);
}
