/*
 * drain.c
 *	  Emptying a stream's queue into batches of images.
 *
 * A chunk may be older than a change to the primary key, so its layout is checked against
 * today's before any value in it is believed.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "stream/capture/chunk.h"
#include "stream/capture/drain.h"

struct Drain
{
	Reader reader;
	QueueScan *queue;
	const Layout *layout;
	StringInfo header; /* of a chunk with just that layout, as nearly all have */
	DrainWatcher watch;
	void *watch_arg;

	Batch batch;
	int64 events;
	bool unknown;
	MemoryContext values; /* of this batch */
	MemoryContext earlier_values;
	StringInfoData partner;

	/* The chunk being read. */
	const char *next;
	const char *end;
	LayoutColumn *columns;
	int ncolumns;
	int nusable; /* leading columns that are the same in our layout */
};

static void
use_layout(Drain *drain, const Layout *theirs)
{
	const Layout *ours = drain->layout;
	Size bytes = theirs->ncolumns * sizeof(LayoutColumn);

	drain->ncolumns = theirs->ncolumns;
	drain->columns = memcpy(repalloc(drain->columns, bytes), theirs->columns, bytes);
	drain->nusable = 0;
	while (drain->nusable < Min(theirs->ncolumns, ours->ncolumns) &&
		   theirs->columns[drain->nusable].type == ours->columns[drain->nusable].type &&
		   theirs->columns[drain->nusable].attnum == ours->columns[drain->nusable].attnum)
		drain->nusable++;
}

/* Go to a chunk's first record, or to its end if we have no use for its rows. */
static void
open_chunk(Drain *drain, const bytea *chunk)
{
	const Layout *ours = drain->layout;
	const Layout *theirs = ours;
	int header = drain->header->len;
	bool readable = true;

	if (chunk_form(chunk) == CHUNK_TEXT)
		chunk = chunk_to_binary(chunk, ours);
	drain->end = (const char *) chunk + VARSIZE(chunk);
	if ((int) VARSIZE(chunk) >= header &&
		memcmp(VARDATA(chunk), VARDATA(drain->header->data), header - VARHDRSZ) == 0)
		drain->next = (const char *) chunk + header;
	else
		theirs = chunk_read_header(chunk, &drain->next, &readable);
	use_layout(drain, theirs);

	/* It is another source's.  Besides, anyone can make a trigger that names a stream. */
	if (OidIsValid(theirs->source) && theirs->source != ours->source)
		drain->next = drain->end;
	else if (!readable || theirs->nread != ours->nread || drain->nusable < ours->nread)
	{
		drain->next = drain->end;
		drain->unknown = true;
	}
}

/* This is image_unpack(), straight into the batch's columns. */
static pg_attribute_always_inline void
read_image(Drain *drain, int row, int64 event, bool removed)
{
	const char *in = drain->next;
	const bits8 *bitmap = (const bits8 *) in;
	Column **columns = drain->batch.columns;
	Column **captured = columns + IMAGE_CAPTURED;
	int nusable = drain->nusable;

	in += BITMAPLEN(drain->ncolumns);
	for (int i = 0; i < drain->ncolumns; i++)
	{
		if (unlikely(image_bitmap_is_null(bitmap, i)))
		{
			if (i < nusable)
				column_set(captured[i], row, (Datum) 0, true);
		}
		else
		{
			Datum value = unpack_datum(&in, drain->columns[i].storage);

			if (likely(i < nusable))
				captured[i]->values[row] = value;
		}
	}
	for (int i = nusable; i < drain->layout->ncolumns; i++)
		column_set(captured[i], row, (Datum) 0, true);

	drain->next = in;
	columns[IMAGE_EVENT]->values[row] = Int64GetDatum(event);
	if (removed)
		column_set(columns[IMAGE_REMOVED], row, BoolGetDatum(true), false);
}

/* Give one image of an update a packed copy of the other. */
static void
set_partner(Drain *drain, int row, int other)
{
	Column **captured = drain->batch.columns + IMAGE_CAPTURED;
	StringInfo out = &drain->partner;

	pack_start(out);
	for (int i = 0; i < drain->layout->ncolumns; i++)
		pack_nullable(out, captured[i]->values[other], captured[i]->nulls[other],
					  drain->layout->columns[i].storage);
	column_set(drain->batch.columns[IMAGE_PARTNER], row,
			   datumCopy(PointerGetDatum(pack_finish(out)), false, -1), false);
}

