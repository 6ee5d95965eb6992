/*
 * row.h
 *	  The values of one row, outside any slot.
 */
#ifndef WINDOWING_ROW_H
#define WINDOWING_ROW_H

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

#endif
