/*
 * tables.h
 *	  Making a stream's tables and triggers.
 */
#ifndef WINDOWING_TABLES_H
#define WINDOWING_TABLES_H

#include "stream/definition.h"
#include "stream/query.h"

extern void tables_create_result(Definition *definition, const StreamQuery *query,
								 RangeVar *name);
extern void tables_create_late(Definition *definition);
extern void tables_create_feed(Definition *definition, const StreamQuery *query);
extern void tables_create_triggers(const Definition *definition,
								   const StreamQuery *query);

#endif
