/*
 * scan.h
 *	  Reading rows back from a stream's source.
 */
#ifndef WINDOWING_SCAN_H
#define WINDOWING_SCAN_H

#include "stream/input/input.h"
#include "stream/input/region.h"
#include "stream/input/selector.h"

extern Reader *scan_open(const Input *input, Snapshot snapshot, Regions *regions,
						 const Selector *only, bool with_nulls);
extern Reader *scan_open_sample(const Input *input, Snapshot snapshot, double fraction);
extern void scan_close(Reader *reader);
extern double scan_estimate_rows(const Source *source);
extern Expr *scan_time_to_index(const Source *source);
extern List *scan_column_within(const Source *source, Window range);
extern bool scan_is_indexed(const Source *source);
extern void scan_check_no_pending_capture(const Source *source);

#endif
