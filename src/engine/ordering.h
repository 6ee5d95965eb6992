/*
 * ordering.h
 *	  The values of a pile, in order.
 */
#ifndef WINDOWING_ORDERING_H
#define WINDOWING_ORDERING_H

#include "engine/bag.h"

typedef struct Ordering
{
	const ValueSet *set;
	int64 count;
	int64 next;			  /* the rank of the value that ordering_next() gives */
	Tuplesortstate *sort; /* NULL if the values are ... */
	Words words;		  /* ... here */
} Ordering;

extern Ordering ordering_begin(const Pile *pile, const ValueSet *set, Spool *spool,
							   bool by_rank);
extern bool ordering_next(Ordering *ordering, Datum *value);
extern Datum ordering_nth(void *arg, int64 rank);
extern void ordering_end(Ordering *ordering);

#endif
