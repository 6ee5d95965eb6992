/*
 * outputs.c
 *	  The columns of a plain stream's table, and which of them identify a row.
 */
#include "postgres.h"

#include "catalog/pg_aggregate_d.h"
#include "catalog/pg_type_d.h"
#include "mb/pg_wchar.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/query/outputs.h"
#include "stream/query/tree.h"

/* The index has the bounds and the digest besides. */
#define MAX_ENUM_KEYS (INDEX_MAX_KEYS - 3)

static Expr *
make_call(Oid function, List *arguments)
{
	return (Expr *) makeFuncExpr(function, get_func_rettype(function), arguments,
								 InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
}

static Expr *
make_text(Expr *value)
{
	CoerceViaIO *text = makeNode(CoerceViaIO);

	text->arg = value;
	text->resulttype = TEXTOID;
	return (Expr *) text;
}

/* A row's text without its last NULLs, which is the same after its type gains a field. */
static Expr *
make_trimmed(Expr *row)
{
	return make_call(
		F_RTRIM_TEXT_TEXT,
		list_make2(make_text(row), makeConst(TEXTOID, -1, InvalidOid, -1,
											 CStringGetTextDatum(",)"), false, false)));
}

/* Any type has text, which a step's settings fix, and which a restore leaves as it is. */
static Expr *
make_digest(List *columns)
{
	const char *encoding = GetDatabaseEncoding() == PG_SQL_ASCII ? "SQL_ASCII" : "UTF8";
	RowExpr *row = makeNode(RowExpr);
	Const *name =
		makeConst(NAMEOID, -1, InvalidOid, NAMEDATALEN,
				  DirectFunctionCall1(namein, CStringGetDatum(encoding)), false, false);
	ListCell *cell;

	row->row_typeid = RECORDOID;
	foreach (cell, columns)
	{
		Expr *column = lfirst(cell);

		row->args = lappend(row->args, type_is_rowtype(exprType((Node *) column))
										   ? make_trimmed(column)
										   : column);
		row->colnames = lappend(row->colnames, makeString("field"));
	}
	return make_call(
		F_SHA256,
		list_make1(make_call(F_CONVERT_TO, list_make2(make_text((Expr *) row), name))));
}

/* A label can be renamed, so group by each enum as it is.  Returns the other columns. */
static List *
group_by_enums(Query *select, List *columns)
{
	List *others = NIL;
	ListCell *cell;

	foreach (cell, columns)
	{
		if (type_is_enum(getBaseType(exprType(lfirst(cell)))) &&
			foreach_current_index(cell) - list_length(others) < MAX_ENUM_KEYS)
			tree_group_by(select, tree_add_output(select, lfirst(cell), NULL));
		else
			others = lappend(others, lfirst(cell));
	}
	return others;
}

/*
 * Make a query that does not group into one that does, and yet keeps all its rows.  Its
 * key is a digest of their columns, which go along with that, and it counts the copies of
 * each.  So such rows are late, purged and repaired just as any others are.
 */
void
outputs_keep_rows(StreamQuery *query)
{
	const WindowedQuery *windowed = &query->windowed;
	Query *select = query->query;
	Aggref *count = makeNode(Aggref);
	List *columns = NIL;
	ListCell *cell;

	foreach (cell, get_tlist_exprs(select->targetList, false))
		columns =
			reads_bounds(windowed, lfirst(cell)) || checkExprHasSubLink(lfirst(cell))
				? collect_ungrouped(windowed, lfirst(cell), columns)
				: list_append_unique(columns, lfirst(cell));

	count->aggfnoid = F_COUNT_;
	count->aggtype = INT8OID;
	count->aggkind = AGGKIND_NORMAL;
	count->aggstar = true;
	query->copies_output = tree_add_output(select, (Expr *) count,
										   tree_unused_name(select->targetList, "copies"))
							   ->resno -
						   1;
	tree_group_by(select, tree_add_output(select, (Expr *) windowed->start, NULL));
	tree_group_by(select, tree_add_output(select, (Expr *) windowed->end, NULL));
	query->carried = group_by_enums(select, columns);
	tree_group_by(select, tree_add_output(select, make_digest(query->carried), NULL));
}

/* The position of an expression among the table's columns, or -1. */
static int
find_output(const StreamQuery *query, Expr *expression)
{
	TargetEntry *entry = tlist_member(expression, query->outputs);

	return entry ? entry->resno - 1 : -1;
}

/* The position of a column that the table needs, which is added if it is not there. */
static int
need_output(StreamQuery *query, Expr *expression, const char *name)
{
	if (find_output(query, expression) < 0)
		query->outputs = lappend(
			query->outputs,
			makeTargetEntry(expression, (AttrNumber) (list_length(query->outputs) + 1),
							tree_unused_name(query->outputs, name), false));
	return find_output(query, expression);
}

static int
need_key(StreamQuery *query, SortGroupClause *clause)
{
	TargetEntry *entry = get_sortgroupclause_tle(clause, query->query->targetList);
	Var *column = (Var *) entry->expr;
	List *columns = pull_var_clause((Node *) entry->expr, 0);

	if (!entry->resjunk)
		return entry->resno - 1;
	if (!IsA(column, Var))
		column = columns != NIL && query->nsets > 1 ? llast(columns) : NULL;
	return need_output(
		query, entry->expr,
		column != NULL && column->varattno > 0
			? get_rte_attribute_name(rt_fetch(column->varno, query->query->rtable),
									 column->varattno)
			: "key");
}

/* A bound that is selected and not grouped by is of no use for finding a row. */
static int
find_bound(const StreamQuery *query, SortGroupClause *clause)
{
	TargetEntry *entry =
		clause ? get_sortgroupclause_tle(clause, query->query->targetList) : NULL;

	if (entry == NULL)
		return -1;
	return entry->resjunk ? find_output(query, entry->expr) : entry->resno - 1;
}

/*
 * The table gets the bounds that the query groups by, unless the one that it selects
 * tells the other.  An inner stream's gets both, since the outer query may go by either.
 */
static void
find_bounds(StreamQuery *query, bool is_inner)
{
	const WindowedQuery *windowed = &query->windowed;
	bool is_fixed = windowed->kind->on_grid && !query->per_row;
	bool both = is_inner && !query->per_row;

	query->start_output = find_bound(query, windowed->start_grouped);
	query->end_output = find_bound(query, windowed->end_grouped);
	if (!both && is_fixed && !windowed->kind->shares_starts &&
		(query->start_output >= 0 ||
		 (query->end_output >= 0 && !query->spec.shares_ends)))
		return;
	if (query->start_output < 0 && (both || windowed->start_grouped))
		query->start_output =
			need_output(query, (Expr *) windowed->start, "window_start");
	if (query->end_output < 0 && (both || windowed->end_grouped))
		query->end_output = need_output(query, (Expr *) windowed->end, "window_end");
}

void
outputs_find(StreamQuery *query, bool is_inner)
{
	ListCell *cell;

	query->outputs = tree_outputs(query->query);
	query->nselected = list_length(query->outputs);
	find_bounds(query, is_inner);
	foreach (cell, query->windowed.order)
		query->key_outputs =
			lappend_int(query->key_outputs, need_key(query, lfirst(cell)));

	/* Dashboards filter on the start, but only the end bounds a search for sessions. */
	query->index_outputs = query->windowed.kind->merges
							   ? list_make2_int(query->end_output, query->start_output)
							   : list_make2_int(query->start_output, query->end_output);
	query->index_outputs =
		list_concat(list_delete_int(query->index_outputs, -1), query->key_outputs);
	if (list_length(query->index_outputs) > INDEX_MAX_KEYS)
		ereport(
			ERROR, errcode(ERRCODE_TOO_MANY_COLUMNS),
			errmsg("a stream can group by at most %d columns, counting its bounds",
				   INDEX_MAX_KEYS),
			errhint("Group by an array or a jsonb value that holds several of them."));
}
