/*
 * query.h
 *	  A stream's query, checked and taken apart.
 */
#ifndef WINDOWING_QUERY_H
#define WINDOWING_QUERY_H

#include "plan/match.h"

typedef struct StreamQuery
{
	Query *query; /* with only the conditions that do not read the bounds */
	WindowedQuery windowed;
	WindowSpec spec; /* in UTC from the default origin, if "per_row" */
	int64 longest;	 /* no window is longer, sessions aside */

	Index source_index;
	Oid source;
	bool chained;		  /* is the source a stream? */
	bool processing_time; /* is the time now()? */
	bool per_row;		  /* does the zone or the origin vary? */
	bool joined;		  /* is more than the source's row needed to evaluate it? */
	bool combines;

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

extern StreamQuery *query_analyze(Query *stored);
extern Timestamp query_earliest_start(const StreamQuery *query, Timestamp time);
extern bool query_recomputes(const StreamQuery *query);

#endif
