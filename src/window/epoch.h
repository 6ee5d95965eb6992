/*
 * epoch.h
 *	  Times that are stored as integers, counted from 1970.
 */
#ifndef WINDOWING_EPOCH_H
#define WINDOWING_EPOCH_H

#include "nodes/primnodes.h"

#include "compat.h"
#include "window/window.h"

/* A count of this unit, times "usecs" and divided by "per_usec", is microseconds. */
typedef struct EpochUnit
{
	const char *name;
	int64 usecs;
	int64 per_usec;
} EpochUnit;

/* An expression that converts an integer in a constant unit, taken apart. */
typedef struct Epoch
{
	Oid function;
	bool clamps; /* does it give an infinity for a time out of range, not an error? */
	const EpochUnit *unit;
	Expr *count; /* the integer, without the casts that widen it */
	Oid type;	 /* of that: smallint, integer or bigint */
} Epoch;

extern const EpochUnit *epoch_unit_lookup(Datum name);
pg_noreturn extern void epoch_report_no_unit(const WindowKind *kind);
pg_noreturn extern void epoch_report_range(int64 count, const EpochUnit *unit);

extern Expr *epoch_make_time(Oid generator, Expr *count, Expr *unit);
extern Expr *epoch_make_clamping(Expr *time);
extern bool epoch_match(const Expr *time, Epoch *epoch);
extern Timestamp epoch_read(const Epoch *epoch, Datum count);
extern bool epoch_is_exact(const Epoch *epoch, Datum count);
extern Expr *epoch_compare(const Epoch *epoch, int strategy, Expr *limit, int64 shift);

/* Rounds down.  A time out of range becomes the nearer infinity. */
static inline Timestamp
epoch_to_time(int64 count, const EpochUnit *unit)
{
	int64 usecs;

	if (unit->per_usec > 1)
		usecs = count / unit->per_usec - (count % unit->per_usec < 0);
	else if (unlikely(pg_mul_s64_overflow(count, unit->usecs, &usecs)))
		return count < 0 ? DT_NOBEGIN : DT_NOEND;
	return time_clamp(time_add(UNIX_EPOCH, usecs));
}

#endif
