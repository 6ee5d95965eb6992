/*
 * values.h
 *	  A window's multisets, and moving values between those and the bags in its state.
 */
#ifndef WINDOWING_VALUES_H
#define WINDOWING_VALUES_H

#include "stream/state/multiset.h"
#include "stream/state/open_window.h"

extern void values_empty_bags(Forest *forest, OpenWindow *window, bool to_be_stored);
extern void values_empty_delta(Forest *forest, OpenWindow *window, bool to_be_stored);
extern void values_refill_bags(Forest *forest, OpenWindow *window);
extern void values_clear_unused(Forest *forest, OpenWindow *window);
extern Multiset *values_read(Forest *forest, const OpenWindow *window,
							 const Accumulator *state);

#endif
