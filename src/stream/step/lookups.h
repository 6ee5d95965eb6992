/*
 * lookups.h
 *	  Finding the windows that a removed row may be in, if its lookups have changed since.
 */
#ifndef WINDOWING_LOOKUPS_H
#define WINDOWING_LOOKUPS_H

#include "stream/output/settle.h"

extern void lookups_doubt_windows(const Bookkeeping *books, const Progress *progress,
								  Settler *settler, const Input *input,
								  Snapshot snapshot);

#endif
