/*
 * changes.h
 *	  Folding a step's changes, and applying to each window those that are its own.
 */
#ifndef WINDOWING_CHANGES_H
#define WINDOWING_CHANGES_H

#include "stream/step/cache.h"

/* The last two are "revisions", which a window takes all together or not at all. */
typedef enum Route
{
	ROUTE_ARRIVED, /* new rows */
	ROUTE_REVISED, /* the new images of updates */
	ROUTE_REMOVED, /* old images */
	ROUTES
} Route;

typedef struct Changes Changes;

extern Changes *changes_create(Settler *settler, const Aggregation *aggregation,
							   WindowCache *cache, bool counts_only);
extern void changes_add(Changes *changes, Route route, const Batch *batch);
extern void changes_apply(Changes *changes);

#endif
