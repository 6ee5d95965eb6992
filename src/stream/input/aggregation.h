/*
 * aggregation.h
 *	  Setting up the engine for a stream's query.
 */
#ifndef WINDOWING_AGGREGATION_H
#define WINDOWING_AGGREGATION_H

#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "stream/catalog/query.h"
#include "stream/input/zones.h"

/* The engine's aggregates start with these two of our own. */
enum
{
	COUNT_OF_ROWS,	  /* old images included */
	COUNT_OF_REMOVED, /* old images alone */
	HIDDEN_AGGREGATES
};

/* What is the same for the rows of every source, once they have been evaluated. */
typedef struct Aggregation
{
	const StreamQuery *query;

	/*
	 * An expression for each column: the key, the time to fold on, the aggregates'
	 * inputs.
	 */
	List *columns;
	int nfolded;		/* leading columns that windows are made from */
	int bounds_column;	/* two of those, for aggregates that do not combine */
	int removed_column; /* IMAGE_REMOVED */

	Grouping *grouping;
	Grouping *fold_grouping; /* these two differ if the zone or the origin varies */
	WindowSpec fold_spec;
	Zones *zones;

	List *bound;			/* the query's Aggrefs, reading those columns */
	Aggregates *counts;		/* the hidden ones alone */
	Aggregates *aggregates; /* and with the query's; NULL if those do not combine */
	Accumulator *merger;
} Aggregation;

extern Aggregation *aggregation_create(const StreamQuery *query, EState *estate,
									   const char *zones);
extern bytea *aggregation_merge(const Aggregation *aggregation, const bytea *state,
								const bytea *other);
extern int64 state_count_rows(const bytea *state);

#endif
