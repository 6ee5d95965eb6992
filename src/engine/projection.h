/*
 * projection.h
 *	  Filtering a batch, and computing expressions over it.
 */
#ifndef WINDOWING_PROJECTION_H
#define WINDOWING_PROJECTION_H

#include "nodes/execnodes.h"

#include "compat.h"
#include "engine/batch.h"

typedef struct Projection Projection;

extern bool projection_supports(List *expressions);
extern Projection *projection_create(TupleDesc input, List *quals, List *expressions,
									 EState *estate);
extern void projection_defer_errors(Projection *projection, int first);
pg_noreturn extern void projection_raise_error(Datum error);
extern const Bitmapset *projection_inputs(const Projection *projection);
extern const Batch *projection_apply(Projection *projection, const Batch *input);

#endif
