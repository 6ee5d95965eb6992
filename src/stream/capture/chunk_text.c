/*
 * chunk_text.c
 *	  The text of a chunk, which is what a dump holds.
 *
 * The text is that of an array: the format, the table, how many columns are read and
 * captured, their names, and then each record's tag and values.  An insert and a delete
 * could be
 *
 *		{2,public.orders,1,2,amount,id,I,9.50,17,D,NULL,4}
 *
 * So queued rows of any type survive a restore, into another encoding or architecture
 * too.  On input the text is only stored.  A step reads its values with the input
 * functions of the source's columns, which refuse whatever is not valid.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "citus/citus.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/base/texts.h"
#include "stream/base/types.h"
#include "stream/capture/chunk.h"
#include "stream/capture/queue.h"

PG_FUNCTION_INFO_V1(windowing_chunk_in);
PG_FUNCTION_INFO_V1(windowing_chunk_out);

/* The elements of a chunk's text, as they are being read. */
typedef struct Parser
{
	const bytea *chunk;
	const Layout *layout;
	TextReader texts;
	int format;
	bytea *result;
} Parser;

/* NULL for a table that has been dropped. */
static char *
name_of(Oid table)
{
	return get_rel_name(table) ? relation_qualified_name(table) : NULL;
}

/* The text of a binary chunk.  If it cannot be read, that of an unknown change. */
char *
chunk_to_text(const bytea *chunk)
{
	const char *end = (const char *) chunk + VARSIZE(chunk);
	const char *in;
	bool readable;
	Layout *layout = chunk_read_header(chunk, &in, &readable);
	Row image = row_create(layout->ncolumns);
	TextWriter *array = texts_begin();

	if (!readable)
		return chunk_to_text(chunk_of_unknown_change());

	texts_add(array, psprintf("%d", CHUNK_FORMAT));
	texts_add(array,
			  in < end && record_count_images(*in) > 0 ? name_of(layout->source) : NULL);
	texts_add(array, psprintf("%d", layout->nread));
	texts_add(array, psprintf("%d", layout->ncolumns));
	for (int i = 0; i < layout->ncolumns; i++)
		texts_add(array, get_attname(layout->source, layout->columns[i].attnum, true));
	while (in < end)
	{
		char tag = *in++;

		texts_add(array, (char[]){tag, '\0'});
		for (int left = record_count_images(tag); left > 0; left--)
		{
			image_unpack(&in, layout, image);
			for (int i = 0; i < layout->ncolumns; i++)
				texts_add(array, image.nulls[i] ? NULL
												: value_to_text(image.values[i],
																layout->columns[i].type));
		}
	}
	return texts_finish(array);
}

pg_noreturn static void
malformed(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("the text of a chunk does not fit the source's columns"));
}

/* The position among some of the layout's columns of that with a name, or -1. */
static int
find_column(const Layout *layout, const char *name, int from, int to)
{
	for (int i = from; name != NULL && i < to; i++)
	{
		if (strcmp(name, get_attname(layout->source, layout->columns[i].attnum, false)) ==
			0)
			return i;
	}
	return -1;
}

/*
 * Find each of the chunk's columns in the layout; -1 for one of a primary key that has
 * changed.  A restore can put a table's columns in another order, so this goes by name.
 * If one that is read has been renamed since, the order is all that there is to go by.
 */
static int *
place_columns(Parser *parser, int ncolumns)
{
	const Layout *layout = parser->layout;
	int *places = palloc(ncolumns * sizeof(int));
	bool renamed = false;

	for (int i = 0; i < ncolumns; i++)
	{
		char *name = texts_next(&parser->texts, true);

		places[i] = i < layout->nread
						? find_column(layout, name, 0, layout->nread)
						: find_column(layout, name, layout->nread, layout->ncolumns);
		renamed |= i < layout->nread && places[i] < 0;
	}
	for (int i = 0; renamed && i < layout->nread; i++)
		places[i] = i;
	return places;
}

static void
parse_records(Parser *parser, int ncolumns, const int *places)
{
	const Layout *layout = parser->layout;
	StringInfo out = chunk_begin(layout);
	Row image = row_create(layout->ncolumns);

	while (!texts_at_end(&parser->texts))
	{
		char tag = texts_next(&parser->texts, false)[0];

		pack_bytes(out, &tag, 1);
		for (int left = record_count_images(tag); left > 0; left--)
		{
			memset(image.nulls, true, layout->ncolumns);
			for (int i = 0; i < ncolumns; i++)
			{
				char *string = texts_next(&parser->texts, true);
				int place = places[i];

				if (place < 0 || string == NULL)
					continue;
				image.values[place] =
					value_from_text(string, layout->columns[place].type);
				image.nulls[place] = false;
			}
			image_pack(out, layout, image, NULL);
		}
	}
	parser->result = pack_finish(out);
}

