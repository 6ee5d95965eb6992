/*
 * outputs.h
 *	  The columns of a plain stream's table, and which of them identify a row.
 */
#ifndef WINDOWING_OUTPUTS_H
#define WINDOWING_OUTPUTS_H

#include "stream/query/query.h"

extern void outputs_keep_rows(StreamQuery *query);
extern void outputs_find(StreamQuery *query, bool is_inner);

#endif
