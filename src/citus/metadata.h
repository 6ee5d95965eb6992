/*
 * metadata.h
 *	  What Citus's catalogs say about tables and shards.
 */
#ifndef WINDOWING_CITUS_METADATA_H
#define WINDOWING_CITUS_METADATA_H

#include "access/attnum.h"
#include "citus/citus.h"

typedef enum Spread
{
	SPREAD_NONE,	  /* Citus does not know the table */
	SPREAD_HASHED,	  /* by a column, with one placement for each shard */
	SPREAD_REFERENCE, /* every node has all of it */
	SPREAD_WHOLE,	  /* one node has all of it */
	SPREAD_OTHER
} Spread;

typedef struct Distribution
{
	Spread spread;
	AttrNumber column; /* invalid if it has just one shard by nature */
	int colocation;
} Distribution;

/* ask.c */
extern int settings_make_plain(void);
extern List *metadata_ask(const char *query, const char *first, const char *second);
extern List *metadata_ask_about(const char *query, int64 first, int64 second);

/* metadata.c */
extern bool metadata_exists(void);
extern Distribution table_distribution(Oid table);
extern bool node_is_coordinator(void);
extern int64 name_shard_id(const char *name);
extern int64 shard_id(Oid table);
extern Oid shard_beside(Oid shell, int64 id);
extern List *shards_here(Oid shell);
extern int shards_count(Oid shell);

#endif
