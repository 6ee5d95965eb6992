/*
 * region.c
 *	  Sets of keys and times whose windows are to be recomputed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/internal.h"

/* Small enough that what is allocated tells what is used. */
#define MAX_BLOCK_BYTES (32 * 1024)

static int
compare_starts(const void *a, const void *b)
{
	return time_compare(((const Window *) a)->start, ((const Window *) b)->start);
}

Ranges *
ranges_tidy(Ranges *set)
{
	int last = 0;

	if (set->tidy || set->count == 0)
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
	set->tidy = true;
	return set;
}

/* The set must not be empty. */
Window
ranges_hull(Ranges *set)
{
	ranges_tidy(set);
	return (Window){set->ranges[0].start, set->ranges[set->count - 1].end};
}

static void
ranges_add(Ranges *set, Window range, MemoryContext memory)
{
	Window *last = set->ranges ? &set->ranges[set->count - 1] : NULL;

	if (last != NULL && last->start <= range.start && range.start <= last->end)
	{
		last->end = Max(last->end, range.end);
		return;
	}
	if (set->ranges == NULL ||
		(set->count == set->capacity && ranges_tidy(set)->count >= set->capacity / 2))
	{
		set->capacity = Max(2 * set->capacity, 2);
		set->ranges = set->ranges
						  ? repalloc(set->ranges, set->capacity * sizeof(Window))
						  : MemoryContextAlloc(memory, set->capacity * sizeof(Window));
	}
	set->ranges[set->count++] = range;
	set->tidy = false;
}

/* The first range that overlaps some times, or NULL. */
static const Window *
ranges_find(Ranges *set, Window times)
{
	int low = 0;
	int high = ranges_tidy(set)->count;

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

static bool
ranges_cover(Ranges *set, Window times)
{
	const Window *range = ranges_find(set, times);

	return range != NULL && window_covers(*range, times);
}

/* They are freed by deleting their memory context. */
Regions *
regions_create(const Stream *stream)
{
	MemoryContext memory =
		AllocSetContextCreate(stream->memory, "windowing regions", 0,
							  ALLOCSET_DEFAULT_INITSIZE, MAX_BLOCK_BYTES);
	Regions *regions = MemoryContextAllocZero(memory, sizeof(Regions));

	regions->stream = stream;
	regions->memory = memory;
	regions->keys = keymap_create(stream, memory);
	regions->ceiling = DT_NOEND;
	return regions;
}

bool
regions_are_full(const Regions *regions)
{
	return regions->memory->mem_allocated > get_hash_memory_limit();
}

/* Become one range for all keys.  Full regions stay full, so the sets can share it. */
static void
blur(Regions *regions)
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
	if (regions->loose && regions_are_full(regions))
	{
		blur(regions);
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

/*
 * Add the windows that overlap some times.  Sessions then need widening; see
 * pair_widen_to_sessions().
 */
void
regions_add_times(Regions *regions, const Key *key, Window times)
{
	const StreamQuery *query = regions->stream->query;
	Window rows = times;

	if (query->per_row)
		rows = (Window){time_add(times.start, -query->longest),
						time_add(times.end, query->longest)};
	else if (!query->spec.kind->merges)
		rows = window_reach(&query->spec, times);
	else if (query->start_output < 0 || query->end_output < 0)
	{
		/* With one bound, a stored session does not tell what it may have split into. */
		rows.end = times.end = time_add(times.end, query->spec.size.usecs);
	}
	regions_add(regions, key, times, rows);
}

/* Add the windows that a row bears on. */
void
regions_add_row(Regions *regions, const Key *key, Timestamp time)
{
	const StreamQuery *query = regions->stream->query;
	const WindowSpec *spec = &query->spec;

	/* A pane has the same windows as the row, and merges with its neighbours. */
	regions_add_times(regions, key,
					  spec->kind->on_grid && !query->per_row
						  ? spec->kind->pane(spec, time)
						  : window_touched_by(spec->kind, time));
}

static Region *
region_of(Regions *regions, Key key)
{
	KeyEntry *entry = regions->nkeys > 0 ? keymap_find(regions->keys, key, false) : NULL;

	return entry ? entry->data : NULL;
}

/* Are any of a key's rows at these times to be read? */
bool
regions_meet(Regions *regions, Key key, Window times)
{
	Region *region;

	if (ranges_find(&regions->all_keys.rows, times) != NULL)
		return true;
	region = region_of(regions, key);
	return region != NULL && ranges_find(&region->rows, times) != NULL;
}

/* Are all of them? */
bool
regions_hold(Regions *regions, Key key, Window times)
{
	Region *region;

	if (ranges_cover(&regions->all_keys.rows, times))
		return true;
	region = region_of(regions, key);
	return region != NULL && ranges_cover(&region->rows, times);
}

static bool
region_wants(Region *region, const WindowSpec *spec, Window window)
{
	return region != NULL &&
		   ranges_find(&region->touched,
					   (Window){window.start, window_limit(spec->kind, window.end)}) !=
			   NULL &&
		   (spec->kind->merges
				? ranges_find(&region->rows, window_extent(spec, window)) != NULL
				: ranges_cover(&region->rows, window_extent(spec, window)));
}

/* Is a window to be recomputed?  Others may come out of the same rows, but in part. */
bool
regions_want(Regions *regions, Key key, Window window)
{
	const WindowSpec *spec = regions->stream->spec;

	return region_wants(&regions->all_keys, spec, window) ||
		   region_wants(region_of(regions, key), spec, window);
}
