/*
 * value_clocks.h
 *	  A clock for each value of clock_by: a stream's clocks table.
 */
#ifndef WINDOWING_VALUE_CLOCKS_H
#define WINDOWING_VALUE_CLOCKS_H

#include "engine/grouping.h"
#include "stream/catalog/options.h"
#include "stream/catalog/progress.h"
#include "stream/input/selector.h"
#include "stream/query/query.h"

/* For one step.  The inner streams of a composite stream share one. */
typedef struct ValueClocks ValueClocks;

/* Where a clock stands.  Minus infinity for one that has had no row. */
typedef struct Reading
{
	Timestamp time;
	Timestamp horizon;
} Reading;

typedef struct ValueClock
{
	Reading reading;
	bool silent; /* has it had no row for so long that it is not waited for? */
} ValueClock;

/* A value's clock as it is, and as it was before the step. */
typedef struct ValueHistory
{
	ValueClock now;
	ValueClock prior;
} ValueHistory;

static inline Reading
reading_later(Reading a, Reading b)
{
	return (Reading){Max(a.time, b.time), Max(a.horizon, b.horizon)};
}

extern void value_clocks_create_table(Bookkeeping *books, const StreamQuery *query);
extern ValueClocks *value_clocks_open(const Bookkeeping *books, const StreamQuery *query,
									  const Options *options, Progress *progress,
									  Snapshot snapshot, TimestampTz now);
extern const Grouping *value_clocks_grouping(const ValueClocks *clocks);
extern bool value_clocks_are_blank(const ValueClocks *clocks);
extern void value_clocks_close(ValueClocks *clocks);

extern ValueHistory value_clocks_read(ValueClocks *clocks, Key value);
extern void value_clocks_observe(ValueClocks *clocks, Key value, Timestamp time);
extern void value_clocks_ensure(ValueClocks *clocks, Key value);
extern void value_clocks_start(ValueClocks *clocks);
extern Timestamp value_clocks_tick(ValueClocks *clocks);
extern bool value_clocks_take_moved(ValueClocks *clocks, Key *value);
extern TimestampTz value_clocks_next_silence(const ValueClocks *clocks);
extern void value_clocks_erase(ValueClocks *clocks, const Sought *sought,
							   List *positions);

#endif
