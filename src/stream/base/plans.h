/*
 * plans.h
 *	  Building the queries that a step runs, and starting them.
 */
#ifndef WINDOWING_PLANS_H
#define WINDOWING_PLANS_H

#include "executor/execdesc.h"
#include "parser/parse_node.h"
#include "utils/queryenvironment.h"

#include "window/call.h"

extern ParseNamespaceItem *plan_add_rows(ParseState *parse, TupleDesc desc,
										 EphemeralNamedRelation *rows);
extern EphemeralNamedRelation plan_replace_table(QueryEnvironment *environment,
												 RangeTblEntry *rte, double count);
extern List *plan_time_within(Expr *time, Window range);
extern Query *plan_make_select(ParseState *parse, List *expressions, List *quals);
extern List *plan_make_target_list(List *expressions);
extern void plan_sort_by(Query *query, int column);
extern PlannedStmt *plan_query(Query *query, Snapshot snapshot);
extern PlannedStmt *plan_stored_query(Query *query, Snapshot snapshot);
extern QueryDesc *plan_start(PlannedStmt *plan, QueryEnvironment *environment,
							 Snapshot snapshot);
extern void plan_end(QueryDesc *running);

#endif
