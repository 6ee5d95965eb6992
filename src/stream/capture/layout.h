/*
 * layout.h
 *	  The columns of a source that a stream captures, and a change as a step sees it.
 */
#ifndef WINDOWING_LAYOUT_H
#define WINDOWING_LAYOUT_H

#include "engine/batch.h"
#include "engine/pack.h"

/* What happened to a source row.  Each is also the tag of a record; see chunk.h. */
#define RECORD_INSERT 'I'
#define RECORD_DELETE 'D'
#define RECORD_MOVE 'M' /* the delete of an update that changes partition */
#define RECORD_UPDATE 'U'
#define RECORD_ATTACH 'A'  /* it was in a table that has become a partition */
#define RECORD_UNKNOWN '?' /* any of the source's rows may have changed */

/* What happened to a whole table.  Such a record is a chunk by itself: a "note". */
#define NOTE_UNKNOWN RECORD_UNKNOWN
#define NOTE_SUSPECT 'S'  /* rows were written that most likely are not new */
#define NOTE_TRUNCATE 'T' /* of the source */
#define NOTE_ATTACH 'P'	  /* of a partition whose rows are not in the queue */
#define NOTE_LEAVE 'X'	  /* a partition was detached or dropped */
#define NOTE_OLD_FILE 'O' /* ALTER TABLE copied this file to that of the next note */
#define NOTE_NEW_FILE 'W' /* ALTER TABLE made this file, or attached it */
#define NOTE_MARKER 'N'	  /* nothing; see queue.c */

typedef struct Note
{
	char tag;
	Oid table; /* or file; invalid if it is not known, as after a restore */
} Note;

typedef struct LayoutColumn
{
	Oid type;
	AttrNumber attnum; /* in the source */
	Storage storage;
} LayoutColumn;

typedef struct Layout
{
	Oid source;
	int nread; /* the query's columns come first, then the rest of the primary key */
	int ncolumns;
	LayoutColumn *columns;
	List *others; /* in a step, the OIDs of the other tables whose rows share the queue */
} Layout;

/*
 * An image is the captured columns of one version of a row.  In a batch, these three
 * columns come before them.  The two images of an update are one event.
 */
enum
{
	IMAGE_EVENT,   /* bigint: the event's number times 256, plus its record's tag */
	IMAGE_REMOVED, /* boolean: true for an old image, otherwise NULL */
	IMAGE_PARTNER, /* bytea: an update's other image, otherwise NULL */
	IMAGE_CAPTURED
};

/* One image in a batch. */
typedef struct Image
{
	Column *const *columns;
	int row;
} Image;

static inline bool
image_is_removed(Image image)
{
	return !image.columns[IMAGE_REMOVED]->nulls[image.row];
}

static inline int64
image_event(Image image)
{
	return DatumGetInt64(image.columns[IMAGE_EVENT]->values[image.row]) >> BITS_PER_BYTE;
}

static inline char
image_tag(Image image)
{
	return (char) (image.columns[IMAGE_EVENT]->values[image.row] & 0xFF);
}

extern Layout *layout_create(Oid rule, Oid source);
extern Layout *layout_in_queue(Oid rule, Oid source, List *tables);
extern int layout_find_column(const Layout *layout, AttrNumber attnum);
extern TupleDesc layout_describe(const Layout *layout);
extern TupleDesc layout_describe_captured(const Layout *layout);

#endif
