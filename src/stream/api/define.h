/*
 * define.h
 *	  Checking the drafts of a stream, and storing them.
 */
#ifndef WINDOWING_DEFINE_H
#define WINDOWING_DEFINE_H

#include "stream/api/build.h"
#include "stream/catalog/progress.h"

extern void define_complete_options(Options *options, const StreamQuery *query);
extern void define_check_current(List *drafts);
extern List *define_clock_sources(List *drafts);
extern void define_check_sources(List *drafts);
extern void define_store(List *drafts, const bool *given);
extern void define_rehearse(Oid relid);
extern bool define_is_empty(Oid source);
extern Progress define_first_progress(const Draft *draft);

#endif
