/*
 * citus.h
 *	  All that the rest of the extension asks about Citus.
 *
 * Any layer may include this file, and no other of this folder.  We do not link to Citus,
 * but use its SQL functions and catalogs.  Where it is not installed, each question here
 * costs one cache lookup.
 *
 * A distributed stream has all its tables distributed along with its source.  On the
 * coordinator they are empty "shells", with a definition that never takes a step.  On the
 * nodes, each group of shards is an ordinary stream.  Citus moves those as it does any
 * shards, and a stream that arrives is like one that has been restored.
 */
#ifndef WINDOWING_CITUS_H
#define WINDOWING_CITUS_H

#include "fmgr.h"
#include "nodes/pathnodes.h"

struct Draft;
struct Health;
struct History;
struct WindowedQuery;

/* metadata.c */
extern bool citus_has_table(Oid table);
extern bool citus_is_shard(Oid table);
extern bool citus_is_elsewhere(Oid table);
extern bool citus_is_sending_shards(void);
extern bool citus_hold_shard(Oid stream);

/* queries.c */
extern bool citus_is_read_by(Query *query);
extern void citus_check_keys(PlannerInfo *root, const struct WindowedQuery *windowed);

/* checks.c */
extern bool citus_accept_query(const struct Draft *own);
extern bool citus_has_shards(Oid stream);
extern void citus_check_stream(Oid stream);

/* distribute.c */
extern void citus_begin_ddl(void);
extern void citus_distribute(const struct Draft *own, const struct History *history,
							 bool paused);
extern void citus_publish(const struct Draft *own, NullableDatum paused);
extern void citus_keep_only_table(Oid stream);

/* calls.c */
extern bool citus_forward(FunctionCallInfo fcinfo, Oid stream);
extern struct Health citus_health(Oid stream);

#endif
