/*
 * spare.h
 *	  The chunks of the spare queue, which have format 1.
 */
#ifndef WINDOWING_SPARE_H
#define WINDOWING_SPARE_H

#include "stream/capture/layout.h"

extern bytea *spare_from_chunk(Oid stream, const bytea *chunk);
extern List *spare_to_chunks(Oid stream, const bytea *spare, const Layout *layout);

#endif
