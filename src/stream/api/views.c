/*
 * views.c
 *	  Refusing to replace a view whose tables a stream captures.
 *
 * The stream's triggers and its states are for the view as it was, so its windows would
 * mix rows of the old and the new.  The same definition may be given again, as migrations
 * do, and columns may be added.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_rewrite.h"
#include "commands/event_trigger.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteSupport.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"

#include "stream/base/btree.h"
#include "stream/base/depends.h"
#include "stream/base/extension.h"
#include "stream/base/relations.h"
#include "stream/catalog/bookkeeping.h"
#include "stream/catalog/flow.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

PG_FUNCTION_INFO_V1(windowing_check_view);

/* The streams that read a view, through any others. */
static List *
streams_reading(Oid view)
{
	List *views = list_make1_oid(view);
	List *streams = NIL;

	for (int i = 0; i < list_length(views); i++)
	{
		streams = list_concat_unique_oid(
			streams, rules_reading(list_nth_oid(views, i), STREAM_RULE_NAME));
		views = list_concat_unique_oid(
			views, rules_reading(list_nth_oid(views, i), ViewSelectRuleName));
	}
	return streams;
}

/* A view's query as the statement's snapshot sees it; NULL if it was not there. */
static Query *
read_old_query(Oid view)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	Query *query = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	scan_key_init(&key, Anum_pg_rewrite_ev_class, BTEqualStrategyNumber, OIDOID,
				  ObjectIdGetDatum(view));
	scan = systable_beginscan(rules, RewriteRelRulenameIndexId, true, GetActiveSnapshot(),
							  1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		if (namestrcmp(&((Form_pg_rewrite) GETSTRUCT(tuple))->rulename,
					   ViewSelectRuleName) == 0)
			query = linitial(stringToNode(TextDatumGetCString(
				heap_getattr(tuple, Anum_pg_rewrite_ev_action, RelationGetDescr(rules),
							 &(bool){false}))));
	}
	systable_endscan(scan);
	table_close(rules, AccessShareLock);
	return query;
}

/* Renaming a view's column leaves the old name in its query, so names must not count. */
static Query *
forget_names(Query *query)
{
	ListCell *cell;

	foreach (cell, query->targetList)
		lfirst_node(TargetEntry, cell)->resname = "column";
	foreach (cell, query->setOperations ? query->rtable : NIL)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_SUBQUERY)
			(void) forget_names(lfirst_node(RangeTblEntry, cell)->subquery);
	}
	return query;
}

static bool
has_changed(Oid relid, Query *old)
{
	Relation view = table_open(relid, AccessShareLock);
	Query *new = copyObject(get_view_query(view));
	ListCell *cell;

	table_close(view, NoLock);
	if (new->distinctClause == NIL || new->hasDistinctOn)
	{
		for_each_from (cell, new->targetList, list_length(tree_outputs(old)))
			lfirst_node(TargetEntry, cell)->resjunk |=
				!expression_returns_set((Node *) lfirst_node(TargetEntry, cell)->expr);
	}
	return strcmp(pg_get_querydef(forget_names(copyObject(old)), false),
				  pg_get_querydef(forget_names(new), false)) != 0;
}

static bool
captures_any_table(Oid stream, Query *view)
{
	List *captured = flow_all_captured(stream);
	ListCell *cell;

	foreach (cell, tree_tables(expand_query(view, EXPAND_TO_RUN)))
	{
		if (list_member_oid(captured, lfirst_node(RangeTblEntry, cell)->relid))
			return true;
	}
	return false;
}

/* The view whose query a statement may have replaced; or InvalidOid. */
static Oid
view_replaced_by(Node *statement)
{
	RangeVar *name;

	if (IsA(statement, RuleStmt) && ((RuleStmt *) statement)->event == CMD_SELECT)
		return RangeVarGetRelid(((RuleStmt *) statement)->relation, NoLock, true);
	if (!IsA(statement, ViewStmt) || !((ViewStmt *) statement)->replace)
		return InvalidOid;

	/* A view of temporary tables is itself one, and so needs no schema to be made in. */
	name = ((ViewStmt *) statement)->view;
	if (name->schemaname == NULL && fetch_search_path(false) == NIL)
		return InvalidOid;

	/* A search by the name might find a temporary table first. */
	return get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

/* A ddl_command_end event trigger, for CREATE VIEW and CREATE RULE. */
Datum
windowing_check_view(PG_FUNCTION_ARGS)
{
	Oid view;
	Query *old;
	List *streams;
	ListCell *cell;

	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		elog(ERROR, "not fired by an event trigger");
	view = view_replaced_by(((EventTriggerData *) fcinfo->context)->parsetree);
	streams = OidIsValid(view) ? streams_reading(view) : NIL;
	old = streams != NIL ? read_old_query(view) : NULL;
	if (old == NULL || !has_changed(view, old))
		PG_RETURN_VOID();

	/* A restore makes some views in two goes, and ties no stream to its objects. */
	foreach (cell, streams)
	{
		if (bookkeeping_find(lfirst_oid(cell)).tied &&
			captures_any_table(lfirst_oid(cell), old))
			ereport(
				ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot change view \"%s\", because stream %s reads it",
					   get_rel_name(view), relation_qualified_name(lfirst_oid(cell))),
				errdetail(
					"Its windows would mix rows of the old view with rows of the new."),
				errhint(
					"Make the new view under another name, with a stream of its own. Columns can be added to this one."));
	}
	PG_RETURN_VOID();
}
