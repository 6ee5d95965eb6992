/*
 * query.c
 *	  A stream's query, checked and taken apart.
 *
 * This runs at creation, where it refuses what cannot be kept current, and again
 * for every step, which is cheap and leaves no cache to go stale.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "engine/aggregate.h"
#include "engine/projection.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/query.h"

#define EXAMPLE                                                                          \
	"Write SELECT key, window_start, window_end, count(*) FROM events, tumble(ts, '5 minutes') GROUP BY key, window_start, window_end."
#define IN_A_VIEW "Leave it out, and apply it in a view over the stream's table."

pg_noreturn static void
refuse(const char *reason, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot keep this query current: %s", reason), errhint("%s", hint));
}

static void
check_clauses(const Query *query)
{
	if (query->commandType != CMD_SELECT || query->hasModifyingCTE)
		refuse("it is not a plain SELECT", EXAMPLE);
	if (query->setOperations != NULL)
		refuse("it uses UNION, INTERSECT or EXCEPT",
			   "Make a stream of each part, and combine them in a view.");
	if (query->limitCount != NULL || query->limitOffset != NULL)
		refuse("it uses LIMIT or OFFSET", IN_A_VIEW);
	if (query->distinctClause != NIL)
		refuse("it uses SELECT DISTINCT", IN_A_VIEW);
	if (query->hasWindowFuncs)
		refuse("it uses a window function (OVER)", IN_A_VIEW);
	if (query->hasTargetSRFs)
		refuse("it has a set-returning function in its select list",
			   "Move the function to FROM, or to a view over the stream's table.");
}

static bool
is_now(const Node *node)
{
	if (IsA(node, FuncExpr))
	{
		Oid function = ((FuncExpr *) node)->funcid;

		return function == F_NOW || function == F_TRANSACTION_TIMESTAMP ||
			   function == F_STATEMENT_TIMESTAMP || function == F_CLOCK_TIMESTAMP;
	}
	return IsA(node, SQLValueFunction) &&
		   ((SQLValueFunction *) node)->type == TIMESTAMPTZOID;
}

static bool
is_volatile(Oid function, void *name)
{
	if (func_volatile(function) != PROVOLATILE_VOLATILE)
		return false;
	*(char **) name = get_func_name(function);
	return true;
}

typedef bool (*Walker)(Node *node, void *context);

/* Walk on from a node, into subqueries and views too.  Range table entries are shown. */
static bool
walk_deep(Node *node, Walker walker, void *context)
{
	RangeTblEntry *rte = (RangeTblEntry *) node;
	Relation view;
	Query *body;

	if (IsA(node, Query))
		return query_tree_walker((Query *) node, walker, context,
								 QTW_EXAMINE_RTES_BEFORE);
	if (!IsA(node, RangeTblEntry))
		return expression_tree_walker(node, walker, context);

	/* Before 16, a view's query also names the view itself, as OLD and NEW. */
	if (rte->rtekind != RTE_RELATION || rte->relkind != RELKIND_VIEW || !rte->inFromCl)
		return false;
	view = table_open(rte->relid, AccessShareLock);
	body = copyObject(get_view_query(view));
	table_close(view, NoLock);

	/* A step must hold the tables behind it before it takes its snapshot. */
	AcquireRewriteLocks(body, true, false);
	check_stack_depth();
	return walker((Node *) body, context);
}

/* Refuse whatever could give another answer for the same rows later. */
static bool
check_repeatable(Node *node, void *context)
{
	char *name;

	if (node == NULL)
		return false;
	if (is_now(node) ||
		(IsA(node, SQLValueFunction) && ((SQLValueFunction *) node)->type != NAMEOID) ||
		(IsA(node, FuncExpr) && (((FuncExpr *) node)->funcid == F_AGE_TIMESTAMPTZ ||
								 ((FuncExpr *) node)->funcid == F_AGE_TIMESTAMP)))
		refuse(
			"it reads now() or the like other than as the generator's time",
			"Filter on the current time in a view over the stream's table, or use the options since and retention.");
	if (check_functions_in_node(node, is_volatile, &name))
		refuse(
			psprintf("it calls the volatile function %s()", name),
			"Store the value in a column of the source, or declare the function STABLE or IMMUTABLE if it is.");
	if (IsA(node, TableSampleClause))
		refuse("it uses TABLESAMPLE",
			   "Sample with a condition on a hash of the primary key.");
	if (IsA(node, Query) && ((Query *) node)->rowMarks != NIL)
		refuse("it uses FOR UPDATE or FOR SHARE, which would block writers",
			   "Leave that out. A step reads all its tables with one snapshot.");
	return walk_deep(node, check_repeatable, context);
}

