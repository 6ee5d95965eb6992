/*
 * answer.h
 *	  The results of aggregates that do not combine, from a window's multisets.
 */
#ifndef WINDOWING_ANSWER_H
#define WINDOWING_ANSWER_H

#include "stream/base/row.h"
#include "stream/state/multiset.h"

typedef struct Answerer Answerer;

extern Answerer *answerer_create(const Aggregation *aggregation);
extern void answerer_run(Answerer *answerer, const Multiset *multisets, Window bounds,
						 ExprContext *context, Row results);
extern void answerer_destroy(Answerer *answerer);

#endif
