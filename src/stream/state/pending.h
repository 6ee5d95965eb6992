/*
 * pending.h
 *	  New rows that are kept by pane, until their windows are to be shown.
 *
 * Apart from pending_add(), each function does nothing if its Pending is NULL.
 */
#ifndef WINDOWING_PENDING_H
#define WINDOWING_PENDING_H

#include "stream/input/fold.h"
#include "stream/state/clock.h"
#include "stream/state/request.h"
#include "stream/state/store.h"

typedef struct Pending Pending;

extern bool pending_suits(const StreamQuery *query, const Options *options);
extern Pending *pending_open(Store *store, const Clock *clock,
							 const Aggregation *aggregation);
extern void pending_begin_step(Pending *pending, bool counts_only, Requests *requests);

extern bool pending_takes(const Pending *pending, Key key, Window bounds);
extern void pending_add(Pending *pending, Fold *fold);
extern void pending_release(Pending *pending, Key key);
extern void pending_release_due(Pending *pending, const Key *value, Timestamp from,
								Timestamp to);
extern bool pending_flush(Pending *pending, const Key *key);
extern Timestamp pending_next_due(const Pending *pending);

#endif
