/*
 * shape.h
 *	  Stored aggregate states, and all that their bytes depend on.
 */
#ifndef WINDOWING_SHAPE_H
#define WINDOWING_SHAPE_H

#include "stream/input/aggregation.h"

typedef struct Shape
{
	bytea *digest;
	int plain_size; /* of a state, if it consists of plain numbers; otherwise -1 */
} Shape;

extern char *shape_describe(const Aggregation *aggregation);
extern Shape shape_of(const Aggregation *aggregation);
extern Datum shape_seal(const Shape *shape, const bytea *state);
extern bytea *shape_unseal(const Shape *shape, Datum value);

#endif
