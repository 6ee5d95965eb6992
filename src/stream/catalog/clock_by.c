/*
 * clock_by.c
 *	  The option clock_by: what it is that has a clock of its own.
 *
 * It has one expression or several.  If a plain query groups by them all, each key goes
 * by its own clock, and the part of the definition selects those columns of the result.
 *
 * Otherwise the stream goes by the slowest.  The part then has all the tables whose rows
 * move the clock, and selects the expressions over the first, then over the second, and
 * so on.  That has writers capture the columns which they read.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parse_collate.h"
#include "parser/parse_expr.h"
#include "parser/parse_oper.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "stream/base/plans.h"
#include "stream/catalog/clock_by.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/reads.h"
#include "stream/query/tree.h"

/* The index of clocks has one column for each. */
#define MAX_EXPRESSIONS (INDEX_MAX_KEYS - 2)

static void
explain_error(void *text)
{
	parse_locate_error(text);
	errhint(
		"Give clock_by a column that the query groups by, or an expression over the columns of its source table, as in clock_by => 'device'.");
}

/* 'site, device' and '(site, device)' are the same. */
static List *
parse_list(const char *text)
{
	List *raw = parse_expressions(text);

	if (list_length(raw) == 1 && IsA(linitial(raw), RowExpr))
		raw = linitial_node(RowExpr, raw)->args;
	if (raw == NIL || list_length(raw) > MAX_EXPRESSIONS)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("clock_by must be from 1 to %d expressions", MAX_EXPRESSIONS));
	return raw;
}

/* The name by which the query knows a source. */
static char *
alias_of(const Source *source)
{
	return rt_fetch(source->index, source->rows->rtable)->eref->aliasname;
}

/* Make an expression of a source's columns, with the source as some item of a query. */
static Node *
analyze_over(const Source *source, Node *raw, const char *text, int item)
{
	ParseState *parse = make_parsestate(NULL);
	Relation table = table_open(source->relid, AccessShareLock);
	Bitmapset *read = NULL;
	Node *expression;

	parse->p_sourcetext = text;
	addNSItemToQuery(parse,
					 addRangeTableEntryForRelation(parse, table, AccessShareLock,
												   makeAlias(alias_of(source), NIL), true,
												   true),
					 false, true, true);
	table_close(table, NoLock);
	expression = transformExpr(parse, copyObject(raw), EXPR_KIND_WHERE);
	assign_expr_collations(parse, expression);
	if (!parse->p_hasSubLinks)
		pull_varattnos(expression, 1, &read);
	if (bms_is_empty(read) || contain_volatile_functions(expression) ||
		bms_next_member(read, -1) + FirstLowInvalidHeapAttributeNumber <= 0 ||
		get_typtype(exprType(expression)) == TYPTYPE_PSEUDO)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("clock_by must be a value that a row's own columns determine"));
	get_sort_group_operators(exprType(expression), true, true, false, NULL, NULL, NULL,
							 NULL);
	ChangeVarNodes(expression, 1, item, 0);
	return expression;
}

/* Is a key the column that has a given name, of the item that has another? */
static bool
is_column_named(const StreamQuery *query, const Var *key, const char *item,
				const char *column)
{
	RangeTblEntry *rte =
		IsA(key, Var) ? rt_fetch(key->varno, query->query->rtable) : NULL;

	return rte != NULL && strcmp(rte->eref->aliasname, item) == 0 &&
		   strcmp(get_rte_attribute_name(rte, key->varattno), column) == 0;
}

/* The position of a key, by its name in the stream's table or as "item.column"; or -1. */
static int
find_key_by_name(const StreamQuery *query, Node *raw)
{
	List *names = IsA(raw, ColumnRef) ? ((ColumnRef *) raw)->fields : NIL;
	ListCell *cell;

	if (names == NIL || list_length(names) > 2 || !IsA(llast(names), String))
		return -1;
	foreach (cell, query->key_outputs)
	{
		const TargetEntry *key = list_nth(query->outputs, lfirst_int(cell));

		if (list_length(names) == 1
				? strcmp(key->resname, strVal(llast(names))) == 0
				: is_column_named(query, (Var *) key->expr, strVal(linitial(names)),
								  strVal(llast(names))))
			return foreach_current_index(cell);
	}
	return -1;
}

/* The position of the key that is the same as an expression, in every source; or -1. */
static int
find_key_by_meaning(const StreamQuery *query, Node *raw, const char *text)
{
	ListCell *key;
	ListCell *cell;

	foreach (key, query->windowed.keys)
	{
		bool same = true;

		foreach (cell, query->sources)
		{
			const Source *source = lfirst(cell);

			same &= equal(analyze_over(source, raw, text, (int) source->index),
						  source_translate(source, lfirst(key)));
		}
		if (same)
			return foreach_current_index(key);
	}
	return -1;
}

/*
 * The positions in the key of what clock_by names, or NIL if it is not all there.  With
 * grouping sets, some windows have the rows of all values.
 */
