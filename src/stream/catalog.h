/*
 * catalog.h
 *	  Reaching the extension's own tables.
 *
 * Users have no rights on these.  We use them as PostgreSQL uses its catalogs,
 * without the executor, so no privilege, rule or trigger applies.
 */
#ifndef WINDOWING_CATALOG_H
#define WINDOWING_CATALOG_H

#include "access/genam.h"
#include "utils/snapshot.h"

extern bool catalog_exists(void);
extern Oid catalog_relation(const char *name);
extern Snapshot catalog_snapshot(void);
extern void catalog_release(Snapshot snapshot);
extern void catalog_delete_stream(const char *table, const char *index, Oid stream);
extern void catalog_key(ScanKey key, AttrNumber column, StrategyNumber strategy, Oid type,
						Datum value);
extern void catalog_pass_command(CommandId wrote);
extern int64 catalog_home(Oid stream);

#endif
