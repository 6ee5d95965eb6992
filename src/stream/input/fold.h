/*
 * fold.h
 *	  Running evaluated rows through the engine, to get each window's state.
 */
#ifndef WINDOWING_FOLD_H
#define WINDOWING_FOLD_H

#include "stream/input/aggregation.h"

typedef struct Fold
{
	/* The current window. */
	Key key;
	Window window;

	const Aggregation *aggregation;
	MemoryContext memory;
	Aggregates *aggregates;
	struct PaneTable *panes;
	struct Windower *windower;
} Fold;

extern Fold *fold_create(const Aggregation *aggregation, bool counts_only);
extern void fold_add(Fold *fold, const Batch *batch);
extern bool fold_next(Fold *fold);
extern bytea *fold_state(Fold *fold);
extern const bytea *fold_next_pane(Fold *fold, Timestamp *time);
extern void fold_destroy(Fold *fold);

#endif
