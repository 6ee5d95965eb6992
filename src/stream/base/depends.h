/*
 * depends.h
 *	  Reading and recording what depends on what, in pg_depend.
 */
#ifndef WINDOWING_DEPENDS_H
#define WINDOWING_DEPENDS_H

#include "catalog/dependency.h"
#include "catalog/pg_depend.h"

extern List *dependencies_of(Oid class, Oid object);
extern List *rules_reading(Oid table, const char *name);
extern List *dependents_on(Oid on_class, Oid object, Oid class, DependencyType type);
extern List *dependents_on_table(Oid table, Oid class, DependencyType type);
extern void dependency_record(Oid class, Oid object, Oid on_class, Oid on_object,
							  DependencyType type);

#endif
