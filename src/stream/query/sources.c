/*
 * sources.c
 *	  Finding the tables that a generator's time comes from.
 *
 * If the time comes through a UNION ALL, each branch has a source of its own.  That has a
 * copy of the query's FROM and WHERE, with the branch in the place of the union.  The
 * rest of the query is the same for all, and source_translate() says what it means for
 * each.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_class.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parse_coerce.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "engine/projection.h"
#include "stream/base/extension.h"
#include "stream/base/plans.h"
#include "stream/query/flatten.h"
#include "stream/query/origins.h"
#include "stream/query/query.h"
#include "stream/query/tree.h"

/* A step goes through the queue once for each source, so their number is limited. */
#define MAX_SOURCES 64

static const Refusal no_table = {"its time is not computed from columns of a table",
								 "Give the generator a column of the source, or now()."};
static const Refusal not_row_by_row = {
	"its time comes from a subquery whose rows can depend on rows at other times",
	"Give the generator the time of the table's own rows. Then group, rank or drop duplicates within each window, as in SELECT DISTINCT ON (window_start, id) ... FROM events, tumble(ts, '1 day')."};
static const Refusal lateral_outer_join = {
	"its time comes from a LATERAL subquery whose outer join reads the tables to its left",
	"Write the subquery's joins in the outer FROM, with no LATERAL."};
static const Refusal nullable_source = {
	"its source is on the nullable side of an outer join",
	"Put the source on the left of LEFT JOIN."};
static const Refusal hidden_join = {
	"its time comes from a security-barrier view that joins tables",
	"Read the view's tables in the query itself."};
const Refusal source_read_again = {
	"it reads its source a second time, outside any window",
	"Give that use a generator too, and join the two on window_start and window_end."};

Source *
source_create(Oid relid)
{
	Source *source = palloc0(sizeof(Source));

	source->relid = relid;
	source->is_partitioned = get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE;
	return source;
}

/* The first Source for each table, of a list that may have several. */
List *
sources_distinct(List *sources)
{
	List *distinct = NIL;
	List *seen = NIL;
	ListCell *cell;

	foreach (cell, sources)
	{
		if (list_member_oid(seen, ((Source *) lfirst(cell))->relid))
			continue;
		distinct = lappend(distinct, lfirst(cell));
		seen = lappend_oid(seen, ((Source *) lfirst(cell))->relid);
	}
	return distinct;
}

List *
sources_oids(List *sources)
{
	List *oids = NIL;
	ListCell *cell;

	foreach (cell, sources)
		oids = list_append_unique_oid(oids, ((Source *) lfirst(cell))->relid);
	return oids;
}

/* A Source for each table that has the stream's triggers. */
List *
query_tables(const StreamQuery *query)
{
	return sources_distinct(list_concat_copy(query->sources, query->followed));
}

/* The range table entries of all that a query reads besides its sources. */
List *
sources_joined_tables(const StreamQuery *query)
{
	List *joined = NIL;
	ListCell *cell;

	foreach (cell, query->composite ? tree_tables(query->query) : NIL)
	{
		if (!list_member_oid(sources_oids(query->sources),
							 lfirst_node(RangeTblEntry, cell)->relid))
			joined = lappend(joined, lfirst(cell));
	}
	foreach (cell, query->composite ? NIL : query->sources)
	{
		const Source *source = lfirst(cell);

		joined = list_concat(
			joined, list_delete_ptr(tree_tables(source->rows),
									rt_fetch(source->index, source->rows->rtable)));
	}
	return joined;
}

static Node *
translate_column(Var *column, replace_rte_variables_context *context)
{
	const Source *source = context->callback_arg;
	Var *sought = copyObject(column);
	ListCell *known;
	ListCell *meaning;

	sought->varlevelsup = 0;
	forboth (known, source->columns, meaning, source->meanings)
	{
		if (equal(lfirst(known), sought))
		{
			Node *result = copyObject(lfirst(meaning));

			IncrementVarSublevelsUp(result, (int) column->varlevelsup, 0);
			return result;
		}
	}
	return (Node *) copyObject(column);
}

