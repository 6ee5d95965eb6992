/*
 * prepare.h
 *	  Getting a stream's objects into the order that a step needs.
 */
#ifndef WINDOWING_PREPARE_H
#define WINDOWING_PREPARE_H

#include "stream/catalog/progress.h"
#include "stream/catalog/stream.h"

extern Progress prepare_stream(Stream *stream);
extern Progress prepare_step(Stream *stream, bool has_snapshot);
extern bool prepare_triggers(Oid stream, List *triggers, const Progress *progress);
extern void prepare_queue(const Stream *stream, Progress *progress, Snapshot snapshot);
extern void prepare_only(Oid relid);
extern void prepare_indexes(Oid relid);

#endif
