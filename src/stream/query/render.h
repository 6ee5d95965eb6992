/*
 * render.h
 *	  Making a query that we have cut about fit to be stored.
 */
#ifndef WINDOWING_RENDER_H
#define WINDOWING_RENDER_H

#include "nodes/parsenodes.h"

extern Query *render_query(const Query *query);

#endif
