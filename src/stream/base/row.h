/*
 * row.h
 *	  The values of one row, outside any slot.
 */
#ifndef WINDOWING_ROW_H
#define WINDOWING_ROW_H

#include "executor/tuptable.h"

typedef struct Row
{
	Datum *values;
	bool *nulls;
} Row;

/* Its columns start out as zeros that are not NULL. */
static inline Row
row_create(int ncolumns)
{
	Datum *values = palloc0(ncolumns * (sizeof(Datum) + sizeof(bool)));

	return (Row){values, (bool *) (values + ncolumns)};
}

/* The values of a slot, which must have been deformed if they are to be read. */
static inline Row
row_of_slot(TupleTableSlot *slot)
{
	return (Row){slot->tts_values, slot->tts_isnull};
}

#endif
