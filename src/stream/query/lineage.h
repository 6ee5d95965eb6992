/*
 * lineage.h
 *	  Which columns of its tables a query's column stands for.
 */
#ifndef WINDOWING_LINEAGE_H
#define WINDOWING_LINEAGE_H

#include "nodes/parsenodes.h"

typedef struct Origin
{
	Oid table;
	AttrNumber attnum;
} Origin;

extern List *lineage_find(Query *query, Node *expression);

#endif
