/*
 * general.h
 *	  Any aggregate that combines, run through its own support functions.
 *
 * A state's values live in the ExprContext that the caller names, which must be
 * the same throughout the state's life.  ReScanExprContext() frees them.
 */
#ifndef WINDOWING_GENERAL_H
#define WINDOWING_GENERAL_H

#include "nodes/execnodes.h"

#include "engine/batch.h"

typedef struct GeneralAggregate GeneralAggregate;

typedef struct GeneralState
{
	Datum value;
	bool isnull;
	bool started;	   /* if not, the value stands for the initial one */
	bool awaits_first; /* a strict function takes its first input as the state */
} GeneralState;

extern HeapTuple aggregate_tuple(const Aggref *aggref);
extern bool general_combines(const Aggref *aggref);
extern GeneralAggregate *general_create(Aggref *aggref, EState *estate);
extern bool general_can_share(const GeneralAggregate *a, const GeneralAggregate *b);
extern void general_add(GeneralAggregate *aggregate, const Batch *batch,
						char *const *states, int offset, ExprContext *memory);
extern void general_pack(GeneralAggregate *aggregate, GeneralState *state, StringInfo out,
						 ExprContext *memory);
extern void general_merge(GeneralAggregate *aggregate, GeneralState *state,
						  const char **in, ExprContext *memory);
extern Datum general_finish(GeneralAggregate *aggregate, GeneralState *state,
							bool *isnull, ExprContext *memory);

#endif
