/*
 * rules.h
 *	  Rules that never run, in which PostgreSQL keeps things for us.
 */
#ifndef WINDOWING_RULES_H
#define WINDOWING_RULES_H

#include "nodes/parsenodes.h"

extern TargetEntry *rule_constant(const char *name, Oid type, NullableDatum value);
extern Oid rule_write(Oid table, const char *name, List *constants, List *aliases,
					  List *subqueries);
extern List *rule_read(Oid table, Oid rule);
extern NullableDatum rule_find_constant(const Query *action, const char *name, Oid type);
extern Query *rule_find_subquery(const Query *action, const char *alias);

#endif
