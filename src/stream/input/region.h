/*
 * region.h
 *	  Sets of times, and of the keys and times whose windows are to be recomputed.
 */
#ifndef WINDOWING_REGION_H
#define WINDOWING_REGION_H

#include "stream/input/keymap.h"
#include "window/window.h"

/* A set of times.  Zeroed, it is empty. */
typedef struct Ranges
{
	Window *ranges;
	int count;
	int capacity;
	bool sorted; /* and none touching another? */
} Ranges;

/* Windows that overlap "touched" are to be recomputed, from the rows in "rows". */
typedef struct Region
{
	Ranges touched;
	Ranges rows;
} Region;

typedef struct Regions
{
	MemoryContext memory;
	Region all_keys;
	KeyMap *keys; /* of Region */
	int nkeys;
	Ranges rows;	/* of them all */
	bool may_widen; /* once full, may they become one range for all keys? */

	/* If set, this picks out rows that are not wanted although they are in a region. */
	bool (*leaves_out)(void *arg, Key key, Timestamp time);
	void *leaves_out_arg;
} Regions;

static inline bool
regions_are_empty(const Regions *regions)
{
	return regions->rows.count == 0;
}

static inline bool
regions_have_all_keys(const Regions *regions)
{
	return regions->all_keys.rows.count > 0;
}

extern void ranges_add(Ranges *set, Window range, MemoryContext memory);
extern Ranges *ranges_sort(Ranges *set);
extern Window ranges_hull(Ranges *set);
extern void ranges_remove(Ranges *set, Window range, MemoryContext memory);
extern void ranges_coarsen(Ranges *set, int count);
extern bool ranges_cover(Ranges *set, Window times);
extern bool ranges_meet(Ranges *set, Window times);

extern Regions *regions_create(const Grouping *grouping);
extern void regions_add(Regions *regions, const Key *key, Window touched, Window rows);
extern bool regions_are_full(const Regions *regions);
extern bool regions_meet(Regions *regions, Key key, Window times);
extern Window regions_run(Regions *regions, Key key, Timestamp time);
extern bool regions_hold(Regions *regions, Key key, Window times);
extern bool regions_touch(Regions *regions, Key key, Window times);

#endif
