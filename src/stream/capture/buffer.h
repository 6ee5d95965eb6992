/*
 * buffer.h
 *	  A writer's captured rows, until they fill a chunk or it commits.
 */
#ifndef WINDOWING_BUFFER_H
#define WINDOWING_BUFFER_H

#include "lib/stringinfo.h"

typedef struct CaptureBuffer CaptureBuffer;

extern void buffer_init(void);
extern CaptureBuffer *buffer_for(Oid stream, Oid queue);
extern StringInfo buffer_begin_record(CaptureBuffer *buffer,
									  const StringInfoData *header);
extern void buffer_end_record(CaptureBuffer *buffer);
extern void buffer_flush_all(void);

#endif
