/*
 * condition.c
 *	  Testing early and close_when, and knowing when they are worth testing again.
 *
 * Most of what a condition reads changes only when a row arrives.  The time waited is the
 * exception.  Where that is only compared with constants, as in waited >= '5 s', the
 * answer can change only as it passes one of them, so a window can be given a timer.  A
 * condition that makes any other use of the time has to be polled.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stream/output/condition.h"

/* What a condition can read, after the query's columns. */
enum
{
	COUNTER_IS_FINAL,
	COUNTER_EMISSIONS,
	COUNTER_NEW_ROWS,
	COUNTER_WAITED,
	COUNTER_COUNT
};

typedef struct Condition
{
	ExprState *test;  /* NULL if the option is unset */
	List *thresholds; /* Intervals with which the time waited is compared */
	bool polled;
} Condition;

struct Conditions
{
	ResultMaker *results;
	int ncolumns; /* of the query */
	Condition of[PART_COUNT];
	bool reads_row;
	ExprContext *context;
	Interval waited;
};

/* While one is being compiled. */
typedef struct Compiler
{
	Conditions *conditions;
	Condition *condition;
	const Query *parsed;
	List *table_columns; /* TargetEntries, one for each of ours */
} Compiler;

/* A condition was parsed over the stream's table and a subquery of the counters. */
static Node *
bind_columns(Node *node, void *context)
{
	Compiler *compiler = context;
	Conditions *conditions = compiler->conditions;
	TupleDesc desc = conditions->context->ecxt_scantuple->tts_tupleDescriptor;
	Var *column = (Var *) node;
	int position = -1;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, bind_columns, context);

	if (rt_fetch(column->varno, compiler->parsed->rtable)->rtekind == RTE_SUBQUERY &&
		column->varattno > 0)
		position = conditions->ncolumns + column->varattno;
	else
	{
		for (int i = 0; i < list_length(compiler->table_columns); i++)
		{
			TargetEntry *entry = list_nth_node(TargetEntry, compiler->table_columns, i);

			if (castNode(Var, entry->expr)->varattno == column->varattno)
				position = i;
		}
		conditions->reads_row = true;
	}
	if (position < 0 || position >= desc->natts ||
		TupleDescAttr(desc, position)->atttypid != column->vartype)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("a condition reads a column that the stream's query does not give"),
			errhint("Use the query's columns, emissions, new_rows and waited."));
	return (Node *) makeVar(1, (AttrNumber) (position + 1), column->vartype,
							column->vartypmod, column->varcollid, 0);
}

static bool
is_waited(const Compiler *compiler, const Node *node)
{
	return IsA(node, Var) && ((const Var *) node)->varattno - 1 ==
								 compiler->conditions->ncolumns + COUNTER_WAITED;
}

/* Collect the thresholds.  Returns true at any other use of the time waited. */
static bool
find_thresholds(Node *node, void *context)
{
	Compiler *compiler = context;
	OpExpr *comparison = (OpExpr *) node;

	if (node == NULL)
		return false;
	if (is_opclause(node) &&
		op_in_opfamily(
			comparison->opno,
			lookup_type_cache(INTERVALOID, TYPECACHE_BTREE_OPFAMILY)->btree_opf))
	{
		for (int side = 0; side < 2; side++)
		{
			Const *other = list_nth(comparison->args, 1 - side);

			if (is_waited(compiler, list_nth(comparison->args, side)) &&
				IsA(other, Const) && !other->constisnull)
			{
				compiler->condition->thresholds =
					lappend(compiler->condition->thresholds,
							DatumGetIntervalP(other->constvalue));
				return false;
			}
		}
	}
	return is_waited(compiler, node) ||
		   expression_tree_walker(node, find_thresholds, context);
}

static void
compile(Conditions *conditions, const Definition *definition, DefinitionPart part)
{
	Compiler compiler = {conditions, &conditions->of[part], definition->parts[part],
						 definition->parts[PART_RESULT]->targetList};
	Node *test;

	if (compiler.parsed == NULL || compiler.parsed->jointree->quals == NULL)
		return;
	if (compiler.parsed->hasSubLinks)
		definition_replaced(definition->stream);
	compiler.condition->test =
		result_compile(bind_columns(compiler.parsed->jointree->quals, &compiler));

	test = (Node *) compiler.condition->test->expr;
	compiler.condition->polled =
		find_thresholds(test, &compiler) || contain_mutable_functions(test);
}

