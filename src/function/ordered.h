/*
 * ordered.h
 *	  What the functions that read rows in order of time have in common.
 */
#ifndef WINDOWING_ORDERED_H
#define WINDOWING_ORDERED_H

#include "window/call.h"

static inline void
ordered_check_same(const WindowSpec *first, const WindowSpec *now, const char *function)
{
	if (!period_equal(first->size, now->size) || !period_equal(first->slide, now->slide))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("the intervals given to %s() differ between rows", function),
			errhint("Use constants, or values that are the same throughout a group."));
}

#endif
