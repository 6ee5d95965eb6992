/*
 * relations.h
 *	  Naming relations in SQL, finding their owners, and running DDL on them.
 */
#ifndef WINDOWING_RELATIONS_H
#define WINDOWING_RELATIONS_H

extern Oid relation_owner(Oid relid);
extern char *relation_qualified_name(Oid relid);
extern char *relation_usual_name(Oid relid);
extern void run_statement(const char *statement);

#endif
