/*
 * call.h
 *	  From the values that a generator is called with to times and a spec.
 */
#ifndef WINDOWING_CALL_H
#define WINDOWING_CALL_H

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "utils/date.h"
#include "utils/timestamp.h"

#include "window/window.h"

/* After the time come the size, any slide, and for a grid the zone and the origin. */
#define MAX_WINDOW_ARGUMENTS 4

typedef struct SpecCache SpecCache;

/* A spec with the last window that its user found, to save finding it again. */
typedef struct CachedSpec
{
	WindowSpec spec;
	Window recent;
} CachedSpec;

/*
 * Read a timestamptz, timestamp or date.  A date past the last timestamp gives
 * a finite time that is out of range, so that its window is too.
 */
static inline Timestamp
time_from_datum(Datum value, Oid type)
{
	DateADT date;

	if (type != DATEOID)
		return DatumGetTimestamp(value);

	date = DatumGetDateADT(value);
	if (DATE_NOT_FINITE(date))
		return DATE_IS_NOBEGIN(date) ? DT_NOBEGIN : DT_NOEND;
	return Min(date, TIMESTAMP_END_JULIAN - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

/* The inverse, for a time that came from a value of that type. */
static inline Datum
time_to_datum(Timestamp time, Oid type)
{
	return type == DATEOID ? DateADTGetDatum((DateADT) (time / USECS_PER_DAY))
						   : TimestampGetDatum(time);
}

/* The type is timestamp or timestamptz. */
static inline Expr *
time_to_const(Timestamp time, Oid type)
{
	return (Expr *) makeConst(type, -1, InvalidOid, sizeof(Timestamp),
							  TimestampGetDatum(time), false, true);
}

static inline Oid
time_bound_type(Oid type)
{
	return type == DATEOID ? TIMESTAMPOID : type;
}

static inline bool
type_is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

extern bool call_has_address(Oid function, PGFunction address);
extern FuncExpr *call_in_from(const RangeTblEntry *rte);
extern Oid call_find_sibling(Oid function, const char *name, int nargs, const Oid *types);
extern int call_count_arguments(const WindowKind *kind);
extern bool call_make_spec(WindowSpec *spec, const WindowKind *kind, Oid time_type,
						   const NullableDatum *arguments);
extern SpecCache *spec_cache_create(const WindowKind *kind, Oid time_type);
extern CachedSpec *spec_cache_find(SpecCache *cache, const NullableDatum *arguments);
extern void cached_spec_seek(CachedSpec *cached, Timestamp time, WindowCursor *cursor);

#endif
