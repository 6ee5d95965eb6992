/*
 * match.h
 *	  Recognising a windowed query, and taking it apart.
 *
 * The planner and the definition of a stream both start here.
 */
#ifndef WINDOWING_MATCH_H
#define WINDOWING_MATCH_H

#include "nodes/parsenodes.h"

#include "window/call.h"

/* The columns of a generator. */
#define START_ATTNUM 1
#define END_ATTNUM 2

typedef struct WindowedQuery
{
	Index generator; /* in the range table */
	Oid function;
	const WindowKind *kind;
	Expr *time;
	Oid time_type;
	List *arguments; /* after the time */
	Var *start;
	Var *end;

	SortGroupClause *start_grouped; /* NULL if the bound is not grouped by */
	SortGroupClause *end_grouped;
	List *keys;	 /* the other grouping expressions ... */
	List *order; /* ... and their SortGroupClauses */
} WindowedQuery;

/* Why a query cannot be run as windows, and what to do about it. */
typedef struct Refusal
{
	const char *reason;
	const char *hint;
} Refusal;

extern const Refusal only_expressions;
extern const Refusal shared_bound;

extern PGDLLEXPORT Datum windowing_support(PG_FUNCTION_ARGS);

extern FuncExpr *generator_call(const RangeTblEntry *rte);
extern void match_generator(WindowedQuery *windowed, Index generator,
							const FuncExpr *call);
extern const Refusal *match_grouping(WindowedQuery *windowed, const Query *query);
extern bool match_constant_spec(const WindowedQuery *windowed, bool lengths_only,
								WindowSpec *spec);
extern int64 match_longest(const WindowedQuery *windowed);
extern bool reads_bounds(const WindowedQuery *windowed, Node *expression);
extern List *collect_ungrouped(const WindowedQuery *windowed, Node *expression,
							   List *found);
extern List *collect_aggregates(Node *expression, List *found);
extern List *inner_join_members(Node *jointree);
extern Oid windowing_function(const char *name, int nargs, const Oid *types);

#endif
