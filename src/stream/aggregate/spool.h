/*
 * spool.h
 *	  A temporary file of blocks, for what a step cannot hold in memory.
 */
#ifndef WINDOWING_SPOOL_H
#define WINDOWING_SPOOL_H

#include "nodes/execnodes.h"

#include "engine/item.h"

typedef struct Spool Spool;

extern Spool *spool_create(EState *estate);
extern int64 spool_write(Spool *spool, Bytes bytes);
extern Bytes spool_read(Spool *spool, int64 place);

#endif
