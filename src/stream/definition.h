/*
 * definition.h
 *	  What a stream is, as PostgreSQL stores it.
 *
 * A stream is a table with a disabled rule of a certain name.  The rule's
 * actions never run.  They hold the query, the options, the conditions, and a
 * SELECT of the columns that we write in each table.  PostgreSQL therefore
 * follows renames, refuses DDL that would break the stream, and dumps all this
 * in the right order.
 */
#ifndef WINDOWING_DEFINITION_H
#define WINDOWING_DEFINITION_H

#include "compat.h"
#include "stream/options.h"

#define STREAM_RULE_NAME "windowing_stream"

/* The rule's actions.  One that does not apply is an empty SELECT. */
typedef enum DefinitionPart
{
	PART_QUERY,
	PART_OPTIONS,
	PART_RESULT,
	PART_LATE,
	PART_FEED,
	PART_EARLY, /* the condition is the WHERE clause */
	PART_CLOSE_WHEN,
	PART_COUNT
} DefinitionPart;

typedef struct Definition
{
	Oid stream;
	Oid rule;
	Query *parts[PART_COUNT];
	Options options;
} Definition;

extern Oid definition_rule(Oid stream);
extern Definition *definition_read(Oid stream);
extern void definition_write(Definition *definition);
extern Oid definition_table(const Definition *definition, DefinitionPart part);
extern List *definition_list(void);
pg_noreturn extern void definition_not_a_stream(Oid relid);
pg_noreturn extern void definition_damaged(Oid stream, const char *detail);

#endif
