/*
 * plan_reader.h
 *	  Reading the output of a plan node in batches.
 */
#ifndef WINDOWING_PLAN_READER_H
#define WINDOWING_PLAN_READER_H

#include "nodes/execnodes.h"

#include "engine/batch.h"

/* Returns rows one at a time, and NULL or an empty slot at the end. */
typedef TupleTableSlot *(*RowSource)(void *arg);

extern Reader *plan_reader_create(PlanState *node);
extern Reader *row_reader_create(TupleDesc desc, RowSource source, void *arg);
extern TupleTableSlot *plan_next_row(void *node);

#endif
