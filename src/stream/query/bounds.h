/*
 * bounds.h
 *	  Whether an expression of a bound, such as window_start::date, tells windows apart.
 */
#ifndef WINDOWING_BOUNDS_H
#define WINDOWING_BOUNDS_H

#include "nodes/primnodes.h"

#include "window/window.h"

extern Var *bound_within(Node *expression);
extern bool bound_tells_apart(Node *expression, const WindowSpec *grid, bool is_end);

#endif
