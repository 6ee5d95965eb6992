/*
 * region.c
 *	  Sets of times, and of the keys and times whose windows are to be recomputed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/input/region.h"

/* Small enough that what is allocated tells what is used. */
#define MAX_BLOCK_BYTES (32 * 1024)

static int
compare_starts(const void *a, const void *b)
{
	return time_compare(((const Window *) a)->start, ((const Window *) b)->start);
}

/* Put the ranges in order, and join those that touch.  Returns the same set. */
Ranges *
ranges_sort(Ranges *set)
{
	int last = 0;

	if (set->sorted || set->count == 0)
		return set;
	qsort(set->ranges, set->count, sizeof(Window), compare_starts);
	for (int i = 1; i < set->count; i++)
	{
		if (set->ranges[i].start <= set->ranges[last].end)
			set->ranges[last].end = Max(set->ranges[last].end, set->ranges[i].end);
		else
			set->ranges[++last] = set->ranges[i];
	}
	set->count = last + 1;
	set->sorted = true;
	return set;
}

/* The set must not be empty. */
Window
ranges_hull(Ranges *set)
{
	ranges_sort(set);
	return (Window){set->ranges[0].start, set->ranges[set->count - 1].end};
}

void
ranges_add(Ranges *set, Window range, MemoryContext memory)
{
	Window *last = set->count > 0 ? &set->ranges[set->count - 1] : NULL;

	if (last != NULL && last->start <= range.start && range.start <= last->end)
	{
		last->end = Max(last->end, range.end);
		return;
	}
	if (set->ranges == NULL ||
		(set->count == set->capacity && ranges_sort(set)->count >= set->capacity / 2))
	{
		set->capacity = Max(2 * set->capacity, 2);
		set->ranges = set->ranges
						  ? repalloc(set->ranges, set->capacity * sizeof(Window))
						  : MemoryContextAlloc(memory, set->capacity * sizeof(Window));
	}
	set->ranges[set->count++] = range;
	set->sorted = false;
}

void
ranges_remove(Ranges *set, Window range, MemoryContext memory)
{
	Ranges left = {0};

	for (int i = 0; i < set->count; i++)
	{
		Window old = set->ranges[i];

		if (old.start < range.start)
			ranges_add(&left, (Window){old.start, Min(old.end, range.start)}, memory);
		if (old.end > range.end)
			ranges_add(&left, (Window){Max(old.start, range.end), old.end}, memory);
	}
	*set = left;
}

/* Close the narrowest gaps, until there are no more than some number of ranges. */
void
ranges_coarsen(Ranges *set, int count)
{
	for (uint64 gap = 1; ranges_sort(set)->count > count; gap = gap * 2 + 1)
	{
		for (int i = 1; i < set->count; i++)
		{
			if ((uint64) set->ranges[i].start - (uint64) set->ranges[i - 1].end <= gap)
				set->ranges[i - 1].end = set->ranges[i].start;
		}
		set->sorted = false;
	}
}

/* The first range that overlaps some times, or NULL. */
static const Window *
ranges_find(Ranges *set, Window times)
{
	int low = 0;
	int high = ranges_sort(set)->count;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (set->ranges[middle].end <= times.start)
			low = middle + 1;
		else
			high = middle;
	}
	return low < set->count && set->ranges[low].start < times.end ? &set->ranges[low]
																  : NULL;
}

bool
ranges_meet(Ranges *set, Window times)
{
	return ranges_find(set, times) != NULL;
}

bool
ranges_cover(Ranges *set, Window times)
{
	const Window *range = ranges_find(set, times);

	return range != NULL && window_covers(*range, times);
}

/* They are freed by deleting their memory context, a child of the current one. */
Regions *
regions_create(const Grouping *grouping)
{
	MemoryContext memory =
		AllocSetContextCreate(CurrentMemoryContext, "windowing regions", 0,
							  ALLOCSET_DEFAULT_INITSIZE, MAX_BLOCK_BYTES);
	Regions *regions = MemoryContextAllocZero(memory, sizeof(Regions));

	regions->memory = memory;
	regions->keys = keymap_create(grouping, memory);
	return regions;
}

bool
regions_are_full(const Regions *regions)
{
	return regions->memory->mem_allocated > get_hash_memory_limit();
}

/*
 * Become one range for all keys, which takes no more memory however much is added.  The
 * three sets share one array from now on.  That is safe because memory is never given
 * back, so every later addition comes here again.
 */
static void
widen_to_all_keys(Regions *regions)
{
	Window hull = ranges_hull(&regions->rows);

	regions->rows.ranges[0] = hull;
	regions->rows.count = 1;
	regions->all_keys = (Region){regions->rows, regions->rows};
	regions->nkeys = 0;
}

/* A NULL key stands for all. */
void
regions_add(Regions *regions, const Key *key, Window touched, Window rows)
{
	Region *region = &regions->all_keys;

	ranges_add(&regions->rows, rows, regions->memory);
	if (regions->may_widen && regions_are_full(regions))
	{
		widen_to_all_keys(regions);
		return;
	}

	if (key != NULL)
	{
		KeyEntry *entry = keymap_find(regions->keys, *key, true);

		if (entry->data == NULL)
		{
			entry->data = MemoryContextAllocZero(regions->memory, sizeof(Region));
			regions->nkeys++;
		}
		region = entry->data;
	}
	ranges_add(&region->touched, touched, regions->memory);
	ranges_add(&region->rows, rows, regions->memory);
}

/* A key's own region, which is empty if it has none. */
static Region *
region_of(Regions *regions, Key key)
{
	static Region none;
	KeyEntry *entry = regions->nkeys > 0 ? keymap_find(regions->keys, key, false) : NULL;

	return entry ? entry->data : &none;
}

/* Are any of a key's rows at these times to be read? */
bool
regions_meet(Regions *regions, Key key, Window times)
{
	return ranges_meet(&regions->all_keys.rows, times) ||
		   ranges_meet(&region_of(regions, key)->rows, times);
}

/* The range of a key's own rows that holds a time.  There must be one. */
Window
regions_run(Regions *regions, Key key, Timestamp time)
{
	return *ranges_find(&region_of(regions, key)->rows, (Window){time, time + 1});
}

/* Are all of a key's rows at these times to be read? */
bool
regions_hold(Regions *regions, Key key, Window times)
{
	return ranges_cover(&regions->all_keys.rows, times) ||
		   ranges_cover(&region_of(regions, key)->rows, times);
}

/* Have a key's windows that overlap any of these times been asked for? */
bool
regions_touch(Regions *regions, Key key, Window times)
{
	return ranges_meet(&regions->all_keys.touched, times) ||
		   ranges_meet(&region_of(regions, key)->touched, times);
}
