/*
 * bind.h
 *	  Moving a level's expressions to the select list of an inner stream.
 */
#ifndef WINDOWING_BIND_H
#define WINDOWING_BIND_H

#include "nodes/parsenodes.h"

typedef struct Binding
{
	Query *inner;		 /* whose items are numbered as the level's were */
	int item;			 /* of the level, which is to read the inner stream's table */
	List *whole;		 /* expressions that are moved, and not just their columns */
	bool has_aggregates; /* are the level's aggregates moved too? */
	Index depth;		 /* of the subquery that is being gone through */
} Binding;

extern List *bind_find_computed(const Query *query);
extern Node *bind_columns(Node *node, void *binding);
extern void bind_item(Query *query, int item, Binding *binding);

#endif
