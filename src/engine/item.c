/*
 * item.c
 *	  Packed values that say what type they have.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_target.h"
#include "utils/lsyscache.h"

#include "engine/item.h"

/* The length of some bytes is one byte, or else this one and then four more. */
#define LONG_LENGTH PG_UINT8_MAX

/* Find a type in a list, or add it.  "types" may be NULL if nothing is to be stored. */
ItemType
item_type(List **types, Oid type)
{
	int position = 0;

	if (types == NULL)
		return (ItemType){ITEM_UNLISTED, storage_of(type)};

	type = getBaseType(type);
	*types = list_append_unique_oid(*types, type);
	while (list_nth_oid(*types, position) != type)
		position++;
	if (ITEM_FIRST_TYPE + position > PG_UINT8_MAX)
		ereport(
			ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("a stream's aggregates can hold values of at most %d types", position),
			errhint("Divide the aggregates between two streams."));
	return (ItemType){(uint8) (ITEM_FIRST_TYPE + position), storage_of(type)};
}

static bool
is_concrete(Oid type)
{
	return get_typtype(type) != TYPTYPE_PSEUDO || type == UNKNOWNOID;
}

/* A CASE with just one choice, as aggregate_bind() makes, gives that or NULL. */
static Node *
strip_guard(Node *expression)
{
	CaseExpr *guard = (CaseExpr *) expression;

	if (IsA(guard, CaseExpr) && list_length(guard->args) == 1 &&
		IsA(guard->defresult, Const) && ((Const *) guard->defresult)->constisnull)
		return (Node *) linitial_node(CaseWhen, guard->args)->result;
	return expression;
}

/* NULL unless the expression gives an anonymous row whose fields are always the same. */
static TupleDesc
find_fields(Node *expression, List *rtable)
{
	ParseState *parse;

	if (exprType(expression) != RECORDOID)
		return NULL;
	if (!IsA(expression, Var))
		return get_expr_result_tupdesc(expression, true);
	if (((Var *) expression)->varattno != InvalidAttrNumber)
		return NULL;
	parse = make_parsestate(NULL);
	parse->p_rtable = rtable;
	return expandRecordVariable(parse, (Var *) expression, 0);
}

/* Any value will do that a table could hold, and so will a known row of such values. */
bool
item_can_hold(Node *expression, List *rtable)
{
	Node *row = strip_guard(expression);
	TupleDesc fields = find_fields(row, rtable);

	for (int i = 0; fields != NULL && i < fields->natts; i++)
	{
		if (IsA(row, RowExpr)
				? !item_can_hold(list_nth(((RowExpr *) row)->args, i), rtable)
				: !is_concrete(TupleDescAttr(fields, i)->atttypid))
			return false;
	}
	return fields != NULL || is_concrete(exprType(expression));
}

/* "rtable" is the range table of the expression's query. */
ItemType
item_type_of_expression(List **types, Node *expression, List *rtable)
{
	Node *row = strip_guard(expression);
	TupleDesc fields = find_fields(row, rtable);
	ItemType *field_types;

	Assert(item_can_hold(expression, rtable));
	if (fields == NULL)
		return item_type(types, exprType(expression));

	field_types = palloc(fields->natts * sizeof(ItemType));
	for (int i = 0; i < fields->natts; i++)
		field_types[i] = IsA(row, RowExpr)
							 ? item_type_of_expression(
								   types, list_nth(((RowExpr *) row)->args, i), rtable)
							 : item_type(types, TupleDescAttr(fields, i)->atttypid);
	return (ItemType){ITEM_UNLISTED, storage_of(RECORDOID), BlessTupleDesc(fields),
					  field_types};
}

void
item_is_malformed(void)
{
	ereport(
		ERROR, errcode(ERRCODE_DATA_CORRUPTED),
		errmsg("the stored state of a window has been altered by hand"),
		errhint(
			"Truncate the stream's state table, and it makes its open windows again."));
}

void
item_pack_row(StringInfo out, const ItemType *type, Datum row, bool isnull)
{
	HeapTupleData tuple;

	if (isnull)
	{
		item_pack_tag(out, ITEM_NULL);
		return;
	}
	tuple.t_data = DatumGetHeapTupleHeader(row);
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	item_begin_row(out);
	for (int i = 0; i < type->fields->natts; i++)
	{
		Datum value = heap_getattr(&tuple, i + 1, type->fields, &isnull);

		item_pack(out, &type->field_types[i], value, isnull);
	}
}

Datum
item_unpack_row(const char **in, const ItemType *type, bool *isnull)
{
	int natts = type->fields->natts;
	Datum *values;
	bool *nulls;

	*isnull = item_unpack_bytes(in, ITEM_BYTES).length == 0;
	if (*isnull)
		return (Datum) 0;
	values = palloc(natts * (sizeof(Datum) + sizeof(bool)));
	nulls = (bool *) (values + natts);
	for (int i = 0; i < natts; i++)
		values[i] = item_unpack(in, &type->field_types[i], &nulls[i]);
	return HeapTupleGetDatum(heap_form_tuple(type->fields, values, nulls));
}

/* For an item that is never NULL. */
Datum
item_unpack_value(const char **in, const ItemType *type)
{
	bool isnull;
	Datum value = item_unpack(in, type, &isnull);

	if (isnull)
		item_is_malformed();
	return value;
}

/* No bytes at all are packed as a NULL. */
void
item_pack_bytes(StringInfo out, uint8 tag, Bytes bytes)
{
	item_pack_tag(out, bytes.length > 0 ? tag : ITEM_NULL);
	if (bytes.length == 0)
		return;
	item_pack_tag(out, (uint8) Min(bytes.length, LONG_LENGTH));
	if (bytes.length >= LONG_LENGTH)
		pack_bytes(out, &bytes.length, sizeof(int));
	pack_bytes(out, bytes.data, bytes.length);
}

Bytes
item_unpack_bytes(const char **in, uint8 tag)
{
	uint8 found = *(*in)++;
	Bytes bytes = {*in, 0};

	if (found == ITEM_NULL)
		return bytes;
	if (found != tag)
		item_is_malformed();
	bytes.length = (uint8) * (*in)++;
	if (bytes.length == LONG_LENGTH)
		unpack_bytes(in, &bytes.length, sizeof(int));
	bytes.data = *in;
	*in += bytes.length;
	return bytes;
}
