/*
 * bag.h
 *	  A window's values, in no order, as a part of its state.
 */
#ifndef WINDOWING_BAG_H
#define WINDOWING_BAG_H

#include "engine/reducer.h"
#include "engine/spool.h"
#include "engine/value_set.h"

/* The first byte of a piece of a pile.  An item follows, or a place in the spool. */
#define PIECE_VALUE 'V'
#define PIECE_SPOOLED 'S'

/* What comes before a value: the tags of its piece and of its item. */
#define PIECE_TAG_BYTES 2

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

typedef struct BagReducer
{
	Reducer reducer;
	const ValueSet *set;
	Spool *spool;
	StringInfoData piece;
} BagReducer;

extern Reducer *bag_create(const ValueSet *set, Spool *spool);
extern void bag_add_value(Bag *bag, const ValueSet *set, Spool *spool, Datum value,
						  ExprContext *memory);

/* For a reducer that begins with a BagReducer. */
extern void bag_add(Reducer *self, const Batch *batch, char *const *states, int offset,
					ExprContext *memory);
extern void bag_pack(Reducer *reducer, void *state, StringInfo out, ExprContext *memory);
extern void bag_merge(Reducer *reducer, void *state, const char **in,
					  ExprContext *memory);

static inline bool
bag_is_empty(const Bag *bag)
{
	return bag->added.length == 0 && bag->removed.length == 0;
}

#endif
