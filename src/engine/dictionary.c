/*
 * dictionary.c
 *	  Finding the entry for each row's key, a batch at a time.
 *
 * Keys are hashed and compared as bytes, which calls no function of their type.
 * Equal values with different images, such as 1.0 and 1.00, therefore get an
 * entry each.  That costs only a little space, because whoever uses the entries
 * goes on to compare them properly.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "engine/dictionary.h"

#define INITIAL_BITS 6
#define NULL_TAG UINT64CONST(0x2545F4914F6CDD1D)

/* Open addressing, at most a quarter full while small and half full after. */
typedef struct DictionarySlot
{
	uint64 tag;
	DictionaryEntry *entry;
} DictionarySlot;

typedef struct Image
{
	const char *bytes;
	Size length;
} Image;

static const Snippet no_snippet = {.length = SIZE_MAX};

static uint64
capacity(int bits)
{
	return (UINT64CONST(1) << bits) / (bits <= 12 ? 4 : 2);
}

static void
dictionary_resize(Dictionary *dictionary, int bits)
{
	DictionarySlot *old = dictionary->slots;
	uint64 mask = (UINT64CONST(1) << bits) - 1;

	dictionary->slots = MemoryContextAllocExtended(dictionary->memory,
												   (mask + 1) * sizeof(DictionarySlot),
												   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	for (uint64 i = 0; old != NULL && i < UINT64CONST(1) << dictionary->bits; i++)
	{
		uint64 place = scatter(old[i].tag, bits);

		if (old[i].entry == NULL)
			continue;
		while (dictionary->slots[place].entry != NULL)
			place = (place + 1) & mask;
		dictionary->slots[place] = old[i];
	}
	dictionary->bits = bits;
	if (old != NULL)
		pfree(old);
	dictionary->entries =
		old ? repalloc_huge(dictionary->entries,
							(capacity(bits) + 2) * sizeof(DictionaryEntry *))
			: MemoryContextAlloc(dictionary->memory,
								 (capacity(bits) + 2) * sizeof(DictionaryEntry *));
}

/* The dictionary is freed by resetting "memory". */
Dictionary *
dictionary_create(const Grouping *grouping, MemoryContext memory)
{
	Dictionary *dictionary = MemoryContextAllocZero(memory, sizeof(Dictionary));

	dictionary->grouping = grouping;
	dictionary->memory = memory;
	dictionary_resize(dictionary, INITIAL_BITS);
	return dictionary;
}

static pg_noinline DictionaryEntry *
entry_create(Dictionary *dictionary, const Batch *batch, int row)
{
	const Grouping *grouping = dictionary->grouping;
	MemoryContext caller = MemoryContextSwitchTo(dictionary->memory);
	DictionaryEntry *entry = palloc0(sizeof(DictionaryEntry) +
									 grouping->ncolumns * (sizeof(Datum) + sizeof(bool)));

	entry->key.values = (Datum *) (entry + 1);
	entry->key.nulls = (bool *) (entry->key.values + grouping->ncolumns);
	for (int i = 0; i < grouping->ncolumns; i++)
	{
		entry->key.values[i] = batch->columns[i]->values[row];
		entry->key.nulls[i] = batch->columns[i]->nulls[row];
	}
	key_copy(grouping, entry->key, entry->key);
	MemoryContextSwitchTo(caller);

	entry->number = dictionary->count;
	dictionary->entries[dictionary->count++] = entry;
	return entry;
}

/* The bytes of a value passed by reference.  A toasted one is fetched into "copy". */
static pg_attribute_always_inline Image
image_of(Datum value, Storage storage, struct varlena **copy)
{
	struct varlena *bytes = (struct varlena *) DatumGetPointer(value);

	if (storage.length != -1)
		return (Image){(char *) bytes, datumGetSize(value, false, storage.length)};
	if (unlikely(VARATT_IS_EXTERNAL(bytes) || VARATT_IS_COMPRESSED(bytes)))
		bytes = *copy = pg_detoast_datum_packed(bytes);
	return (Image){VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)};
}

