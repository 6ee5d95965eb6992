/*
 * admit.h
 *	  What a call that manages a stream checks and locks before it does its work.
 */
#ifndef WINDOWING_ADMIT_H
#define WINDOWING_ADMIT_H

#include "fmgr.h"

extern void take_stream(Oid relid, const char *call);
extern bool leave_to_shards(FunctionCallInfo fcinfo, const char *call);
extern void require_read_committed(const char *call);

#endif
