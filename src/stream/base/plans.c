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
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "rewrite/rewriteHandler.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "engine/batch.h"
#include "stream/base/btree.h"
#include "stream/base/plans.h"
#include "window/epoch.h"

/* What the planner is told to expect in a tuplestore. */
#define EXPECTED_ROWS (BATCH_ROWS / 2.0)

static ParseNamespaceItem *
add_tuplestore(ParseState *parse, EphemeralNamedRelationMetadataData description,
			   EphemeralNamedRelation *rows)
{
	int number = 0;

	if (parse->p_queryEnv == NULL)
		parse->p_queryEnv = create_queryEnv();
	do
		description.name = psprintf("windowing_rows_%d", ++number);
	while (get_ENR(parse->p_queryEnv, description.name) != NULL);
	description.enrtype = ENR_NAMED_TUPLESTORE;

	*rows = palloc0(sizeof(EphemeralNamedRelationData));
	(*rows)->md = description;
	register_ENR(parse->p_queryEnv, *rows);
	return addRangeTableEntryForENR(parse, makeRangeVar(NULL, description.name, -1),
									true);
}

/* Add a relation whose rows the caller will put in (*rows)->reldata. */
ParseNamespaceItem *
plan_add_rows(ParseState *parse, TupleDesc desc, EphemeralNamedRelation *rows)
{
	return add_tuplestore(
		parse,
		(EphemeralNamedRelationMetadataData){.tupdesc = desc, .enrtuples = EXPECTED_ROWS},
		rows);
}

/*
 * Make an item of a query read a tuplestore in the place of its table, with the same
 * columns.  "count" is how many rows to expect, or zero for the usual number.
 */
EphemeralNamedRelation
plan_replace_table(QueryEnvironment *environment, RangeTblEntry *rte, double count)
{
	ParseState *parse = make_parsestate(NULL);
	EphemeralNamedRelation rows;

	parse->p_queryEnv = environment;
	*rte = *add_tuplestore(parse,
						   (EphemeralNamedRelationMetadataData){
							   .reliddesc = rte->relid,
							   .enrtuples = count > 0 ? count : EXPECTED_ROWS},
						   &rows)
				->p_rte;
	return rows;
}

/* A comparison of a time with a constant of a given type. */
static Expr *
compare_time(Expr *time, int strategy, Timestamp limit, Oid type)
{
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	Epoch epoch;

	if (epoch_match(time, &epoch))
		return epoch_compare(&epoch, strategy, time_to_const(limit, type), 0);
	return make_opclause(get_opfamily_member(family, getBaseType(exprType((Node *) time)),
											 type, (int16) strategy),
						 BOOLOID, false, copyObject(time), time_to_const(limit, type),
						 InvalidOid, InvalidOid);
}

/* The conditions for a time to be in a range, of which either end may be infinite. */
List *
plan_time_within(Expr *time, Window range)
{
	Oid type = time_bound_type(getBaseType(exprType((Node *) time)));
	List *conditions = NIL;

	if (IS_VALID_TIMESTAMP(range.start))
		conditions = lappend(conditions, compare_time(time, BTGreaterEqualStrategyNumber,
													  range.start, type));
	if (IS_VALID_TIMESTAMP(range.end))
		conditions = lappend(conditions,
							 compare_time(time, BTLessStrategyNumber, range.end, type));
	return conditions;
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

/* Have a query give its rows in the order of one column, counted from one. */
void
plan_sort_by(Query *query, int column)
{
	TargetEntry *entry = list_nth_node(TargetEntry, query->targetList, column - 1);
	SortGroupClause *clause = makeNode(SortGroupClause);

	get_sort_group_operators(exprType((Node *) entry->expr), true, true, false,
							 &clause->sortop, &clause->eqop, NULL, NULL);
	clause->tleSortGroupRef = entry->ressortgroupref = 1;
	query->sortClause = list_make1(clause);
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
 * Plan a query that will run with a snapshot, and fail if that cannot read one of its
 * tables correctly.
 *
 * A step locks its tables before it takes its snapshot, but their partitions only here,
 * so that work on an old partition does not stop the stream.  A partition may therefore
 * have changed in between.  If it was rewritten, it would look empty.  If it was
 * attached, it would show rows that the next step also finds in the queue.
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

/*
 * Like plan_query(), for a stored query or a part of one.  It is rewritten first, since
 * row security may apply to it.
 */
PlannedStmt *
plan_stored_query(Query *query, Snapshot snapshot)
{
	query->querySource = QSRC_ORIGINAL;
	query->canSetTag = true;
	query->queryId = 0;
	return plan_query(linitial_node(Query, QueryRewrite(query)), snapshot);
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
