/*
 * keymap.c
 *	  A map on keys that compares them as SQL does.
 *
 * Every type that can be a key can be sorted, but not every one can be hashed.  So the
 * map is a tree, ordered by a hash of the columns that have one and then by the whole
 * key.  Most comparisons are then of two integers, and none costs more than a sort's
 * would.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/rbtree.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "stream/input/keymap.h"

typedef struct KeyNode
{
	RBTNode node;
	uint32 hash;
	KeyEntry entry;
} KeyNode;

struct KeyMap
{
	const Grouping *grouping;
	MemoryContext memory;
	MemoryContext scratch; /* hashing a value may detoast it */
	FmgrInfo *hashers;	   /* for each compared column; zeroed for one that has none */
	RBTree *tree;
	List *entries;
};

/* Equal keys have equal hashes, whatever their images. */
static uint32
hash_key(const KeyMap *map, Key key)
{
	MemoryContext caller = MemoryContextSwitchTo(map->scratch);
	uint32 hash = 0;

	for (int i = 0; i < map->grouping->ncompared; i++)
	{
		if (OidIsValid(map->hashers[i].fn_oid) && !key.nulls[i])
			hash = hash_combine(
				hash, DatumGetUInt32(FunctionCall1Coll(
						  &map->hashers[i], map->grouping->comparators[i].ssup_collation,
						  key.values[i])));
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(map->scratch);
	return hash;
}

static int
compare_nodes(const RBTNode *a, const RBTNode *b, void *map)
{
	const KeyNode *x = (const KeyNode *) a;
	const KeyNode *y = (const KeyNode *) b;

	if (x->hash != y->hash)
		return x->hash < y->hash ? -1 : 1;
	return key_compare(((KeyMap *) map)->grouping, x->entry.key, y->entry.key);
}

static void
keep_existing(RBTNode *existing, const RBTNode *sought, void *map)
{
}

static RBTNode *
allocate_node(void *map)
{
	return MemoryContextAlloc(((KeyMap *) map)->memory, sizeof(KeyNode));
}

/* The map is freed by resetting "memory". */
KeyMap *
keymap_create(const Grouping *grouping, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);
	KeyMap *map = palloc0(sizeof(KeyMap));

	map->grouping = grouping;
	map->memory = memory;
	map->scratch =
		AllocSetContextCreate(memory, "windowing key hash", ALLOCSET_SMALL_SIZES);
	map->hashers = palloc0(grouping->ncompared * sizeof(FmgrInfo));
	for (int i = 0; i < grouping->ncompared; i++)
	{
		SortGroupClause *clause = list_nth(grouping->order, i);
		RegProcedure hasher;

		if (clause->hashable && get_op_hash_functions(clause->eqop, &hasher, NULL))
			fmgr_info(hasher, &map->hashers[i]);
	}
	map->tree = rbt_create(sizeof(KeyNode), compare_nodes, keep_existing, allocate_node,
						   NULL, map);
	MemoryContextSwitchTo(caller);
	return map;
}

/* A new entry has a copy of the key.  Without "create", returns NULL in its place. */
KeyEntry *
keymap_find(KeyMap *map, Key key, bool create)
{
	KeyNode sought = {.hash = hash_key(map, key), .entry.key = key};
	bool is_new = false;
	KeyNode *found = (KeyNode *) (create ? rbt_insert(map->tree, &sought.node, &is_new)
										 : rbt_find(map->tree, &sought.node));

	if (is_new)
	{
		MemoryContext caller = MemoryContextSwitchTo(map->memory);

		found->entry.key = key_create(map->grouping);
		key_copy(map->grouping, found->entry.key, key);
		map->entries = lappend(map->entries, &found->entry);
		MemoryContextSwitchTo(caller);
	}
	return found ? &found->entry : NULL;
}

/* In the order in which they were made. */
List *
keymap_entries(const KeyMap *map)
{
	return map->entries;
}
