/*
 * inline.h
 *	  Letting the planner see through the table forms.
 */
#ifndef WINDOWING_INLINE_H
#define WINDOWING_INLINE_H

#include "nodes/pathnodes.h"

extern void inline_table_forms(PlannerInfo *root);

#endif
