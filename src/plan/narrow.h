/*
 * narrow.h
 *	  Turning a condition on window_start or window_end into one on the rows' time.
 */
#ifndef WINDOWING_NARROW_H
#define WINDOWING_NARROW_H

#include "nodes/pathnodes.h"

extern void narrow_scans(PlannerInfo *root, Oid function);

#endif
