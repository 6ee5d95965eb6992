/*
 * chunk.c
 *	  The binary form of a chunk, which chunk.h describes.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "stream/base/extension.h"
#include "stream/base/types.h"
#include "stream/capture/chunk.h"

static void
pack_oid(StringInfo out, Oid value)
{
	pack_bytes(out, &value, sizeof(Oid));
}

static void
pack_int16(StringInfo out, int value)
{
	pack_bytes(out, &(int16){(int16) value}, sizeof(int16));
}

static Oid
unpack_oid(const char **in)
{
	Oid value;

	unpack_bytes(in, &value, sizeof(Oid));
	return value;
}

static int16
unpack_int16(const char **in)
{
	int16 value;

	unpack_bytes(in, &value, sizeof(int16));
	return value;
}

/* The values may point into the packed bytes. */
void
image_unpack(const char **in, const Layout *layout, Row row)
{
	const bits8 *bitmap = (const bits8 *) *in;

	*in += BITMAPLEN(layout->ncolumns);
	for (int i = 0; i < layout->ncolumns; i++)
	{
		row.nulls[i] = image_bitmap_is_null(bitmap, i);
		row.values[i] =
			row.nulls[i] ? (Datum) 0 : unpack_datum(in, layout->columns[i].storage);
	}
}

static void
pack_row_types(StringInfo out, const Layout *layout)
{
	List *row_types = NIL;
	ListCell *cell;

	for (int i = 0; i < layout->ncolumns; i++)
	{
		foreach (cell, types_within(layout->columns[i].type))
		{
			if (get_typtype(lfirst_oid(cell)) == TYPTYPE_COMPOSITE)
				row_types = list_append_unique_oid(row_types, lfirst_oid(cell));
		}
	}

	pack_int16(out, list_length(row_types));
	foreach (cell, row_types)
	{
		TupleDesc desc = lookup_rowtype_tupdesc_copy(lfirst_oid(cell), -1);

		pack_oid(out, lfirst_oid(cell));
		pack_int16(out, desc->natts);
		for (int i = 0; i < desc->natts; i++)
		{
			pack_oid(out, TupleDescAttr(desc, i)->atttypid);
			pack_int16(out, TupleDescAttr(desc, i)->attlen);
			pack_bytes(out, &TupleDescAttr(desc, i)->attalign, 1);
		}
	}
}

/* Can old values of the row types be read?  Adding or dropping a field does no harm. */
static bool
check_row_types(const char **in)
{
	bool readable = true;

	for (int count = unpack_int16(in); count > 0; count--)
	{
		Oid type = unpack_oid(in);
		int nfields = unpack_int16(in);
		TupleDesc desc = get_typtype(type) == TYPTYPE_COMPOSITE
							 ? lookup_rowtype_tupdesc_copy(type, -1)
							 : NULL;

		for (int i = 0; i < nfields; i++)
		{
			Form_pg_attribute now =
				desc && i < desc->natts ? TupleDescAttr(desc, i) : NULL;
			Oid field_type = unpack_oid(in);
			int16 length = unpack_int16(in);
			char alignment = *(*in)++;

			readable &= now != NULL && now->attlen == length &&
						now->attalign == alignment &&
						(now->attisdropped || now->atttypid == field_type);
		}
	}
	return readable;
}

/* Start a chunk, to which records can be packed.  pack_finish() ends it. */
StringInfo
chunk_begin(const Layout *layout)
{
	StringInfo out = makeStringInfo();

	pack_start(out);
	pack_bytes(out, (char[]){CHUNK_FORMAT, CHUNK_BINARY}, CHUNK_PREFIX_BYTES);
	pack_oid(out, layout->source);
	pack_int16(out, layout->nread);
	pack_int16(out, layout->ncolumns);
	for (int i = 0; i < layout->ncolumns; i++)
	{
		pack_oid(out, layout->columns[i].type);
		pack_int16(out, layout->columns[i].attnum);
		pack_int16(out, layout->columns[i].storage.length);
		pack_bytes(out, &layout->columns[i].storage.by_value, sizeof(bool));
	}
	pack_row_types(out, layout);
	return out;
}

bytea *
chunk_of_note(Note note)
{
	StringInfo out = chunk_begin(&(Layout){note.table});

	pack_bytes(out, &note.tag, 1);
	return pack_finish(out);
}

/* A chunk that names no source, and says that any row may have changed. */
bytea *
chunk_of_unknown_change(void)
{
	return chunk_of_note((Note){NOTE_UNKNOWN});
}

/*
 * Returns CHUNK_BINARY or CHUNK_TEXT, and refuses an unknown format.  Like the functions
 * below, this needs a chunk that has been detoasted.
 */
char
chunk_form(const bytea *chunk)
{
	if (VARDATA(chunk)[0] != CHUNK_FORMAT)
		extension_unknown_format("a chunk of queued rows", VARDATA(chunk)[0]);
	return VARDATA(chunk)[1];
}

/*
 * The layout of a binary chunk, and where its records start.  If its types have been
 * dropped or altered, its values can be skipped but must not be given to any function.
 */
Layout *
chunk_read_header(const bytea *chunk, const char **records, bool *readable)
{
	const char *in = VARDATA(chunk) + CHUNK_PREFIX_BYTES;
	Layout *layout = palloc0(sizeof(Layout));

	Assert(chunk_form(chunk) == CHUNK_BINARY);
	*readable = true;
	layout->source = unpack_oid(&in);
	layout->nread = unpack_int16(&in);
	layout->ncolumns = unpack_int16(&in);
	layout->columns = palloc(layout->ncolumns * sizeof(LayoutColumn));
	for (int i = 0; i < layout->ncolumns; i++)
	{
		LayoutColumn *column = &layout->columns[i];

		column->type = unpack_oid(&in);
		column->attnum = unpack_int16(&in);
		column->storage.length = unpack_int16(&in);
		unpack_bytes(&in, &column->storage.by_value, sizeof(bool));
		*readable &= SearchSysCacheExists1(TYPEOID, ObjectIdGetDatum(column->type));
	}
	*readable &= check_row_types(&in);
	*records = in;
	return layout;
}

/* The note that a chunk holds.  A chunk that is no note gives NOTE_UNKNOWN. */
Note
chunk_read_note(const bytea *chunk)
{
	const char *record;
	bool readable;
	Layout *layout;

	if (chunk_form(chunk) == CHUNK_TEXT)
		chunk = chunk_to_binary(chunk, &(Layout){0});
	layout = chunk_read_header(chunk, &record, &readable);
	if (record + 1 != (const char *) chunk + VARSIZE(chunk) ||
		record_count_images(*record) > 0)
		return (Note){NOTE_UNKNOWN};
	return (Note){*record, layout->source};
}
