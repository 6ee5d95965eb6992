/*
 * feed.h
 *	  Writing emissions to <name>_changes.
 */
#ifndef WINDOWING_FEED_H
#define WINDOWING_FEED_H

#include "stream/catalog/options.h"
#include "stream/output/result.h"
#include "stream/output/target.h"

typedef struct Feed
{
	FeedMode mode;
	const StreamQuery *query;
	Targets *targets;
	ResultMaker *results;
	int64 *last_id;
	TimestampTz now;
} Feed;

/* What a feed has missed through being off, or in another mode. */
typedef struct FeedGap
{
	FeedMode old_mode;

	/* The feed has all that the horizon had passed by here.  Infinity if never off. */
	Timestamp from;
} FeedGap;

extern void feed_append(Feed *feed, const Row *values, bool final, int64 sequence,
						const char *type, int weight);
extern void feed_emit(Feed *feed, OpenWindow *window, const Row *old, Row row,
					  const char *type);
extern void feed_close(Feed *feed, OpenWindow *window, Row row);
extern void feed_retract(Feed *feed, OpenWindow *window, const Row *old);
extern void feed_recall(Feed *feed, OpenWindow *window);
extern bool feed_may_have_pieces(const StreamQuery *query);
extern bool feed_review(Feed *feed, OpenWindow *window, const Row *shown,
						const FeedGap *gap, int64 longest);
extern void feed_emit_shown(Feed *feed, OpenWindow *window, const Row *shown,
							const char *type);

#endif
