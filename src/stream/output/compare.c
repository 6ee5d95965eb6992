/*
 * compare.c
 *	  Comparing a row of the table with what the source would make it.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_aggregate.h"
#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "engine/general.h"
#include "stream/base/json.h"
#include "stream/output/compare.h"

/* Sums of floats depend on their order.  These are relative, or absolute below one. */
#define FLOAT8_TOLERANCE 1e-9
#define FLOAT4_TOLERANCE 1e-4

struct Comparer
{
	const StreamQuery *query;
	ResultMaker *results;
	MemoryContext memory;
	JsonWriter **writers; /* for each column; NULL until it is needed */
};

/* "results" is NULL for a composite stream, any of whose floats may have been rounded. */
Comparer *
comparer_create(const StreamQuery *query, ResultMaker *results)
{
	Comparer *comparer = palloc(sizeof(Comparer));

	*comparer = (Comparer){query, results, CurrentMemoryContext,
						   palloc0(list_length(query->outputs) * sizeof(JsonWriter *))};
	return comparer;
}

static Oid
type_of(const Comparer *comparer, int column)
{
	return getBaseType(exprType(
		(Node *) list_nth_node(TargetEntry, comparer->query->outputs, column)->expr));
}

static Jsonb *
column_as_json(Comparer *comparer, const Row *row, int column)
{
	if (comparer->writers[column] == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(comparer->memory);

		comparer->writers[column] =
			json_writer_create(ExecTypeFromTL(comparer->query->outputs), column, 1);
		MemoryContextSwitchTo(caller);
	}
	return DatumGetJsonbP(json_write(comparer->writers[column],
									 (Row){row->values + column, row->nulls + column}));
}

static bool
json_is_close(Jsonb *a, Jsonb *b, double tolerance)
{
	JsonbIterator *left = JsonbIteratorInit(&a->root);
	JsonbIterator *right = JsonbIteratorInit(&b->root);
	JsonbIteratorToken token;

	do
	{
		JsonbValue x;
		JsonbValue y;

		token = JsonbIteratorNext(&left, &x, false);
		if (token != JsonbIteratorNext(&right, &y, false))
			return false;
		if (token != WJB_KEY && token != WJB_VALUE && token != WJB_ELEM)
			continue;
		if (x.type == jbvNumeric && y.type == jbvNumeric && tolerance > 0)
		{
			double u = DatumGetFloat8(
				DirectFunctionCall1(numeric_float8, NumericGetDatum(x.val.numeric)));
			double v = DatumGetFloat8(
				DirectFunctionCall1(numeric_float8, NumericGetDatum(y.val.numeric)));

			if (fabs(u - v) > tolerance * Max(1, Max(fabs(u), fabs(v))))
				return false;
		}
		else if (compareJsonbContainers(&JsonbValueToJsonb(&x)->root,
										&JsonbValueToJsonb(&y)->root) != 0)
			return false;
	} while (token != WJB_DONE);
	return true;
}

/* Has an expression an aggregate that may add floats, rather than pick one out? */
static bool
may_round(Node *node, void *context)
{
	const Aggref *aggref = (Aggref *) node;
	HeapTuple tuple;
	bool is_extreme;

	if (node == NULL || !IsA(node, Aggref))
		return expression_tree_walker(node, may_round, context);
	tuple = aggregate_tuple(aggref);
	is_extreme = OidIsValid(((Form_pg_aggregate) GETSTRUCT(tuple))->aggsortop);
	ReleaseSysCache(tuple);
	return !is_extreme && aggref->aggkind == AGGKIND_NORMAL &&
		   !IsPolymorphicType(get_func_rettype(aggref->aggfnoid));
}

/* Values are compared as JSON, which every type can be, and in which 1.0 is 1.00. */
static bool
columns_agree(Comparer *comparer, const Row *a, const Row *b, int column)
{
	Oid type = type_of(comparer, column);
	double tolerance = type == FLOAT8OID || type == FLOAT8ARRAYOID	 ? FLOAT8_TOLERANCE
					   : type == FLOAT4OID || type == FLOAT4ARRAYOID ? FLOAT4_TOLERANCE
																	 : 0;

	if (!comparer->query->composite &&
		!may_round(
			(Node *) list_nth_node(TargetEntry, comparer->query->outputs, column)->expr,
			NULL))
		tolerance = 0;
	return json_is_close(column_as_json(comparer, a, column),
						 column_as_json(comparer, b, column), tolerance);
}

/* Are two rows of one key the same, rounding aside? */
bool
rows_agree(Comparer *comparer, const Row *a, const Row *b)
{
	if (comparer->results != NULL && result_equal(comparer->results, a, b))
		return true;
	for (int i = 0; i < list_length(comparer->query->outputs); i++)
	{
		if (!list_member_int(comparer->query->key_outputs, i) &&
			!columns_agree(comparer, a, b, i))
			return false;
	}
	return true;
}

static bool
column_is_lower(Oid type, const Row *row, const Row *than, int column)
{
	FmgrInfo *order = &lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO)->cmp_proc_finfo;

	if (row->nulls[column] || than->nulls[column])
		return !than->nulls[column];
	return OidIsValid(order->fn_oid) &&
		   DatumGetInt32(
			   FunctionCall2(order, row->values[column], than->values[column])) < 0;
}

/*
 * Is any of a row's numbers less than another's?  If it has none, any difference counts.
 */
bool
row_is_lower(Comparer *comparer, const Row *row, const Row *than)
{
	bool has_numbers = false;

	for (int i = 0; i < list_length(comparer->query->outputs); i++)
	{
		Oid type = type_of(comparer, i);

		if (list_member_int(comparer->query->index_outputs, i) ||
			(TypeCategory(type) != TYPCATEGORY_NUMERIC && type != INTERVALOID))
			continue;
		has_numbers = true;
		if (column_is_lower(type, row, than, i) && !columns_agree(comparer, row, than, i))
			return true;
	}
	return !has_numbers && !rows_agree(comparer, row, than);
}
