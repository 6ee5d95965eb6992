/*
 * definition.h
 *	  What a stream is, as PostgreSQL stores it.
 *
 * A stream is a table with a rule of a certain name (see rules.c).  The rule's constants
 * are the number of its format and the options.  Its subqueries are the parts below.
 */
#ifndef WINDOWING_DEFINITION_H
#define WINDOWING_DEFINITION_H

#include "stream/base/extension.h"
#include "stream/catalog/options.h"
#include "stream/query/query.h"

/* In format 1, each part was an action of its own, and the options were one too. */
#define DEFINITION_FORMAT 2

typedef enum DefinitionPart
{
	PART_QUERY, /* as it was given */

	/* Each selects the columns that we write in a table. */
	PART_RESULT,
	PART_LATE,
	PART_FEED,

	/* Each has a condition as its WHERE clause. */
	PART_EARLY,
	PART_CLOSE_WHEN,

	/* Format 1 had none of the rest. */
	PART_REWRITTEN, /* the query with its table forms spelt out, and any bound added */
	PART_OUTER,		/* what a composite stream runs */

	/* Each lists some tables in FROM, and selects the columns to capture; see reads.c. */
	PART_SOURCES,
	PART_FOLLOWED,
	PART_INNER,	   /* all the inner streams, each after those that it reads */
	PART_CLOCK_BY, /* see clock_by.c */
	PART_COUNT
} DefinitionPart;

/*
 * What can be known of a stream without analysing its query, which could run its owner's
 * functions.  The fields are those of StreamQuery.
 */
typedef struct Outline
{
	int start_output;
	int end_output;
	int copies_output;
	Division division;

	/* For a composite stream, these two speak of its inner streams. */
	bool has_clock;
	bool processing_time;
} Outline;

typedef struct Definition
{
	Oid stream;
	Oid rule;
	int format;				  /* in which it was read */
	Query *parts[PART_COUNT]; /* NULL for one that does not apply */
	Options options;
	Outline outline;
	bool is_inner; /* if so it has no late table, and only its outer stream steps it */
} Definition;

extern Definition *definition_read(Oid stream);
extern void definition_write(Definition *definition, const StreamQuery *query);
extern void definition_erase(Oid stream);
extern StreamQuery *definition_analyze(const Definition *definition);
extern Oid definition_table(const Definition *definition, DefinitionPart part);
extern List *definition_tables(const Definition *definition, DefinitionPart part);
extern Oid definition_bound_type(const Definition *definition);
extern AttrNumber definition_column(const Definition *definition, int output, Oid type);
extern List *definition_list(void);
pg_noreturn extern void definition_not_a_stream(Oid relid);
pg_noreturn extern void definition_damaged(Oid stream, const char *detail);
pg_noreturn extern void definition_replaced(Oid stream);

#endif
