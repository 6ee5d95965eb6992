/*
 * types.h
 *	  What we need to know of any type: what is inside it, and the text of its values.
 */
#ifndef WINDOWING_TYPES_H
#define WINDOWING_TYPES_H

#include "nodes/pg_list.h"

extern List *types_within(Oid type);
extern char *value_to_text(Datum value, Oid type);
extern Datum value_from_text(char *string, Oid type);

#endif
