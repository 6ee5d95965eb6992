/*
 * selection.h
 *	  The "key" of erase(), repair() and verify(), in terms of each table that has it.
 */
#ifndef WINDOWING_SELECTION_H
#define WINDOWING_SELECTION_H

#include "utils/jsonb.h"

#include "stream/catalog/definition.h"

/* The rows of a table that have given values in some columns. */
typedef struct Selection
{
	Oid table;
	List *attnums;
	List *values; /* of JsonbValue */
} Selection;

extern List *selections_create(Oid stream, Jsonb *key);
extern List *selections_pass_down(List *selections, Oid stream);
extern const Selection *selections_find(List *selections, Oid table);
extern int selection_output(const Definition *definition, const StreamQuery *query,
							AttrNumber attnum);

#endif
