/*
 * sliding.c
 *	  A stream's rules for sliding windows.
 *
 * A row brings about new windows, whose other rows no stored state has kept apart.  So
 * every row has the windows around it recomputed, as a rule from recent.c's copy.
 */
#include "postgres.h"

#include "stream/state/kind.h"

/* The window that ends at the row is final.  The one that starts at it may not be. */
static Verdict
sliding_judge(const OldRow *row, Store *store)
{
	int64 size = row->input->aggregation->query->spec.size.usecs;

	return (Verdict){row->time + size >= row->horizon, row->time >= row->since};
}

/* One window starts just after the row. */
static Window
sliding_touched_by(const StreamQuery *query, Timestamp time)
{
	return (Window){time, time_add(time, 2)};
}

const KindRules sliding_rules = {
	.judge = sliding_judge,
	.locate = fixed_locate,
	.least_end = fixed_least_end,
	.keep_until = fixed_keep_until,
	.touched_by = sliding_touched_by,
	.reach = fixed_reach,
	.shown_range = fixed_shown_range,
	.pair = fixed_pair,
};
