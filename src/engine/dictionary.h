/*
 * dictionary.h
 *	  Finding the entry for each row's key, a batch at a time.
 */
#ifndef WINDOWING_DICTIONARY_H
#define WINDOWING_DICTIONARY_H

#include "engine/batch.h"
#include "engine/grouping.h"
#include "window/window.h"

/* A value of up to sixteen bytes, held whole so that it compares as two words. */
typedef struct Snippet
{
	uint64 head;
	uint64 tail; /* may overlap the head */
	Size length;
} Snippet;

typedef struct DictionaryEntry
{
	/* For the caller's use, and zero at first. */
	Window recent_bounds;
	void *recent;
	int rank;

	uint32 number; /* in order of arrival */
	Key key;
	Snippet snippet; /* if the key is one short value that is passed by reference */
} DictionaryEntry;

typedef struct Dictionary
{
	const Grouping *grouping;
	MemoryContext memory;
	uint32 count;
	DictionaryEntry **entries;

	DictionaryEntry *null_key; /* for a key of one column, NULL has no slot */
	int bits;				   /* there are 2^bits slots */
	struct DictionarySlot *slots;
} Dictionary;

/* Spread a word over 2^bits places. */
static inline uint64
scatter(uint64 word, int bits)
{
	return (word * UINT64CONST(0x9E3779B97F4A7C15)) >> (64 - bits);
}

extern Dictionary *dictionary_create(const Grouping *grouping, MemoryContext memory);
extern void dictionary_find(Dictionary *dictionary, const Batch *batch,
							DictionaryEntry **found);

#endif
