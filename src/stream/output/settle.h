/*
 * settle.h
 *	  Deciding what a window emits, and what it waits for next.
 */
#ifndef WINDOWING_SETTLE_H
#define WINDOWING_SETTLE_H

#include "stream/output/compare.h"
#include "stream/output/condition.h"
#include "stream/output/feed.h"
#include "stream/state/clock.h"
#include "stream/state/kind.h"
#include "stream/state/pending.h"
#include "stream/state/request.h"

/* All that a window's changes go to, for the length of a step. */
typedef struct Settler
{
	const Options *options;
	const StreamQuery *query;
	const KindRules *rules;
	Clock *clock;
	Store *store;
	Pending *pending; /* NULL unless the windows suit that */
	Requests *requests;
	Targets *targets;
	ResultMaker *results;
	Comparer *comparer;
	bool spares_rounding;	/* change no final row that verify() would not show */
	Conditions *conditions; /* NULL if there are none */
	Feed feed;
	MemoryContext scratch; /* reset between windows */

	bool loading;	   /* the first load feeds no window that it finds final ... */
	bool holding_back; /* ... and shows no open one until its last slice */

	/* What the windows settled so far have come to. */
	bool released;				/* has a final one left the store? */
	int64 *longest;				/* that has been shown; see Progress */
	Timestamp earliest_written; /* the earliest end of one that has been emitted */
	Timestamp earliest_open;	/* the earliest start of one that is still open */
} Settler;

typedef enum Firing
{
	HOLD,
	FIRE,
	FIRE_AND_CLOSE
} Firing;

/* Can new rows go into a window with these bounds?  A session's rows have been judged. */
static inline bool
settler_takes_rows(const Settler *settler, Key key, Window bounds)
{
	return settler->rules->merges ||
		   (bounds.start >= settler->options->since &&
			(!clock_is_past(settler->clock, bounds,
							clock_most(settler->clock).prior_horizon) ||
			 !clock_was_final(settler->clock, key, bounds)));
}

extern OpenWindow *settler_window_of_row(Settler *settler, Key key, Window bounds,
										 bool final);
extern const Row *settler_find_row(Settler *settler, OpenWindow *window);
extern const char *settler_emission_type(const Settler *settler, const OpenWindow *window,
										 bool has_news);

extern bool window_is_showing(const Settler *settler, const OpenWindow *window);
extern Firing window_test(Settler *settler, const OpenWindow *window);
extern void window_fire(Settler *settler, OpenWindow *window, Firing firing);
extern void window_discard(Settler *settler, OpenWindow *window);
extern void window_settle(Settler *settler, OpenWindow *window);
extern void settle_all(Settler *settler);
extern void settle_due(Settler *settler);
extern void settle_polled(Settler *settler);

#endif