static Node *
spell_out_row(Var *column, replace_rte_variables_context *context)
{
	RowExpr *row;

	if (column->varattno != InvalidAttrNumber)
		return (Node *) copyObject(column);
	row = makeNode(RowExpr);
	row->row_typeid = column->vartype;
	row->row_format = COERCE_IMPLICIT_CAST;
	expandRTE(context->callback_arg, column->varno, (int) column->varlevelsup,
			  VAR_RETURNING_DEFAULT, -1, true, NULL, &row->args);
	return (Node *) row;
}

/* A captured image has columns, and no row. */
static Node *
spell_out_rows(const Source *source, Node *node)
{
	return replace_rte_variables(node, (int) source->index, 0, spell_out_row,
								 rt_fetch(source->index, source->rows->rtable),
								 &(bool){false});
}

static Node *
translate(const Source *source, Node *expression)
{
	Bitmapset *items = NULL;
	ListCell *cell;

	/* An item that a meaning reads has not been flattened, and so stands for itself. */
	foreach (cell, source->columns)
		items = bms_add_member(items, lfirst_node(Var, cell)->varno);
	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
		expression = replace_rte_variables(expression, item, 0, translate_column,
										   (void *) source, &(bool){false});
	return flatten_fields(source->rows, expression);
}

/* What an expression of the stream's query is in terms of one source's rows. */
Node *
source_translate(const Source *source, Node *expression)
{
	expression = translate(source, expression);
	return source->whole_row ? spell_out_rows(source, expression) : expression;
}

/* A branch's column, cast as by each UNION above it; NULL if the branch is not there. */
static Node *
cast_through(Node *node, Var *column)
{
	const SetOperationStmt *operation = (const SetOperationStmt *) node;
	Node *below;

	if (IsA(node, RangeTblRef))
		return ((RangeTblRef *) node)->rtindex == column->varno ? (Node *) column : NULL;
	below = cast_through(operation->larg, column);
	below = below ? below : cast_through(operation->rarg, column);
	if (below == NULL)
		return NULL;
	return coerce_to_common_type(
		NULL, below, list_nth_oid(operation->colTypes, column->varattno - 1), "UNION");
}

/* Make a UNION ALL give just the rows of one of its branches. */
static void
choose_branch(Query *query, int branch)
{
	const SetOperationStmt *operation = castNode(SetOperationStmt, query->setOperations);
	List *outputs = tree_outputs(rt_fetch(branch, query->rtable)->subquery);

	query->targetList = tree_outputs(query);
	for (int i = 0; i < list_length(query->targetList); i++)
	{
		Node *column = cast_through(query->setOperations,
									makeVarFromTargetEntry(branch, list_nth(outputs, i)));

		if (!IsA(column, Var))
			exprSetCollation(column, list_nth_oid(operation->colCollations, i));
		list_nth_node(TargetEntry, query->targetList, i)->expr =
			(Expr *) applyRelabelType(column, exprType(column),
									  list_nth_int(operation->colTypmods, i),
									  list_nth_oid(operation->colCollations, i),
									  COERCE_IMPLICIT_CAST, -1, false);
	}
	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		RangeTblEntry *rte = rt_fetch(i, query->rtable);

		if (i != branch && rte->rtekind == RTE_SUBQUERY)
			*rte = (RangeTblEntry){
				.type = T_RangeTblEntry, .rtekind = RTE_RESULT, .eref = rte->eref};
	}
	query->jointree = makeFromExpr(list_make1(tree_reference(branch)), NULL);
	query->setOperations = NULL;
	query->sortClause = NIL;
}

static bool
has_tables(const RangeTblEntry *rte)
{
	return rte->rtekind == RTE_RELATION || rte->rtekind == RTE_CTE ||
		   (rte->rtekind == RTE_SUBQUERY && tree_tables(rte->subquery) != NIL);
}

