/*
 * selector.c
 *	  Telling the rows and the keys that a Selection picks out.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "stream/base/json.h"
#include "stream/input/selector.h"

/*
 * Convert a selection's values to the types of their columns.  Type modifiers are left
 * out, so that a value is not cut or rounded into another key's.
 */
Sought *
sought_create(const Selection *selection)
{
	Sought *sought = palloc(sizeof(Sought));
	JsonbParseState *object = NULL;

	sought->desc = CreateTemplateTupleDesc(list_length(selection->attnums));
	(void) pushJsonbValue(&object, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < sought->desc->natts; i++)
	{
		AttrNumber attnum = (AttrNumber) list_nth_int(selection->attnums, i);
		char *name = get_attname(selection->table, attnum, false);
		Oid type;
		Oid collation;

		get_atttypetypmodcoll(selection->table, attnum, &type, &(int32){0}, &collation);
		TupleDescInitEntry(sought->desc, (AttrNumber) (i + 1), name, getBaseType(type),
						   -1, 0);
		TupleDescInitEntryCollation(sought->desc, (AttrNumber) (i + 1), collation);
		if (!OidIsValid(lookup_type_cache(getBaseType(type), TYPECACHE_EQ_OPR)->eq_opr))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
					errmsg("column \"%s\" has type %s, whose values cannot be compared",
						   name, format_type_be(type)),
					errhint("Name another column in the key."));
		(void) pushJsonbValue(
			&object, WJB_KEY,
			&(JsonbValue){jbvString, .val.string = {(int) strlen(name), name}});
		(void) pushJsonbValue(&object, WJB_VALUE, list_nth(selection->values, i));
	}
	sought->values = json_read(
		BlessTupleDesc(sought->desc),
		JsonbPGetDatum(JsonbValueToJsonb(pushJsonbValue(&object, WJB_END_OBJECT, NULL))));
	return sought;
}

/*
 * Does a row have the sought values at the given positions?  NIL stands for its first
 * columns.  A NULL equals a NULL.
 */
bool
sought_is_in(const Sought *sought, List *positions, Row row)
{
	for (int i = 0; sought != NULL && i < sought->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(sought->desc, i);
		int position = positions ? list_nth_int(positions, i) : i;

		if (row.nulls[position] != sought->values.nulls[i] ||
			(!row.nulls[position] &&
			 !DatumGetBool(FunctionCall2Coll(
				 &lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR_FINFO)
					  ->eq_opr_finfo,
				 column->attcollation, row.values[position], sought->values.values[i]))))
			return false;
	}
	return sought != NULL;
}

static int
position_in_key(const Aggregation *aggregation, int output)
{
	const StreamQuery *query = aggregation->query;
	const Expr *expression = list_nth_node(TargetEntry, query->outputs, output)->expr;

	for (int i = 0; i < aggregation->grouping->ncolumns; i++)
	{
		if (equal(list_nth(aggregation->columns, i), expression))
			return i;
	}
	elog(ERROR, "output %d is not in the key", output);
}

/* NULL if there are no selections.  "aggregation" is NULL for a composite stream. */
Selector *
selector_create(List *selections, const Definition *definition, const StreamQuery *query,
				const Aggregation *aggregation)
{
	const Selection *own = selections_find(selections, definition->stream);
	Selector *selector;
	ListCell *cell;

	if (selections == NIL)
		return NULL;
	selector = palloc(sizeof(Selector));
	*selector = (Selector){selections, own ? sought_create(own) : NULL};
	foreach (cell, own ? own->attnums : NIL)
	{
		int output = selection_output(definition, query, (AttrNumber) lfirst_int(cell));

		if (output < 0)
			definition_replaced(definition->stream);
		selector->outputs = lappend_int(selector->outputs, output);
		if (aggregation != NULL)
			selector->keys =
				lappend_int(selector->keys, position_in_key(aggregation, output));
	}
	return selector;
}

/* Does the selector read only the compared columns of a key, and no carried ones? */
bool
selector_is_compared(const Selector *selector, const Grouping *grouping)
{
	ListCell *cell;

	foreach (cell, selector->keys)
	{
		if (lfirst_int(cell) >= grouping->ncompared)
			return false;
	}
	return true;
}
