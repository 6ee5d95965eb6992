/*
 * prepare.h
 *	  Getting a stream's objects into the order that a step needs.
 */
#ifndef WINDOWING_PREPARE_H
#define WINDOWING_PREPARE_H

#include "stream/catalog/progress.h"
#include "stream/catalog/stream.h"

extern Progress prepare_stream(Stream *stream);
extern void prepare_only(Oid relid);

#endif
