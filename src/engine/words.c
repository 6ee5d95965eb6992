/*
 * words.c
 *	  Sorting, ranking and counting values as 64-bit integers.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "engine/dictionary.h"
#include "engine/words.h"

/* Up to this many words are sorted by insertion. */
#define FEW_WORDS 8

/* Beyond this many ranks, it is quicker to sort. */
#define MAX_SELECTIONS 16

/* Some of the words: those from "from" up to, but not including, "to". */
typedef struct Stretch
{
	int from;
	int to;
} Stretch;

static WordKind
kind_of(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case MONEYOID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return WORDS_INTEGER;
		case FLOAT4OID:
			return WORDS_FLOAT4;
		case FLOAT8OID:
			return WORDS_FLOAT8;
		default:
			return WORDS_NONE;
	}
}

/* The kind is WORDS_NONE unless the operator is the type's default < or >. */
WordOrder
word_order(Oid type, Oid sort_operator)
{
	const TypeCacheEntry *entry =
		lookup_type_cache(getBaseType(type), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

	if (sort_operator != entry->lt_opr && sort_operator != entry->gt_opr)
		return (WordOrder){WORDS_NONE};
	return (WordOrder){kind_of(entry->type_id), sort_operator == entry->lt_opr ? 0 : -1};
}

static inline void
sort_by_insertion(int64 *words, Stretch stretch)
{
	for (int i = stretch.from + 1; i < stretch.to; i++)
	{
		int64 word = words[i];

		for (int k = i; k > stretch.from; k--)
		{
			words[k] = Max(words[k - 1], word);
			word = Min(words[k - 1], word);
			words[k - 1] = word;
		}
	}
}

/* Move to the front the words that are less than a pivot, and return where they end. */
static pg_attribute_always_inline int
partition(int64 *words, Stretch stretch, int64 pivot, bool or_equal)
{
	int end = stretch.from;

	for (int i = stretch.from; i < stretch.to; i++)
	{
		int64 word = words[i];

		words[i] = words[end];
		words[end] = word;
		end += or_equal ? word <= pivot : word < pivot;
	}
	return end;
}

/* The median of three words.  They are picked at random, so no order of input is slow. */
static inline int64
choose_pivot(const int64 *words, Stretch stretch)
{
	static uint64 seed = 1;
	uint64 length = stretch.to - stretch.from;
	int64 three[3];

	for (int i = 0; i < 3; i++)
	{
		seed = seed * UINT64CONST(6364136223846793005) + 1;
		three[i] = words[stretch.from + (((seed >> 32) * length) >> 32)];
	}
	return Max(Min(three[0], three[1]), Min(Max(three[0], three[1]), three[2]));
}

/*
 * Divide a stretch into lesser and greater words.  Returns what lies between the two, and
 * is in its place: nothing, or all the copies of the least word.
 */
static Stretch
divide(int64 *words, Stretch stretch)
{
	int64 pivot = choose_pivot(words, stretch);
	int end = partition(words, stretch, pivot, false);

	CHECK_FOR_INTERRUPTS();
	return (Stretch){end,
					 end > stretch.from ? end : partition(words, stretch, pivot, true)};
}

static void
sort_stretch(int64 *words, Stretch stretch)
{
	while (stretch.to - stretch.from > FEW_WORDS)
	{
		Stretch between = divide(words, stretch);
		Stretch lesser = {stretch.from, between.from};
		Stretch greater = {between.to, stretch.to};
		bool fewer_lesser = lesser.to - lesser.from < greater.to - greater.from;

		/* Calling ourselves only for the shorter part keeps the stack low. */
		sort_stretch(words, fewer_lesser ? lesser : greater);
		stretch = fewer_lesser ? greater : lesser;
	}
	sort_by_insertion(words, stretch);
}

void
words_sort(Words *words)
{
	if (!words->sorted)
		sort_stretch(words->words, (Stretch){0, words->count});
	words->sorted = true;
}

/* Put in its place the word of some rank, which is in a stretch. */
static void
select_rank(int64 *words, Stretch stretch, int rank)
{
	while (stretch.to - stretch.from > FEW_WORDS)
	{
		Stretch between = divide(words, stretch);

		if (rank < between.from)
			stretch.to = between.from;
		else if (rank >= between.to)
			stretch.from = between.to;
		else
			return;
	}
	sort_by_insertion(words, stretch);
}

/* The word that has some number of others before it in order. */
int64
words_nth(Words *words, int rank)
{
	Stretch stretch = {0, words->count};

	Assert(rank >= 0 && rank < words->count);
	if (words->selections == MAX_SELECTIONS)
		words_sort(words);
	if (words->sorted || (words->selections > 0 && rank == words->placed))
		return words->words[rank];

	if (words->selections > 0 && rank > words->placed)
		stretch.from = words->placed + 1;
	else if (words->selections > 0)
		stretch.to = words->placed;
	select_rank(words->words, stretch, rank);
	words->selections++;
	words->placed = rank;
	return words->words[rank];
}

/* Unless the words are few, this takes up to twice their memory for a hash table. */
int
words_count_distinct(const Words *words)
{
	int bits =
		(int) pg_ceil_log2_32(Max(words->count, 16)) + (words->count < 8192 ? 3 : 1);
	uint32 mask = ((uint32) 1 << bits) - 1;
	int32 *slots = palloc0((mask + 1) * sizeof(int32)); /* positions of words, from one */
	int distinct = 0;

	for (int i = 0; i < words->count; i++)
	{
		int64 word = words->words[i];
		uint64 place = scatter((uint64) word ^ ((uint64) word >> 29), bits);

		while (unlikely(slots[place] != 0 && words->words[slots[place] - 1] != word))
			place = (place + 1) & mask;
		distinct += slots[place] == 0;
		slots[place] = i + 1;
	}
	pfree(slots);
	return distinct;
}
