/*
 * shard.h
 *	  On a node: making a stream of a group of shards.
 */
#ifndef WINDOWING_CITUS_SHARD_H
#define WINDOWING_CITUS_SHARD_H

#include "nodes/parsenodes.h"

extern void shard_before_trigger(CreateTrigStmt *statement, Oid source, Oid stream_shell,
								 Oid progress_shell);
extern void shard_after_trigger(Oid stream);
extern void shell_take_request(Oid progress);
extern void shard_take_request(Oid progress);

#endif
