/*
 * cache.h
 *	  The windows that new rows have reached, held in memory until they are settled.
 */
#ifndef WINDOWING_CACHE_H
#define WINDOWING_CACHE_H

#include "stream/output/settle.h"

typedef struct WindowCache WindowCache;
typedef struct CachedKey CachedKey;

typedef struct CachedWindow
{
	OpenWindow *window;
	bool has_live_rows;
	char live[FLEXIBLE_ARRAY_MEMBER] pg_attribute_aligned(MAXIMUM_ALIGNOF);
} CachedWindow;

extern WindowCache *cache_create(Settler *settler, const Aggregation *aggregation,
								 EState *estate);
extern void cache_begin_batch(WindowCache *cache, const Batch *batch);
extern int cache_next_position(WindowCache *cache);
extern CachedKey *cache_key_of_row(WindowCache *cache, int position);
extern CachedKey *cache_only_key(WindowCache *cache, Key key);
extern CachedWindow *cache_recent_window(const CachedKey *key);
extern CachedWindow *cache_window(WindowCache *cache, CachedKey *key, Window bounds);

extern void cache_add_state(WindowCache *cache, CachedWindow *cached, const bytea *state,
							int64 new_rows);
extern void cache_add_row(WindowCache *cache, CachedWindow *cached, RowNumber row);
extern void cache_sync(WindowCache *cache, CachedWindow *cached);
extern void cache_end_batch(WindowCache *cache);

extern bool cache_bars_row(WindowCache *cache, CachedKey *key, Window alone);
extern Timestamp cache_time_after_closed(WindowCache *cache, const CachedKey *key,
										 Timestamp time);
extern bool cache_will_be_recomputed(const WindowCache *cache, const OpenWindow *window);
extern bool cache_is_full(const WindowCache *cache);
extern void cache_flush(WindowCache *cache);

#endif
