/*
 * definition.h
 *	  What a stream is, as PostgreSQL stores it.
 *
 * A stream is a table with a rule of a certain name (see rules.c).  The rule's constants
 * are the number of its format and the options.  Its subqueries are the parts below.
 */
#ifndef WINDOWING_DEFINITION_H
#define WINDOWING_DEFINITION_H

#include "compat.h"
#include "stream/catalog/options.h"

#define STREAM_RULE_NAME "windowing_stream"

/* In format 1, each part was an action of its own, and the options were one too. */
#define DEFINITION_FORMAT 2

typedef enum DefinitionPart
{
	PART_QUERY,

	/* Each selects the columns that we write in a table. */
	PART_RESULT,
	PART_LATE,
	PART_FEED,

	/* Each has a condition as its WHERE clause. */
	PART_EARLY,
	PART_CLOSE_WHEN,
	PART_COUNT
} DefinitionPart;

typedef struct Definition
{
	Oid stream;
	Oid rule;
	int format;				  /* in which it was read */
	Query *parts[PART_COUNT]; /* NULL for one that does not apply */
	Options options;
} Definition;

extern Oid definition_rule(Oid stream);
extern Definition *definition_read(Oid stream);
extern void definition_write(Definition *definition);
extern Oid definition_table(const Definition *definition, DefinitionPart part);
extern List *definition_list(void);
pg_noreturn extern void definition_not_a_stream(Oid relid);
pg_noreturn extern void definition_damaged(Oid stream, const char *detail);
pg_noreturn extern void definition_replaced(Oid stream);

#endif
