/*
 * links.h
 *	  How each table that a query joins is tied to its source.
 */
#ifndef WINDOWING_LINKS_H
#define WINDOWING_LINKS_H

#include "stream/query/query.h"

#define NO_PARENT (-1)

/* The items that a link's condition reads. */
#define LINK_CHILD 1
#define LINK_PARENT 2

/*
 * One use of a table.  A row of it can bear on a source row only if it meets a condition
 * with a row of its parent that does, and so on up to the source.
 */
typedef struct Link
{
	Oid table;
	int position; /* among tree_tables() of the query */
	int parent;	  /* among the links; NO_PARENT for the source, or if none is known */
	List *conditions;
} Link;

extern List *links_find(Query *rows, Index source);
extern bool links_reach_keys(const StreamQuery *query, const Source *source);

#endif
