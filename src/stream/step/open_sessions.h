/*
 * open_sessions.h
 *	  Which rows to read, in order to recompute all the open sessions.
 */
#ifndef WINDOWING_OPEN_SESSIONS_H
#define WINDOWING_OPEN_SESSIONS_H

#include "stream/input/region.h"
#include "stream/output/settle.h"

extern void open_sessions_add(Settler *settler, const Aggregation *aggregation,
							  Regions *regions);
extern bool open_sessions_allow(const Settler *settler, Key key, Window session);

#endif
