/*
 * rework.h
 *	  Carrying a stream's bookkeeping over to a new query, or to a new clock_by.
 */
#ifndef WINDOWING_REWORK_H
#define WINDOWING_REWORK_H

#include "stream/catalog/progress.h"
#include "stream/query/query.h"

/* How a stream's clocks were kept. */
typedef struct Clocking
{
	List *keys;	 /* as StreamQuery has them */
	List *types; /* of the values, each followed by its collation */
} Clocking;

/* What new inner streams must know of those whose place they take. */
typedef struct Legacy
{
	Timestamp clock;
	Timestamp horizon;
	Timestamp purged_before; /* minus infinity if no row is known to have been purged */
} Legacy;

/* These two come before the new definition is stored, and the rest after. */
extern Clocking rework_clocking(const StreamQuery *query);
extern Legacy rework_survey(Oid relid);

extern void rework_windows(Oid relid, bool new_tables, const Legacy *legacy);
extern void rework_clocks(Oid relid, Clocking before, bool is_new);
extern void rework_inherit(Progress *progress, const Legacy *legacy);

#endif
