/*
 * slices.h
 *	  Which partition of a stream's table has which windows.
 */
#ifndef WINDOWING_SLICES_H
#define WINDOWING_SLICES_H

#include "utils/relcache.h"

#include "window/window.h"

/* Some values of the bound that a table is partitioned by. */
typedef struct Slice
{
	Window times;
	int leaf; /* the position of the table that has their rows; -1 for none */
} Slice;

typedef struct Slices
{
	int column;		  /* of ours; -1 if the table is not partitioned */
	List *leaves;	  /* OIDs */
	int default_leaf; /* or -1 */
	int count;
	Slice *slices; /* in order, and covering all of time */
} Slices;

extern Slices slices_of(Relation table, List *columns, List *bounds);
extern int slices_find(const Slices *slices, Timestamp time);

#endif
