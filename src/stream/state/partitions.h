/*
 * partitions.h
 *	  Noticing that a table of the source has lost all its rows at once.
 */
#ifndef WINDOWING_PARTITIONS_H
#define WINDOWING_PARTITIONS_H

#include "stream/state/purges.h"

typedef struct Partitions Partitions;

extern Partitions *partitions_review(Progress *progress, const StreamQuery *query,
									 List *notes, TransactionId first_writer,
									 Purges *purges);
extern bool partitions_change_joins(const Partitions *partitions);
extern Window partitions_times_of(const Partitions *partitions, Oid table);
extern void partitions_note_row(Partitions *partitions, Timestamp earliest);
extern void partitions_forget(Partitions *partitions, Window times);
extern bool partitions_have_losses(const Partitions *partitions);
extern void partitions_save(Partitions *partitions, Timestamp rows_before);
extern bool partitions_include(const Progress *progress, Oid table);

#endif
