/*
 * system.h
 *	  Small services of the server that it has no one call for.
 */
#ifndef WINDOWING_SYSTEM_H
#define WINDOWING_SYSTEM_H

#include "access/genam.h"
#include "catalog/dependency.h"
#include "catalog/pg_depend.h"
#include "utils/snapshot.h"

extern Snapshot snapshot_take(void);
extern Snapshot snapshot_take_live(void);
extern Snapshot snapshot_copy(Snapshot snapshot);
extern void snapshot_release(Snapshot snapshot);
extern void command_pass(CommandId wrote);
extern void scan_key_init(ScanKey key, AttrNumber column, StrategyNumber strategy,
						  Oid type, Datum value);
extern void scan_key_for_index(ScanKey key, Relation index, int column,
							   StrategyNumber strategy);
extern Oid index_find(Relation table, List *columns, bool unique);

extern List *dependencies_of(Oid class, Oid object);
extern List *rules_reading(Oid table, const char *name);
extern List *dependents_on(Oid on_class, Oid object, Oid class, DependencyType type);
extern List *dependents_on_table(Oid table, Oid class, DependencyType type);
extern void dependency_record(Oid class, Oid object, Oid on_class, Oid on_object,
							  DependencyType type);

extern Oid relation_owner(Oid relid);
extern char *relation_qualified_name(Oid relid);
extern char *relation_usual_name(Oid relid);
extern void run_statement(const char *statement);

#endif
