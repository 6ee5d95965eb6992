/*
 * aggregation.h
 *	  Setting up the engine for a stream's query.
 */
#ifndef WINDOWING_AGGREGATION_H
#define WINDOWING_AGGREGATION_H

#include "engine/aggregate.h"
#include "engine/bag.h"
#include "engine/grouping.h"
#include "stream/input/zones.h"
#include "stream/query/query.h"

/* The engine's aggregates start with these two of our own. */
enum
{
	COUNT_OF_ROWS,
	COUNT_OF_DOUBTFUL, /* changes that a state cannot take; none in a window's own */
	HIDDEN_AGGREGATES
};

/* Where the result of one of the query's aggregates comes from. */
typedef struct Kept
{
	Aggref *bound; /* reading the aggregation's columns */
	int position;  /* among the engine's aggregates, if it combines; otherwise ... */
	int set;	   /* ... among the value sets, or else -1 */
} Kept;

/* What is the same for the rows of every source, once they have been evaluated. */
typedef struct Aggregation
{
	const StreamQuery *query;

	/*
	 * An expression for each column: the key, the time to fold on, the aggregates'
	 * inputs.
	 */
	List *columns;
	int nfolded;	   /* leading columns that windows are made from */
	int bounds_column; /* two of those, if whole rows are kept */
	int doubt_column;  /* not NULL for a row that COUNT_OF_DOUBTFUL is to count */

	Grouping *grouping;
	Grouping *fold_grouping; /* these two differ if the zone or the origin varies */
	WindowSpec fold_spec;
	Zones *zones;

	Kept *kept;		 /* for each of the query's aggregates */
	List *sets;		 /* of ValueSet; NIL if they all combine */
	bool keeps_rows; /* is there one set, of rows, which all of them read? */
	List *types;	 /* of the items in states and multisets */
	Spool *spool;

	Aggregates *counts;		/* the hidden ones alone */
	Aggregates *aggregates; /* those, the ones that combine, and a bag for each set */
	Accumulator *merger;
} Aggregation;

/* What a window keeps for an aggregate, and so what it can do when a row goes. */
typedef enum Keeping
{
	KEEPS_TOTAL,	   /* it subtracts */
	KEEPS_FLOAT_TOTAL, /* the same, until that has cost it precision */
	KEEPS_EXTREME,	   /* the same, unless the extreme itself goes */
	KEEPS_STATE,	   /* it cannot */
	KEEPS_VALUES,
	KEEPS_ROWS
} Keeping;

extern Keeping aggregation_keeping(const Aggregation *aggregation, int number,
								   EState *estate);
extern bool aggregation_needs_rows(const StreamQuery *query);
extern Aggregation *aggregation_create(const StreamQuery *query, EState *estate,
									   const char *zones);
extern Aggregates *aggregation_compile(const Aggregation *aggregation, EState *estate);
extern bool aggregation_subtract(const Aggregation *aggregation, bytea **state,
								 const bytea *added, const bytea *removed);
extern bytea *aggregation_doubtful_state(const Aggregation *aggregation, int64 rows);
extern bytea *aggregation_merge(const Aggregation *aggregation, const bytea *state,
								const bytea *other);
extern bytea *state_copy(const bytea *state);
extern int64 state_count_rows(const bytea *state);
extern int64 state_count_doubtful(const bytea *state);

#endif
