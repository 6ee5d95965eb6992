/*
 * spool.h
 *	  Blocks of bytes that are written once: the first in memory, and the rest in a file.
 */
#ifndef WINDOWING_SPOOL_H
#define WINDOWING_SPOOL_H

#include "nodes/execnodes.h"

#include "engine/item.h"

typedef struct Spool Spool;

extern Spool *spool_create(EState *estate);
extern void spool_reset(Spool *spool);
extern int64 spool_write(Spool *spool, Bytes bytes);
extern Bytes spool_read(Spool *spool, int64 place);

#endif
