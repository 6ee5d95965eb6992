/*
 * capture.h
 *	  The trigger that sends a source's changes to a stream.
 */
#ifndef WINDOWING_CAPTURE_H
#define WINDOWING_CAPTURE_H

#include "utils/relcache.h"

/* While set, deletes from this stream's table are retention and reach no one. */
extern Oid capture_expiring;

extern void capture_init(void);
extern void capture_attached(Relation table, Oid stream);

#endif
