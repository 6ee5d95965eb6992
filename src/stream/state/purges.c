/*
 * purges.c
 *	  Where a stream's source may no longer have the rows that its windows count.
 *
 * A final window does not know how many rows it has, and so could not tell that
 * recomputing it would lose some.  These marks tell.  Each is a range of rows' times, for
 * one key or for all.  When there are too many they are made coarser, which can only have
 * more changes recorded as late and fewer applied.
 *
 * They are stored in the progress row, and read only by a step that has a use for them.
 * The packed form is an item of bytes for each kind of mark, with its ranges for all
 * keys.  Then comes each key that has marks of its own, and the same items for those.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/state/purges.h"
#include "stream/state/seal.h"

/* Past this many ranges, they are brought down to half as many. */
#define MAX_RANGES 4096
#define MAX_KEYS 256

typedef struct Marks
{
	Ranges of[MARK_KINDS];
} Marks;

struct Purges
{
	Progress *progress;
	const Grouping *grouping;
	MemoryContext memory;
	Ranges for_now; /* lost rows of all keys, which are not stored here */

	/* Made when they are first used. */
	MemoryContext marks_memory;
	ItemType *key_types;
	Seal seal;
	Marks all_keys;
	KeyMap *keys;  /* of Marks; NULL if there are none */
	Marks any_key; /* the times of those */
	int count;	   /* of ranges */
	bool changed;
};

Purges *
purges_open(Progress *progress, const Aggregation *aggregation)
{
	Purges *purges = palloc(sizeof(Purges));

	*purges = (Purges){progress, aggregation->grouping, CurrentMemoryContext};
	return purges;
}

static List *
key_entries(const Purges *purges)
{
	return purges->keys ? keymap_entries(purges->keys) : NIL;
}

static void
add(Purges *purges, Mark mark, const Key *key, Window times)
{
	Ranges *ranges = &purges->all_keys.of[mark];

	if (key != NULL && purges->grouping->ncompared > 0)
	{
		KeyEntry *entry;

		if (purges->keys == NULL)
			purges->keys = keymap_create(purges->grouping, purges->marks_memory);
		entry = keymap_find(purges->keys, *key, true);
		if (entry->data == NULL)
			entry->data = MemoryContextAllocZero(purges->marks_memory, sizeof(Marks));
		ranges = &((Marks *) entry->data)->of[mark];
		ranges_add(&purges->any_key.of[mark], times, purges->marks_memory);
	}
	purges->count -= ranges->count;
	ranges_add(ranges, times, purges->marks_memory);
	purges->count += ranges->count;
}

static void
unpack_marks(Purges *purges, const char **in, const Key *key)
{
	for (Mark mark = 0; mark < MARK_KINDS; mark++)
	{
		Bytes ranges = item_unpack_bytes(in, ITEM_BYTES);

		for (Size left = ranges.length / sizeof(Window); left > 0; left--)
		{
			Window times;

			unpack_bytes(&ranges.data, &times, sizeof(Window));
			add(purges, mark, key, times);
		}
	}
}

static void
unpack(Purges *purges, const bytea *packed)
{
	const Grouping *grouping = purges->grouping;
	const char *in = VARDATA(packed);
	Key key = key_create(grouping);

	memset(key.nulls, true, grouping->ncolumns);
	unpack_marks(purges, &in, NULL);
	while (*in != ITEM_END)
	{
		for (int i = 0; i < grouping->ncompared; i++)
			key.values[i] = item_unpack(&in, &purges->key_types[i], &key.nulls[i]);
		unpack_marks(purges, &in, &key);
	}
}

/* If they cannot be read, as when a key's type has been altered, any row may be lost. */
static void
load(Purges *purges)
{
	const Grouping *grouping = purges->grouping;
	const Progress *progress = purges->progress;
	MemoryContext caller;
	List *types = NIL;
	bytea *packed;

	if (likely(purges->marks_memory != NULL))
		return;
	caller = MemoryContextSwitchTo(purges->memory);
	purges->marks_memory =
		AllocSetContextCreate(purges->memory, "windowing purges", ALLOCSET_DEFAULT_SIZES);
	purges->key_types = palloc(grouping->ncompared * sizeof(ItemType));
	for (int i = 0; i < grouping->ncompared; i++)
		purges->key_types[i] =
			item_type(&types, TupleDescAttr(grouping->desc, i)->atttypid);
	purges->seal = seal_create("purges", types, 0, false);

	packed = progress->purges
				 ? seal_unwrap(&purges->seal, PointerGetDatum(progress->purges))
				 : NULL;
	if (packed != NULL)
		unpack(purges, packed);
	else if (progress->purges != NULL)
		purges_mark(purges, MARK_LOST, NULL,
					(Window){DT_NOBEGIN,
							 time_add(Max(progress->clock, progress->fastest_clock), 1)});
	MemoryContextSwitchTo(caller);
}

/* Add some marks again, with at most some number of ranges of each kind. */
static void
add_coarsened(Purges *purges, const Key *key, Marks *marks, int most)
{
	for (Mark mark = 0; mark < MARK_KINDS; mark++)
	{
		Ranges *ranges = &marks->of[mark];

		ranges_coarsen(ranges, most);
		for (int i = 0; i < ranges->count; i++)
		{
			if (key == NULL ||
				!ranges_cover(&purges->all_keys.of[mark], ranges->ranges[i]))
				add(purges, mark, key, ranges->ranges[i]);
		}
	}
}

