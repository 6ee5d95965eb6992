/*
 * spool.c
 *	  Blocks of bytes that are written once: the first in memory, and the rest in a file.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/buffile.h"
#include "utils/memutils.h"

#include "engine/spool.h"

/*
 * A BufFile is a series of files of a gigabyte each.  A block's place is the number of
 * its file, followed by this many bits of offset.
 */
#define OFFSET_BITS 32

struct Spool
{
	MemoryContext memory;
	List *held;	   /* the Bytes of those in memory, whose places are -1, -2 and so on */
	BufFile *file; /* NULL until it is written */
	int64 end;
	Spooling mode;
};

Spooling
spool_mode(const Spool *spool)
{
	return spool->mode;
}

void
spool_set_mode(Spool *spool, Spooling mode)
{
	spool->mode = mode;
}

/* Forget all the blocks. */
void
spool_reset(Spool *spool)
{
	if (spool->file != NULL)
		BufFileClose(spool->file);
	MemoryContextReset(spool->memory);
	*spool = (Spool){spool->memory};
}

static void
spool_close(Datum spool)
{
	spool_reset((Spool *) DatumGetPointer(spool));
}

/* The spool lasts as long as the EState. */
Spool *
spool_create(EState *estate)
{
	Spool *spool = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Spool));

	spool->memory = AllocSetContextCreate(estate->es_query_cxt, "windowing spool",
										  ALLOCSET_SMALL_SIZES);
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

static int64
hold(Spool *spool, Bytes bytes)
{
	Bytes *block = palloc(sizeof(Bytes) + bytes.length);

	*block = (Bytes){memcpy(block + 1, bytes.data, bytes.length), bytes.length};
	spool->held = lappend(spool->held, block);
	return -list_length(spool->held);
}

static int64
write_to_file(Spool *spool, Bytes bytes)
{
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
	return place;
}

/* Returns the block's place. */
int64
spool_write(Spool *spool, Bytes bytes)
{
	MemoryContext caller = MemoryContextSwitchTo(spool->memory);
	bool fits = spool->memory->mem_allocated + bytes.length <= (Size) work_mem * 1024 / 2;
	int64 place = fits ? hold(spool, bytes) : write_to_file(spool, bytes);

	MemoryContextSwitchTo(caller);
	return place;
}

static void
read_exactly(Spool *spool, void *to, Size length)
{
	if (BufFileRead(spool->file, to, length) != length)
		elog(ERROR, "could not read from a temporary file");
}

/* A block from the file is in the current memory context. */
Bytes
spool_read(Spool *spool, int64 place)
{
	int length;
	char *data;

	if (place < 0)
		return *(Bytes *) list_nth(spool->held, (int) (-place - 1));
	seek(spool, place);
	read_exactly(spool, &length, sizeof(int));
	data = palloc(length);
	read_exactly(spool, data, length);
	return (Bytes){data, length};
}
