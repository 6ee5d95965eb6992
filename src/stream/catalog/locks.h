/*
 * locks.h
 *	  Taking all the locks that a change to a stream needs, without a deadlock.
 */
#ifndef WINDOWING_LOCKS_H
#define WINDOWING_LOCKS_H

#include "nodes/pg_list.h"
#include "storage/lockdefs.h"

extern void locks_take_together(Oid stream, List *sources, LOCKMODE source_lock);

#endif
