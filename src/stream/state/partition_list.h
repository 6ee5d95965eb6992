/*
 * partition_list.h
 *	  The type windowing.partition_list: a source's tables, as the last step found them.
 */
#ifndef WINDOWING_PARTITION_LIST_H
#define WINDOWING_PARTITION_LIST_H

#include "nodes/pg_list.h"

#include "window/window.h"

typedef struct Partition
{
	Oid table;				  /* invalid in a list from a dump */
	Oid file;				  /* see partition_file() */
	TransactionId away_since; /* invalid for as long as its rows are the source's */
	Window times;
	bool is_empty; /* is known only in a list from a dump */
	Oid root;	   /* the source that it is or is a partition of, which is not stored */
} Partition;

extern List *partition_list_read(struct varlena *stored);
extern bytea *partition_list_write(Oid stream, List *list);

#endif