/* With too many keys, each one's marks come to be for all. */
static void
compact(Purges *purges)
{
	const int share = MAX_RANGES / 4 / MARK_KINDS;
	MemoryContext old_memory = purges->marks_memory;
	List *entries = key_entries(purges);
	Marks all_keys = purges->all_keys;
	bool keep_keys = list_length(entries) <= MAX_KEYS;
	ListCell *cell;

	purges->marks_memory =
		AllocSetContextCreate(purges->memory, "windowing purges", ALLOCSET_DEFAULT_SIZES);
	purges->all_keys = (Marks){0};
	purges->any_key = (Marks){0};
	purges->keys = NULL;
	purges->count = 0;
	add_coarsened(purges, NULL, &all_keys, share);
	foreach (cell, entries)
	{
		KeyEntry *entry = lfirst(cell);

		add_coarsened(purges, keep_keys ? &entry->key : NULL, entry->data,
					  keep_keys ? share / list_length(entries) : share);
	}
	MemoryContextDelete(old_memory);
	if (purges->count > MAX_RANGES / 2)
		compact(purges);
}

/* A NULL key stands for all. */
void
purges_mark(Purges *purges, Mark mark, const Key *key, Window times)
{
	load(purges);
	if (times.start >= times.end)
		return;
	add(purges, mark, key, times);
	purges->changed = true;
	if (purges->count > MAX_RANGES)
		compact(purges);
}

/* For the length of the step, as for a partition that is detached and may come back. */
void
purges_mark_for_now(Purges *purges, Window times)
{
	if (times.start < times.end)
		ranges_add(&purges->for_now, times, purges->memory);
}

bool
purges_are_marked_for_now(Purges *purges, Window times)
{
	return ranges_meet(&purges->for_now, times);
}

/* Here a NULL key stands for any. */
bool
purges_are_marked(Purges *purges, Mark mark, const Key *key, Window times)
{
	KeyEntry *entry;

	if (mark == MARK_LOST && purges_are_marked_for_now(purges, times))
		return true;
	if (purges->progress->purges == NULL && purges->marks_memory == NULL)
		return false;
	load(purges);
	if (ranges_meet(&purges->all_keys.of[mark], times))
		return true;
	if (!ranges_meet(&purges->any_key.of[mark], times))
		return false;
	if (key == NULL)
		return true;
	entry = keymap_find(purges->keys, *key, false);
	return entry != NULL && ranges_meet(&((Marks *) entry->data)->of[mark], times);
}

/* May a window count rows at some times that the source no longer has? */
bool
purges_affect(Purges *purges, const Key *key, Window times, bool final)
{
	return purges_are_marked(purges, MARK_LOST, key, times) ||
		   (final && purges_are_marked(purges, MARK_DELETED, key, times));
}

static void
remove_marks(Purges *purges, Mark mark, const Selector *only, Window times)
{
	ListCell *cell;

	if (only == NULL)
	{
		ranges_remove(&purges->all_keys.of[mark], times, purges->marks_memory);
		ranges_remove(&purges->any_key.of[mark], times, purges->marks_memory);
	}
	foreach (cell, key_entries(purges))
	{
		const KeyEntry *entry = lfirst(cell);

		if (selector_has_key(only, entry->key))
			ranges_remove(&((Marks *) entry->data)->of[mark], times,
						  purges->marks_memory);
	}
}

/* All the windows of some keys' rows at some times now match the source, or have gone. */
void
purges_forget(Purges *purges, const Selector *only, Window times)
{
	if (only != NULL && !selector_is_compared(only, purges->grouping))
		return;
	load(purges);
	for (Mark mark = 0; mark < MARK_KINDS; mark++)
		remove_marks(purges, mark, only, times);
	purges->changed = true;
}

static bool
has_marks(const Marks *marks)
{
	return marks->of[MARK_LOST].count + marks->of[MARK_DELETED].count +
			   marks->of[MARK_UNCOUNTED].count >
		   0;
}

static void
pack_marks(StringInfo out, Marks *marks)
{
	for (Mark mark = 0; mark < MARK_KINDS; mark++)
	{
		Ranges *ranges = ranges_sort(&marks->of[mark]);

		item_pack_bytes(
			out, ITEM_BYTES,
			(Bytes){(const char *) ranges->ranges, ranges->count * (int) sizeof(Window)});
	}
}

/* Put any changes in the progress.  No open window has rows from before "open_from". */
void
purges_save(Purges *purges, Timestamp open_from)
{
	StringInfo out;
	bool any;
	ListCell *cell;

	if (!purges->changed)
		return;
	remove_marks(purges, MARK_UNCOUNTED, NULL, (Window){DT_NOBEGIN, open_from});

	out = makeStringInfo();
	pack_start(out);
	pack_marks(out, &purges->all_keys);
	any = has_marks(&purges->all_keys);
	foreach (cell, key_entries(purges))
	{
		KeyEntry *entry = lfirst(cell);

		if (!has_marks(entry->data))
			continue;
		for (int i = 0; i < purges->grouping->ncompared; i++)
			item_pack(out, &purges->key_types[i], entry->key.values[i],
					  entry->key.nulls[i]);
		pack_marks(out, entry->data);
		any = true;
	}
	item_pack_tag(out, ITEM_END);
	purges->progress->purges = any ? (struct varlena *) DatumGetPointer(
										 seal_wrap(&purges->seal, pack_finish(out)))
								   : NULL;
}
