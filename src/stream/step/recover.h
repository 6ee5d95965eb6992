/*
 * recover.h
 *	  Working out from a stream's own tables what its lost bookkeeping knew.
 */
#ifndef WINDOWING_RECOVER_H
#define WINDOWING_RECOVER_H

#include "stream/output/settle.h"
#include "stream/step/reread.h"

extern void recover_ids(Progress *progress, Targets *targets);
extern void recover_from_tables(Progress *progress, Settler *settler,
								const Aggregation *aggregation);
extern void recover_from_sources(Settler *settler, const Sources *sources);

#endif
