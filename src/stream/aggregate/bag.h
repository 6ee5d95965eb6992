/*
 * bag.h
 *	  Values on their way into a window's multiset, or out of it.
 */
#ifndef WINDOWING_BAG_H
#define WINDOWING_BAG_H

#include "engine/reducer.h"
#include "stream/aggregate/spool.h"
#include "stream/aggregate/value_set.h"

/* A run of values, in no order.  See bag.c. */
typedef struct Pile
{
	char *data;
	int length;
	int capacity;
} Pile;

/* The state of the reducer that bag_create() makes. */
typedef struct Bag
{
	Pile added;
	Pile removed;
} Bag;

extern Reducer *bag_create(const ValueSet *set, Spool *spool);
extern void bag_add_value(Bag *bag, const ValueSet *set, Spool *spool, Datum value,
						  ExprContext *memory);
extern Tuplesortstate *pile_sort(const Pile *pile, const ValueSet *set, Spool *spool);

static inline bool
bag_is_empty(const Bag *bag)
{
	return bag->added.length == 0 && bag->removed.length == 0;
}

#endif
