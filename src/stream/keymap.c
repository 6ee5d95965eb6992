/*
 * keymap.c
 *	  A hash table on keys that compares them as SQL does.
 */
#include "postgres.h"

#include "stream/internal.h"

static inline bool keys_equal(const Stream *stream, Key a, Key b);

#define SH_PREFIX keys
#define SH_ELEMENT_TYPE KeyEntry
#define SH_KEY_TYPE Key
#define SH_KEY key
#define SH_HASH_KEY(table, key) pipeline_hash((table)->private_data, key)
#define SH_EQUAL(table, a, b) keys_equal((table)->private_data, a, b)
#define SH_STORE_HASH
#define SH_GET_HASH(table, entry) ((entry)->hash)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct KeyMap
{
	keys_hash *table;
};

static inline bool
keys_equal(const Stream *stream, Key a, Key b)
{
	return key_compare(stream->pipeline.grouping, a, b) == 0;
}

/* The map is freed by resetting "memory". */
KeyMap *
keymap_create(const Stream *stream, MemoryContext memory)
{
	KeyMap *map = MemoryContextAllocZero(memory, sizeof(KeyMap));

	map->table = keys_create(memory, 16, (void *) stream);
	return map;
}

/* An entry may move when another is made, but its key and data do not. */
KeyEntry *
keymap_find(KeyMap *map, Key key, bool create)
{
	const Grouping *grouping =
		((const Stream *) map->table->private_data)->pipeline.grouping;
	MemoryContext caller;
	KeyEntry *entry;
	bool found;

	if (!create)
		return keys_lookup(map->table, key);

	entry = keys_insert(map->table, key, &found);
	if (found)
		return entry;
	caller = MemoryContextSwitchTo(map->table->ctx);
	entry->key = key_create(grouping);
	key_copy(grouping, entry->key, key);
	entry->data = NULL;
	MemoryContextSwitchTo(caller);
	return entry;
}

/* In no particular order, and valid until another is made. */
List *
keymap_entries(KeyMap *map)
{
	List *entries = NIL;
	keys_iterator iterator;
	KeyEntry *entry;

	keys_start_iterate(map->table, &iterator);
	while ((entry = keys_iterate(map->table, &iterator)) != NULL)
		entries = lappend(entries, entry);
	return entries;
}
