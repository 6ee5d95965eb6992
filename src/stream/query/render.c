/*
 * render.c
 *	  Making a query that we have cut about fit to be stored.
 *
 * A dump prints a stored query, and a restore parses that.  We do the same at once.  So
 * whatever would fail then fails now, and the parser fills in all that our changes have
 * left out of date.  The changes need only keep right what gets printed.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/ruleutils.h"

#include "stream/base/plans.h"
#include "stream/base/settings.h"
#include "stream/query/render.h"
#include "stream/query/tree.h"

static RangeTblEntry *describe_item(Query *query, Node *jointree);

/* Give a join the columns of one of its sides, and return their numbers in that. */
static List *
take_columns(RangeTblEntry *join, const RangeTblEntry *side)
{
	List *numbers = NIL;
	ListCell *cell;

	foreach (cell, side->eref->colnames)
	{
		/* A dropped column has no name. */
		if (strVal(lfirst(cell))[0] == '\0')
			continue;
		numbers = lappend_int(numbers, foreach_current_index(cell) + 1);
		join->eref->colnames = lappend(join->eref->colnames, lfirst(cell));
		join->joinaliasvars =
			lappend(join->joinaliasvars, makeNullConst(BOOLOID, -1, InvalidOid));
	}
	return numbers;
}

/*
 * No Var names a join, so each can be a plain one, with ON and no alias.  It gets a new
 * item, since that must come after those of its sides.
 */
static RangeTblEntry *
describe_join(Query *query, JoinExpr *join)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	join->isNatural = false;
	join->usingClause = NIL;
	join->alias = join->join_using_alias = NULL;
	*rte = (RangeTblEntry){.type = T_RangeTblEntry,
						   .rtekind = RTE_JOIN,
						   .jointype = join->jointype,
						   .eref = makeAlias("unnamed_join", NIL),
						   .inFromCl = true};
	rte->joinleftcols = take_columns(rte, describe_item(query, join->larg));
	rte->joinrightcols = take_columns(rte, describe_item(query, join->rarg));
	query->rtable = lappend(query->rtable, rte);
	join->rtindex = list_length(query->rtable);
	return rte;
}

static RangeTblEntry *
describe_item(Query *query, Node *jointree)
{
	RangeTblEntry *rte;

	check_stack_depth();
	if (IsA(jointree, JoinExpr))
		return describe_join(query, (JoinExpr *) jointree);

	/* What was a view or a CTE must go on giving its columns the names that they had. */
	rte = rt_fetch(castNode(RangeTblRef, jointree)->rtindex, query->rtable);
	if (rte->rtekind == RTE_SUBQUERY)
		rte->alias = copyObject(rte->eref);
	return rte;
}

static bool
has_own_names(const RowExpr *row)
{
	ListCell *cell;

	foreach (cell, row->row_typeid == RECORDOID ? row->colnames : NIL)
	{
		if (strcmp(strVal(lfirst(cell)),
				   psprintf("f%d", foreach_current_index(cell) + 1)) != 0)
			return true;
	}
	return false;
}

/* Printed as ROW(a, b), a row loses its fields' names.  As a subquery, it keeps them. */
static Node *
name_fields(Node *node, void *context)
{
	Query *fields;
	Query *whole;
	SubLink *link;
	RowExpr *row;

	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, name_fields, context, 0);
	node = expression_tree_mutator(node, name_fields, context);
	row = (RowExpr *) node;
	if (node == NULL || !IsA(node, RowExpr) || !has_own_names(row))
		return node;

	fields = plan_make_select(make_parsestate(NULL), NIL, NIL);
	IncrementVarSublevelsUp((Node *) row->args, 2, 0);
	for (int i = 0; i < list_length(row->args); i++)
		(void) tree_add_output(fields, list_nth(row->args, i),
							   strVal(list_nth(row->colnames, i)));
	whole = plan_make_select(make_parsestate(NULL), NIL, NIL);
	(void) tree_add_item(whole, tree_subquery(fields, "windowing_row", false));
	(void) tree_add_output(
		whole, (Expr *) makeWholeRowVar(linitial(whole->rtable), 1, 0, false), "fields");
	link = makeNode(SubLink);
	link->subLinkType = EXPR_SUBLINK;
	link->subselect = (Node *) whole;
	return (Node *) link;
}

static void
prepare_level(Query *query)
{
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) query, 0))
	{
		Var *column = lfirst_node(Var, cell);

		column->varnosyn = column->varno;
		column->varattnosyn = column->varattno;
	}

	foreach (cell, query->rtable)
	{
		if (lfirst_node(RangeTblEntry, cell)->rtekind == RTE_JOIN)
			lfirst(cell) = tree_empty_row();
	}
	foreach (cell, query->jointree->fromlist)
		(void) describe_item(query, lfirst(cell));
}

/* The query must have come from expand_query(), and is not changed. */
Query *
render_query(const Query *query)
{
	Query *copy = (Query *) name_fields(copyObject((Node *) query), NULL);
	int settings = NewGUCNestLevel();
	char *source;
	ListCell *cell;

	foreach (cell, tree_levels(copy))
		prepare_level(lfirst(cell));

	/* As in a dump, so that every constant is read back as it was. */
	setting_fix("extra_float_digits", "3");
	setting_fix("DateStyle", "ISO");
	setting_fix("array_nulls", "on");
	source = pg_get_querydef(copy, false);
	copy = parse_analyze_fixedparams(linitial(raw_parser(source, RAW_PARSE_DEFAULT)),
									 source, NULL, 0, NULL);
	AtEOXact_GUC(false, settings);
	return copy;
}
