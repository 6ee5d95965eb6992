/*
 * recent.h
 *	  A sliding stream's own copy of the rows that can still be in an open window.
 */
#ifndef WINDOWING_RECENT_H
#define WINDOWING_RECENT_H

#include "stream/catalog/bookkeeping.h"
#include "stream/input/input.h"
#include "stream/input/selector.h"
#include "stream/state/purges.h"

typedef struct Recent Recent;

extern void recent_create_table(Bookkeeping *books, const Input *input);
extern bool recent_fits(const Bookkeeping *books, const Input *input);
extern Recent *recent_open(const Bookkeeping *books, const Input *input);
extern bool recent_is_blank(const Recent *recent);
extern void recent_close(Recent *recent);

extern void recent_take(Recent *recent, const Batch *batch, int row, Timestamp time);
extern void recent_end_changes(Recent *recent);
extern void recent_clear(Recent *recent, Window times, const Selector *only,
						 Purges *keeping);
extern void recent_trim(Recent *recent, Key key, Timestamp before);
extern Reader *recent_read(Recent *recent, Regions *regions);

#endif