/* NULL if the stream has none. */
Conditions *
conditions_create(const Definition *definition, const StreamQuery *query,
				  ResultMaker *results, EState *estate)
{
	static const Oid counter_types[COUNTER_COUNT] = {BOOLOID, INT8OID, INT8OID,
													 INTERVALOID};
	Conditions *conditions;
	List *columns;

	if (!options_have_conditions(&definition->options))
		return NULL;

	columns = get_tlist_exprs(query->outputs, false);
	conditions = palloc0(sizeof(Conditions));
	conditions->results = results;
	conditions->ncolumns = list_length(columns);
	for (int i = 0; i < COUNTER_COUNT; i++)
		columns = lappend(columns, makeNullConst(counter_types[i], -1, InvalidOid));
	conditions->context = result_context_over(estate, columns);
	for (DefinitionPart part = PART_EARLY; part <= PART_CLOSE_WHEN; part++)
		compile(conditions, definition, part);
	return conditions;
}

/*
 * Does one read the window's row?  If not, its state need not be up to date for a test.
 */
bool
conditions_read_row(const Conditions *conditions)
{
	return conditions != NULL && conditions->reads_row;
}

/* Can time alone make one true? */
bool
conditions_read_time(const Conditions *conditions)
{
	for (DefinitionPart part = PART_EARLY; conditions && part <= PART_CLOSE_WHEN; part++)
	{
		if (conditions->of[part].polled || conditions->of[part].thresholds != NIL)
			return true;
	}
	return false;
}

/* False for a condition that is unset, and for a window that the query does not give. */
bool
conditions_hold(Conditions *conditions, DefinitionPart which, const OpenWindow *window,
				TimestampTz now)
{
	ExprContext *context = conditions->context;
	Row row = {context->ecxt_scantuple->tts_values, context->ecxt_scantuple->tts_isnull};
	Datum *counters = row.values + conditions->ncolumns;
	MemoryContext caller;
	bool holds;
	bool isnull;

	if (conditions->of[which].test == NULL)
		return false;

	conditions->waited.time = now - window->waiting_since;
	counters[COUNTER_IS_FINAL] = BoolGetDatum(false);
	counters[COUNTER_EMISSIONS] = Int64GetDatum(window->emissions);
	counters[COUNTER_NEW_ROWS] = Int64GetDatum(window->new_rows);
	counters[COUNTER_WAITED] = IntervalPGetDatum(&conditions->waited);
	memset(row.nulls + conditions->ncolumns, false, COUNTER_COUNT);

	/* This runs for every row, and a reset would cost more than most tests do. */
	if (!context->ecxt_per_tuple_memory->isReset ||
		context->ecxt_per_tuple_memory->firstchild != NULL)
		ResetExprContext(context);
	caller = MemoryContextSwitchTo(context->ecxt_per_tuple_memory);
	holds = (!conditions->reads_row ||
			 result_compute(conditions->results, window, window->state, row)) &&
			DatumGetBool(ExecEvalExpr(conditions->of[which].test, context, &isnull)) &&
			!isnull;
	MemoryContextSwitchTo(caller);
	return holds;
}

/* When a wait reaches a threshold, by the rule with which intervals are compared. */
static TimestampTz
time_of_threshold(TimestampTz since, const Interval *threshold)
{
	int128 days = (int128) threshold->month * DAYS_PER_MONTH + threshold->day;
	int128 time = since + days * USECS_PER_DAY + threshold->time;

	return time >= END_TIMESTAMP - 1 ? DT_NOEND : (TimestampTz) Max(time, MIN_TIMESTAMP);
}

/*
 * The next time at which a condition could give another answer for a window that gets no
 * rows: infinity for never, and minus infinity if only polling can tell.
 */
TimestampTz
conditions_next_test(const Conditions *conditions, DefinitionPart which,
					 const OpenWindow *window, TimestampTz now)
{
	TimestampTz next = DT_NOEND;
	ListCell *cell;

	if (conditions->of[which].polled)
		return DT_NOBEGIN;
	foreach (cell, conditions->of[which].thresholds)
	{
		TimestampTz at = time_of_threshold(window->waiting_since, lfirst(cell));

		/* At the threshold itself, ">" is not yet true. */
		if (at >= now)
			next = Min(next, Max(at, now + 1));
	}
	return next;
}
