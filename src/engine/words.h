/*
 * words.h
 *	  Sorting, ranking and counting values as 64-bit integers.
 *
 * A value of a common type maps to a "word" that sorts as it does.  Working on those
 * calls no comparison function, and hardly ever branches on an outcome.
 */
#ifndef WINDOWING_WORDS_H
#define WINDOWING_WORDS_H

#include "utils/float.h"

typedef enum WordKind
{
	WORDS_NONE, /* the type has no words */
	WORDS_INTEGER,
	WORDS_FLOAT4,
	WORDS_FLOAT8
} WordKind;

/* How the values of one type, in one order, map to words. */
typedef struct WordOrder
{
	WordKind kind;
	int64 flip; /* all ones to sort in descending order, or else zero */
} WordOrder;

typedef struct Words
{
	int64 *words;
	int count;
	int capacity;

	/* What words_nth() has done to them so far. */
	int selections;
	int placed; /* after a selection, no word before this is greater, or after it less */
	bool sorted;
} Words;

/* Between the bits of a float8 and an integer that sorts as it does, either way. */
static inline int64
order_float_bits(int64 bits)
{
	return bits ^ (int64) ((uint64) (bits >> 63) >> 1);
}

/* All NaNs have one word, which is the greatest.  The two zeros have one each. */
static inline int64
word_from_datum(WordOrder order, Datum value)
{
	float8 number;

	if (order.kind == WORDS_INTEGER)
		return DatumGetInt64(value) ^ order.flip;
	number = order.kind == WORDS_FLOAT4 ? DatumGetFloat4(value) : DatumGetFloat8(value);
	if (unlikely(isnan(number)))
		number = fabs(get_float8_nan());
	return order_float_bits(DatumGetInt64(Float8GetDatum(number))) ^ order.flip;
}

static inline Datum
word_to_datum(WordOrder order, int64 word)
{
	Datum number = Int64GetDatum(order_float_bits(word ^ order.flip));

	if (order.kind == WORDS_INTEGER)
		return Int64GetDatum(word ^ order.flip);
	return order.kind == WORDS_FLOAT4 ? Float4GetDatum((float4) DatumGetFloat8(number))
									  : number;
}

extern WordOrder word_order(Oid type, Oid sort_operator);
extern void words_sort(Words *words);
extern int64 words_nth(Words *words, int rank);
extern int words_count_distinct(const Words *words);

#endif
