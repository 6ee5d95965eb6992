/*
 * flow.h
 *	  The tables whose changes reach a stream, and the streams that read it in turn.
 */
#ifndef WINDOWING_FLOW_H
#define WINDOWING_FLOW_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

extern List *flow_captured(Oid stream);
extern List *flow_sources(Oid stream);
extern List *flow_inner_streams(Oid stream);
extern List *flow_all_captured(Oid stream);
extern void flow_lock_sources(Oid stream, LOCKMODE lock);
extern List *flow_downstream(Oid stream);

#endif
