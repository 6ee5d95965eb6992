/*
 * columns.c
 *	  Finding our columns and our index in the tables that users read.
 *
 * Users may rename those columns and add their own, so the definition says which they
 * are.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/nodeFuncs.h"

#include "stream/base/btree.h"
#include "stream/catalog/columns.h"

bool
columns_late_has_source(const Definition *definition)
{
	return list_length(definition->parts[PART_LATE]->targetList) > LATE_SOURCE;
}

static List *
expected_types(const Definition *definition, const StreamQuery *query,
			   DefinitionPart part)
{
	static const Oid late[LATE_COLUMNS] = {INT8OID,		   TIMESTAMPTZOID, TEXTOID,
										   TIMESTAMPTZOID, TEXTOID,		   JSONBOID,
										   JSONBOID,	   TEXTOID};
	static const Oid feed[FEED_COLUMNS] = {INT8OID, TIMESTAMPTZOID, INT8OID, TEXTOID,
										   INT4OID};
	List *types = NIL;
	ListCell *cell;

	for (int i = 0;
		 part == PART_LATE && i < LATE_SOURCE + columns_late_has_source(definition); i++)
		types = lappend_oid(types, late[i]);
	if (part == PART_LATE)
		return types;

	foreach (cell, query->outputs)
		types =
			lappend_oid(types, exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	types = lappend_oid(types, BOOLOID);
	for (int i = 0; part == PART_FEED && i < FEED_COLUMNS; i++)
		types = lappend_oid(types, feed[i]);
	return types;
}

/* For each of our columns, the table's, counted from zero. */
List *
columns_in_table(const Definition *definition, const StreamQuery *query,
				 DefinitionPart part)
{
	List *types = expected_types(definition, query, part);
	List *columns = NIL;

	if (!OidIsValid(definition_table(definition, part)) ||
		list_length(definition->parts[part]->targetList) != list_length(types))
		definition_replaced(definition->stream);
	for (int i = 0; i < list_length(types); i++)
	{
		Var *column = castNode(
			Var,
			list_nth_node(TargetEntry, definition->parts[part]->targetList, i)->expr);

		if (column->vartype != list_nth_oid(types, i) ||
			list_member_int(columns, column->varattno - 1))
			definition_replaced(definition->stream);
		columns = lappend_int(columns, column->varattno - 1);
	}
	return columns;
}

/* Those of our columns that are bounds.  The table may be partitioned by one of them. */
List *
columns_bounds(const StreamQuery *query)
{
	List *bounds = query->start_output >= 0 ? list_make1_int(query->start_output) : NIL;

	return query->end_output >= 0 ? lappend_int(bounds, query->end_output) : bounds;
}

/* Those of our columns by which we find rows, in the index's order.  A time is first. */
List *
columns_indexed(const StreamQuery *query, DefinitionPart part)
{
	if (part == PART_LATE)
		return list_make1_int(LATE_EVENT_TIME);
	if (part == PART_FEED && query->composite)
		return list_make2_int(query_bound_column(query),
							  query_final_column(query) + 1 + FEED_ID);
	return query->index_outputs;
}

/* The index on those columns, which is left locked. */
Oid
columns_find_index(const Definition *definition, const StreamQuery *query,
				   DefinitionPart part)
{
	List *columns = columns_in_table(definition, query, part);
	Relation table = table_open(definition_table(definition, part), AccessShareLock);
	List *indexed = NIL;
	Oid found;
	ListCell *cell;

	foreach (cell, columns_indexed(query, part))
		indexed = lappend_int(indexed, list_nth_int(columns, lfirst_int(cell)));
	found = index_find(table, indexed,
					   part == PART_RESULT && !query->composite && !definition->is_inner);
	if (!OidIsValid(found))
		definition_damaged(definition->stream,
						   psprintf("Table \"%s\" lacks the index that it was made with.",
									RelationGetRelationName(table)));
	table_close(table, NoLock);
	return found;
}
