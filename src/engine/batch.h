/*
 * batch.h
 *	  Rows handled a few hundred at a time, column by column.
 *
 * Each stage of the engine runs one tight loop over a batch before the next
 * begins, which is where most of its speed comes from.
 */
#ifndef WINDOWING_BATCH_H
#define WINDOWING_BATCH_H

#include "access/htup_details.h"
#include "executor/tuptable.h"

/* A batch holds at least a heap page. */
#define BATCH_ROWS (BLCKSZ / 16)

/* A reader that copies its values ends a batch once they take this much memory. */
#define BATCH_BYTES (256 * 1024)

typedef uint16 RowNumber;

typedef struct Column
{
	bool has_nulls; /* if false, all of nulls[] is */
	bool nulls[BATCH_ROWS];
	Datum values[BATCH_ROWS];
} Column;

typedef struct Batch
{
	int ncolumns;
	Column **columns; /* NULL where nobody reads one; may be shared between batches */
	int count;
	const RowNumber *rows; /* the rows that are present, in order */
} Batch;

/* A source of batches.  Each is valid until the next call, and may be empty. */
typedef struct Reader Reader;
struct Reader
{
	const Batch *(*read)(Reader *reader); /* NULL at the end */
};

extern void batch_init(Batch *batch, int ncolumns);
extern void batch_init_filled(Batch *batch, int ncolumns);
extern void batch_clear(Batch *batch);
extern void batch_append_slot(Batch *batch, TupleTableSlot *slot);
extern void batch_to_slot(const Batch *batch, int row, TupleTableSlot *slot);
extern Column *column_create(void);

static inline void
column_set(Column *column, int row, Datum value, bool isnull)
{
	column->values[row] = value;
	column->nulls[row] = isnull;
	column->has_nulls |= isnull;
}

static inline void
column_clear_nulls(Column *column)
{
	if (column->has_nulls)
		memset(column->nulls, 0, sizeof(column->nulls));
	column->has_nulls = false;
}

/* Widen an integer of any width, given the number of bits it lacks. */
static inline int64
datum_to_int64(Datum value, int spare_bits)
{
	return (int64) (value << spare_bits) >> spare_bits;
}

#endif
