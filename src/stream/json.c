/*
 * json.c
 *	  Turning some columns into a jsonb object, whatever they hold.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "stream/internal.h"
#include "stream/json.h"

struct JsonWriter
{
	TupleDesc desc;
	TupleDesc text_desc; /* the same names */
	FmgrInfo to_jsonb;
	Row row; /* being converted */
	Datum converted;
};

/* For the leading columns of a row. */
JsonWriter *
json_writer_create(TupleDesc desc, int ncolumns)
{
	JsonWriter *writer = palloc(sizeof(JsonWriter));

	writer->desc = CreateTemplateTupleDesc(ncolumns);
	writer->text_desc = CreateTemplateTupleDesc(ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		AttrNumber attnum = (AttrNumber) (i + 1);

		TupleDescCopyEntry(writer->desc, attnum, desc, attnum);
		TupleDescInitEntry(writer->text_desc, attnum,
						   NameStr(TupleDescAttr(desc, i)->attname), TEXTOID, -1, 0);
	}
	BlessTupleDesc(writer->desc);
	BlessTupleDesc(writer->text_desc);

	fmgr_info(F_TO_JSONB, &writer->to_jsonb);
	fmgr_info_set_expr(
		(Node *) makeFuncExpr(F_TO_JSONB, JSONBOID,
							  list_make1(makeNullConst(RECORDOID, -1, InvalidOid)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
		&writer->to_jsonb);
	return writer;
}

static Datum
convert_as(JsonWriter *writer, TupleDesc desc, Row row)
{
	return FunctionCall1(&writer->to_jsonb,
						 HeapTupleGetDatum(heap_form_tuple(desc, row.values, row.nulls)));
}

static void
convert(void *arg)
{
	JsonWriter *writer = arg;

	writer->converted = convert_as(writer, writer->desc, writer->row);
}

/* Not every value can be jsonb: json allows \u0000, for one.  Its text always can. */
Datum
json_write(JsonWriter *writer, Datum *values, bool *nulls)
{
	Datum *texts;

	writer->row = (Row){values, nulls};
	if (guard_call(convert, writer, false) == NULL)
		return writer->converted;

	texts = palloc0(writer->desc->natts * sizeof(Datum));
	for (int i = 0; i < writer->desc->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(writer->desc, i)->atttypid, &function,
						  &is_varlena);
		if (!nulls[i])
			texts[i] = CStringGetTextDatum(OidOutputFunctionCall(function, values[i]));
	}
	return convert_as(writer, writer->text_desc, (Row){texts, nulls});
}
