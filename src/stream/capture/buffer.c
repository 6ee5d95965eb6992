/*
 * buffer.c
 *	  A writer's captured rows, until they fill a chunk or it commits.
 *
 * A transaction has one buffer for each stream, shared by its subtransactions, so
 * that chunks are full and in order however many savepoints there are.  Before a
 * subtransaction first changes a buffer it leaves a mark, and if it aborts, the
 * buffer goes back to the mark.  Chunks that it wrote vanish with it, though they
 * may hold its parent's rows; a mark therefore keeps a copy of the bytes before it
 * once they have been flushed.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/base/wake.h"
#include "stream/capture/buffer.h"
#include "stream/capture/chunk.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"

typedef struct Contents
{
	int length;
	int nrows;
} Contents;

typedef struct Mark
{
	int level;
	Contents contents;
	char *saved; /* NULL while the bytes are still in the buffer */
	struct Mark *outer;
} Mark;

struct CaptureBuffer
{
	Oid stream;
	Oid queue; /* its own, or InvalidOid */
	StringInfoData bytes;
	Contents contents; /* up to the last whole record */
	int record_start;  /* of the one being written */
	Mark *marks;
};

/* In TopTransactionContext. */
static List *buffers;

/* Has our pre-commit callback run?  Another library's may still write to a source. */
static bool committing;

static const Contents nothing = {0};

CaptureBuffer *
buffer_for(Oid stream, Oid queue)
{
	CaptureBuffer *buffer;
	MemoryContext caller;
	ListCell *cell;

	foreach (cell, buffers)
	{
		buffer = lfirst(cell);
		if (buffer->stream == stream)
		{
			buffer->queue = queue;
			return buffer;
		}
	}

	caller = MemoryContextSwitchTo(TopTransactionContext);
	buffer = palloc0(sizeof(CaptureBuffer));
	buffer->stream = stream;
	buffer->queue = queue;
	initStringInfo(&buffer->bytes);
	buffers = lappend(buffers, buffer);
	MemoryContextSwitchTo(caller);
	return buffer;
}

/* Remember the contents to go back to, unless this subtransaction has done so. */
static void
leave_mark(CaptureBuffer *buffer)
{
	int level = GetCurrentTransactionNestLevel();
	Mark *mark;

	if (level == (buffer->marks ? buffer->marks->level : 1))
		return;
	mark = MemoryContextAlloc(TopTransactionContext, sizeof(Mark));
	*mark = (Mark){level, buffer->contents, NULL, buffer->marks};
	buffer->marks = mark;
}

/*
 * This works in a memory context of its own.  The current one may be a procedure's, which
 * outlives any number of commits.
 */
static void
append_to_queue(CaptureBuffer *buffer)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing flush",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);

	buffer->bytes.len = buffer->contents.length;
	queue_append(buffer->stream, buffer->queue, buffer->contents.nrows,
				 pack_finish(&buffer->bytes));
	wake_at_commit();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/*
 * Write the buffer to the queue, and empty it.  The marks first save their bytes, because
 * an abort would take the new chunk away.
 */
static void
flush(CaptureBuffer *buffer)
{
	if (buffer->contents.nrows == 0)
		return;

	leave_mark(buffer);
	for (Mark *mark = buffer->marks; mark != NULL && mark->saved == NULL;
		 mark = mark->outer)
		mark->saved =
			memcpy(MemoryContextAlloc(TopTransactionContext, mark->contents.length),
				   buffer->bytes.data, mark->contents.length);

	/* This transaction may have dropped the stream since. */
	if (OidIsValid(stream_rule(buffer->stream)))
		append_to_queue(buffer);
	buffer->contents = nothing;
}

/*
 * Returns where to pack a record, in a chunk that starts as chunk_begin() made "header".
 */
StringInfo
buffer_begin_record(CaptureBuffer *buffer, const StringInfoData *header)
{
	StringInfo out = &buffer->bytes;

	leave_mark(buffer);
	if (buffer->contents.length < header->len ||
		memcmp(VARDATA(out->data), VARDATA(header->data), header->len - VARHDRSZ) != 0)
		flush(buffer);

	out->len = buffer->contents.length;
	if (out->len == 0)
		pack_bytes(out, header->data, header->len);
	buffer->record_start = out->len;
	return out;
}

/* Keep the record.  One that is begun and not ended is simply overwritten. */
void
buffer_end_record(CaptureBuffer *buffer)
{
	int length = buffer->bytes.len;

	buffer->contents = (Contents){length, buffer->contents.nrows + 1};

	/* Would another record of this size still fit? */
	if (length + (length - buffer->record_start) > CHUNK_BYTES || committing)
		flush(buffer);
}

void
buffer_flush_all(void)
{
	ListCell *cell;

	foreach (cell, buffers)
		flush(lfirst(cell));
}

static void
at_transaction_end(XactEvent event, void *arg)
{
	/* Deferred triggers have run by now. */
	committing = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	if (committing && buffers != NIL)
	{
		PushActiveSnapshot(GetTransactionSnapshot());
		buffer_flush_all();
		PopActiveSnapshot();
	}
	buffers = NIL;
}

/* Must not fail: a buffer never shrinks, so saved bytes always fit. */
static void
at_subtransaction_end(SubXactEvent event, SubTransactionId own, SubTransactionId parent,
					  void *arg)
{
	int level = GetCurrentTransactionNestLevel();
	ListCell *cell;

	if (event != SUBXACT_EVENT_COMMIT_SUB && event != SUBXACT_EVENT_ABORT_SUB)
		return;
	foreach (cell, buffers)
	{
		CaptureBuffer *buffer = lfirst(cell);
		Mark *mark = buffer->marks;

		if (mark == NULL || mark->level != level)
			continue;
		if (event == SUBXACT_EVENT_ABORT_SUB)
		{
			buffer->contents = mark->contents;
			if (mark->saved != NULL)
				memcpy(buffer->bytes.data, mark->saved, mark->contents.length);
		}
		else if (level - 1 > (mark->outer ? mark->outer->level : 1))
		{
			/* The parent has no mark of its own, so it inherits this one. */
			mark->level--;
			continue;
		}
		buffer->marks = mark->outer;
		if (mark->saved != NULL)
			pfree(mark->saved);
		pfree(mark);
	}
}

void
buffer_init(void)
{
	RegisterXactCallback(at_transaction_end, NULL);
	RegisterSubXactCallback(at_subtransaction_end, NULL);
}
