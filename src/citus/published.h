/*
 * published.h
 *	  How a distributed stream's definition reaches its shards.
 *
 * Citus sends no rule to a shard.  But it does send triggers and columns' defaults: when
 * they change, and again whenever a shard moves.  So the progress table has two more
 * columns, which are always NULL, and whose defaults are messages to the shards.
 *
 * The stream's triggers have no WHEN clause on the shells, since that would name a shell.
 * Their arguments are the names of the stream and of its progress table.  See shard.c for
 * what a node makes of all this.
 */
#ifndef WINDOWING_CITUS_PUBLISHED_H
#define WINDOWING_CITUS_PUBLISHED_H

#include "stream/catalog/bookkeeping.h"
#include "stream/query/query.h"

/* The statements that make the stream's rule, and then its tables' labels. */
#define DEFINITION_COLUMN "windowing_definition"

/* A set of Requests.  Setting this default has each shard take up the definition. */
#define REQUEST_COLUMN "windowing_request"

typedef enum Request
{
	REQUEST_PAUSE = 1 << 0,
	REQUEST_RESUME = 1 << 1,
	REQUEST_KEEP_LATER = 1 << 2, /* as in History */
	REQUEST_END = 1 << 3		 /* stop being a stream */
} Request;

/* Of the late table and the feed.  It has the ID of the source's shard. */
#define SHARD_COLUMN "shard"

/*
 * Citus wants a distribution column of a table that has no use for one.  It is always
 * NULL.  So whatever would deal the rows out afresh, such as a split, fails.
 */
#define SHARD_KEY_COLUMN "shard_key"

#define PLACEHOLDER_ARGUMENTS 2

/* checks.c */
extern int find_distribution_key(const StreamQuery *query);

/* published.c */
extern char *published_definition(Oid stream);
extern void published_write(Oid progress, const char *column, const char *value);
extern bool published_is_in(Oid table);
extern char *published_read(Oid progress, const char *column);

#endif
