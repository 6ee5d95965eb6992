/*
 * plans.c
 *	  Building the queries that a step runs, and starting them.
 *
 * They are built as trees and not as text, so no name is ever looked up again.
 * The caller pulls rows from the plan itself, with a reader or ExecProcNode().
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "compat.h"
#include "engine/batch.h"
#include "stream/base/plans.h"
#include "stream/base/system.h"

/* What the planner is told to expect in a tuplestore. */
#define EXPECTED_ROWS (BATCH_ROWS / 2.0)

/* Add a relation whose rows the caller will put in (*rows)->reldata. */
ParseNamespaceItem *
plan_add_rows(ParseState *parse, TupleDesc desc, EphemeralNamedRelation *rows)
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
plan_make_target_list(List *expressions)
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
plan_make_select(ParseState *parse, List *expressions, List *quals)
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
	query->targetList = plan_make_target_list(expressions);
	return query;
}

/* Was a partition already one of the same table when a snapshot was taken? */
static bool
had_same_parent(Oid partition, Snapshot snapshot)
{
	Relation inherits = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool same;

	scan_key_init(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, OIDOID,
				  ObjectIdGetDatum(partition));
	scan =
		systable_beginscan(inherits, InheritsRelidSeqnoIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	same = tuple != NULL && ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent ==
								get_partition_parent(partition, true);
	systable_endscan(scan);
	table_close(inherits, AccessShareLock);
	return same;
}

/* Returns NULL, or what has been done to a table since a snapshot was taken. */
static const char *
find_change_since(Relation classes, Oid table, Snapshot snapshot)
{
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	const char *change = NULL;

	scan_key_init(&key, Anum_pg_class_oid, BTEqualStrategyNumber, OIDOID,
				  ObjectIdGetDatum(table));
	scan = systable_beginscan(classes, ClassOidIndexId, true, snapshot, 1, &key);
	tuple = systable_getnext(scan);
	if (tuple != NULL)
	{
		Form_pg_class then = (Form_pg_class) GETSTRUCT(tuple);

		if (then->relfilenode !=
			GetSysCacheOid1(RELOID, Anum_pg_class_relfilenode, ObjectIdGetDatum(table)))
			change = "rewritten";
		else if (get_rel_relispartition(table) && !had_same_parent(table, snapshot))
			change = "attached";
	}
	systable_endscan(scan);
	return change;
}

/*
 * A rewritten table looks empty to an older snapshot.  Tables are locked before ours is
 * taken, but partitions only now, so that work on an old one does not stop the stream.
 * One that has just been attached would show rows that the next step finds in the queue.
 */
PlannedStmt *
plan_query(Query *query, Snapshot snapshot)
{
	PlannedStmt *plan = pg_plan_query(query, NULL, 0, NULL);
	Relation classes = table_open(RelationRelationId, AccessShareLock);
	ListCell *cell;

	foreach (cell, plan->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);
		const char *change = rte->rtekind == RTE_RELATION
								 ? find_change_since(classes, rte->relid, snapshot)
								 : NULL;

		if (change != NULL)
			ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
					errmsg("table \"%s\" was %s while the stream was reading it",
						   get_rel_name(rte->relid), change),
					errhint("Nothing is lost. Try again."));
	}
	table_close(classes, AccessShareLock);
	return plan;
}

QueryDesc *
plan_start(PlannedStmt *plan, QueryEnvironment *environment, Snapshot snapshot)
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
plan_end(QueryDesc *running)
{
	ExecutorFinish(running);
	ExecutorEnd(running);
	FreeQueryDesc(running);
}
