/*
 * condition.h
 *	  Testing early and close_when, and knowing when they are worth testing again.
 */
#ifndef WINDOWING_CONDITION_H
#define WINDOWING_CONDITION_H

#include "stream/catalog/definition.h"
#include "stream/output/result.h"

typedef struct Conditions Conditions;

extern Conditions *conditions_create(const Definition *definition,
									 const StreamQuery *query, ResultMaker *results,
									 EState *estate);
extern bool conditions_read_row(const Conditions *conditions);
extern bool conditions_read_time(const Conditions *conditions);
extern bool conditions_hold(Conditions *conditions, DefinitionPart which,
							const OpenWindow *window, TimestampTz now);
extern TimestampTz conditions_next_test(const Conditions *conditions,
										DefinitionPart which, const OpenWindow *window,
										TimestampTz now);

#endif
