/*
 * clock_by.h
 *	  The option clock_by: what it is that has a clock of its own.
 */
#ifndef WINDOWING_CLOCK_BY_H
#define WINDOWING_CLOCK_BY_H

#include "stream/catalog/definition.h"

extern List *clock_by_find_keys(const char *text, const StreamQuery *query);
extern Query *clock_by_keys_to_part(const Definition *definition,
									const StreamQuery *query, List *keys);
extern Query *clock_by_sources_to_part(const char *text, List *sources);
extern void clock_by_describe(const Definition *definition, StreamQuery *query);

#endif