static bool
any_has_tables(const Query *rows, const Bitmapset *items)
{
	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
	{
		if (has_tables(rt_fetch(item, rows->rtable)))
			return true;
	}
	return false;
}

/*
 * The items that the time comes from, which is the first column of "rows".  On processing
 * time, that is the first thing in FROM.
 */
static Bitmapset *
items_of_time(const StreamQuery *query, const Query *rows)
{
	ListCell *cell;

	if (!query->processing_time)
		return origins_find(rows, linitial(rows->targetList));
	foreach (cell, inner_join_members((Node *) rows->jointree))
	{
		if (lfirst_int(cell) != (int) query->windowed.generator &&
			rt_fetch(lfirst_int(cell), rows->rtable)->rtekind != RTE_RESULT)
			return bms_make_singleton(lfirst_int(cell));
	}
	return NULL;
}

static void
check_table(const Query *rows, RangeTblEntry *rte)
{
	const char *name = get_rel_name(rte->relid);

	if (rte->relkind != RELKIND_RELATION && rte->relkind != RELKIND_PARTITIONED_TABLE)
		query_refuse(psprintf("its source \"%s\" is %s, whose writes cannot be seen",
							  name,
							  rte->relkind == RELKIND_FOREIGN_TABLE
								  ? "a foreign table"
								  : "a materialized view or the like"),
					 "Read the local table that holds the rows.");
	if (rte->relkind == RELKIND_PARTITIONED_TABLE && !rte->inh)
		query_refuse("it reads ONLY a partitioned table, which has no rows of its own",
					 "Leave out ONLY.");

	/* Row security for the stream's own owner is triggers_check_source()'s to report. */
	if (check_enable_rls(rte->relid, GetUserId(), true) != RLS_ENABLED &&
		check_enable_rls(rte->relid, item_reader(rows, rte), true) == RLS_ENABLED)
		query_refuse(
			psprintf(
				"row-level security on \"%s\" applies to the owner of a view over it",
				name),
			"Read the table itself, with the policy's condition in WHERE.");
}

/* With only the table and the generator in FROM, all conditions can be in WHERE. */
static void
note_joins(const StreamQuery *query, Source *source)
{
	Query *rows = source->rows;
	List *conditions = NIL;

	source->joined =
		tree_collect_conditions(rows, (Node *) rows->jointree, &conditions) > 2 ||
		!projection_supports(list_concat_copy(conditions, rows->targetList));
	if (!source->joined)
		rows->jointree =
			makeFromExpr(list_make2(tree_reference((int) source->index),
									tree_reference((int) query->windowed.generator)),
						 conditions ? (Node *) make_ands_explicit(conditions) : NULL);
}

/* All that the engine computes for a row. */
static List *
evaluated(const StreamQuery *query)
{
	return list_make5(query->windowed.time, query->windowed.arguments,
					  query->windowed.keys, query->carried, query->aggregates);
}

static const Refusal *
add_source(StreamQuery *query, Query *rows, List *columns, int index)
{
	RangeTblEntry *rte = rt_fetch(index, rows->rtable);
	Source *source = source_create(rte->relid);
	Bitmapset *read;
	ListCell *cell;

	check_table(rows, rte);
	foreach (cell, tree_tables(rows))
	{
		if (lfirst(cell) != rte && lfirst_node(RangeTblEntry, cell)->relid == rte->relid)
			return &source_read_again;
	}
	source->is_stream = OidIsValid(stream_rule(rte->relid)) && !query->processing_time;
	source->rows = rows;
	source->index = index;
	source->columns = columns;
	source->meanings = list_delete_first(get_tlist_exprs(rows->targetList, true));

	/* From here on, the select list is only there to show what is read. */
	rows->targetList = (List *) translate(source, (Node *) evaluated(query));
	read = tree_columns_read(rows, source->relid);
	if (!bms_is_empty(read) &&
		bms_next_member(read, -1) + FirstLowInvalidHeapAttributeNumber < 0)
		query_refuse("it reads a system column of its source",
					 "Use the table's own columns, such as its primary key.");
	source->whole_row = bms_is_member(-FirstLowInvalidHeapAttributeNumber, read);
	if (source->whole_row)
		source->rows = rows = (Query *) spell_out_rows(source, (Node *) rows);

	source->time = linitial(rows->targetList);
	if (!query->processing_time &&
		(!projection_supports(list_make1(source->time)) ||
		 bms_num_members(tree_items_read(rows, (Node *) source->time)) > 1))
		source->time = NULL;
	note_joins(query, source);

	query->sources = lappend(query->sources, source);
	if (list_length(query->sources) > MAX_SOURCES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a stream can have at most %d sources", MAX_SOURCES),
				errhint("Make the tables partitions of one."));
	return NULL;
}

