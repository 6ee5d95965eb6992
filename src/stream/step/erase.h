/*
 * erase.h
 *	  Removing all that a stream has of some keys.
 */
#ifndef WINDOWING_ERASE_H
#define WINDOWING_ERASE_H

#include "stream/step/refusal.h"

extern void erase_rows(Targets *targets, const Selector *selector);
extern void erase_windows(Refusals *refusals, const Selector *selector);

#endif
