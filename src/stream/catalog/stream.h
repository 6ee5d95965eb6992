/*
 * stream.h
 *	  Locking a stream, and opening it: reading its definition and becoming its owner.
 */
#ifndef WINDOWING_STREAM_H
#define WINDOWING_STREAM_H

#include "stream/catalog/bookkeeping.h"
#include "stream/catalog/definition.h"
#include "stream/query/query.h"

/* What a stream is.  All that changes as it runs is elsewhere. */
typedef struct Stream
{
	Oid relid;
	Definition *definition;
	const Options *options;
	StreamQuery *query;
	Bookkeeping books;
	EState *estate; /* for expressions and slots that last until it is closed */

	/* To restore on closing. */
	Oid caller;
	int caller_security;
	int caller_settings;
	MemoryContext caller_memory;
	MemoryContext memory;
} Stream;

extern void stream_check_owner(Oid relid);
extern void stream_lock(Oid relid);
extern bool stream_try_lock(Oid relid);
extern Definition *stream_lock_definition(Oid relid);
extern List *stream_inner_streams(const Definition *definition);
extern Stream *stream_open(Oid relid);
extern List *stream_check_capture(Stream *stream);
extern void stream_close(Stream *stream);

#endif