static void
find_generator(StreamQuery *result)
{
	Query *query = result->query;
	WindowedQuery *windowed = &result->windowed;
	RangeTblFunction *function = NULL;

	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		RangeTblEntry *rte = rt_fetch(i, query->rtable);
		Node *call = (Node *) generator_call(rte);

		if (call == NULL)
			continue;
		if (function != NULL)
			refuse("it has more than one window generator",
				   "Make a stream for each, or chain one stream to the other.");
		function = linitial(rte->functions);
		call = eval_const_expressions(NULL, flatten_join_alias_vars(NULL, query, call));
		match_generator(windowed, i, castNode(FuncExpr, call));
	}
	if (function == NULL)
		refuse("it has no window generator in its own FROM clause", EXAMPLE);
	if (!list_member_int(inner_join_members((Node *) query->jointree),
						 (int) windowed->generator))
		refuse(
			"its generator is on the nullable side of an outer join",
			"Join the generator with a comma or CROSS JOIN. Fill gaps in a view, with window_series().");

	result->processing_time = is_now((Node *) windowed->time);

	/* From here on, a walk of the query meets the arguments but not that now(). */
	function->funcexpr = (Node *) list_concat_copy(
		windowed->arguments, result->processing_time ? NIL : list_make1(windowed->time));
	check_repeatable((Node *) query, NULL);
}

static void
make_spec(StreamQuery *result)
{
	WindowedQuery *windowed = &result->windowed;

	result->per_row = !match_constant_spec(windowed, false, &result->spec);
	if (result->per_row && !match_constant_spec(windowed, true, &result->spec))
		refuse(psprintf("the lengths given to %s() are NULL or not constants",
						windowed->kind->name),
			   "Give constants, and make a stream for each length.");
	if (result->per_row && !windowed->kind->disjoint)
		refuse(
			psprintf("the timezone or origin given to %s() is not a constant",
					 windowed->kind->name),
			"Only tumble() can take them from columns in a stream. Make a stream for each zone.");
	result->longest = match_longest(windowed);
}

/* PostgreSQL records no dependency on the columns of a whole row, so none is captured. */
static void
check_columns_are_named(Query *query, Index relation)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) query, 0))
	{
		Var *column = lfirst_node(Var, cell);

		if ((Index) column->varno == relation && column->varattno <= 0)
			refuse("it reads a whole row or a system column",
				   "Name the columns that it needs.");
	}
}

typedef struct SourceSearch
{
	Oid source;
	int uses;
} SourceSearch;

static bool
count_source_uses(Node *node, void *context)
{
	SourceSearch *search = context;

	if (node == NULL)
		return false;
	search->uses += IsA(node, RangeTblEntry) &&
					((RangeTblEntry *) node)->rtekind == RTE_RELATION &&
					((RangeTblEntry *) node)->relid == search->source;
	return walk_deep(node, count_source_uses, context);
}

static void
find_source(StreamQuery *result)
{
	List *members = list_delete_int(inner_join_members((Node *) result->query->jointree),
									(int) result->windowed.generator);
	Node *time = (Node *) result->windowed.time;
	Source *source = palloc0(sizeof(Source));
	SourceSearch search = {0};
	RangeTblEntry *rte;
	ListCell *cell;

	if (result->processing_time && members != NIL)
		source->index = linitial_int(members);
	foreach (cell, pull_var_clause(time, 0))
	{
		if (source->index != 0 && source->index != (Index) lfirst_node(Var, cell)->varno)
			refuse("its time is computed from more than one table",
				   "Compute the time from columns of the source alone.");
		source->index = lfirst_node(Var, cell)->varno;
	}
	if (source->index == 0 || !projection_supports(list_make1(time)))
		refuse("its time is not computed from columns of a table",
			   "Give the generator a column of the source, or now().");
	if (!list_member_int(members, (int) source->index))
		refuse("its source is on the nullable side of an outer join",
			   "Put the source on the left of LEFT JOIN.");

	rte = rt_fetch(source->index, result->query->rtable);
	if (rte->rtekind != RTE_RELATION)
		refuse(
			"its time comes from a subquery or a function, whose changes cannot be seen",
			"Read the table directly in FROM, with the conditions in WHERE.");
	if (rte->relkind != RELKIND_RELATION && rte->relkind != RELKIND_PARTITIONED_TABLE)
		refuse(psprintf("its source \"%s\" is %s, whose writes cannot be seen",
						get_rel_name(rte->relid),
						rte->relkind == RELKIND_FOREIGN_TABLE ? "a foreign table"
															  : "a view or the like"),
			   "Read the local table that holds the rows.");
	if (rte->relkind == RELKIND_PARTITIONED_TABLE && !rte->inh)
		refuse("it reads ONLY a partitioned table, which has no rows of its own",
			   "Leave out ONLY.");
	source->relid = rte->relid;
	source->is_partitioned = rte->relkind == RELKIND_PARTITIONED_TABLE;
	source->is_stream =
		OidIsValid(definition_rule(rte->relid)) && !result->processing_time;
	result->sources = lappend(result->sources, source);
	result->chained |= source->is_stream;

	check_columns_are_named(result->query, source->index);
	check_columns_are_named(result->query, result->windowed.generator);
	search.source = source->relid;
	count_source_uses((Node *) result->query, &search);
	if (search.uses > 1)
		refuse("it reads its source more than once",
			   "Make a stream of each use, and join them in a view.");
}

