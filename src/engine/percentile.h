/*
 * percentile.h
 *	  percentile_cont() and percentile_disc(), of values that can be found by rank.
 */
#ifndef WINDOWING_PERCENTILE_H
#define WINDOWING_PERCENTILE_H

#include "nodes/execnodes.h"

#include "engine/value_set.h"

typedef struct Ranking
{
	const ValueSet *set;
	int64 rows;
	Datum (*nth)(void *arg, int64 rank); /* from zero */
	void *arg;
} Ranking;

extern Datum percentile_compute(const Aggref *aggref, const Ranking *ranking,
								Question question, NullableDatum fraction, bool *isnull);

#endif
