/*
 * replace.h
 *	  Replacing a stream's query.
 */
#ifndef WINDOWING_REPLACE_H
#define WINDOWING_REPLACE_H

#include "stream/api/build.h"

extern List *replace_query(List *old_drafts, Query *parsed, const Options *options,
						   bool *given);

#endif
