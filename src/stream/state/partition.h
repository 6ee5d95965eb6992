/*
 * partition.h
 *	  What the catalogs, and a table's own pages, tell of one table of a source.
 */
#ifndef WINDOWING_PARTITION_H
#define WINDOWING_PARTITION_H

#include "stream/catalog/progress.h"
#include "stream/query/query.h"

extern List *partition_tree(Oid table);
extern bool partition_is_by_range(Oid table);
extern Oid partition_file(Oid table);
extern Window partition_times(const Source *source, Oid table, bool *exclusive);
extern bool partition_has_row_from_before(Oid relid, TransactionId xid);
extern bool partition_is_empty(Oid relid, Snapshot snapshot);
extern TransactionId partition_oldest_unseen(const Progress *progress);
extern TimestampTz partition_last_recovery(void);
extern bool partition_was_emptied_by_crash(Oid table, const Progress *progress);

#endif
