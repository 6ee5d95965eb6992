/*
 * drain.c
 *	  Emptying a stream's queue into batches of source rows.
 *
 * A chunk may be older than a change to the primary key, or than a restore, so
 * its layout is checked against today's before any value in it is believed.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/memutils.h"

#include "stream/drain.h"

/* Elsewhere, columns are numbered afresh, and only built-in types keep their OIDs. */
static bool
is_same_column(const LayoutColumn *theirs, const LayoutColumn *ours, bool at_home)
{
	return theirs->type == ours->type && (at_home ? theirs->attnum == ours->attnum
												  : theirs->type < FirstGenbkiObjectId);
}

static void
read_layout(Drain *drain)
{
	const Layout *ours = drain->layout;
	LayoutHeader header;
	bool at_home;

	unpack_bytes(&drain->next, &header, sizeof(LayoutHeader));
	at_home = header.home == ours->header.home;
	drain->ncolumns = header.ncolumns;
	drain->columns =
		repalloc(drain->columns, (header.ncolumns + 1) * sizeof(LayoutColumn));
	unpack_bytes(&drain->next, drain->columns,
				 header.ncolumns * (int) sizeof(LayoutColumn));

	drain->nusable = 0;
	while (drain->nusable < Min(header.ncolumns, ours->header.ncolumns) &&
		   is_same_column(&drain->columns[drain->nusable], &ours->columns[drain->nusable],
						  at_home))
		drain->nusable++;

	if (at_home && header.source != ours->header.source)
		drain->next = drain->end;
	else if (header.nread != ours->header.nread || drain->nusable < header.nread)
	{
		drain->next = drain->end;
		drain->unknown = true;
	}
}

static pg_attribute_always_inline void
read_image(Drain *drain, int row, int64 event, bool removed)
{
	const char *in = drain->next;
	const bits8 *bitmap = (const bits8 *) in;
	Column **columns = drain->batch.columns;
	int ncolumns = drain->layout->header.ncolumns;
	int nusable = drain->nusable;

	in += BITMAPLEN(drain->ncolumns);
	for (int i = 0; i < drain->ncolumns; i++)
	{
		if (unlikely(bitmap[i / BITS_PER_BYTE] & (1 << (i % BITS_PER_BYTE))))
		{
			if (i < nusable)
				column_set(columns[i], row, (Datum) 0, true);
		}
		else
		{
			Datum value = unpack_datum(&in, drain->columns[i].storage);

			if (likely(i < nusable))
				columns[i]->values[row] = value;
		}
	}
	for (int i = nusable; i < ncolumns; i++)
		column_set(columns[i], row, (Datum) 0, true);

	drain->next = in;
	columns[ncolumns + RAW_EVENT]->values[row] = Int64GetDatum(event);
	if (removed)
		column_set(columns[ncolumns + RAW_REMOVED], row, BoolGetDatum(true), false);
}

/* Give one image of an update a packed copy of the other. */
static void
set_partner(Drain *drain, int row, int other)
{
	int ncolumns = drain->layout->header.ncolumns;
	StringInfoData out;

	initStringInfo(&out);
	pack_start(&out);
	for (int i = 0; i < ncolumns; i++)
		pack_nullable(&out, drain->batch.columns[i]->values[other],
					  drain->batch.columns[i]->nulls[other],
					  drain->layout->columns[i].storage);
	column_set(drain->batch.columns[ncolumns + RAW_PARTNER], row,
			   PointerGetDatum(pack_finish(&out)), false);
}

void
drain_unpack_partner(const Layout *layout, Datum partner, Datum *values, bool *nulls)
{
	const char *in = VARDATA_ANY(DatumGetPointer(partner));

	for (int i = 0; i < layout->header.ncolumns; i++)
		values[i] = unpack_nullable(&in, &nulls[i], layout->columns[i].storage);
}

static void
read_records(Drain *drain)
{
	Batch *batch = &drain->batch;

	while (drain->next < drain->end && batch->count < BATCH_ROWS - 1)
	{
		char tag = *drain->next++;
		int64 event = drain->events << BITS_PER_BYTE | tag;

		drain->events += tag != RECORD_LAYOUT && tag != RECORD_UNKNOWN;
		if (likely(tag == RECORD_INSERT))
			read_image(drain, batch->count++, event, false);
		else if (tag == RECORD_DELETE || tag == RECORD_MOVE)
			read_image(drain, batch->count++, event, true);
		else if (tag == RECORD_UPDATE)
		{
			read_image(drain, batch->count++, event, false);
			read_image(drain, batch->count++, event, true);
			set_partner(drain, batch->count - 2, batch->count - 1);
			set_partner(drain, batch->count - 1, batch->count - 2);
		}
		else if (tag == RECORD_LAYOUT)
			read_layout(drain);
		else
			drain->unknown = true;
	}
}

static void
set_all_null(Column *column)
{
	memset(column->nulls, true, sizeof(column->nulls));
	column->has_nulls = true;
}

/*
 * Values point into their chunks.  One that is half read when a batch ends must
 * outlive it, so batches take turns with two memory contexts.
 */
static const Batch *
drain_read(Reader *reader)
{
	Drain *drain = (Drain *) reader;
	Batch *batch = &drain->batch;
	MemoryContext previous = drain->values;
	MemoryContext caller;
	bool more = true;

	drain->values = drain->spare;
	drain->spare = previous;
	MemoryContextReset(drain->values);
	caller = MemoryContextSwitchTo(drain->values);
	if (drain->next < drain->end)
	{
		Size rest = drain->end - drain->next;

		drain->next = memcpy(palloc(rest), drain->next, rest);
		drain->end = drain->next + rest;
	}

	batch_clear(batch);
	set_all_null(batch->columns[drain->layout->header.ncolumns + RAW_REMOVED]);
	set_all_null(batch->columns[drain->layout->header.ncolumns + RAW_PARTNER]);
	for (;;)
	{
		bytea *chunk;

		read_records(drain);
		if (drain->next < drain->end || drain->values->mem_allocated > BATCH_BYTES * 4)
			break;
		chunk = queue_take(drain->scan);
		more = chunk != NULL;
		if (!more)
			break;
		drain->next = VARDATA(chunk);
		drain->end = (char *) chunk + VARSIZE(chunk);
	}
	MemoryContextSwitchTo(caller);
	drain->watch(drain->watch_arg, batch);
	return more || batch->count > 0 ? batch : NULL;
}

Drain *
drain_begin(const Stream *stream, DrainWatcher watch, void *arg)
{
	const Layout *layout = stream->pipeline.layout;
	Drain *drain = palloc0(sizeof(Drain));

	drain->reader.read = drain_read;
	drain->layout = layout;
	drain->scan = queue_begin(&stream->progress, stream->snapshot);
	drain->watch = watch;
	drain->watch_arg = arg;
	drain->values = AllocSetContextCreate(CurrentMemoryContext, "windowing drain",
										  ALLOCSET_DEFAULT_SIZES);
	drain->spare = AllocSetContextCreate(CurrentMemoryContext, "windowing drain",
										 ALLOCSET_DEFAULT_SIZES);
	drain->columns = palloc(sizeof(LayoutColumn));
	batch_init_filled(&drain->batch, layout->header.ncolumns + RAW_EXTRA_COLUMNS);
	return drain;
}

/* Call once the reader has ended. */
void
drain_end(Drain *drain, Progress *progress)
{
	queue_end(drain->scan, progress);
	MemoryContextDelete(drain->values);
	MemoryContextDelete(drain->spare);
}
