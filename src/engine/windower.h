/*
 * windower.h
 *	  Turning input sorted by key and time into windows.
 *
 * The input is either the output of pane tables, and each window then has a
 * merged state, or raw rows, which each window then gives back.  Windows come
 * out in order of key, start and end.
 *
 * Raw rows can also be summed here.  A pane then gets its state only when a
 * window that holds it is merged, so nothing is computed from the other rows.
 */
#ifndef WINDOWING_WINDOWER_H
#define WINDOWING_WINDOWER_H

#include "utils/tuplestore.h"

#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "engine/plan_reader.h"
#include "engine/projection.h"
#include "window/frame.h"

typedef struct Windower
{
	/* The current window. */
	Key key;
	Window window;

	const WindowSpec *spec;
	const Grouping *grouping;
	MemoryContext lifetime;
	Size held_bytes;		  /* of the states of the panes in the ring */
	MemoryContext key_memory; /* for the key and its panes */
	PaneCache bounds;
	Framer framer;

	RowSource source;
	void *source_arg;
	bool started;
	TupleTableSlot *ahead; /* read but not used; NULL at the end */
	bool ahead_in_key;

	/* The panes numbered from "first" up to "end", in a ring. */
	struct HeldPane *ring;
	int64 ring_size;
	int64 first;
	int64 end;

	/* For panes with states. */
	Accumulator *merged;
	Accumulator *prefix;
	Accumulator *scratch;
	Pivot pivot;
	bool direct; /* do without suffixes, as they are too big or have bags? */

	/* For raw rows, which are numbered within the key. */
	Tuplestorestate *rows;
	TupleTableSlot *row;
	int64 rows_stored;
	int64 rows_passed; /* by the tuplestore's first read pointer */
	int64 rows_left;   /* in the current window */

	/* For raw rows that are summed here. */
	Projection *inputs;
	Reader *pane_rows;
	int64 summed; /* panes before this one have a state, or will never need one */
} Windower;

extern Windower *windower_create(const WindowSpec *spec, const Grouping *grouping,
								 Aggregates *aggregates, RowSource source,
								 void *source_arg);
extern void windower_sum_rows(Windower *windower, Projection *inputs);
extern bool windower_next(Windower *windower);
extern Accumulator *windower_merge(Windower *windower);
extern const bytea *windower_next_pane(Windower *windower, Timestamp *time);
extern TupleTableSlot *windower_next_row(Windower *windower);
extern void windower_destroy(Windower *windower);

#endif
