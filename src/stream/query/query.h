/*
 * query.h
 *	  A stream's query, checked and taken apart.
 *
 * A query is "plain" if, once flattened, it is one GROUP BY over one generator.  The
 * engine keeps such a query by itself.  Any other is "composite": plain inner streams
 * keep its windowed parts, and PostgreSQL runs the rest of it over their tables.  See
 * split.c.
 */
#ifndef WINDOWING_QUERY_H
#define WINDOWING_QUERY_H

#include "plan/match.h"

/* A table whose changes reach the stream. */
typedef struct Source
{
	Oid relid;
	bool is_stream; /* whose clock we share? */
	bool is_partitioned;
	List *tables;	 /* it and its partitions, once triggers_check() has found them */
	int64 rows_read; /* from it, since the stream was opened */

	/* The rest is only for one that gives a generator its time; see sources.c. */
	Query *rows;	/* FROM and WHERE, without the conditions that read the bounds */
	Index index;	/* of the table, in the range table of that */
	Expr *time;		/* NULL if it takes more than the table's row to tell */
	bool joined;	/* is more than that row needed to evaluate it? */
	bool whole_row; /* is that read as such, and so with any column added later? */
	List *columns;	/* Vars of the stream's query ... */
	List *meanings; /* ... and what each is in "rows" */
	List *clock_by; /* expressions that say which clock a row moves, unless keys do */
} Source;

/*
 * How a composite stream tells its windows apart; see crossing.c.  It goes by one bound,
 * and all its rows that have the same value of that are computed together.
 */
typedef struct Division
{
	bool by_end;
	bool aligned; /* are its parts on one grid, where each bound tells the other? */
	int64 length; /* of every window; zero if they differ, or if that is not known */
} Division;

typedef struct StreamQuery
{
	Query *query; /* flattened; or for a composite stream, the outer query */

	/* A table is among the sources once for each branch of a UNION ALL that reads it. */
	List *sources;
	List *followed;		  /* a Source for each joined table whose changes we see */
	bool chained;		  /* is a source a stream? */
	bool has_clock;		  /* is a source a table, whose rows move the clock? */
	bool processing_time; /* is the time now()? */

	/* With the option clock_by; see clock_by.c. */
	List *clock_values; /* expressions that have the types of its values */
	List *clock_keys; /* their positions in the key, if each key goes by its own clock */

	/* TargetEntries, one for each column of the table but is_final. */
	List *outputs;
	int nselected; /* the rest are bounds and keys that the query left out */

	/* Positions in "outputs", or -1 for a column that the table does not have. */
	int start_output;
	int end_output;
	int copies_output; /* how many equal rows one stands for; see outputs.c */
	List *key_outputs;
	List *index_outputs; /* bounds and keys, in the order of the table's index */

	/* A composite stream has these, and none of the rest. */
	bool composite;
	Division division;

	WindowedQuery windowed;
	WindowSpec spec; /* in UTC from the default origin, if "per_row" */
	int64 longest;	 /* no window is longer, sessions aside */
	bool per_row;	 /* does the zone or the origin vary? */
	int nsets;		 /* of grouping sets, each of which makes a copy of every row */

	bool has_lookups;  /* does it join a table that is not followed? */
	bool keys_follow;  /* can a change to a followed table give a row another key? */
	bool repeatable;   /* will a row evaluate as it did, followed tables aside? */
	bool keeps_recent; /* see recent.c */
	bool combines;	   /* can two states of each aggregate be merged? */

	List *having;	  /* with any other conditions on the bounds */
	List *aggregates; /* in that and the outputs */
	List *carried;	  /* values that depend on the keys */
} StreamQuery;

/* What the analysis of a plain query must know besides the query. */
typedef struct QueryRole
{
	bool is_inner;	/* it need not group, and its table has both bounds if it can */
	List *followed; /* OIDs */
} QueryRole;

/* The position of is_final in a row of the table or the feed. */
static inline int
query_final_column(const StreamQuery *query)
{
	return list_length(query->outputs);
}

/* Do two generators make the same windows? */
static inline bool
specs_are_equal(const WindowSpec *a, const WindowSpec *b)
{
	return a->kind == b->kind && a->zone == b->zone && a->origin == b->origin &&
		   period_equal(a->size, b->size) && period_equal(a->slide, b->slide);
}

extern StreamQuery *query_try_plain(const Query *parsed, bool is_inner, Refusal *refusal);
extern StreamQuery *query_analyze(const Query *stored, QueryRole role);
extern Timestamp query_earliest_start(const StreamQuery *query, Timestamp time);

/* The bound that a composite stream goes by, as a position in its rows. */
static inline int
query_bound_column(const StreamQuery *query)
{
	return linitial_int(query->index_outputs);
}

/* timestamptz or timestamp. */
extern Oid query_bound_type(const StreamQuery *query);

/* sources.c */
extern const Refusal source_read_again;

extern Source *source_create(Oid relid);
extern const Refusal *sources_find(StreamQuery *query);
extern bool source_shares_time(const Source *source);
extern Node *source_translate(const Source *source, Node *expression);
extern List *sources_joined_tables(const StreamQuery *query);
extern List *sources_distinct(List *sources);
extern List *sources_oids(List *sources);
extern List *query_tables(const StreamQuery *query);

#endif
