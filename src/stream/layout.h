/*
 * layout.h
 *	  The columns of a source that a stream captures, and their queued form.
 *
 * A chunk of the queue is a series of records, each a tag byte and then:
 *
 *	RECORD_LAYOUT	a LayoutHeader, and a LayoutColumn for each column
 *	RECORD_INSERT	an image
 *	RECORD_DELETE	an image
 *	RECORD_MOVE		the old image of an update that inserts into another partition
 *	RECORD_UPDATE	the new image, then the old
 *	RECORD_UNKNOWN	nothing; any of the source's rows may have changed
 *
 * An image is a bitmap of NULLs, then the other values, packed.  It follows the
 * last layout record in its chunk.
 */
#ifndef WINDOWING_LAYOUT_H
#define WINDOWING_LAYOUT_H

#include "engine/pack.h"

#define RECORD_LAYOUT 'L'
#define RECORD_INSERT 'I'
#define RECORD_DELETE 'D'
#define RECORD_MOVE 'M'
#define RECORD_UPDATE 'U'
#define RECORD_UNKNOWN '?'

typedef struct LayoutHeader
{
	int64 home;
	Oid source;
	int16 nread; /* the query's columns come first, then the rest of the primary key */
	int16 ncolumns;
} LayoutHeader;

typedef struct LayoutColumn
{
	Oid type;
	AttrNumber attnum; /* in the source */
	Storage storage;
} LayoutColumn;

typedef struct Layout
{
	LayoutHeader header;
	LayoutColumn *columns;
} Layout;

/*
 * A source row reaches a step as its captured columns, followed by these.  Events
 * are numbered in sequence, and the two images of an update are one event.
 */
#define RAW_EVENT 0	  /* bigint: the number times 256, plus the record's tag */
#define RAW_REMOVED 1 /* boolean: true for an old image, otherwise NULL */
#define RAW_PARTNER 2 /* bytea: an update's other image, otherwise NULL */
#define RAW_EXTRA_COLUMNS 3

extern Layout *layout_create(Oid stream, Oid rule, Oid source);
extern TupleDesc layout_describe(const Layout *layout);

#endif
