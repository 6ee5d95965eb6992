/*
 * batch.c
 *	  Rows handled a few hundred at a time, column by column.
 */
#include "postgres.h"

#include "utils/datum.h"

#include "engine/batch.h"

StaticAssertDecl(BATCH_ROWS >= MaxHeapTuplesPerPage, "a batch must hold a page");

static RowNumber all_rows[BATCH_ROWS];

Column *
column_create(void)
{
	Column *column = palloc(sizeof(Column));

	memset(column, 0, offsetof(Column, values));
	return column;
}

/* Make an empty batch whose columns the caller will supply. */
void
batch_init(Batch *batch, int ncolumns)
{
	if (all_rows[1] == 0)
	{
		for (int i = 0; i < BATCH_ROWS; i++)
			all_rows[i] = (RowNumber) i;
	}
	*batch = (Batch){ncolumns, palloc0(ncolumns * sizeof(Column *)), 0, all_rows};
}

/* Make an empty batch with columns of its own. */
void
batch_init_filled(Batch *batch, int ncolumns)
{
	batch_init(batch, ncolumns);
	for (int i = 0; i < ncolumns; i++)
		batch->columns[i] = column_create();
}

void
batch_clear(Batch *batch)
{
	batch->count = 0;
	batch->rows = all_rows;
	for (int i = 0; i < batch->ncolumns; i++)
	{
		if (batch->columns[i] != NULL)
			column_clear_nulls(batch->columns[i]);
	}
}

/* Add a row, copying its values to the current memory context. */
void
batch_append_slot(Batch *batch, TupleTableSlot *slot)
{
	slot_getallattrs(slot);
	for (int i = 0; i < batch->ncolumns; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(slot->tts_tupleDescriptor, i);
		Datum value = slot->tts_values[i];

		if (!attribute->attbyval && !slot->tts_isnull[i])
			value = datumCopy(value, false, attribute->attlen);
		column_set(batch->columns[i], batch->count, value, slot->tts_isnull[i]);
	}
	batch->count++;
}

/* Show the leading columns of a row in a virtual slot, without copying them. */
void
batch_to_slot(const Batch *batch, int row, TupleTableSlot *slot)
{
	ExecClearTuple(slot);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = batch->columns[i]->values[row];
		slot->tts_isnull[i] = batch->columns[i]->nulls[row];
	}
	ExecStoreVirtualTuple(slot);
}
