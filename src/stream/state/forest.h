/*
 * forest.h
 *	  Where the nodes of multisets are kept: a stream's values table.
 */
#ifndef WINDOWING_FOREST_H
#define WINDOWING_FOREST_H

#include "storage/itemptr.h"

#include "stream/catalog/bookkeeping.h"
#include "stream/state/shape.h"

typedef struct Forest Forest;

/* The nodes of all one window's multisets. */
typedef struct Grove
{
	Forest *forest;
	int64 id;		 /* zero until it has a node in the table */
	int64 last_node; /* the highest number that one has had */
	bool passing;	 /* are its nodes only in the spool, for the length of the step? */
} Grove;

/* Where a node was read from, so that another can be written in its place. */
typedef struct NodePlace
{
	int64 number;
	ItemPointerData row; /* invalid for none */
	CommandId written_by;
} NodePlace;

extern void forest_create_table(Bookkeeping *books);
extern Forest *forest_open(const Bookkeeping *books, const Aggregation *aggregation,
						   const Seal *seal);
extern const Aggregation *forest_aggregation(const Forest *forest);
extern void forest_clear(Forest *forest, int64 grove);
extern void forest_clear_all(Forest *forest);
extern void forest_close(Forest *forest);

extern const char *grove_read(const Grove *grove, int64 number, NodePlace *place);
extern int64 grove_write(Grove *grove, NodePlace *place, const bytea *node);
extern void grove_delete(Grove *grove, NodePlace *place);

#endif
