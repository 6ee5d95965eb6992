/*
 * query.h
 *	  A stream's query, checked and taken apart.
 */
#ifndef WINDOWING_QUERY_H
#define WINDOWING_QUERY_H

#include "plan/match.h"

/* A table whose changes reach the stream. */
typedef struct Source
{
	Oid relid;
	Index index;	/* in the query's range table */
	bool is_stream; /* whose clock we share? */
	bool is_partitioned;
	List *tables; /* it and its partitions, once triggers_check() has found them */
} Source;

typedef struct StreamQuery
{
	Query *query; /* with only the conditions that do not read the bounds */
	WindowedQuery windowed;
	WindowSpec spec; /* in UTC from the default origin, if "per_row" */
	int64 longest;	 /* no window is longer, sessions aside */

	List *sources;
	bool chained;		  /* is a source a stream? */
	bool processing_time; /* is the time now()? */
	bool per_row;		  /* does the zone or the origin vary? */
	bool joined;		  /* is more than the source's row needed to evaluate it? */
	bool repeatable;	  /* will the source's row always evaluate as it did? */
	bool keeps_recent;	  /* see recent.c */
	bool combines;		  /* can two states of each aggregate be merged? */

	List *outputs;	  /* TargetEntries, one for each column of the table */
	List *having;	  /* with any other conditions on the bounds */
	List *aggregates; /* in those two */
	List *carried;	  /* columns that depend on a grouped primary key */

	/* Positions in "outputs" of the grouped bounds (or -1) and the keys. */
	int start_output;
	int end_output;
	List *key_outputs;
	List *index_outputs; /* all these, in the order of the table's index */
} StreamQuery;

/* The position of is_final in a row of the table or the feed. */
static inline int
query_final_column(const StreamQuery *query)
{
	return list_length(query->outputs);
}

extern StreamQuery *query_analyze(Query *stored);
extern Timestamp query_earliest_start(const StreamQuery *query, Timestamp time);

#endif
