/*
 * shape.c
 *	  Stored aggregate states, and all that their bytes depend on.
 *
 * PostgreSQL lets some things change although a rule depends on them: an aggregate's
 * state and functions, and a row type's fields.  And the owner of a state table can copy
 * states into it from any other.  Reading packed bytes as what they are not could crash
 * the server.  So a value of the type windowing.aggregate_state is
 *
 *		the format						1 byte
 *		where it comes from				1 byte
 *		a digest of its shape			16 bytes
 *		the packed state				see engine/aggregate.h, or else fold.c
 *
 * and is read only by a step whose aggregates have that very shape.  Its text is that of
 * a bytea.  Anyone can write such text, so the input function marks what it makes.  A
 * marked state is believed only if it consists of plain numbers, which any bytes are.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_type_d.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "engine/general.h"
#include "engine/kernel.h"
#include "stream/base/extension.h"
#include "stream/base/types.h"
#include "stream/state/shape.h"

PG_FUNCTION_INFO_V1(windowing_aggregate_state_in);

/* Format 1, of release 0.1.0, was the packed state alone. */
#define STATE_FORMAT 2

#define FROM_A_STEP 'S'
#define FROM_TEXT 'T'

/* Enough that no one can find two shapes with one digest. */
#define DIGEST_BYTES 16

typedef struct StateHeader
{
	char format;
	char origin;
	char digest[DIGEST_BYTES];
} StateHeader;

static void
describe_type(StringInfo out, Oid type)
{
	ListCell *cell;

	foreach (cell, types_within(type))
		appendStringInfo(out, " %u", lfirst_oid(cell));
}

/* An anonymous row's type says nothing of its fields, so look at what it is made of. */
static void
describe_input(StringInfo out, Node *input)
{
	ListCell *cell;

	describe_type(out, exprType(input));
	if (IsA(input, RowExpr))
	{
		foreach (cell, ((RowExpr *) input)->args)
			describe_input(out, lfirst(cell));
	}
	else if (exprType(input) == RECORDOID)
	{
		TupleDesc fields = get_expr_result_tupdesc(input, true);

		for (int i = 0; fields != NULL && i < fields->natts; i++)
			describe_type(out, TupleDescAttr(fields, i)->atttypid);
	}
}

static void
describe_support(StringInfo out, const Aggref *aggref)
{
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool isnull;
	Datum initial =
		SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);

	describe_type(out, form->aggtranstype);
	appendStringInfo(out, " %u %u %u %u %u %s", form->aggtransfn, form->aggcombinefn,
					 form->aggserialfn, form->aggdeserialfn, form->aggfinalfn,
					 isnull ? "NULL" : quote_literal_cstr(TextDatumGetCString(initial)));
	ReleaseSysCache(tuple);
}

static void
describe_aggregate(StringInfo out, const Aggregation *aggregation, Aggref *aggref)
{
	ListCell *cell;

	appendStringInfo(out, "; %u %u %d", aggref->aggfnoid, aggref->inputcollid,
					 aggref->aggfilter != NULL);
	describe_type(out, aggref->aggtype);
	if (aggref->aggfnoid >= FirstGenbkiObjectId)
		describe_support(out, aggref);
	foreach (cell,
			 pull_var_clause((Node *) list_make2(aggref->args, aggref->aggfilter), 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		appendStringInfo(out, ", %d", column);

		/* A kernel, such as count(), keeps none of its input. */
		if (kernel_lookup(aggref->aggfnoid) == NULL)
			describe_input(out, list_nth(aggregation->columns, column));
	}
}

/*
 * Release 0.1.0 stored this text, and upgrade.c compares with it, so it must not change.
 */
char *
shape_describe(const Aggregation *aggregation)
{
	const StreamQuery *query = aggregation->query;
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	appendStringInfo(&out, "%s %d", query->spec.kind->name, query->combines);
	if (aggregation->aggregates != NULL)
		appendStringInfo(&out, " %d %d", aggregation->aggregates->flat_size,
						 aggregation->aggregates->size);
	foreach (cell, query->carried)
		describe_input(&out, lfirst(cell));
	foreach (cell, aggregation->bound)
		describe_aggregate(&out, aggregation, lfirst(cell));
	return out.data;
}

/* Kernels' states have a form that is ours to keep, and mean the same on any server. */
static char *
describe_kernels(const Aggregates *aggregates)
{
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	appendStringInfo(&out, "kernels %d, first byte %d:", aggregates->size,
					 *(const char *) &(int){1});
	foreach (cell, aggregates->bound)
		appendStringInfo(&out, " %u", lfirst_node(Aggref, cell)->aggfnoid);
	return out.data;
}

Shape
shape_of(const Aggregation *aggregation)
{
	const Aggregates *aggregates = aggregation->aggregates;
	bool plain = aggregates != NULL && aggregates->size == aggregates->flat_size;
	char *description = plain ? describe_kernels(aggregates)
							  : psprintf("%s; server %d", shape_describe(aggregation),
										 PG_VERSION_NUM / 10000);
	bytea *digest = DatumGetByteaP(
		DirectFunctionCall1(sha256_bytea, CStringGetTextDatum(description)));

	SET_VARSIZE(digest, VARHDRSZ + DIGEST_BYTES);
	return (Shape){digest, plain ? aggregates->size : -1};
}

/* Make a packed state a value of windowing.aggregate_state. */
Datum
shape_seal(const Shape *shape, const bytea *state)
{
	Size length = VARSIZE(state) - VARHDRSZ;
	bytea *sealed = palloc(VARSIZE(state) + sizeof(StateHeader));
	StateHeader *header = (StateHeader *) VARDATA(sealed);

	SET_VARSIZE(sealed, VARSIZE(state) + sizeof(StateHeader));
	header->format = STATE_FORMAT;
	header->origin = FROM_A_STEP;
	memcpy(header->digest, VARDATA(shape->digest), DIGEST_BYTES);
	memcpy(header + 1, VARDATA(state), length);
	return PointerGetDatum(sealed);
}

/* The packed state in a value of that type, or NULL if it must not be read. */
bytea *
shape_unseal(const Shape *shape, Datum value)
{
	bytea *sealed = DatumGetByteaPP(value);
	const StateHeader *header = (const StateHeader *) VARDATA_ANY(sealed);
	int length = (int) VARSIZE_ANY_EXHDR(sealed) - (int) sizeof(StateHeader);
	bytea *state;

	if (header->format != STATE_FORMAT)
		extension_unknown_format("a window's state", header->format);
	if (length < 0 || memcmp(header->digest, VARDATA(shape->digest), DIGEST_BYTES) != 0 ||
		(header->origin != FROM_A_STEP && length != shape->plain_size))
		return NULL;

	state = palloc(VARHDRSZ + length);
	SET_VARSIZE(state, VARHDRSZ + length);
	memcpy(VARDATA(state), header + 1, length);
	return state;
}

Datum
windowing_aggregate_state_in(PG_FUNCTION_ARGS)
{
	bytea *sealed = DatumGetByteaP(DirectFunctionCall1(byteain, PG_GETARG_DATUM(0)));

	if (VARSIZE(sealed) < VARHDRSZ + offsetof(StateHeader, digest))
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid input syntax for type %s", "windowing.aggregate_state"),
				errhint("Values of this type are for a stream's own use."));
	((StateHeader *) VARDATA(sealed))->origin = FROM_TEXT;
	PG_RETURN_POINTER(sealed);
}
