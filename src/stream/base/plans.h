/*
 * plans.h
 *	  Building the queries that a step runs, and starting them.
 */
#ifndef WINDOWING_PLANS_H
#define WINDOWING_PLANS_H

#include "executor/execdesc.h"
#include "parser/parse_node.h"
#include "utils/queryenvironment.h"

extern ParseNamespaceItem *plan_add_rows(ParseState *parse, TupleDesc desc,
										 EphemeralNamedRelation *rows);
extern Query *plan_make_select(ParseState *parse, List *expressions, List *quals);
extern List *plan_make_target_list(List *expressions);
extern PlannedStmt *plan_query(Query *query, Snapshot snapshot);
extern QueryDesc *plan_start(PlannedStmt *plan, QueryEnvironment *environment,
							 Snapshot snapshot);
extern void plan_end(QueryDesc *running);

#endif