/* The captured columns of the other image of an update. */
void
drain_unpack_partner(const Layout *layout, Image image, Row partner)
{
	const char *in =
		VARDATA_ANY(DatumGetPointer(image.columns[IMAGE_PARTNER]->values[image.row]));

	Assert(image_tag(image) == RECORD_UPDATE);
	for (int i = 0; i < layout->ncolumns; i++)
		partner.values[i] =
			unpack_nullable(&in, &partner.nulls[i], layout->columns[i].storage);
}

/* Read until the chunk ends, or the batch might not have room for an update. */
static void
read_records(Drain *drain)
{
	Batch *batch = &drain->batch;

	while (drain->next < drain->end && batch->count < BATCH_ROWS - 1)
	{
		char tag = *drain->next++;
		int64 event = drain->events << BITS_PER_BYTE | tag;

		drain->events += record_count_images(tag) > 0;
		if (likely(tag == RECORD_INSERT) || tag == RECORD_ATTACH)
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

	drain->values = drain->earlier_values;
	drain->earlier_values = previous;
	MemoryContextReset(drain->values);
	caller = MemoryContextSwitchTo(drain->values);
	if (drain->next < drain->end)
	{
		Size rest = drain->end - drain->next;

		drain->next = memcpy(palloc(rest), drain->next, rest);
		drain->end = drain->next + rest;
	}

	batch_clear(batch);
	set_all_null(batch->columns[IMAGE_REMOVED]);
	set_all_null(batch->columns[IMAGE_PARTNER]);
	for (;;)
	{
		bytea *chunk;

		read_records(drain);
		if (drain->next < drain->end || drain->values->mem_allocated > BATCH_BYTES * 4)
			break;
		chunk = queue_take(drain->queue);
		more = chunk != NULL;
		if (!more)
			break;
		open_chunk(drain, chunk);
	}
	MemoryContextSwitchTo(caller);
	drain->watch(drain->watch_arg, batch, drain->unknown);
	return more || batch->count > 0 ? batch : NULL;
}

/* Events are numbered from "first_event". */
Drain *
drain_begin(QueueScan *queue, const Layout *layout, int64 first_event, DrainWatcher watch,
			void *arg)
{
	Drain *drain = palloc0(sizeof(Drain));

	drain->reader.read = drain_read;
	drain->queue = queue;
	drain->events = first_event;
	drain->layout = layout;
	drain->header = chunk_begin(layout);
	drain->watch = watch;
	drain->watch_arg = arg;
	drain->values = AllocSetContextCreate(CurrentMemoryContext, "windowing drain",
										  ALLOCSET_DEFAULT_SIZES);
	drain->earlier_values = AllocSetContextCreate(CurrentMemoryContext, "windowing drain",
												  ALLOCSET_DEFAULT_SIZES);
	drain->columns = palloc(sizeof(LayoutColumn));
	initStringInfo(&drain->partner);
	batch_init_filled(&drain->batch, IMAGE_CAPTURED + layout->ncolumns);
	return drain;
}

Reader *
drain_reader(Drain *drain)
{
	return &drain->reader;
}

/* Call once the reader has ended.  Returns the number that the next event would have. */
int64
drain_end(Drain *drain)
{
	MemoryContextDelete(drain->values);
	MemoryContextDelete(drain->earlier_values);
	return drain->events;
}

/* Show a watcher the images of one table, and leave them in the queue. */
void
drain_peek(const Bookkeeping *books, const Progress *progress, Snapshot snapshot,
		   const Layout *layout, DrainWatcher watch, void *arg)
{
	QueueScan *queue = queue_begin_again(books, progress, snapshot);
	Drain *drain = drain_begin(queue, layout, 0, watch, arg);

	while (drain_read(&drain->reader) != NULL)
		continue;
	(void) drain_end(drain);
	queue_end(queue, NULL);
}
