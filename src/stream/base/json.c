/*
 * json.c
 *	  Turning some columns into a jsonb object, whatever they hold, and back.
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"

#include "stream/base/guard.h"
#include "stream/base/json.h"
#include "stream/base/types.h"

struct JsonWriter
{
	TupleDesc desc;
	TupleDesc text_desc; /* the same names */
	FmgrInfo to_jsonb;
	Row row; /* being converted */
	Datum converted;
};

/* For rows of some adjacent columns of a descriptor, the first counted from zero. */
JsonWriter *
json_writer_create(TupleDesc desc, int first, int ncolumns)
{
	JsonWriter *writer = palloc(sizeof(JsonWriter));

	writer->desc = CreateTemplateTupleDesc(ncolumns);
	writer->text_desc = CreateTemplateTupleDesc(ncolumns);
	for (int i = 0; i < ncolumns; i++)
	{
		AttrNumber attnum = (AttrNumber) (i + 1);

		TupleDescCopyEntry(writer->desc, attnum, desc, (AttrNumber) (first + attnum));
		TupleDescInitEntry(writer->text_desc, attnum,
						   NameStr(TupleDescAttr(desc, first + i)->attname), TEXTOID, -1,
						   0);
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
json_write(JsonWriter *writer, Row row)
{
	Datum *texts;

	writer->row = row;
	if (guard_call(convert, writer, BLAME_ROW) == NULL)
		return writer->converted;

	texts = palloc0(writer->desc->natts * sizeof(Datum));
	for (int i = 0; i < writer->desc->natts; i++)
	{
		if (!row.nulls[i])
			texts[i] = CStringGetTextDatum(
				value_to_text(row.values[i], TupleDescAttr(writer->desc, i)->atttypid));
	}
	return convert_as(writer, writer->text_desc, (Row){texts, row.nulls});
}

/*
 * The fields of an object that a blessed descriptor names, with NULL for one that it
 * lacks.
 */
Row
json_read(TupleDesc desc, Datum object)
{
	Row row = row_create(desc->natts);
	HeapTupleData tuple = {0};
	FmgrInfo populate;

	fmgr_info(F_JSONB_POPULATE_RECORD, &populate);
	fmgr_info_set_expr(
		(Node *) makeFuncExpr(F_JSONB_POPULATE_RECORD, RECORDOID,
							  list_make2(makeNullConst(RECORDOID, -1, InvalidOid),
										 makeNullConst(JSONBOID, -1, InvalidOid)),
							  InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL),
		&populate);
	memset(row.nulls, true, desc->natts);
	tuple.t_data = DatumGetHeapTupleHeader(FunctionCall2(
		&populate, HeapTupleGetDatum(heap_form_tuple(desc, row.values, row.nulls)),
		object));
	tuple.t_len = HeapTupleHeaderGetDatumLength(tuple.t_data);
	heap_deform_tuple(&tuple, desc, row.values, row.nulls);
	return row;
}
