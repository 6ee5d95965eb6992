/*
 * columns.h
 *	  Finding our columns and our index in the tables that users read.
 *
 * Our columns of the result are the query's outputs and then is_final, although the table
 * has is_final before any that the query did not select.  The feed has those too.
 */
#ifndef WINDOWING_COLUMNS_H
#define WINDOWING_COLUMNS_H

#include "stream/catalog/definition.h"
#include "stream/query/query.h"

/* The columns of the feed, after those of the result. */
typedef enum FeedColumn
{
	FEED_ID,
	FEED_TIME,
	FEED_SEQUENCE,
	FEED_TYPE,
	FEED_WEIGHT,
	FEED_COLUMNS
} FeedColumn;

typedef enum LateColumn
{
	LATE_ID,
	LATE_ARRIVED_AT,
	LATE_OPERATION,
	LATE_EVENT_TIME,
	LATE_REASON,
	LATE_DATA,
	LATE_OLD_DATA,
	LATE_SOURCE, /* only for a stream with several */
	LATE_COLUMNS
} LateColumn;

extern List *columns_in_table(const Definition *definition, const StreamQuery *query,
							  DefinitionPart part);
extern bool columns_late_has_source(const Definition *definition);
extern List *columns_bounds(const StreamQuery *query);
extern List *columns_indexed(const StreamQuery *query, DefinitionPart part);
extern Oid columns_find_index(const Definition *definition, const StreamQuery *query,
							  DefinitionPart part);

#endif
