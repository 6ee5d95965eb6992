/*
 * recompute.h
 *	  Answering requests: making windows match the sources.
 */
#ifndef WINDOWING_RECOMPUTE_H
#define WINDOWING_RECOMPUTE_H

#include "stream/output/settle.h"
#include "stream/step/pair.h"

extern void recompute_requested(Settler *settler, const Sources *sources, Scope scope,
								bool with_final_rows);
extern Timestamp recompute_from_fold(Settler *settler, const Sources *sources,
									 Regions *regions, Fold *fold, Timestamp ceiling);

#endif
