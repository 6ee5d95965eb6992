/*
 * sets.c
 *	  Turning GROUPING SETS, ROLLUP and CUBE into one plain GROUP BY.
 *
 * Each row is joined to the number of each set, which becomes one more key.  So
 *
 *		GROUP BY window_start, ROLLUP (shop)
 *
 * is run as
 *
 *		FROM ..., (VALUES (1), (2)) sets (number)
 *		GROUP BY window_start, CASE WHEN number IN (2) THEN shop END, number
 */
#include "postgres.h"

#include "catalog/pg_operator_d.h"
#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/array.h"
#include "utils/fmgroids.h"

#include "stream/query/sets.h"
#include "stream/query/tree.h"

typedef struct Sets
{
	const Query *query;
	List *sets;
	Var *number;
} Sets;

/* Each set, as a list of the numbers by which GROUP BY refers to its columns. */
static List *
list_sets(const Query *query)
{
	List *all = NIL;
	ListCell *cell;

	if (query->groupingSets != NIL)
		return expand_grouping_sets(query->groupingSets, query->groupDistinct, -1);
	foreach (cell, query->groupClause)
		all = lappend_int(all, (int) lfirst_node(SortGroupClause, cell)->tleSortGroupRef);
	return list_make1(all);
}

/* Returns how many sets have a column, and puts their numbers in an array. */
static int
find_sets_with(List *sets, Index column, Datum *numbers)
{
	int count = 0;
	ListCell *cell;

	foreach (cell, sets)
	{
		if (list_member_int(lfirst(cell), (int) column))
			numbers[count++] = Int32GetDatum(foreach_current_index(cell) + 1);
	}
	return count;
}

/* The expressions that some sets group by, and others do not. */
List *
sets_optional_keys(const Query *query)
{
	List *sets = list_sets(query);
	Datum *numbers = palloc(list_length(sets) * sizeof(Datum));
	List *optional = NIL;
	ListCell *cell;

	foreach (cell, query->groupClause)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);

		if (find_sets_with(sets, clause->tleSortGroupRef, numbers) < list_length(sets))
			optional =
				lappend(optional, get_sortgroupclause_expr(clause, query->targetList));
	}
	return optional;
}

static Expr *
make_integer(int value)
{
	return (Expr *) makeConst(INT4OID, -1, InvalidOid, sizeof(int32),
							  Int32GetDatum(value), false, true);
}

/* An expression that is one thing in the sets that have a column, and another if not. */
static Expr *
choose(const Sets *sets, Index column, Expr *if_grouped, Expr *otherwise)
{
	Datum *numbers = palloc(list_length(sets->sets) * sizeof(Datum));
	int count = find_sets_with(sets->sets, column, numbers);
	ScalarArrayOpExpr *test = makeNode(ScalarArrayOpExpr);
	CaseWhen *when = makeNode(CaseWhen);
	CaseExpr *choice = makeNode(CaseExpr);

	if (count == list_length(sets->sets))
		return if_grouped;
	test->opno = Int4EqualOperator;
	test->opfuncid = F_INT4EQ;
	test->useOr = true;
	test->args = list_make2(
		copyObject(sets->number),
		makeConst(INT4ARRAYOID, -1, InvalidOid, -1,
				  PointerGetDatum(construct_array(numbers, count, INT4OID, sizeof(int32),
												  true, TYPALIGN_INT)),
				  false, false));
	when->expr = (Expr *) test;
	when->result = if_grouped;
	choice->casetype = exprType((Node *) if_grouped);
	choice->casecollid = exprCollation((Node *) if_grouped);
	choice->args = list_make1(when);
	choice->defresult = otherwise;
	return (Expr *) choice;
}

/* GROUPING() has a bit for each argument, which is set if that is not grouped by. */
static Expr *
replace_grouping(const Sets *sets, const GroupingFunc *grouping)
{
	Expr *sum = make_integer(0);
	ListCell *cell;

	foreach (cell, grouping->refs)
	{
		int bit = 1 << (list_length(grouping->refs) - 1 - foreach_current_index(cell));

		sum = (Expr *) makeFuncExpr(
			F_INT4PL, INT4OID,
			list_make2(
				sum, choose(sets, lfirst_int(cell), make_integer(0), make_integer(bit))),
			InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL);
	}
	return sum;
}

static Node *
replace_keys(Node *node, void *context)
{
	const Sets *sets = context;
	ListCell *cell;

	if (node == NULL)
		return NULL;
	if (IsA(node, Aggref))
	{
		Aggref *aggref = copyObject((Aggref *) node);

		/* Direct arguments are computed for the group, and not for its rows. */
		aggref->aggdirectargs =
			(List *) replace_keys((Node *) aggref->aggdirectargs, context);
		return (Node *) aggref;
	}
	if (IsA(node, GroupingFunc))
		return (Node *) replace_grouping(sets, (GroupingFunc *) node);
	foreach (cell, sets->query->groupClause)
	{
		SortGroupClause *clause = lfirst_node(SortGroupClause, cell);

		if (equal(node, get_sortgroupclause_expr(clause, sets->query->targetList)))
			return (Node *) choose(sets, clause->tleSortGroupRef, (Expr *) node,
								   (Expr *) makeNullConst(exprType(node),
														  exprTypmod(node),
														  exprCollation(node)));
	}
	return expression_tree_mutator(node, replace_keys, context);
}

static Var *
join_numbers(Query *query, int count)
{
	List *rows = NIL;
	RangeTblEntry *numbers;

	for (int i = 1; i <= count; i++)
		rows = lappend(rows, list_make1(make_integer(i)));
	numbers = addRangeTableEntryForValues(
				  make_parsestate(NULL), rows, list_make1_oid(INT4OID),
				  list_make1_int(-1), list_make1_oid(InvalidOid),
				  makeAlias("sets", list_make1(makeString("grouping_set"))), false, true)
				  ->p_rte;
	return makeVar(tree_add_item(query, numbers), 1, INT4OID, -1, InvalidOid, 0);
}

/* Returns how many sets a level had.  Any GROUPING() is replaced too. */
int
sets_replace(Query *query)
{
	Sets sets = {query, list_sets(query)};
	List *clauses = list_make2(query->targetList, query->havingQual);

	if (list_length(sets.sets) > 1)
		sets.number = join_numbers(query, list_length(sets.sets));
	clauses = (List *) replace_keys((Node *) clauses, &sets);
	query->targetList = linitial(clauses);
	query->havingQual = lsecond(clauses);
	query->groupingSets = NIL;
	if (sets.number != NULL)
		tree_group_by(query, tree_add_output(query, (Expr *) sets.number, NULL));
	return list_length(sets.sets);
}
