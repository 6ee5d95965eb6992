/*
 * general.h
 *	  Any aggregate that combines, run through its own support functions.
 */
#ifndef WINDOWING_GENERAL_H
#define WINDOWING_GENERAL_H

#include "engine/reducer.h"

typedef struct GeneralState
{
	Datum value;
	bool isnull;
	bool started;	   /* if not, the value stands for the initial one */
	bool awaits_first; /* a strict function takes its first input as the state */
} GeneralState;

extern HeapTuple aggregate_tuple(const Aggref *aggref);
extern bool general_combines(const Aggref *aggref);
extern bool general_is(const Reducer *reducer);
extern Reducer *general_create(Aggref *aggref, EState *estate, List **types);

#endif
