/*
 * alter.h
 *	  Changing a stream that is there already.
 */
#ifndef WINDOWING_ALTER_H
#define WINDOWING_ALTER_H

#include "stream/catalog/options.h"

extern void alter_take_up(Oid relid, Timestamp old_since, NullableDatum paused);
extern void alter_to_match(Oid relid, const char *query, const Options *options,
						   bool keeps_since, bool paused);

#endif
