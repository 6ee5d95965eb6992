/*
 * spool.c
 *	  A temporary file of blocks, for what a step cannot hold in memory.
 */
#include "postgres.h"

#include "storage/buffile.h"

#include "stream/aggregate/spool.h"

/* A BufFile is a series of files of a gigabyte.  A place is a number and an offset. */
#define OFFSET_BITS 32

struct Spool
{
	MemoryContext memory;
	BufFile *file; /* NULL until it is written */
	int64 end;
};

static void
spool_close(Datum arg)
{
	Spool *spool = (Spool *) DatumGetPointer(arg);

	if (spool->file != NULL)
		BufFileClose(spool->file);
}

/* The spool lasts as long as the EState. */
Spool *
spool_create(EState *estate)
{
	Spool *spool = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Spool));

	spool->memory = estate->es_query_cxt;
	RegisterExprContextCallback(CreateExprContext(estate), spool_close,
								PointerGetDatum(spool));
	return spool;
}

static void
seek(Spool *spool, int64 place)
{
	if (BufFileSeek(spool->file, (int) (place >> OFFSET_BITS), (uint32) place,
					SEEK_SET) != 0)
		elog(ERROR, "could not seek in a temporary file");
}

/* Returns the block's place. */
int64
spool_write(Spool *spool, Bytes bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->memory);
	int64 place = spool->end;
	int number;
	off_t offset;

	if (spool->file == NULL)
		spool->file = BufFileCreateTemp(false);
	seek(spool, place);
	BufFileWrite(spool->file, &bytes.length, sizeof(int));
	BufFileWrite(spool->file, (void *) bytes.data, bytes.length);
	BufFileTell(spool->file, &number, &offset);
	spool->end = (int64) number << OFFSET_BITS | offset;
	MemoryContextSwitchTo(caller);
	return place;
}

static void
read_exactly(Spool *spool, void *to, Size length)
{
	if (BufFileRead(spool->file, to, length) != length)
		elog(ERROR, "could not read from a temporary file");
}

/* The block is in the current memory context. */
Bytes
spool_read(Spool *spool, int64 place)
{
	int length;
	char *data;

	seek(spool, place);
	read_exactly(spool, &length, sizeof(int));
	data = palloc(length);
	read_exactly(spool, data, length);
	return (Bytes){data, length};
}