/* Is the time computed from another table too? */
bool
source_shares_time(const Source *source)
{
	Bitmapset *items = origins_find(source->rows, linitial(source->rows->targetList));

	return any_has_tables(source->rows, bms_del_member(items, (int) source->index));
}

static const Refusal *follow_time(StreamQuery *query, Query *rows, List *columns);

static const Refusal *
follow_branches(StreamQuery *query, const Query *rows, List *columns, int item)
{
	List *branches = rt_fetch(item, rows->rtable)->subquery->rtable;
	const Refusal *refusal = NULL;

	for (int i = 1; refusal == NULL && i <= list_length(branches); i++)
	{
		Query *copy;

		if (rt_fetch(i, branches)->rtekind != RTE_SUBQUERY)
			continue;
		copy = copyObject((Query *) rows);
		choose_branch(rt_fetch(item, copy->rtable)->subquery, i);
		flatten_pull_up(copy, item);

		refusal = follow_time(query, copy, columns);
	}
	return refusal;
}

/* Flatten whatever stands between the time and a table, which is then a source. */
static const Refusal *
follow_time(StreamQuery *query, Query *rows, List *columns)
{
	Bitmapset *items = items_of_time(query, rows);
	ListCell *cell;

	check_stack_depth();
	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
	{
		if (!flatten_can_pull_up(rows, item))
			continue;
		flatten_pull_up(rows, item);
		return follow_time(query, rows, columns);
	}

	/* The first in FROM is the source.  A view's tables stand where the view did. */
	foreach (cell, inner_join_members((Node *) rows->jointree))
	{
		int item = lfirst_int(cell);
		const RangeTblEntry *rte = rt_fetch(item, rows->rtable);

		if (!bms_is_member(item, items) || !has_tables(rte))
			continue;
		if (rte->rtekind == RTE_RELATION)
			return add_source(query, rows, columns, item);
		if (rte->security_barrier)
			return &hidden_join;
		if (rte->rtekind == RTE_SUBQUERY && tree_is_union_all(rte->subquery))
			return follow_branches(query, rows, columns, item);
		if (rte->rtekind == RTE_SUBQUERY && flatten_has_lateral_outer_join(rte))
			return &lateral_outer_join;
		return &not_row_by_row;
	}
	return any_has_tables(rows, items) ? &nullable_source : &no_table;
}

/* Call once the rest of a plain query has been analysed.  Returns NULL if all is well. */
const Refusal *
sources_find(StreamQuery *query)
{
	Query *rows = copyObject(query->query);
	List *columns = NIL;
	const Refusal *refusal;
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) evaluated(query), 0))
	{
		Var *column = copyObject(lfirst(cell));

		column->varlevelsup = 0;
		columns = list_append_unique(columns, column);
	}
	rows->targetList =
		plan_make_target_list(lcons(query->windowed.time, list_copy(columns)));
	rows->groupClause = rows->sortClause = NIL;
	rows->havingQual = NULL;
	rows->hasAggs = false;

	refusal = follow_time(query, rows, columns);
	foreach (cell, query->sources)
	{
		query->chained |= ((Source *) lfirst(cell))->is_stream;
		query->has_clock |= !((Source *) lfirst(cell))->is_stream;
	}
	return refusal;
}
