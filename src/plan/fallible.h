/*
 * fallible.h
 *	  Whether computing something for a row can raise an error.
 */
#ifndef WINDOWING_FALLIBLE_H
#define WINDOWING_FALLIBLE_H

#include "nodes/pg_list.h"

extern bool expressions_can_fail(List *expressions);
extern bool errors_can_be_deferred(List *expressions);
extern bool transitions_can_fail(List *aggrefs);

#endif
