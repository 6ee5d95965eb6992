/*
 * multiset_change.c
 *	  Emptying a bag into a multiset.
 *
 * The bag is sorted, and then merged with the tree in one pass from left to right.  A
 * subtree that it does not touch is kept as it is, unread.  What comes out of the merge
 * gathers in one unwritten node for each level.  So one value and twenty million take the
 * same road, and neither needs more memory than that and the sorts.
 *
 * A node that empties is deleted, but thin ones are not joined: a window does not live
 * long.
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"

#include "engine/ordering.h"
#include "stream/state/multiset.h"

/*
 * A node's row is not compressed up to about 2 kB.  One that is split leaves room to
 * grow.
 */
#define MAX_NODE_BYTES (BLCKSZ / 4 - 200)
#define SPLIT_AT_BYTES (MAX_NODE_BYTES * 2 / 3)
#define MIN_SPLIT_ENTRIES 2

/* The root is rewritten with its window at every step. */
#define MAX_ROOT_BYTES (BLCKSZ / 12)

/* One of the two sorted piles. */
typedef struct Cursor
{
	Ordering ordering;
	bool has_value;
	Datum value;
} Cursor;

/* The node that is being made at one level. */
typedef struct Level
{
	TreeNode node;
	int capacity;
	Size bytes;
	NodePlace place; /* of the node that it is to replace, if any */
} Level;

typedef struct Merge
{
	Multiset *multiset;
	const ValueSet *set;
	MemoryContext memory; /* for the cursors' values and the levels' */
	StringInfoData packed;
	bool consistent;

	/* The next change, if "has_change": a value, and how many more rows have it. */
	Cursor added;
	Cursor removed;
	bool has_change;
	Datum value;
	int64 rows;

	int height; /* of the levels that are in use */
	Level levels[MAX_TREE_LEVELS];
} Merge;

static inline int
compare(const Merge *merge, Datum a, Datum b)
{
	return ApplySortComparator(a, false, b, false, (SortSupport) &merge->set->order);
}

static inline void
release(Datum value, const ItemType *type)
{
	if (!type->storage.by_value)
		pfree(DatumGetPointer(value));
}

static inline void
cursor_advance(Cursor *cursor)
{
	cursor->has_value = ordering_next(&cursor->ordering, &cursor->value);
	if (!cursor->has_value)
		ordering_end(&cursor->ordering);
}

/* Go past a cursor's values that equal that of the change, and count them. */
static inline int64
cursor_count(Merge *merge, Cursor *cursor)
{
	int64 count = 0;

	for (; cursor->has_value && compare(merge, cursor->value, merge->value) == 0; count++)
	{
		release(cursor->value, &merge->set->item);
		cursor_advance(cursor);
	}
	return count;
}

/* A value that comes as often as it goes is no change. */
static void
next_change(Merge *merge)
{
	MemoryContext caller = MemoryContextSwitchTo(merge->memory);

	do
	{
		Cursor *first = !merge->removed.has_value || (merge->added.has_value &&
													  compare(merge, merge->added.value,
															  merge->removed.value) <= 0)
							? &merge->added
							: &merge->removed;

		if (merge->has_change)
			release(merge->value, &merge->set->item);
		merge->has_change = first->has_value;
		if (!merge->has_change)
			break;
		merge->value = first->value;
		cursor_advance(first);
		merge->rows = (first == &merge->added ? 1 : -1) +
					  cursor_count(merge, &merge->added) -
					  cursor_count(merge, &merge->removed);
	} while (merge->rows == 0);
	MemoryContextSwitchTo(caller);
}

/* Is the next change to a value below a limit?  NULL is no limit. */
static inline bool
has_change_below(const Merge *merge, const Datum *limit)
{
	return merge->has_change &&
		   (limit == NULL || compare(merge, merge->value, *limit) < 0);
}

static inline bool
has_sums(const Merge *merge, int level)
{
	return level > 0 && merge->set->addition != NULL;
}

static inline Size
value_bytes(Datum value, Storage storage)
{
	return 1 + (storage.length > 0 ? (Size) storage.length
								   : datumGetSize(value, false, storage.length));
}

/* About how much an entry takes when packed. */
static inline Size
entry_bytes(const Merge *merge, int level, const TreeEntry *entry)
{
	return value_bytes(entry->value, merge->set->item.storage) +
		   (level > 0					? 10
			: entry->rows > PG_INT8_MAX ? 3
										: 1) +
		   (has_sums(merge, level) ? value_bytes(entry->sum, merge->set->sum_item.storage)
								   : 0);
}

static void add_entry(Merge *merge, int level, TreeEntry entry);

/*
 * Write a level's first entries as a node, and add an entry for that to the next level.
 */
static void
write_node(Merge *merge, int level, int count)
{
	Level *made = &merge->levels[level];
	TreeEntry *entries = made->node.entries;
	MemoryContext scratch =
		AllocSetContextCreate(merge->memory, "windowing node", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	TreeNode node = {level, count, entries};
	TreeEntry summary = node_summarize(merge->set, &node);

	pack_start(&merge->packed);
	node_pack(&merge->packed, merge->set, &node);
	item_pack_tag(&merge->packed, ITEM_END);
	summary.child =
		grove_write(merge->multiset->grove, &made->place, pack_finish(&merge->packed));
	add_entry(merge, level + 1, summary);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);

	for (int i = 0; i < count; i++)
	{
		made->bytes -= entry_bytes(merge, level, &entries[i]);
		release(entries[i].value, &merge->set->item);
		if (has_sums(merge, level))
			release(entries[i].sum, &merge->set->sum_item);
	}
	made->node.count -= count;
	memmove(entries, entries + count, made->node.count * sizeof(TreeEntry));
}

