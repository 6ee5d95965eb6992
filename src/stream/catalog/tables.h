/*
 * tables.h
 *	  Making the tables that users read: the result, the late table and the feed.
 */
#ifndef WINDOWING_TABLES_H
#define WINDOWING_TABLES_H

#include "stream/catalog/definition.h"
#include "stream/query/query.h"

#define LATE_SUFFIX "_late"
#define FEED_SUFFIX "_changes"

extern char *tables_companion_name(Oid stream, const char *suffix);
extern char *tables_declare_type(Node *expression);
extern void tables_create_index(Oid table, const StreamQuery *query, List *names);
extern List *tables_name_outputs(const StreamQuery *query);
extern void tables_create_result(Definition *definition, const StreamQuery *query,
								 RangeVar *name);
extern void tables_create_inner(Definition *definition, const StreamQuery *query,
								Oid outer, int number);
extern void tables_create_late(Definition *definition, bool with_source);
extern void tables_create_feed(Definition *definition, const StreamQuery *query);

#endif
