/*
 * spare.c
 *	  The chunks of the spare queue, which have format 1.
 *
 * windowing.queue was every stream's queue in release 0.1.0.  Rows still come into it
 *
 *	- from a dump of that release, and from sessions that have its library loaded;
 *	- while a stream has no queue of its own: before ALTER EXTENSION UPDATE, and after
 *	  some restores;
 *	- while someone has locked or altered that queue, since a writer must neither wait
 *	  nor fail.
 *
 * A worker of that release may be the one to read them, so the format cannot change.  It
 * is a series of records as in chunk.h, among which a layout record gives the columns of
 * those that follow.  That is its tag, a Format1Header, and a Format1Column for each.
 */
#include "postgres.h"

#include "access/transam.h"
#include "mb/pg_wchar.h"

#include "stream/base/guard.h"
#include "stream/capture/chunk.h"
#include "stream/capture/spare.h"
#include "stream/catalog/progress.h"

#define RECORD_LAYOUT 'L'

typedef struct Format1Header
{
	int64 written_on;
	Oid source;
	int16 nread;
	int16 ncolumns;
} Format1Header;

typedef struct Format1Column
{
	Oid type;
	int16 attnum;
	int16 length;
	bool by_value;
	char padding[3];
} Format1Column;

/* A binary chunk in format 1.  NULL, which only asks for a step, gives an empty one. */
bytea *
spare_from_chunk(Oid stream, const bytea *chunk)
{
	StringInfo out = makeStringInfo();
	const char *records;
	bool readable;
	Layout *layout;

	pack_start(out);
	if (chunk == NULL)
		return pack_finish(out);

	layout = chunk_read_header(chunk, &records, &readable);
	if (OidIsValid(layout->source))
	{
		Format1Header header = {progress_server(stream), layout->source,
								(int16) layout->nread, (int16) layout->ncolumns};

		pack_bytes(out, &(char){RECORD_LAYOUT}, 1);
		pack_bytes(out, &header, sizeof(header));
	}
	for (int i = 0; i < layout->ncolumns; i++)
	{
		LayoutColumn *ours = &layout->columns[i];
		Format1Column column = {ours->type, ours->attnum, ours->storage.length,
								ours->storage.by_value};

		pack_bytes(out, &column, sizeof(column));
	}
	pack_bytes(out, records, (int) ((const char *) chunk + VARSIZE(chunk) - records));
	return pack_finish(out);
}

/* Read a layout record, after its tag. */
static Layout *
read_layout(const char **in, int64 *written_on)
{
	Layout *layout = palloc(sizeof(Layout));
	Format1Header header;

	unpack_bytes(in, &header, sizeof(header));
	*written_on = header.written_on;
	*layout = (Layout){header.source, header.nread, header.ncolumns,
					   palloc(header.ncolumns * sizeof(LayoutColumn))};
	for (int i = 0; i < layout->ncolumns; i++)
	{
		Format1Column column;

		unpack_bytes(in, &column, sizeof(column));
		layout->columns[i] =
			(LayoutColumn){column.type, column.attnum, {column.length, column.by_value}};
	}
	return layout;
}

/*
 * Make a layout from another server speak of our source.  There, columns were numbered
 * afresh, and only built-in types had the OIDs that they have here.  Returns false if a
 * column that the query reads cannot be matched.
 */
static bool
translate_layout(Layout *theirs, const Layout *ours)
{
	bool matched = theirs->nread == ours->nread && ours->others == NIL;

	theirs->source = ours->source;
	for (int i = 0; i < theirs->ncolumns; i++)
	{
		LayoutColumn *column = &theirs->columns[i];

		if (i < ours->ncolumns && column->type == ours->columns[i].type &&
			column->type < FirstGenbkiObjectId)
			column->attnum = ours->columns[i].attnum;
		else
		{
			matched &= i >= ours->nread;
			column->type = InvalidOid;
		}
	}
	return matched;
}

/*
 * Copy the records up to the next change of layout, with the columns that have a type.
 * The layout record lies just before them.  It is repeated for each partition.
 */
static bytea *
convert_records(const char **in, const char *end, const Layout *layout,
				const char *layout_record)
{
	long layout_bytes = *in - layout_record;
	Layout kept = *layout;
	Row image = row_create(layout->ncolumns);
	StringInfo out;

	for (int i = layout->ncolumns - 1; i >= 0; i--)
	{
		if (!OidIsValid(layout->columns[i].type))
			kept.ncolumns = i;
	}
	out = chunk_begin(&kept);
	while (*in < end)
	{
		char tag = **in;

		if (tag == RECORD_LAYOUT)
		{
			if (layout_bytes == 0 || end - *in < layout_bytes ||
				memcmp(*in, layout_record, layout_bytes) != 0)
				break;
			*in += layout_bytes;
			continue;
		}
		(*in)++;
		pack_bytes(out, &tag, 1);
		for (int left = record_count_images(tag); left > 0; left--)
		{
			image_unpack(in, layout, image);
			image_pack(out, &kept, image, NULL);
		}
	}
	return pack_finish(out);
}

/* The bytes of a dump were not converted, and may be text in another encoding. */
static void
check_encoding(void *chunk)
{
	char *string = chunk_to_text(chunk);

	(void) pg_verifymbstr(string, (int) strlen(string), false);
}

/*
 * The same rows as chunks of today's format, for a stream whose source has this layout.
 */
List *
spare_to_chunks(Oid stream, const bytea *spare, const Layout *layout)
{
	const char *in = VARDATA(spare);
	const char *end = (const char *) spare + VARSIZE(spare);
	List *chunks = NIL;

	while (in < end)
	{
		const char *start = in;
		int64 written_on = progress_server(stream);
		Layout *theirs = palloc0(sizeof(Layout));
		bool foreign;
		bool usable;
		bytea *chunk;

		if (*in == RECORD_LAYOUT)
		{
			in++;
			theirs = read_layout(&in, &written_on);
		}
		foreign = written_on != progress_server(stream);
		usable = !foreign || translate_layout(theirs, layout);
		chunk = convert_records(&in, end, theirs, start);
		if (!usable || (foreign && guard_call(check_encoding, chunk, BLAME_ROW) != NULL))
			chunk = chunk_of_unknown_change();
		chunks = lappend(chunks, chunk);
	}
	return chunks;
}
