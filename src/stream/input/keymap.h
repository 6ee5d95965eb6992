/*
 * keymap.h
 *	  A map on keys that compares them as SQL does.
 */
#ifndef WINDOWING_KEYMAP_H
#define WINDOWING_KEYMAP_H

#include "engine/grouping.h"

typedef struct KeyMap KeyMap;

typedef struct KeyEntry
{
	Key key;
	void *data; /* the caller's; NULL at first */
} KeyEntry;

extern KeyMap *keymap_create(const Grouping *grouping, MemoryContext memory);
extern KeyEntry *keymap_find(KeyMap *map, Key key, bool create);
extern List *keymap_entries(const KeyMap *map);

#endif