/* Move conditions on the bounds to HAVING, and count the relations joined. */
static int
split_conditions(StreamQuery *result, Node *jointree)
{
	Node **quals;
	List *kept = NIL;
	int relations = 0;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
		return 1;
	if (IsA(jointree, FromExpr))
	{
		quals = &((FromExpr *) jointree)->quals;
		foreach (cell, ((FromExpr *) jointree)->fromlist)
			relations += split_conditions(result, lfirst(cell));
	}
	else
	{
		quals = &((JoinExpr *) jointree)->quals;
		relations = split_conditions(result, ((JoinExpr *) jointree)->larg) +
					split_conditions(result, ((JoinExpr *) jointree)->rarg);
	}

	foreach (cell, make_ands_implicit(
					   (Expr *) flatten_join_alias_vars(NULL, result->query, *quals)))
	{
		if (!reads_bounds(&result->windowed, lfirst(cell)))
			kept = lappend(kept, lfirst(cell));
		else if ((IsA(jointree, JoinExpr) &&
				  ((JoinExpr *) jointree)->jointype != JOIN_INNER) ||
				 collect_ungrouped(&result->windowed, lfirst(cell), NIL) != NIL)
			refuse(
				"a condition mixes a window's bounds with columns of the rows",
				"Move the condition to a FILTER clause of each aggregate, or to a view.");
		else
			result->having = lappend(result->having, lfirst(cell));
	}
	*quals = kept ? (Node *) make_ands_explicit(kept) : NULL;
	result->joined |= kept != NIL && IsA(jointree, JoinExpr);
	return relations;
}

static int
output_of(const StreamQuery *result, SortGroupClause *clause)
{
	TargetEntry *entry =
		clause ? get_sortgroupclause_tle(clause, result->query->targetList) : NULL;

	if (entry != NULL && entry->resjunk)
		refuse(
			"it does not select all that it groups by",
			"Add each GROUP BY expression to the select list, so that it can identify a row.");
	return entry ? entry->resno - 1 : -1;
}

/* Dashboards filter on the start, but only the end bounds a search for sessions. */
static void
find_outputs(StreamQuery *result)
{
	const WindowedQuery *windowed = &result->windowed;
	ListCell *cell;

	foreach (cell, result->query->targetList)
	{
		if (!lfirst_node(TargetEntry, cell)->resjunk)
			result->outputs = lappend(result->outputs, lfirst(cell));
	}
	result->start_output = output_of(result, windowed->start_grouped);
	result->end_output = output_of(result, windowed->end_grouped);
	foreach (cell, windowed->order)
		result->key_outputs =
			lappend_int(result->key_outputs, output_of(result, lfirst(cell)));

	result->index_outputs =
		windowed->kind->merges ? list_make2_int(result->end_output, result->start_output)
							   : list_make2_int(result->start_output, result->end_output);
	result->index_outputs =
		list_concat(list_delete_int(result->index_outputs, -1), result->key_outputs);
}

/* Is there a subquery that would have to run for a window, not for a row? */
static bool
has_window_subquery(Node *node, void *context)
{
	const WindowedQuery *windowed = context;

	if (node == NULL || list_member(windowed->keys, node))
		return false;
	if (IsA(node, Aggref))
		return checkExprHasSubLink(reads_bounds(windowed, node)
									   ? node
									   : (Node *) ((Aggref *) node)->aggdirectargs);
	return IsA(node, SubLink) ||
		   expression_tree_walker(node, has_window_subquery, context);
}

