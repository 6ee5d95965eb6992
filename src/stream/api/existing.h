/*
 * existing.h
 *	  The option use_existing: taking over a table, with its rows as history.
 */
#ifndef WINDOWING_EXISTING_H
#define WINDOWING_EXISTING_H

#include "stream/api/build.h"
#include "stream/catalog/progress.h"

/* What is to become of a table's rows. */
typedef struct History
{
	bool keeps_later; /* do the final ones from "since" on stay as well? */
} History;

extern History existing_take_over(Draft *own, RangeVar *name);
extern void existing_keep_history(const Draft *own, const History *history);
extern void existing_start_after(const Draft *own, const History *history,
								 Progress *progress);

#endif
