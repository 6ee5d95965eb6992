/*
 * catch_up.h
 *	  Making the feed agree with the table again, after it has been off or in another
 *	  mode.
 */
#ifndef WINDOWING_CATCH_UP_H
#define WINDOWING_CATCH_UP_H

#include "stream/output/settle.h"

extern void catch_up_retract(Settler *settler, const Aggregation *aggregation,
							 const FeedGap *gap, Snapshot snapshot);
extern void catch_up_emit(Settler *settler, const Aggregation *aggregation,
						  Timestamp stopped_at, bool is_new);

#endif
