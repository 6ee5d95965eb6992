/*
 * origin.h
 *	  The type window_origin: a wall time or an instant, whichever was written.
 */
#ifndef WINDOWING_ORIGIN_H
#define WINDOWING_ORIGIN_H

#include "nodes/primnodes.h"

extern Expr *origin_make_wall_time(Oid generator, Expr *origin, Expr *zone);

#endif
