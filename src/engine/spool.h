/*
 * spool.h
 *	  Blocks of bytes that are written once: the first in memory, and the rest in a file.
 */
#ifndef WINDOWING_SPOOL_H
#define WINDOWING_SPOOL_H

#include "nodes/execnodes.h"

#include "engine/item.h"

typedef struct Spool Spool;

/* How readily those who have bytes are to move them to the spool. */
typedef enum Spooling
{
	SPOOL_AS_USUAL,
	SPOOL_EAGERLY, /* because many states are being held at once */
	SPOOL_NEVER	   /* because the bytes are a passing copy of some that are in memory */
} Spooling;

extern Spooling spool_mode(const Spool *spool);
extern void spool_set_mode(Spool *spool, Spooling mode);
extern Spool *spool_create(EState *estate);
extern void spool_reset(Spool *spool);
extern int64 spool_write(Spool *spool, Bytes bytes);
extern Bytes spool_read(Spool *spool, int64 place);

#endif
