/*
 * value_set.c
 *	  Which values a window must keep, for aggregates that do not combine.
 *
 * A distinct count or sum, a percentile and a mode can each be read off a sorted multiset
 * of their argument; see holistic.c and stream/state/multiset.c.  For any other, such as
 * string_agg(x ORDER BY y), a stream's multiset holds whole rows of inputs.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_aggregate_d.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_type_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "engine/reducer.h"
#include "engine/value_set.h"

Question
value_set_question(const Aggref *aggref, List *rtable)
{
	if (list_length(aggref->args) != 1 ||
		!item_can_hold((Node *) linitial_node(TargetEntry, aggref->args)->expr, rtable) ||
		contain_var_clause((Node *) aggref->aggdirectargs))
		return ASKS_FOR_ROWS;

	switch (aggref->aggfnoid)
	{
		case F_PERCENTILE_CONT_FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT_FLOAT8_INTERVAL:
		case F_PERCENTILE_CONT__FLOAT8_FLOAT8:
		case F_PERCENTILE_CONT__FLOAT8_INTERVAL:
			return ASKS_PERCENTILE_CONT;
		case F_PERCENTILE_DISC_FLOAT8_ANYELEMENT:
		case F_PERCENTILE_DISC__FLOAT8_ANYELEMENT:
			return ASKS_PERCENTILE_DISC;
		case F_MODE:
			return ASKS_MODE;
		case F_COUNT_ANY:
			return aggref->aggdistinct != NIL ? ASKS_COUNT : ASKS_FOR_ROWS;
		default:
			return aggref->aggdistinct != NIL && addition_lookup(aggref->aggfnoid) != NULL
					   ? ASKS_SUM
					   : ASKS_FOR_ROWS;
	}
}

static void
set_order(ValueSet *set, Oid sort_operator, Oid collation)
{
	set->sort_operator = sort_operator;
	set->order.ssup_cxt = CurrentMemoryContext;
	set->order.ssup_collation = collation;
	PrepareSortSupportFromOrderingOp(sort_operator, &set->order);
	set->words = word_order(set->type, sort_operator);
}

/*
 * Find among some sets the one that an aggregate needs, or add it.  "bound" is the
 * original after aggregate_bind().
 */
ValueSet *
value_set_for(List **sets, const Aggref *original, const Aggref *bound, List *rtable,
			  List **types)
{
	Node *argument = (Node *) linitial_node(TargetEntry, original->args)->expr;
	bool ordered = original->aggkind != AGGKIND_NORMAL;
	Oid sort_operator = linitial_node(SortGroupClause, ordered ? original->aggorder
															   : original->aggdistinct)
							->sortop;
	Oid collation = exprCollation(argument);
	ValueSet *set = NULL;
	ListCell *cell;

	/* Where only equality matters, bytes are quicker, and no library can reorder them. */
	if (!ordered && OidIsValid(collation) && get_collation_isdeterministic(collation))
		collation = C_COLLATION_OID;

	foreach (cell, *sets)
	{
		ValueSet *other = lfirst(cell);

		if (linitial_int(other->columns) == argument_column(bound, 0) &&
			equal(other->filter, bound->aggfilter) &&
			other->sort_operator == sort_operator &&
			other->order.ssup_collation == collation)
			set = other;
	}
	if (set == NULL)
	{
		set = palloc0(sizeof(ValueSet));
		set->filter = bound->aggfilter;
		set->columns = list_make1_int(argument_column(bound, 0));
		set->type = exprType(argument);
		set->item = item_type_of_expression(types, argument, rtable);
		set_order(set, sort_operator, collation);
		*sets = lappend(*sets, set);
	}
	if (value_set_question(original, rtable) == ASKS_SUM)
	{
		set->addition = addition_lookup(original->aggfnoid);
		set->sum_item = item_type(types, set->addition->type);
	}
	return set;
}

/* The set of rows of some columns, given the expressions of all.  Bytes order them. */
ValueSet *
value_set_of_rows(List *columns, List *expressions, List *rtable, List **types)
{
	ValueSet *set = palloc0(sizeof(ValueSet));
	RowExpr *row = makeNode(RowExpr);
	ListCell *cell;

	row->row_typeid = RECORDOID;
	foreach (cell, columns)
	{
		row->args = lappend(row->args, list_nth(expressions, lfirst_int(cell)));
		row->colnames = lappend(row->colnames, makeString("input"));
	}
	if (!item_can_hold((Node *) row, rtable))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"cannot keep this query current: an aggregate reads anonymous rows whose fields are not known"),
			errhint(
				"Cast the rows to a composite type, or convert them with to_jsonb()."));

	set->columns = columns;
	set->makes_rows = true;
	set->type = RECORDOID;
	set->item = item_type_of_expression(types, (Node *) row, rtable);
	set_order(set,
			  OpernameGetOprid(list_make2(makeString("pg_catalog"), makeString("*<")),
							   RECORDOID, RECORDOID),
			  InvalidOid);
	return set;
}
