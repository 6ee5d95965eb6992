/*
 * reads.h
 *	  Which tables a stream captures, and which of their columns.
 */
#ifndef WINDOWING_READS_H
#define WINDOWING_READS_H

#include "stream/catalog/definition.h"

/* The columns that are read of one table, as tree_columns_read() gives them. */
typedef struct Read
{
	Oid table;
	Bitmapset *columns;
} Read;

extern List *reads_add(List *reads, Oid table, const Bitmapset *columns);
extern List *reads_of_sources(List *reads, const StreamQuery *query);
extern Query *reads_to_part(List *tables, List *reads);
extern bool reads_is_hypertable(Oid relid);
extern List *reads_named_lookups(const Options *options);
extern Query *reads_choose_followed(const StreamQuery *query, const Options *options,
									Oid owner, List **unfollowable);

#endif
