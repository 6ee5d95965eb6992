/*
 * join.h
 *	  Evaluating source rows with the executor, when the query reads other tables.
 */
#ifndef WINDOWING_INPUT_JOIN_H
#define WINDOWING_INPUT_JOIN_H

#include "stream/input/earlier.h"

typedef struct Joiner Joiner;

extern Joiner *joiner_create(const Input *input, Snapshot snapshot, Earlier *earlier);
extern void joiner_plan(Joiner *joiner, int count);
extern void joiner_run(Joiner *joiner, const Batch *images);
extern const Batch *joiner_read(Joiner *joiner);
extern void joiner_destroy(Joiner *joiner);

#endif
