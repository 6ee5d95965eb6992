/*
 * rules.c
 *	  Rules that never run, in which PostgreSQL keeps things for us.
 *
 * What a rule mentions follows renames, cannot be dropped from under it, and is dumped in
 * the right order.  Ours are disabled, and have the form
 *
 *		ON DELETE TO table DO ALSO SELECT constants FROM subqueries WHERE false
 *
 * so that one does no harm if its owner enables it.  The owner can also replace it with
 * anything, so what is read back must be checked before it is trusted.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "nodes/makefuncs.h"
#include "rewrite/rewriteDefine.h"
#include "utils/lsyscache.h"

#include "engine/pack.h"
#include "stream/catalog/rules.h"

/* A column for rule_write(). */
TargetEntry *
rule_constant(const char *name, Oid type, NullableDatum value)
{
	Storage storage = storage_of(type);

	return makeTargetEntry((Expr *) makeConst(type, -1, get_typcollation(type),
											  storage.length, value.value, value.isnull,
											  storage.by_value),
						   0, pstrdup(name), false);
}

static Query *
make_action(Relation table, List *constants, List *aliases, List *subqueries)
{
	ParseState *parse = make_parsestate(NULL);
	Query *action = makeNode(Query);
	List *from = NIL;

	/* The rewriter takes an action's first two relations to be these. */
	for (int i = 0; i < 2; i++)
		addRangeTableEntryForRelation(parse, table, AccessShareLock,
									  makeAlias(i == 0 ? "old" : "new", NIL), false,
									  false);

	for (int i = 0; i < list_length(subqueries); i++)
	{
		RangeTblRef *reference = makeNode(RangeTblRef);

		reference->rtindex = addRangeTableEntryForSubquery(
								 parse, copyObject(list_nth(subqueries, i)),
								 makeAlias(list_nth(aliases, i), NIL), false, true)
								 ->p_rtindex;
		from = lappend(from, reference);
	}
	for (int i = 0; i < list_length(constants); i++)
		list_nth_node(TargetEntry, constants, i)->resno = (AttrNumber) (i + 1);

	action->commandType = CMD_SELECT;
	action->targetList = constants;
	action->rtable = parse->p_rtable;
	query_take_permissions(action, parse);
	action->jointree = makeFromExpr(from, makeBoolConst(false, false));
	return action;
}

/* Make or replace a rule, and return its OID.  This locks the table against all else. */
Oid
rule_write(Oid table, const char *name, List *constants, List *aliases, List *subqueries)
{
	Relation relation = table_open(table, AccessExclusiveLock);
	Query *action = make_action(relation, constants, aliases, subqueries);
	Oid rule =
		DefineQueryRewrite(name, table, NULL, CMD_DELETE, false, true, list_make1(action))
			.objectId;

	CommandCounterIncrement();
	EnableDisableRule(relation, name, RULE_DISABLED);
	table_close(relation, NoLock);
	CommandCounterIncrement();
	return rule;
}

/* A copy of the actions of a rule on a table that the caller has locked. */
List *
rule_read(Oid table, Oid rule)
{
	Relation relation = table_open(table, NoLock);
	List *actions = NIL;

	for (int i = 0; relation->rd_rules != NULL && i < relation->rd_rules->numLocks; i++)
	{
		if (relation->rd_rules->rules[i]->ruleId == rule)
			actions = copyObject(relation->rd_rules->rules[i]->actions);
	}
	table_close(relation, NoLock);
	return actions;
}

/* NULL if the action has no such constant. */
NullableDatum
rule_find_constant(const Query *action, const char *name, Oid type)
{
	ListCell *cell;

	foreach (cell, action->targetList)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);
		Const *value = (Const *) entry->expr;

		if (entry->resname != NULL && strcmp(entry->resname, name) == 0 &&
			IsA(value, Const) && value->consttype == type)
			return (NullableDatum){value->constvalue, value->constisnull};
	}
	return (NullableDatum){.isnull = true};
}

/* NULL if the action has no such subquery that can stand by itself. */
Query *
rule_find_subquery(const Query *action, const char *alias)
{
	ListCell *cell;

	foreach (cell, action->rtable)
	{
		RangeTblEntry *rte = lfirst_node(RangeTblEntry, cell);

		if (rte->rtekind == RTE_SUBQUERY && strcmp(rte->eref->aliasname, alias) == 0 &&
			action->cteList == NIL && !contain_vars_of_level((Node *) rte->subquery, 1))
			return rte->subquery;
	}
	return NULL;
}
