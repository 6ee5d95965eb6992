/*
 * ordering.c
 *	  The values of a pile, in order.
 *
 * If they have words, and those fit in memory, no more sorting is done than the reader
 * calls for.  Any others go through a tuplesort.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/ordering.h"

/* The memory to allow for each word, with the hash table of words_count_distinct(). */
#define BYTES_FOR_WORD (3 * sizeof(int64))

/*
 * Adds to an ordering the values at the start of some pieces, up to the first spooled
 * piece.  Returns where it stopped, or NULL if they do not fit in memory.
 */
typedef const char *(*Gatherer)(Ordering *ordering, const char *in, const char *end);

static pg_attribute_always_inline const char *
copy_words(Words *words, const char *in, const char *end, WordOrder order, int16 length)
{
	int64 *out = words->words + words->count;

	while (in < end && *in == PIECE_VALUE)
	{
		in += PIECE_TAG_BYTES;
		*out++ = word_from_datum(order, unpack_datum(&in, (Storage){length, true}));
	}
	words->count = (int) (out - words->words);
	return in;
}

static const char *
gather_words(Ordering *ordering, const char *in, const char *end)
{
	WordOrder order = ordering->set->words;
	int16 length = ordering->set->item.storage.length;
	Words *words = &ordering->words;
	Size needed = words->count + (end - in) / (PIECE_TAG_BYTES + length);

	if (needed > Min((Size) work_mem * 1024, MaxAllocSize / 2) / BYTES_FOR_WORD)
		return NULL;
	if (needed > (Size) words->capacity)
	{
		words->capacity = (int) Max(needed, (Size) words->capacity * 3 / 2);
		words->words = repalloc(words->words, words->capacity * sizeof(int64));
	}

	/* The commonest types get a loop each. */
	if (order.kind == WORDS_FLOAT8)
		return copy_words(words, in, end, (WordOrder){WORDS_FLOAT8, order.flip},
						  sizeof(float8));
	if (order.kind == WORDS_INTEGER && length == sizeof(int32))
		return copy_words(words, in, end, (WordOrder){WORDS_INTEGER, order.flip},
						  sizeof(int32));
	return copy_words(words, in, end, order, length);
}

static const char *
gather_in_sort(Ordering *ordering, const char *in, const char *end)
{
	for (; in < end && *in == PIECE_VALUE; ordering->count++)
	{
		in++;
		tuplesort_putdatum(ordering->sort, item_unpack_value(&in, &ordering->set->item),
						   false);
	}
	return in;
}

/* Gather the values among some pieces, and add the places of any others to a stack. */
static bool
gather_pieces(Ordering *ordering, Gatherer gather, Bytes pieces, StringInfo places)
{
	const char *end = pieces.data + pieces.length;
	const char *in = pieces.data;

	CHECK_FOR_INTERRUPTS();
	while ((in = gather(ordering, in, end)) != NULL && in < end)
	{
		pack_bytes(places, in + 1, sizeof(int64));
		in += 1 + sizeof(int64);
	}
	return in != NULL;
}

/* Returns false if the values do not fit. */
static bool
gather_pile(Ordering *ordering, Gatherer gather, const Pile *pile, Spool *spool)
{
	MemoryContext caller = CurrentMemoryContext;
	MemoryContext scratch =
		AllocSetContextCreate(caller, "windowing pile", ALLOCSET_DEFAULT_SIZES);
	StringInfoData places;
	bool fits;

	initStringInfo(&places);
	MemoryContextSwitchTo(scratch);
	fits = gather_pieces(ordering, gather, (Bytes){pile->data, pile->length}, &places);
	while (fits && places.len > 0)
	{
		int64 place;

		places.len -= sizeof(int64);
		memcpy(&place, places.data + places.len, sizeof(int64));
		MemoryContextReset(scratch);
		fits = gather_pieces(ordering, gather, spool_read(spool, place), &places);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	pfree(places.data);
	return fits;
}

/* "by_rank" says that ordering_nth() will be called. */
Ordering
ordering_begin(const Pile *pile, const ValueSet *set, Spool *spool, bool by_rank)
{
	Ordering ordering = {set};

	if (pile->length == 0)
		return ordering;
	if (set->words.kind != WORDS_NONE)
	{
		ordering.words.words = palloc(0);
		if (gather_pile(&ordering, gather_words, pile, spool))
		{
			ordering.count = ordering.words.count;
			return ordering;
		}
		ordering_end(&ordering);
	}

	ordering.sort = tuplesort_begin_datum(
		set->type, set->sort_operator, set->order.ssup_collation, false, work_mem, NULL,
		by_rank ? TUPLESORT_RANDOMACCESS : TUPLESORT_NONE);
	(void) gather_pile(&ordering, gather_in_sort, pile, spool);
	tuplesort_performsort(ordering.sort);
	return ordering;
}

/* Returns false at the end.  The value is a copy in the current memory context. */
bool
ordering_next(Ordering *ordering, Datum *value)
{
	/* A tuplesort does not check for interrupts while it is being read. */
	CHECK_FOR_INTERRUPTS();
	if (ordering->next == ordering->count)
		return false;
	if (ordering->sort == NULL)
	{
		words_sort(&ordering->words);
		*value =
			word_to_datum(ordering->set->words, ordering->words.words[ordering->next]);
	}
	else if (!tuplesort_getdatum(ordering->sort, true, true, value, &(bool){false}, NULL))
		elog(ERROR, "unexpected end of sort");
	ordering->next++;
	return true;
}

/* The "nth" of a Ranking.  Its argument is an Ordering. */
Datum
ordering_nth(void *arg, int64 rank)
{
	Ordering *ordering = arg;
	Datum value = 0;

	if (ordering->sort == NULL)
		return word_to_datum(ordering->set->words,
							 words_nth(&ordering->words, (int) rank));
	if (rank < ordering->next)
	{
		tuplesort_rescan(ordering->sort);
		ordering->next = 0;
	}
	(void) tuplesort_skiptuples(ordering->sort, rank - ordering->next, true);
	ordering->next = rank;
	(void) ordering_next(ordering, &value);
	return value;
}

/* Free what an ordering holds, and leave it empty. */
void
ordering_end(Ordering *ordering)
{
	if (ordering->sort != NULL)
		tuplesort_end(ordering->sort);
	if (ordering->words.words != NULL)
		pfree(ordering->words.words);
	*ordering = (Ordering){ordering->set};
}
