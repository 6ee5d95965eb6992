/*
 * verify.h
 *	  What windowing.verify() has in common for plain and composite streams.
 */
#ifndef WINDOWING_VERIFY_H
#define WINDOWING_VERIFY_H

#include "stream/base/json.h"
#include "stream/catalog/progress.h"
#include "stream/catalog/stream.h"

extern JsonWriter *verify_writer_for(const Stream *stream, List *outputs);

/* verify_rows.c */
extern void verify_composite(Stream *stream, Progress *progress, Snapshot snapshot,
							 Window range, List *selections, const pg_tz *zone,
							 ReturnSetInfo *result);

#endif