static void
find_aggregates(StreamQuery *result)
{
	Node *computed = (Node *) list_concat_copy(result->outputs, result->having);
	ListCell *cell;

	if (has_window_subquery(computed, &result->windowed))
		refuse("it has a subquery in its select list or HAVING",
			   "Join the other table in FROM, or use a view over the stream's table.");

	result->aggregates = collect_aggregates(computed, NIL);
	result->carried = collect_ungrouped(&result->windowed, computed, NIL);
	foreach (cell, result->aggregates)
	{
		if (!IsA(lfirst(cell), Aggref))
			refuse("it uses GROUPING()", IN_A_VIEW);
		if (get_typtype(lfirst_node(Aggref, cell)->aggtype) == TYPTYPE_PSEUDO)
			refuse(
				"an aggregate returns an anonymous row",
				"Cast the row to a composite type, or aggregate its fields one by one.");
	}
	result->combines = aggregates_combine(result->aggregates) &&
					   !reads_bounds(&result->windowed, (Node *) result->aggregates);
}

/* A step fixes the settings that PostgreSQL's own stable functions go by. */
static bool
may_read_other_data(Oid function, void *context)
{
	return func_volatile(function) != PROVOLATILE_IMMUTABLE &&
		   (function >= FirstNormalObjectId || function == F_CURRENT_SETTING_TEXT ||
			function == F_CURRENT_SETTING_TEXT_BOOL);
}

static bool
reads_other_data(Node *node, void *context)
{
	return node != NULL && (check_functions_in_node(node, may_read_other_data, context) ||
							expression_tree_walker(node, reads_other_data, context));
}

/*
 * No window that a row from a given time on could be in starts before this, bar a session
 * that is there already.
 */
Timestamp
query_earliest_start(const StreamQuery *query, Timestamp time)
{
	if (query->per_row)
		return time_add(time, -query->longest);
	if (!query->spec.kind->on_grid)
		return time_add(time, -query->spec.size.usecs);
	return window_reach(&query->spec, (Window){time, time}).start;
}

StreamQuery *
query_analyze(Query *stored)
{
	StreamQuery *result = palloc0(sizeof(StreamQuery));
	Query *query = result->query = copyObject(stored);
	const Refusal *refusal;

	check_clauses(query);
	AcquireRewriteLocks(query, true, false);
	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		if (rt_fetch(i, query->rtable)->rtekind == RTE_JOIN)
			check_columns_are_named(query, i);
	}
	query->targetList = (List *) flatten_join_alias_vars(
		NULL, query, flatten_group_exprs(NULL, query, (Node *) query->targetList));
	query->havingQual = flatten_join_alias_vars(
		NULL, query, flatten_group_exprs(NULL, query, query->havingQual));
	query_forget_group_rte(query);

	find_generator(result);
	make_spec(result);
	find_source(result);
	refusal = match_grouping(&result->windowed, query);
	if (refusal != NULL)
		refuse(refusal->reason, refusal->hint);

	if (split_conditions(result, (Node *) query->jointree) > 2 || query->hasSubLinks)
		result->joined = true;
	result->having =
		list_concat(result->having, make_ands_implicit((Expr *) query->havingQual));
	find_outputs(result);
	find_aggregates(result);
	result->repeatable =
		!result->joined &&
		!reads_other_data((Node *) list_make5(query->jointree->quals,
											  result->windowed.time,
											  result->windowed.arguments,
											  result->windowed.keys, result->aggregates),
						  NULL);
	result->keeps_recent = window_is_row_aligned(result->spec.kind) && result->repeatable;

	for (int i = 1; i <= list_length(query->rtable); i++)
	{
		RangeTblEntry *rte = rt_fetch(i, query->rtable);

		if ((rte->rtekind == RTE_SUBQUERY &&
			 rangeTableEntry_used((Node *) rte->subquery,
								  (int) result->windowed.generator, 1)) ||
			reads_bounds(
				&result->windowed,
				(Node *) list_make3(rte->functions, rte->values_lists, rte->tablefunc)))
			refuse("something else in FROM reads a window's bounds",
				   "Join it to the stream's table in a view.");
	}
	if (result->processing_time &&
		(!result->combines || window_is_row_aligned(result->spec.kind)))
		refuse(
			"on processing time, a window cannot be recomputed from the source, as sliding() and aggregates that do not combine need",
			"Use a timestamp column with DEFAULT now() as the time.");
	return result;
}