static inline uint64
mix(uint64 tag, uint64 word)
{
	tag = (tag ^ word) * UINT64CONST(0xFF51AFD7ED558CCD);
	return tag ^ (tag >> 32);
}

/* Up to eight bytes as a word that no other bytes of the same length give. */
static inline uint64
short_word(const char *bytes, Size length)
{
	uint32 head;
	uint32 tail;

	if (length < sizeof(uint32))
		return length == 0 ? 0
						   : (uint8) bytes[0] | (uint8) bytes[length / 2] << 8 |
								 (uint8) bytes[length - 1] << 16;
	memcpy(&head, bytes, sizeof(uint32));
	memcpy(&tail, bytes + length - sizeof(uint32), sizeof(uint32));
	return (uint64) head << 32 | tail;
}

static inline uint64
mix_image(uint64 tag, Image image)
{
	tag += image.length;
	for (; image.length > sizeof(uint64); image.length -= sizeof(uint64))
	{
		tag = mix(tag, short_word(image.bytes, sizeof(uint64)));
		image.bytes += sizeof(uint64);
	}
	return mix(tag, short_word(image.bytes, image.length));
}

static inline bool
image_equal(Image a, Image b)
{
	if (a.length != b.length)
		return false;
	if (a.length <= sizeof(uint64))
		return short_word(a.bytes, a.length) == short_word(b.bytes, b.length);
	return memcmp(a.bytes, b.bytes, a.length) == 0;
}

static void
compute_tags(const Grouping *grouping, const Batch *batch, uint64 *tags)
{
	for (int c = 0; c < grouping->ncolumns; c++)
	{
		const Column *column = batch->columns[c];
		Storage storage = grouping->storage[c];

		for (int i = 0; i < batch->count; i++)
		{
			RowNumber row = batch->rows[i];
			uint64 tag = tags[i];
			struct varlena *copy = NULL;

			if (column->nulls[row])
				tags[i] = mix(tag, NULL_TAG);
			else if (storage.by_value)
				tags[i] = mix(tag, column->values[row]);
			else
				tags[i] = mix_image(tag, image_of(column->values[row], storage, &copy));
			if (unlikely(copy != NULL))
				pfree(copy);
		}
	}
}

static inline bool
entry_matches(const Grouping *grouping, const DictionaryEntry *entry, const Batch *batch,
			  int row)
{
	for (int c = 0; c < grouping->ncolumns; c++)
	{
		const Column *column = batch->columns[c];
		Storage storage = grouping->storage[c];
		struct varlena *copy = NULL;
		bool same;

		if (column->nulls[row] || entry->key.nulls[c])
			same = column->nulls[row] == entry->key.nulls[c];
		else if (storage.by_value)
			same = column->values[row] == entry->key.values[c];
		else
			same = image_equal(image_of(column->values[row], storage, &copy),
							   image_of(entry->key.values[c], storage, &copy));
		if (unlikely(copy != NULL))
			pfree(copy);
		if (!same)
			return false;
	}
	return true;
}

/* How a row is told from other keys that have its tag. */
typedef enum Proof
{
	PROOF_BY_TAG, /* there are none */
	PROOF_BY_SNIPPET,
	PROOF_BY_VALUES
} Proof;

