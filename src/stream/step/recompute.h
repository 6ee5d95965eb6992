/*
 * recompute.h
 *	  Answering requests: making windows match the sources.
 */
#ifndef WINDOWING_RECOMPUTE_H
#define WINDOWING_RECOMPUTE_H

#include "stream/step/pair.h"
#include "stream/step/refusal.h"

extern void recompute_requested(Settler *settler, const Sources *sources, Scope scope,
								Refusals *refusals, bool with_final_rows);
extern Timestamp recompute_from_fold(Settler *settler, const Sources *sources,
									 Regions *regions, Fold *fold, Timestamp ceiling);

#endif
