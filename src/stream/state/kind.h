/*
 * kind.h
 *	  What a stream does differently for each kind of window.
 *
 * src/window says where windows begin and end.  The rest is in this one table, which
 * grid.c, session.c and sliding.c fill in.
 */
#ifndef WINDOWING_KIND_H
#define WINDOWING_KIND_H

#include "stream/input/input.h"
#include "stream/state/store.h"

/* A row that is behind the horizon.  Any other counts in all its windows. */
typedef struct OldRow
{
	const Input *input;
	const Batch *batch;
	int row;
	Key key;
	Timestamp time;
	Timestamp horizon; /* from before the step */
	Timestamp since;
} OldRow;

typedef struct Verdict
{
	bool counted; /* in at least one window */
	bool missed;  /* by at least one */
} Verdict;

/* Windows that overlap "touched" are to be recomputed, from the rows in "rows". */
typedef struct Reach
{
	Window touched;
	Window rows;
} Reach;

typedef struct KindRules
{
	/*
	 * Do windows grow and merge as rows arrive?  If so, only the windows themselves tell
	 * how far they reach, and one that loses a row may split.
	 */
	bool merges;

	Verdict (*judge)(const OldRow *row, Store *store);

	/*
	 * Go to the first window that a row would be in if it were alone;
	 * window_next_holding() gives the rest.  NULL if a row cannot be added to windows,
	 * which must be recomputed.
	 */
	void (*first_window)(const Input *input, const Batch *batch, int row, Timestamp time,
						 WindowCursor *cursor);

	/*
	 * Zero if rows with some bounds belong to a window of their key.  Otherwise below
	 * zero if that window comes first.  No such window ends before least_end().
	 */
	int (*locate)(Window window, Window bounds);
	Timestamp (*least_end)(Window bounds);

	/* A final window must be remembered until the horizon is here, to judge rows by. */
	Timestamp (*keep_until)(const WindowSpec *spec, Window window);

	/* The windows that a row bears on overlap these times. */
	Window (*touched_by)(const StreamQuery *query, Timestamp time);

	/* What to recompute, in order to have the windows that overlap some times. */
	Reach (*reach)(const StreamQuery *query, Window times);

	/*
	 * Where to look in the first column of the result's index for the windows of the rows
	 * at some times.  No window there is longer than "longest".
	 */
	Window (*shown_range)(const StreamQuery *query, Window rows, int64 longest);

	/*
	 * Zero if a stored window is the one that was computed, going by the bounds that the
	 * table has.  Otherwise below zero if the stored one comes first, with "in_the_way"
	 * set if the two cannot both be.
	 */
	int (*pair)(const StreamQuery *query, Window stored, Window computed,
				bool *in_the_way);
} KindRules;

extern const KindRules grid_rules;
extern const KindRules session_rules;
extern const KindRules sliding_rules;

extern const KindRules *kind_rules(const WindowKind *kind);
extern Window kind_guess_bounds(const StreamQuery *query, Timestamp bound);
extern OpenWindow *kind_find_shown(const StreamQuery *query, Store *store, Key key,
								   Window row);

/* For sessions that close_when has closed. */
extern Timestamp session_next_final(Store *store, Key key, Timestamp time);
extern bool session_bars_row(Window alone, const OpenWindow *next, Timestamp next_final);

/* What grid.c and sliding.c share, since their windows never move. */
extern int fixed_locate(Window window, Window bounds);
extern Timestamp fixed_least_end(Window bounds);
extern Timestamp fixed_keep_until(const WindowSpec *spec, Window window);
extern Reach fixed_reach(const StreamQuery *query, Window times);
extern Window fixed_shown_range(const StreamQuery *query, Window rows, int64 longest);
extern int fixed_pair(const StreamQuery *query, Window stored, Window computed,
					  bool *in_the_way);

#endif
