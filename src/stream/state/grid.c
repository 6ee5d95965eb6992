/*
 * grid.c
 *	  A stream's rules for tumble, hop and cumulate, where a row's time gives its windows.
 */
#include "postgres.h"

#include "stream/state/kind.h"

/* A row counts in each of its windows that is not final. */
static Verdict
grid_judge(const OldRow *row, Store *store)
{
	const WindowSpec *spec = &row->input->aggregation->query->spec;
	Verdict verdict = {0};
	WindowCursor cursor;

	input_first_window(row->input, row->batch, row->row, row->time, &cursor);
	do
	{
		if (cursor.window.start < row->since)
			continue;
		if (cursor.window.end > row->horizon)
			verdict.counted = true;
		else
			verdict.missed = true;
	} while (!(verdict.counted && verdict.missed) &&
			 window_next_holding(spec, row->time, &cursor));
	return verdict;
}

/* A row's pane has the same windows as the row, and joins up with its neighbours. */
static Window
grid_touched_by(const StreamQuery *query, Timestamp time)
{
	return query->per_row ? (Window){time, time_add(time, 1)}
						  : query->spec.kind->pane(&query->spec, time);
}

const KindRules grid_rules = {
	.judge = grid_judge,
	.first_window = input_first_window,
	.locate = fixed_locate,
	.least_end = fixed_least_end,
	.keep_until = fixed_keep_until,
	.touched_by = grid_touched_by,
	.reach = fixed_reach,
	.shown_range = fixed_shown_range,
	.pair = fixed_pair,
};