static void
split(Merge *merge, int level)
{
	const TreeNode *node = &merge->levels[level].node;
	Size bytes = 0;
	int count = 0;

	while (count < MIN_SPLIT_ENTRIES ||
		   (bytes < SPLIT_AT_BYTES && count < node->count - MIN_SPLIT_ENTRIES))
		bytes += entry_bytes(merge, level, &node->entries[count++]);
	write_node(merge, level, count);
}

static inline Datum
keep(const Merge *merge, Datum value, const ItemType *type)
{
	Size size;

	if (type->storage.by_value)
		return value;
	size = datumGetSize(value, false, type->storage.length);
	return PointerGetDatum(
		memcpy(MemoryContextAlloc(merge->memory, size), DatumGetPointer(value), size));
}

static Level *
get_level(Merge *merge, int level)
{
	for (; merge->height <= level; merge->height++)
		merge->levels[merge->height] = (Level){.node.level = merge->height};
	return &merge->levels[level];
}

static void
add_entry(Merge *merge, int level, TreeEntry entry)
{
	Level *made = get_level(merge, level);
	TreeNode *node = &made->node;

	if (node->count == made->capacity)
	{
		made->capacity = Max(2 * made->capacity, 16);
		node->entries =
			node->entries
				? repalloc(node->entries, made->capacity * sizeof(TreeEntry))
				: MemoryContextAlloc(merge->memory, made->capacity * sizeof(TreeEntry));
	}
	entry.value = keep(merge, entry.value, &merge->set->item);
	if (has_sums(merge, level))
		entry.sum = keep(merge, entry.sum, &merge->set->sum_item);
	node->entries[node->count++] = entry;
	made->bytes += entry_bytes(merge, level, &entry);
	if (made->bytes > MAX_NODE_BYTES && node->count >= 2 * MIN_SPLIT_ENTRIES)
		split(merge, level);
}

/* Take the next change, to a value that some rows had. */
static void
take_change(Merge *merge, Datum value, int64 had)
{
	int64 rows = had + merge->rows;

	merge->consistent &= rows >= 0;
	if (rows > 0)
		add_entry(merge, 0, (TreeEntry){value, rows, 1, rows});
	next_change(merge);
}

static void
merge_leaf(Merge *merge, const TreeNode *leaf, const Datum *limit)
{
	for (int i = 0; i < leaf->count; i++)
	{
		const TreeEntry *entry = &leaf->entries[i];
		int order = 1;

		while (merge->has_change &&
			   (order = compare(merge, merge->value, entry->value)) < 0)
			take_change(merge, merge->value, 0);
		if (order == 0)
			take_change(merge, entry->value, entry->rows);
		else
			add_entry(merge, 0, *entry);
	}
	while (has_change_below(merge, limit))
		take_change(merge, merge->value, 0);
}

static void merge_node(Merge *merge, const TreeNode *node, const Datum *limit);

/* Replace a child with as many nodes as it comes to, which may be none. */
static void
merge_child(Merge *merge, const TreeNode *node, int position, const Datum *limit)
{
	MemoryContext memory =
		AllocSetContextCreate(merge->memory, "windowing node", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Level *made = get_level(merge, node->level - 1);
	TreeNode child;

	if (multiset_read_child(merge->multiset, node, position, &child, &made->place))
		merge_node(merge, &child, limit);
	else
		merge->consistent = false;
	if (made->node.count > 0)
		write_node(merge, node->level - 1, made->node.count);
	grove_delete(merge->multiset->grove, &made->place);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
}

/* Add to its level what becomes of a node's entries, after the changes below a limit. */
static void
merge_node(Merge *merge, const TreeNode *node, const Datum *limit)
{
	if (node->level == 0)
		merge_leaf(merge, node, limit);
	for (int i = 0; node->level > 0 && i < node->count; i++)
	{
		const Datum *next = i + 1 < node->count ? &node->entries[i + 1].value : limit;

		if (has_change_below(merge, next))
			merge_child(merge, node, i, next);
		else
			add_entry(merge, node->level, node->entries[i]);
	}
}

/* Write the levels from the old root's up, until one is left that can be the root. */
static TreeNode
find_root(Merge *merge)
{
	for (int level = merge->multiset->root.level;; level++)
	{
		Level *made = get_level(merge, level);

		if (level == merge->height - 1 &&
			(made->bytes <= MAX_ROOT_BYTES || made->node.count < 2))
			return made->node.count > 0 ? made->node : (TreeNode){0};
		if (made->node.count > 0)
			write_node(merge, level, made->node.count);
	}
}

/*
 * The new root is in the current memory context.  Returns false, leaving the multiset of
 * no use, if it has lost a node or lacks a value that was to go.
 */
bool
multiset_change(Multiset *multiset, const Bag *bag)
{
	Spool *spool = forest_aggregation(multiset->grove->forest)->spool;
	Merge *merge = palloc(sizeof(Merge));

	memset(merge, 0, offsetof(Merge, levels));
	merge->multiset = multiset;
	merge->set = multiset->set;
	merge->memory = CurrentMemoryContext;
	merge->consistent = true;
	initStringInfo(&merge->packed);
	merge->added.ordering = ordering_begin(&bag->added, multiset->set, spool, false);
	merge->removed.ordering = ordering_begin(&bag->removed, multiset->set, spool, false);
	cursor_advance(&merge->added);
	cursor_advance(&merge->removed);
	next_change(merge);

	merge_node(merge, &multiset->root, NULL);
	multiset->root = find_root(merge);
	for (; merge->has_change; next_change(merge))
		merge->consistent = false;
	return merge->consistent;
}
