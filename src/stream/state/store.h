/*
 * store.h
 *	  The windows that a stream is keeping track of: its state table.
 */
#ifndef WINDOWING_STORE_H
#define WINDOWING_STORE_H

#include "storage/itemptr.h"

#include "stream/catalog/bookkeeping.h"
#include "stream/state/values.h"

typedef struct Store Store;
typedef struct StoreScan StoreScan;

/* The last three are made only for a stream that comes to need them. */
typedef enum StoreIndex
{
	STORE_BY_KEY,
	STORE_BY_DUE,
	STORE_BY_TEST,	/* for conditions on the time waited */
	STORE_BY_START, /* for sessions in a chain */
	STORE_BY_CLOCK, /* if each key goes by its own */
	STORE_INDEXES
} StoreIndex;

extern void store_create_table(Bookkeeping *books, const Aggregation *aggregation);
extern void store_make_afresh(Bookkeeping *books, const Aggregation *aggregation);
extern void store_drop_clock_index(const Bookkeeping *books, List *clock_keys);
extern Store *store_open(const Bookkeeping *books, const Aggregation *aggregation,
						 Snapshot prior);
extern const Shape *store_shape(const Store *store);
extern Forest *store_forest(const Store *store);
extern void store_need_index(Store *store, StoreIndex which);
extern bool store_is_blank(const Store *store);
extern void store_close(Store *store);

/* Each of these starts a scan of a key over again, which need not be ended. */
extern StoreScan *store_seek(Store *store, Key key, Timestamp least_end);
extern StoreScan *store_seek_prior(Store *store, Key key, Timestamp least_end);
extern StoreScan *store_seek_pending(Store *store, Key key, Timestamp least_end,
									 Timestamp last_end);
extern OpenWindow *store_find(Store *store, Key key, Window bounds);

/* These must be ended, and do not see later changes. */
extern StoreScan *store_scan_all(Store *store);
extern StoreScan *store_scan_open(Store *store);
extern StoreScan *store_scan_pending(Store *store, Key key, Timestamp last_end);
extern StoreScan *store_scan_due(Store *store, const Key *value, Awaiting awaits,
								 Timestamp from, Timestamp to);
extern StoreScan *store_scan_range(Store *store, StoreIndex index, Timestamp from,
								   Timestamp to);
extern void store_end_scan(StoreScan *scan);

extern OpenWindow *store_next(StoreScan *scan);
extern OpenWindow *store_fetch(Store *store, int64 place);
extern void store_write(Store *store, OpenWindow *window);
extern void store_delete(Store *store, OpenWindow *window);

#endif
