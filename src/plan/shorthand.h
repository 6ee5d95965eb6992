/*
 * shorthand.h
 *	  Overloads that stand for a call to another.
 */
#ifndef WINDOWING_SHORTHAND_H
#define WINDOWING_SHORTHAND_H

#include "nodes/pathnodes.h"

extern FuncExpr *shorthand_expand(PlannerInfo *root, const FuncExpr *call);

#endif
