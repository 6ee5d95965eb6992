/*
 * load.h
 *	  The first load: taking in the rows that were there before the stream.
 */
#ifndef WINDOWING_LOAD_H
#define WINDOWING_LOAD_H

#include "stream/output/late.h"
#include "stream/output/settle.h"
#include "stream/step/reread.h"

/* The setting windowing.load_batch_rows. */
extern int load_batch_rows;

extern void load_run(const Bookkeeping *books, Progress *progress, const Sources *sources,
					 Settler *settler, LateWriter *late, bool whole);

#endif
