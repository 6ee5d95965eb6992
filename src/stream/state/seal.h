/*
 * seal.h
 *	  Packed bytes as a value of the type windowing.aggregate_state.
 */
#ifndef WINDOWING_SEAL_H
#define WINDOWING_SEAL_H

#include "engine/item.h"

/* What some packed bytes are: a flat part, then items, then ITEM_END. */
typedef struct Seal
{
	bytea *header; /* which all such values start with */
	List *types;   /* of the items */
	int flat_size;
	bool opaque; /* is an item of bytea a serialized state, which nothing checks? */
} Seal;

extern Seal seal_create(const char *meaning, List *types, int flat_size, bool opaque);
extern Datum seal_wrap(const Seal *seal, const bytea *packed);
extern bytea *seal_unwrap(const Seal *seal, Datum value);

#endif
