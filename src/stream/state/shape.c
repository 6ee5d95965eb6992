/*
 * shape.c
 *	  All that the bytes of a stream's states and multisets depend on.
 *
 * PostgreSQL lets an aggregate's functions change although a rule depends on it.  A state
 * must not be read after that, and yet must be after a restore, which gives every object
 * of the user's a new OID.  So a function is described by its source.
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/htup_details.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "mb/pg_wchar.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "engine/general.h"
#include "stream/base/types.h"
#include "stream/state/shape.h"

void
shape_describe_type(StringInfo out, Oid type)
{
	ListCell *cell;

	foreach (cell, types_within(type))
		appendStringInfo(out, " %u", lfirst_oid(cell));
}

/* An anonymous row's type says nothing of its fields, so look at what it is made of. */
void
shape_describe_input(StringInfo out, Node *input)
{
	ListCell *cell;

	shape_describe_type(out, exprType(input));
	if (IsA(input, RowExpr))
	{
		foreach (cell, ((RowExpr *) input)->args)
			shape_describe_input(out, lfirst(cell));
	}
	else if (exprType(input) == RECORDOID)
	{
		TupleDesc fields = get_expr_result_tupdesc(input, true);

		for (int i = 0; fields != NULL && i < fields->natts; i++)
			shape_describe_type(out, TupleDescAttr(fields, i)->atttypid);
	}
}

static void
describe_column(StringInfo out, int cache, HeapTuple tuple, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(cache, tuple, column, &isnull);
	char *string = isnull ? "" : TextDatumGetCString(value);

	appendStringInfo(out, " %d:%s", isnull ? -1 : (int) strlen(string), string);
}

static void
describe_function(StringInfo out, Oid function)
{
	HeapTuple tuple;

	if (function < FirstGenbkiObjectId)
	{
		appendStringInfo(out, " %u", function);
		return;
	}
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	describe_column(out, PROCOID, tuple, Anum_pg_proc_prosrc);
	if (!heap_attisnull(tuple, Anum_pg_proc_prosqlbody, NULL))
		appendStringInfoString(out, NameStr(((Form_pg_proc) GETSTRUCT(tuple))->proname));
	ReleaseSysCache(tuple);
}

/*
 * What such an aggregate serializes may name its arguments' types, or hold their values.
 */
static bool
takes_any_type(Oid aggregate)
{
	Oid *types;
	int ntypes;

	(void) get_func_signature(aggregate, &types, &ntypes);
	for (int i = 0; i < ntypes; i++)
	{
		if (get_typtype(types[i]) == TYPTYPE_PSEUDO)
			return true;
	}
	return false;
}

/* Returns true if the aggregate's state is one that its own function serializes. */
static bool
describe_aggregate(StringInfo out, const Aggregation *aggregation, int number)
{
	const Aggref *aggref = list_nth(aggregation->query->aggregates, number);
	const Kept *kept = &aggregation->kept[number];
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool opaque = kept->set < 0 && form->aggtranstype == INTERNALOID &&
				  general_is(aggregates_reducer(aggregation->aggregates, kept->position));
	ListCell *cell;

	appendStringInfo(out, "; %d %d", kept->set, aggref->aggfilter != NULL);
	if (aggref->aggfnoid < FirstGenbkiObjectId)
		appendStringInfo(out, " %u", aggref->aggfnoid);
	else if (kept->set < 0)
	{
		Oid functions[] = {form->aggtransfn, form->aggcombinefn, form->aggserialfn,
						   form->aggdeserialfn, form->aggfinalfn};

		for (size_t i = 0; i < lengthof(functions); i++)
			describe_function(out, functions[i]);
		describe_column(out, AGGFNOID, tuple, Anum_pg_aggregate_agginitval);
		if (OidIsValid(form->aggsortop))
			describe_function(out, get_opcode(form->aggsortop));
	}
	ReleaseSysCache(tuple);

	if (opaque)
		appendStringInfo(out, " %s", GetDatabaseEncodingName());
	foreach (cell, opaque && takes_any_type(aggref->aggfnoid) ? aggref->args : NIL)
		shape_describe_input(out, (Node *) lfirst_node(TargetEntry, cell)->expr);
	return opaque;
}

Shape
shape_of(const Aggregation *aggregation)
{
	const StreamQuery *query = aggregation->query;
	StringInfo out = makeStringInfo();
	bool opaque = false;
	Shape shape = {0};

	for (int i = 0; i < list_length(query->aggregates); i++)
		opaque |= describe_aggregate(out, aggregation, i);
	shape.state = seal_create(psprintf("state%s", out->data), aggregation->types,
							  aggregation->aggregates->flat_size, opaque);
	if (aggregation->sets != NIL)
	{
		shape.roots =
			seal_create(psprintf("roots%s", out->data), aggregation->types, 0, false);
		shape.node =
			seal_create(psprintf("node%s", out->data), aggregation->types, 0, false);
	}
	return shape;
}
