/*
 * census.h
 *	  Noticing that a table of the source has lost all its rows at once.
 */
#ifndef WINDOWING_CENSUS_H
#define WINDOWING_CENSUS_H

#include "stream/state/purges.h"

typedef struct Census Census;

extern Census *census_take(Progress *progress, const StreamQuery *query, List *notes,
						   TransactionId first_writer, Purges *purges);
extern bool census_changes_joins(const Census *census);
extern Window census_times_of(const Census *census, Oid table);
extern void census_note_row(Census *census, Timestamp earliest);
extern void census_forget(Census *census, Window times);
extern bool census_has_losses(const Census *census);
extern void census_save(Census *census, Timestamp rows_before);
extern bool census_includes(const Progress *progress, Oid table);

#endif
