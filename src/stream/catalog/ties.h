/*
 * ties.h
 *	  Tying together the objects that make up a stream.
 */
#ifndef WINDOWING_TIES_H
#define WINDOWING_TIES_H

#include "stream/catalog/bookkeeping.h"
#include "stream/catalog/definition.h"
#include "stream/query/query.h"

extern List *ties_companions(const Definition *definition, const Bookkeeping *books);
extern void ties_record_owned(const Definition *definition, const Bookkeeping *books);
extern void ties_record(const Definition *definition, const StreamQuery *query,
						Bookkeeping *books);
extern void ties_follow_owner(const Definition *definition, const Bookkeeping *books);
extern void ties_check_lasting(const Definition *definition);

#endif
