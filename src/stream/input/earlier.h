/*
 * earlier.h
 *	  The followed tables as they were before a step's changes to them.
 */
#ifndef WINDOWING_EARLIER_H
#define WINDOWING_EARLIER_H

#include "utils/queryenvironment.h"

#include "stream/base/tally.h"
#include "stream/input/input.h"
#include "stream/input/table_rows.h"

/* What a step's changes to a followed table come to. */
typedef struct TableChanges
{
	TableRows *table;
	Tally *tally; /* for each row, how many more the table has than it had */
} TableChanges;

typedef struct Earlier Earlier;

extern TableChanges *table_changes_find(List *changes, Oid table);
extern Tuplestorestate *table_changes_list(const TableChanges *changes, bool only_gone);

extern Earlier *earlier_create(const Input *input, List *links, List *changes,
							   Snapshot snapshot);
extern void earlier_replace_tables(Earlier *earlier, Query *query,
								   QueryEnvironment *environment, int count);
extern void earlier_fill_tables(Earlier *earlier, const Batch *images);
extern void earlier_empty_tables(Earlier *earlier);
extern void earlier_destroy(Earlier *earlier);

#endif
