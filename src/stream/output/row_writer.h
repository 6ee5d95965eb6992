/*
 * row_writer.h
 *	  Writing what differs to a composite stream's table and its feed.
 */
#ifndef WINDOWING_ROW_WRITER_H
#define WINDOWING_ROW_WRITER_H

#include "stream/output/differ.h"
#include "stream/output/feed.h"

/* How far a composite stream has got, in terms of the bound that it goes by. */
typedef struct Frontier
{
	Timestamp final; /* the windows before this are final ... */
	Timestamp ended; /* ... and the clock has reached the end of those before this */
} Frontier;

typedef struct RowWriter
{
	const StreamQuery *query;
	Targets *targets;
	Feed feed;
	Frontier before; /* the step */
	Frontier after;
	bool loading; /* if so, no final window goes to the feed */

	/* What has been written. */
	Timestamp earliest; /* bound; infinity if nothing has */
	int64 lost;			/* windows that were final, and have had rows taken away */
} RowWriter;

extern void row_writer_apply(RowWriter *writer, Differ *differ);
extern void row_writer_refeed(RowWriter *writer, Timestamp from);

#endif
