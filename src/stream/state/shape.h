/*
 * shape.h
 *	  All that the bytes of a stream's states and multisets depend on.
 */
#ifndef WINDOWING_SHAPE_H
#define WINDOWING_SHAPE_H

#include "stream/input/aggregation.h"
#include "stream/state/seal.h"

typedef struct Shape
{
	Seal state;
	Seal roots; /* these two only if there are value sets; see values.c */
	Seal node;
} Shape;

extern Shape shape_of(const Aggregation *aggregation);
extern void shape_describe_input(StringInfo out, Node *input);
extern void shape_describe_type(StringInfo out, Oid type);

#endif
