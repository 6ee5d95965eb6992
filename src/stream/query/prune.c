/*
 * prune.c
 *	  Leaving out the columns of a windowed subquery that nothing reads.
 *
 * An inner stream may have to keep a copy of a subquery's rows.  With SELECT *, or a
 * table form's whole "event", most of that would be for nothing.  A column of a table's
 * row type would also keep users from giving that table a new column with a default.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"

#include "stream/query/flatten.h"
#include "stream/query/prune.h"
#include "stream/query/tree.h"

/* Having one item of a level select the fields that the level reads of its columns. */
typedef struct Pusher
{
	RangeTblEntry *rte;
	int item;
	List *grouped; /* the level's grouping expressions */
} Pusher;

static Node *
push_fields(Node *node, void *context)
{
	const Pusher *pusher = context;
	Query *subquery = pusher->rte->subquery;
	FieldSelect *field = (FieldSelect *) node;
	Var *row = node != NULL && IsA(node, FieldSelect) ? (Var *) field->arg : NULL;
	TargetEntry *entry;

	if (row == NULL || !IsA(row, Var) || row->varno != pusher->item ||
		row->varlevelsup > 0 || row->varattno <= 0 || list_member(pusher->grouped, row) ||
		!IsA(get_tle_by_resno(subquery->targetList, row->varattno)->expr, Var))
		return expression_tree_mutator(node, push_fields, context);

	field = copyObject(field);
	field->arg = copyObject(get_tle_by_resno(subquery->targetList, row->varattno)->expr);
	node = flatten_fields(subquery, (Node *) field);
	entry = tlist_member((Expr *) node, tree_outputs(subquery));
	if (entry == NULL)
	{
		entry = tree_add_output(subquery, (Expr *) node,
								psprintf("windowing_field_%d", field->fieldnum));
		pusher->rte->eref->colnames =
			lappend(pusher->rte->eref->colnames, makeString(entry->resname));
	}
	return (Node *) makeVarFromTargetEntry(pusher->item, entry);
}

/* Zero stands for the whole row. */
static Bitmapset *
columns_read(Query *query, int item)
{
	Bitmapset *read = NULL;
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) query, 0))
	{
		if (lfirst_node(Var, cell)->varno == item)
			read = bms_add_member(read, lfirst_node(Var, cell)->varattno);
	}
	return read;
}

static void
prune_item(Query *query, int item)
{
	Pusher pusher = {rt_fetch(item, query->rtable), item,
					 get_sortgrouplist_exprs(query->groupClause, query->targetList)};
	Query *subquery = pusher.rte->subquery;
	Bitmapset *read;
	ListCell *cell;

	if (subquery == NULL || !tree_has_generator(subquery) || tree_groups(subquery) ||
		subquery->setOperations != NULL ||
		(subquery->distinctClause != NIL && !subquery->hasDistinctOn) ||
		bms_is_member(InvalidAttrNumber, columns_read(query, item)))
		return;

	query->targetList = (List *) push_fields((Node *) query->targetList, &pusher);
	query->jointree = (FromExpr *) push_fields((Node *) query->jointree, &pusher);
	query->havingQual = push_fields(query->havingQual, &pusher);

	read = columns_read(query, item);
	foreach (cell, tree_outputs(subquery))
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);

		if (!bms_is_member(entry->resno, read) && entry->ressortgroupref == 0 &&
			!expression_returns_set((Node *) entry->expr))
			entry->expr = (Expr *) makeNullConst(BOOLOID, -1, InvalidOid);
	}
}

/* The query must have come from expand_query(). */
void
prune_query(Query *query)
{
	ListCell *cell;

	check_stack_depth();
	for (int i = 1; query->setOperations == NULL && i <= list_length(query->rtable); i++)
		prune_item(query, i);
	foreach (cell, tree_subqueries(query))
		prune_query(lfirst(cell));
}
