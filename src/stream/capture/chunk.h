/*
 * chunk.h
 *	  A run of captured changes, as a value of the type windowing.chunk.
 *
 * A chunk starts with a byte for its format and one for its form.  The form that writers
 * make is binary, with numbers in the server's byte order and no padding:
 *
 *		uint32, 2 x int16		the source; how many columns are read, and captured
 *		uint32, 2 x int16, bool	each column's type, number, length, and if by value
 *		int16					how many row types those hold
 *		uint32, int16			each row type, and how many fields it has; then
 *		uint32, int16, char		each of those fields' type, length and alignment
 *		the rest				records
 *
 * A record is a tag (see layout.h) and then images: the new and the old for an update,
 * one for any other change to a row, and otherwise none.  An image is a bitmap of NULLs
 * followed by the other values, packed.  A note has no columns, and its table as
 * "source".
 *
 * Nothing in SQL can make a binary chunk, so its bytes are what they say they are.  Text,
 * as from a dump, gives the other form; see chunk_text.c.
 */
#ifndef WINDOWING_CHUNK_H
#define WINDOWING_CHUNK_H

#include "stream/base/row.h"
#include "stream/capture/layout.h"

/* Format 1 is that of the spare queue. */
#define CHUNK_FORMAT 2

#define CHUNK_BINARY 'B'
#define CHUNK_TEXT 'T'
#define CHUNK_PREFIX_BYTES 2

/* A chunk this big, with its row's other columns, fills a page. */
#define CHUNK_BYTES (BLCKSZ - 128)

static inline int
record_count_images(char tag)
{
	if (tag == RECORD_UPDATE)
		return 2;
	return tag == RECORD_INSERT || tag == RECORD_DELETE || tag == RECORD_MOVE ||
		   tag == RECORD_ATTACH;
}

static inline bool
image_bitmap_is_null(const bits8 *bitmap, int column)
{
	return bitmap[column / BITS_PER_BYTE] & (1 << (column % BITS_PER_BYTE));
}

/* Column i of the image is at positions[i] in the row, or with no positions, at i. */
static inline void
image_pack(StringInfo out, const Layout *layout, Row row, const int *positions)
{
	int bitmap = out->len;

	for (int i = 0; i < BITMAPLEN(layout->ncolumns); i++)
		pack_bytes(out, &(char){0}, 1);
	for (int i = 0; i < layout->ncolumns; i++)
	{
		int position = positions ? positions[i] : i;

		if (row.nulls[position])
			((bits8 *) out->data)[bitmap + i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		else
			pack_datum(out, row.values[position], layout->columns[i].storage);
	}
}

extern void image_unpack(const char **in, const Layout *layout, Row row);
extern StringInfo chunk_begin(const Layout *layout);
extern bytea *chunk_of_note(Note note);
extern Note chunk_read_note(const bytea *chunk);
extern bytea *chunk_of_unknown_change(void);
extern char chunk_form(const bytea *chunk);
extern Layout *chunk_read_header(const bytea *chunk, const char **records,
								 bool *readable);

/* chunk_text.c */
extern char *chunk_to_text(const bytea *chunk);
extern bytea *chunk_to_binary(const bytea *chunk, const Layout *layout);

#endif