static char *
stored_text(const bytea *chunk)
{
	return pnstrdup(VARDATA(chunk) + CHUNK_PREFIX_BYTES,
					VARSIZE(chunk) - VARHDRSZ - CHUNK_PREFIX_BYTES);
}

/*
 * Are rows of a table with some name those of another that shares the queue?  If the name
 * is that of none, as after a rename, only a queue that is not shared can tell.
 */
static bool
is_for_another(const Layout *layout, const char *name)
{
	ListCell *cell;

	if (layout->others == NIL || (name && strcmp(name, name_of(layout->source)) == 0))
		return false;
	foreach (cell, layout->others)
	{
		if (name != NULL && strcmp(name, name_of(lfirst_oid(cell))) == 0)
			return true;
	}
	malformed();
}

static void
parse(void *arg)
{
	Parser *parser = arg;
	int nread;
	int ncolumns;

	parser->texts = texts_read(stored_text(parser->chunk));
	parser->format = pg_strtoint32(texts_next(&parser->texts, false));
	if (parser->format != CHUNK_FORMAT)
		return;
	if (is_for_another(parser->layout, texts_next(&parser->texts, true)))
	{
		parser->result = pack_finish(chunk_begin(parser->layout));
		return;
	}

	nread = pg_strtoint32(texts_next(&parser->texts, false));
	ncolumns = pg_strtoint32(texts_next(&parser->texts, false));
	if (nread != parser->layout->nread || ncolumns < nread ||
		ncolumns > parser->texts.count)
		malformed();
	parse_records(parser, ncolumns, place_columns(parser, ncolumns));
}

/*
 * Convert a chunk of text to binary rows of a layout.  If the text does not fit that, the
 * result is a chunk that stands for an unknown change.
 */
bytea *
chunk_to_binary(const bytea *chunk, const Layout *layout)
{
	Parser parser = {.chunk = chunk, .layout = layout, .format = CHUNK_FORMAT};

	Assert(chunk_form(chunk) == CHUNK_TEXT);
	(void) guard_call(parse, &parser, BLAME_ROW_PERHAPS);
	if (parser.format != CHUNK_FORMAT)
		extension_unknown_format("a chunk of queued rows", parser.format);
	return parser.result ? parser.result : chunk_of_unknown_change();
}

Datum
windowing_chunk_in(PG_FUNCTION_ARGS)
{
	StringInfo out = makeStringInfo();

	pack_start(out);
	pack_bytes(out, (char[]){CHUNK_FORMAT, CHUNK_TEXT}, CHUNK_PREFIX_BYTES);
	appendStringInfoString(out, PG_GETARG_CSTRING(0));
	PG_RETURN_POINTER(pack_finish(out));
}

/*
 * A queue's owner may have lost the right to read the source, and capture goes on.  Nor
 * is there any sense in sending queued rows through logical decoding, but to move them.
 */
static bool
may_show(const bytea *chunk)
{
	const char *records;
	bool readable;
	bool missing = false;
	Oid source;

	if (HistoricSnapshotActive())
		return citus_is_sending_shards();
	source = chunk_read_header(chunk, &records, &readable)->source;
	return pg_class_aclcheck_ext(source, GetUserId(), ACL_SELECT, &missing) ==
			   ACLCHECK_OK &&
		   check_enable_rls(source, InvalidOid, true) != RLS_ENABLED;
}

/* A stream's marker tells a restore whether the dump has left queued rows behind. */
static const bytea *
chunk_to_dump(const bytea *chunk)
{
	Note note = chunk_read_note(chunk);

	if (note.tag == NOTE_MARKER && ActiveSnapshotSet() && !HistoricSnapshotActive() &&
		queue_has_spare(note.table, GetActiveSnapshot()))
		return chunk_of_unknown_change();
	return note.tag != NOTE_UNKNOWN || may_show(chunk) ? chunk
													   : chunk_of_unknown_change();
}

/* Rows that are withheld come out as an unknown change, so a restore recomputes. */
Datum
windowing_chunk_out(PG_FUNCTION_ARGS)
{
	bytea *chunk = PG_GETARG_BYTEA_P(0);

	if (chunk_form(chunk) == CHUNK_TEXT)
		PG_RETURN_CSTRING(stored_text(chunk));
	PG_RETURN_CSTRING(chunk_to_text(chunk_to_dump(chunk)));
}