static pg_attribute_always_inline DictionaryEntry *
probe(Dictionary *dictionary, uint64 tag, const Batch *batch, int row, Proof proof,
	  Snippet snippet)
{
	uint64 place = scatter(tag, dictionary->bits);
	DictionaryEntry *entry;

	while ((entry = dictionary->slots[place].entry) != NULL)
	{
		if (likely(dictionary->slots[place].tag == tag) &&
			(proof == PROOF_BY_TAG ||
			 (proof == PROOF_BY_SNIPPET
				  ? entry->snippet.head == snippet.head &&
						entry->snippet.tail == snippet.tail &&
						entry->snippet.length == snippet.length
				  : entry_matches(dictionary->grouping, entry, batch, row))))
			return entry;
		place = (place + 1) & ((UINT64CONST(1) << dictionary->bits) - 1);
	}

	entry = entry_create(dictionary, batch, row);
	entry->snippet = snippet;
	dictionary->slots[place] = (DictionarySlot){tag, entry};
	if (dictionary->count >= capacity(dictionary->bits))
		dictionary_resize(dictionary, dictionary->bits + 1);
	return entry;
}

/* For a key of one column that is passed by reference, such as a name or a uuid. */
static pg_attribute_always_inline DictionaryEntry *
find_by_reference(Dictionary *dictionary, const Batch *batch, int row, Storage storage)
{
	struct varlena *copy = NULL;
	Image image = image_of(batch->columns[0]->values[row], storage, &copy);
	Snippet snippet = {.length = image.length};
	DictionaryEntry *entry;

	if (image.length > 2 * sizeof(uint64))
		entry = probe(dictionary, mix_image(0, image), batch, row, PROOF_BY_VALUES,
					  no_snippet);
	else
	{
		if (image.length < sizeof(uint64))
			snippet.head = short_word(image.bytes, image.length);
		else
		{
			memcpy(&snippet.head, image.bytes, sizeof(uint64));
			memcpy(&snippet.tail, image.bytes + image.length - sizeof(uint64),
				   sizeof(uint64));
		}
		entry = probe(dictionary, mix(mix(image.length, snippet.head), snippet.tail),
					  batch, row, PROOF_BY_SNIPPET, snippet);
	}
	if (unlikely(copy != NULL))
		pfree(copy);
	return entry;
}

static pg_attribute_always_inline void
find_by_one_column(Dictionary *dictionary, const Batch *batch, DictionaryEntry **found,
				   Storage storage)
{
	const Column *column = batch->columns[0];
	const RowNumber *rows = batch->rows;
	int count = batch->count;

	for (int i = 0; i < count; i++)
	{
		RowNumber row = rows[i];

		if (unlikely(column->nulls[row]))
		{
			if (dictionary->null_key == NULL)
				dictionary->null_key = entry_create(dictionary, batch, row);
			found[i] = dictionary->null_key;
		}
		else if (storage.by_value)
			found[i] = probe(dictionary, column->values[row], batch, row, PROOF_BY_TAG,
							 no_snippet);
		else
			found[i] = find_by_reference(dictionary, batch, row, storage);
	}
}

/* Set found[i] to the entry for the batch's i'th row, adding entries as needed. */
void
dictionary_find(Dictionary *dictionary, const Batch *batch, DictionaryEntry **found)
{
	const RowNumber *rows = batch->rows;
	int count = batch->count;

	if (dictionary->grouping->ncolumns == 0)
	{
		if (dictionary->count == 0)
			entry_create(dictionary, batch, 0);
		for (int i = 0; i < count; i++)
			found[i] = dictionary->entries[0];
	}
	else if (dictionary->grouping->ncolumns == 1)
	{
		Storage storage = dictionary->grouping->storage[0];

		/* Each of these calls is compiled to a loop of its own. */
		if (storage.by_value)
			find_by_one_column(dictionary, batch, found, (Storage){.by_value = true});
		else if (storage.length == -1)
			find_by_one_column(dictionary, batch, found, (Storage){-1, false});
		else
			find_by_one_column(dictionary, batch, found, storage);
	}
	else
	{
		uint64 tags[BATCH_ROWS];

		memset(tags, 0, count * sizeof(uint64));
		compute_tags(dictionary->grouping, batch, tags);
		for (int i = 0; i < count; i++)
			found[i] =
				probe(dictionary, tags[i], batch, rows[i], PROOF_BY_VALUES, no_snippet);
	}
}