List *
clock_by_find_keys(const char *text, const StreamQuery *query)
{
	ErrorContextCallback context = {error_context_stack, explain_error, (void *) text};
	List *keys = NIL;
	ListCell *cell;

	if (query->composite || query->nsets > 1)
		return NIL;
	error_context_stack = &context;
	foreach (cell, parse_list(text))
	{
		int key = find_key_by_name(query, lfirst(cell));

		keys = list_append_unique_int(
			keys, key >= 0 ? key : find_key_by_meaning(query, lfirst(cell), text));
	}
	error_context_stack = context.previous;
	return list_member_int(keys, -1) ? NIL : keys;
}

static Expr *
key_column(const Definition *definition, const StreamQuery *query, int key)
{
	return list_nth_node(TargetEntry, definition->parts[PART_RESULT]->targetList,
						 list_nth_int(query->key_outputs, key))
		->expr;
}

Query *
clock_by_keys_to_part(const Definition *definition, const StreamQuery *query, List *keys)
{
	Query *part = reads_to_part(list_make1_oid(definition->stream), NIL);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, keys)
	{
		Var *column = castNode(Var, key_column(definition, query, lfirst_int(cell)));

		columns = lappend(columns, makeVar(1, column->varattno, column->vartype,
										   column->vartypmod, column->varcollid, 0));
	}
	part->targetList = plan_make_target_list(columns);
	return part;
}

static bool
have_same_types(List *expressions, List *others)
{
	ListCell *one;
	ListCell *other;

	forboth (one, expressions, other, others)
	{
		if (getBaseType(exprType(lfirst(one))) != getBaseType(exprType(lfirst(other))))
			return false;
	}
	return true;
}

/* "sources" has one for each table whose rows move the clock. */
Query *
clock_by_sources_to_part(const char *text, List *sources)
{
	ErrorContextCallback context = {error_context_stack, explain_error, (void *) text};
	Query *part = reads_to_part(sources_oids(sources), NIL);
	List *selected = NIL;
	ListCell *source;
	ListCell *cell;

	error_context_stack = &context;
	foreach (source, sources)
	{
		List *expressions = NIL;

		foreach (cell, parse_list(text))
			expressions =
				lappend(expressions, analyze_over(lfirst(source), lfirst(cell), text,
												  foreach_current_index(source) + 1));
		if (!have_same_types(expressions, selected))
			ereport(
				ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg(
					"clock_by has one type in \"%s\" and another in \"%s\", and so needs a cast",
					get_rel_name(((Source *) linitial(sources))->relid),
					get_rel_name(((Source *) lfirst(source))->relid)));
		selected = list_concat(selected, expressions);
	}
	error_context_stack = context.previous;
	part->targetList = plan_make_target_list(selected);
	return part;
}

static void
describe_keys(const Definition *definition, StreamQuery *query, List *columns)
{
	ListCell *cell;

	foreach (cell, columns)
	{
		int key = list_length(query->key_outputs) - 1;

		if (!IsA(lfirst(cell), Var) ||
			list_length(definition->parts[PART_RESULT]->targetList) <
				list_length(query->outputs))
			definition_replaced(definition->stream);
		while (key >= 0 && castNode(Var, key_column(definition, query, key))->varattno !=
							   lfirst_node(Var, cell)->varattno)
			key--;
		if (key < 0)
			definition_replaced(definition->stream);
		query->clock_keys = lappend_int(query->clock_keys, key);
		query->clock_values =
			lappend(query->clock_values, list_nth(query->windowed.keys, key));
	}
}

static void
describe_sources(const Definition *definition, StreamQuery *query, List *selected)
{
	const Query *part = definition->parts[PART_CLOCK_BY];
	int count = list_length(selected) / list_length(part->rtable);
	ListCell *item;
	ListCell *cell;

	query->clock_values = list_truncate(list_copy(selected), count);
	foreach (cell, query->composite ? NIL : query->sources)
	{
		Source *source = lfirst(cell);

		foreach (item, part->rtable)
		{
			int index = foreach_current_index(item) + 1;

			if (lfirst_node(RangeTblEntry, item)->relid != source->relid)
				continue;
			source->clock_by = copyObject(
				list_truncate(list_copy_tail(selected, (index - 1) * count), count));
			if (!bms_equal(tree_items_read(part, (Node *) source->clock_by),
						   bms_make_singleton(index)))
				definition_replaced(definition->stream);
			ChangeVarNodes((Node *) source->clock_by, index, (int) source->index, 0);
		}
		if (source->clock_by == NIL || !have_same_types(source->clock_by, selected))
			definition_replaced(definition->stream);
	}
}

/* Fill in what a query says of clock_by, from the definition's part for that. */
void
clock_by_describe(const Definition *definition, StreamQuery *query)
{
	const Query *part = definition->parts[PART_CLOCK_BY];
	List *selected = part ? get_tlist_exprs(part->targetList, false) : NIL;
	ListCell *cell;

	query->clock_keys = query->clock_values = NIL;
	foreach (cell, query->sources)
		((Source *) lfirst(cell))->clock_by = NIL;
	if (selected == NIL)
		return;
	if (part->rtable == NIL || part->hasSubLinks || part->hasAggs ||
		part->hasWindowFuncs || part->hasTargetSRFs)
		definition_replaced(definition->stream);
	if (linitial_node(RangeTblEntry, part->rtable)->relid == definition->stream)
		describe_keys(definition, query, selected);
	else
		describe_sources(definition, query, selected);
}
