/*
 * origins.h
 *	  Which items in FROM a value comes from.
 */
#ifndef WINDOWING_ORIGINS_H
#define WINDOWING_ORIGINS_H

#include "nodes/parsenodes.h"

extern Bitmapset *origins_find(const Query *query, Node *expression);

#endif
