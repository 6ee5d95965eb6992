/*
 * run.c
 *	  Building the queries that a step runs, and starting them.
 *
 * They are built as trees and not as text, so no name is ever looked up again.
 * The caller pulls rows from the plan itself, with a reader or ExecProcNode().
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "tcop/dest.h"
#include "utils/snapmgr.h"

#include "stream/internal.h"

/* What the planner is told to expect in a tuplestore. */
#define EXPECTED_ROWS (BATCH_ROWS / 2.0)

/* Add a relation whose rows the caller will put in (*rows)->reldata. */
ParseNamespaceItem *
run_add_rows(ParseState *parse, TupleDesc desc, EphemeralNamedRelation *rows)
{
	*rows = palloc0(sizeof(EphemeralNamedRelationData));
	(*rows)->md = (EphemeralNamedRelationMetadataData){
		"windowing_rows", InvalidOid, desc, ENR_NAMED_TUPLESTORE, EXPECTED_ROWS};
	parse->p_queryEnv = create_queryEnv();
	register_ENR(parse->p_queryEnv, *rows);
	return addRangeTableEntryForENR(parse, makeRangeVar(NULL, (*rows)->md.name, -1),
									true);
}

List *
run_make_target_list(List *expressions)
{
	List *entries = NIL;

	for (int i = 0; i < list_length(expressions); i++)
		entries =
			lappend(entries, makeTargetEntry(copyObject(list_nth(expressions, i)),
											 (AttrNumber) (i + 1), "column", false));
	return entries;
}

/* Select from the one relation in a parse state, or from none. */
Query *
run_make_select(ParseState *parse, List *expressions, List *quals)
{
	Query *query = makeNode(Query);
	RangeTblRef *first = makeNode(RangeTblRef);

	first->rtindex = 1;
	query->commandType = CMD_SELECT;
	query->canSetTag = true;
	query->rtable = parse->p_rtable;
	query_take_permissions(query, parse);
	query->jointree = makeFromExpr(query->rtable ? list_make1(first) : NIL,
								   quals ? (Node *) make_ands_explicit(quals) : NULL);
	query->targetList = run_make_target_list(expressions);
	return query;
}

QueryDesc *
run_start(PlannedStmt *plan, QueryEnvironment *environment, Snapshot snapshot)
{
	QueryDesc *running =
		CreateQueryDesc(plan, "windowing step", snapshot, InvalidSnapshot, None_Receiver,
						NULL, environment, 0);

	PushActiveSnapshot(snapshot);
	ExecutorStart(running, 0);
	PopActiveSnapshot();
	return running;
}

void
run_end(QueryDesc *running)
{
	ExecutorFinish(running);
	ExecutorEnd(running);
	FreeQueryDesc(running);
}
