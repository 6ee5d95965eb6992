/*
 * numeric_sum.c
 *	  sum() and avg() of numeric, in a form that is quick, and can take rows out again.
 *
 * A sum shows as many decimal places as the row that has the most: 1.5 + 2.25 is 3.75,
 * and 1.5 again once 2.25 has gone.  So the state counts its rows by their scale.  NaN
 * and the infinities are counted in the same way, and kept out of the sum.
 *
 * Values of everyday sizes are added as integers, straight from the form that they have
 * on disk, which pg_upgrade keeps PostgreSQL from changing.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/numeric.h"

#include "engine/kernel.h"
#include "engine/numeric_sum.h"

/*
 * A numeric's digits are in this base.  We take up to this many on each side of the
 * point.
 */
#define BASE 10000
#define SMALL_DIGITS 4
#define SMALL_SCALE (4 * SMALL_DIGITS)

/* Far above any small value, and far below the end of an int128. */
#define SMALL_SUM_LIMIT ((int128) 1 << 124)

/* These numbers are stored, in the place of a scale. */
enum
{
	SCALE_NAN = -1,
	SCALE_INFINITY = -2,
	SCALE_MINUS_INFINITY = -3
};

/* How many of the summed rows have one scale. */
typedef struct ScaleCount
{
	int64 scale;
	int64 rows;
} ScaleCount;

typedef struct NumericSum
{
	int128 small;  /* in units of the last of SMALL_SCALE places */
	Numeric large; /* the other values; may be NULL */
	int nscales;
	ScaleCount *scales; /* while there is just one, it is the next field */
	ScaleCount first;
} NumericSum;

typedef struct NumericReducer
{
	Reducer reducer;
	bool average;
	int column;
	ItemType numeric;
} NumericReducer;

/* A numeric, taken apart. */
typedef struct Digits
{
	int scale;
	bool negative;
	int weight; /* the power of BASE that the first digit stands for */
	int count;
	const char *digits; /* int16s, which may not be aligned */
} Digits;

/* Of BASE, from the zeroth. */
static const int64 powers[] = {1, 10000, 100000000, INT64CONST(1000000000000),
							   INT64CONST(10000000000000000)};

static inline int16
read_int16(const char **in)
{
	int16 value;

	unpack_bytes(in, &value, sizeof(int16));
	return value;
}

/* Read a detoasted numeric's header, which is special, short or long; see numeric.c. */
static inline Digits
take_apart(const struct varlena *numeric)
{
	const char *in = VARDATA_ANY(numeric);
	const char *end = in + VARSIZE_ANY_EXHDR(numeric);
	uint16 header = (uint16) read_int16(&in);
	Digits parts;

	if (header >= 0xC000)
		return (Digits){header == 0xC000   ? SCALE_NAN
						: header == 0xD000 ? SCALE_INFINITY
										   : SCALE_MINUS_INFINITY};
	if (header >= 0x8000)
		parts = (Digits){(header >> 7) & 0x3F, (header & 0x2000) != 0,
						 (header & 0x3F) - (header & 0x40)};
	else
		parts = (Digits){header & 0x3FFF, (header & 0x4000) != 0, read_int16(&in)};
	parts.count = (int) ((end - in) / sizeof(int16));
	parts.digits = in;
	return parts;
}

static pg_noinline ScaleCount *
add_scale(NumericSum *state, int64 scale, ExprContext *memory)
{
	Size bytes = (state->nscales + 1) * sizeof(ScaleCount);

	if (state->nscales == 0)
		state->scales = &state->first;
	else if (state->nscales == 1)
		state->scales = memcpy(MemoryContextAlloc(memory->ecxt_per_tuple_memory, bytes),
							   &state->first, sizeof(ScaleCount));
	else
		state->scales = repalloc(state->scales, bytes);
	state->scales[state->nscales] = (ScaleCount){scale, 0};
	return &state->scales[state->nscales++];
}

static inline ScaleCount *
find_scale(NumericSum *state, int64 scale, ExprContext *memory)
{
	for (int i = 0; i < state->nscales; i++)
	{
		if (state->scales[i].scale == scale)
			return &state->scales[i];
	}
	return add_scale(state, scale, memory);
}

/* How many rows have some scale. */
static int64
count_rows(const NumericSum *state, int64 scale)
{
	for (int i = 0; i < state->nscales; i++)
	{
		if (state->scales[i].scale == scale)
			return state->scales[i].rows;
	}
	return 0;
}

static Datum
small_to_numeric(int128 small)
{
	return DirectFunctionCall2(
		numeric_mul, int128_to_numeric(small),
		NumericGetDatum(int64_div_fast_to_numeric(1, SMALL_SCALE)));
}

/* "operation" is numeric_add or numeric_sub. */
static pg_noinline void
change_large(NumericSum *state, PGFunction operation, Datum value, ExprContext *memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory->ecxt_per_tuple_memory);
	Numeric before = state->large ? state->large : int64_to_numeric(0);
	Numeric operand = DatumGetNumericCopy(value);

	state->large = DatumGetNumeric(DirectFunctionCall2(operation, NumericGetDatum(before),
													   NumericGetDatum(operand)));
	pfree(before);
	pfree(operand);
	MemoryContextSwitchTo(caller);
}

static inline void
add_small(NumericSum *state, int128 value, ExprContext *memory)
{
	state->small += value;
	if (unlikely(state->small > SMALL_SUM_LIMIT || state->small < -SMALL_SUM_LIMIT))
	{
		change_large(state, numeric_add, small_to_numeric(state->small), memory);
		state->small = 0;
	}
}

/* Add the sum of some rows, which all count as having its scale. */
void
numeric_sum_take(void *place, Datum sum, int64 rows, ExprContext *memory)
{
	NumericSum *state = place;
	struct varlena *numeric = PG_DETOAST_DATUM_PACKED(sum);
	Digits parts = take_apart(numeric);
	int shift = parts.weight - parts.count + 1 + SMALL_DIGITS;

	find_scale(state, parts.scale, memory)->rows += rows;
	if (parts.scale > NUMERIC_MAX_RESULT_SCALE ||
		(parts.count > 0 && (parts.weight >= SMALL_DIGITS || shift < 0)))
		change_large(state, numeric_add, sum, memory);
	else if (parts.count > 0)
	{
		int128 value = 0;

		for (int i = 0; i < parts.count; i++)
			value = value * BASE + read_int16(&parts.digits);
		value = value * powers[shift / 2] * powers[shift - shift / 2];
		add_small(state, parts.negative ? -value : value, memory);
	}
	if (PointerGetDatum(numeric) != sum)
		pfree(numeric);
}

/* The digit at some place after a short header, from one; or zero past the last. */
static inline int64
digit_at(const char *header, int place, int count)
{
	uint16 digit;

	memcpy(&digit, header + Min(place, count) * sizeof(uint16), sizeof(uint16));
	return (int64) digit & (place - count - 1) >> 31;
}

/*
 * Add a value if it is as most in a table are: with both headers short, and few digits.
 * How many it has varies from row to row, so nothing here branches on that.
 */
static inline bool
take_quickly(NumericSum *state, const char *numeric, ExprContext *memory)
{
	const char *in = numeric + VARHDRSZ_SHORT;
	int count = (VARSIZE_1B(numeric) - (int) (VARHDRSZ_SHORT + sizeof(int16))) / 2;
	uint16 header;
	int shift;
	int64 value;

	if (!VARATT_IS_1B(numeric) || VARATT_IS_1B_E(numeric) || count > SMALL_DIGITS)
		return false;
	memcpy(&header, in, sizeof(uint16));
	shift = (header + 1) & 0x7F; /* one more than the weight */
	if ((header & 0xC000) != 0x8000 || shift > SMALL_DIGITS)
		return false;

	value = (digit_at(in, 1, count) * BASE + digit_at(in, 2, count)) * BASE * BASE +
			digit_at(in, 3, count) * BASE + digit_at(in, 4, count);
	find_scale(state, (header >> 7) & 0x3F, memory)->rows++;
	add_small(state, (int128) (header & 0x2000 ? -value : value) * powers[shift], memory);
	return true;
}

static void
numeric_sum_add(Reducer *reducer, const Batch *batch, char *const *states, int offset,
				ExprContext *memory)
{
	const Column *column = batch->columns[((NumericReducer *) reducer)->column];

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		NumericSum *state = (NumericSum *) (states[row] + offset);

		if (!column->nulls[row] &&
			!take_quickly(state, DatumGetPointer(column->values[row]), memory))
			numeric_sum_take(state, column->values[row], 1, memory);
	}
}

static void
numeric_sum_pack(Reducer *reducer, void *place, StringInfo out, ExprContext *memory)
{
	const NumericSum *state = place;

	item_pack_bytes(out, ITEM_BYTES,
					(Bytes){(const char *) &state->small, sizeof(int128)});
	item_pack_bytes(
		out, ITEM_BYTES,
		(Bytes){(const char *) state->scales, state->nscales * (int) sizeof(ScaleCount)});
	item_pack(out, &((NumericReducer *) reducer)->numeric, NumericGetDatum(state->large),
			  state->large == NULL);
}

/* Merge a packed state, or with a "sign" of -1 subtract it. */
static bool
merge_signed(Reducer *reducer, NumericSum *state, const char **in, int sign,
			 ExprContext *memory)
{
	Bytes small = item_unpack_bytes(in, ITEM_BYTES);
	Bytes scales = item_unpack_bytes(in, ITEM_BYTES);
	MemoryContext caller = MemoryContextSwitchTo(memory->ecxt_per_tuple_memory);
	bool all_small;
	Datum large = item_unpack(in, &((NumericReducer *) reducer)->numeric, &all_small);
	int128 value;
	bool possible = true;

	if (small.length != sizeof(int128) || scales.length % sizeof(ScaleCount) != 0)
		item_is_malformed();
	unpack_bytes(&small.data, &value, sizeof(int128));
	add_small(state, sign * value, memory);
	if (!all_small)
		change_large(state, sign > 0 ? numeric_add : numeric_sub, large, memory);
	for (Size left = scales.length / sizeof(ScaleCount); left > 0; left--)
	{
		ScaleCount other;

		unpack_bytes(&scales.data, &other, sizeof(ScaleCount));
		if (other.rows != 0)
			possible &=
				(find_scale(state, other.scale, memory)->rows += sign * other.rows) >= 0;
	}
	MemoryContextSwitchTo(caller);
	return possible;
}

static void
numeric_sum_merge(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	(void) merge_signed(reducer, state, in, 1, memory);
}

static bool
numeric_sum_subtract(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	return merge_signed(reducer, state, in, -1, memory);
}

static Datum
numeric_named(const char *name)
{
	return DirectFunctionCall3(numeric_in, CStringGetDatum(name),
							   ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
}

static Datum
numeric_sum_finish(Reducer *reducer, void *place, bool *isnull, ExprContext *memory)
{
	NumericSum *state = place;
	bool above = count_rows(state, SCALE_INFINITY) > 0;
	bool below = count_rows(state, SCALE_MINUS_INFINITY) > 0;
	int64 rows = 0;
	int64 scale = 0;
	Datum sum;

	for (int i = 0; i < state->nscales; i++)
	{
		rows += state->scales[i].rows;
		if (state->scales[i].rows > 0)
			scale = Max(scale, state->scales[i].scale);
	}
	*isnull = rows == 0;
	if (*isnull)
		return (Datum) 0;
	if (count_rows(state, SCALE_NAN) > 0 || (above && below))
		return numeric_named("NaN");
	if (above || below)
		return numeric_named(above ? "Infinity" : "-Infinity");

	sum = small_to_numeric(state->small);
	if (state->large != NULL)
		sum = DirectFunctionCall2(numeric_add, sum, NumericGetDatum(state->large));
	if (scale <= NUMERIC_MAX_RESULT_SCALE)
		sum = DirectFunctionCall2(numeric_round, sum, Int32GetDatum((int32) scale));
	return ((NumericReducer *) reducer)->average
			   ? DirectFunctionCall2(numeric_div, sum,
									 NumericGetDatum(int64_to_numeric(rows)))
			   : sum;
}

static bool
numeric_sum_can_share(const Reducer *a, const Reducer *b)
{
	return true;
}

static const ReducerMethods numeric_sum_methods = {
	.size = sizeof(NumericSum),
	.add = numeric_sum_add,
	.pack = numeric_sum_pack,
	.merge = numeric_sum_merge,
	.subtract = numeric_sum_subtract,
	.finish = numeric_sum_finish,
	.can_share = numeric_sum_can_share,
};

/* Returns NULL for any other aggregate. */
Reducer *
numeric_sum_create(const Aggref *bound, List **types)
{
	NumericReducer *sum;

	if (bound->aggfnoid != F_SUM_NUMERIC && bound->aggfnoid != F_AVG_NUMERIC)
		return NULL;
	sum = palloc(sizeof(NumericReducer));
	*sum = (NumericReducer){{&numeric_sum_methods},
							bound->aggfnoid == F_AVG_NUMERIC,
							argument_column(bound, 0),
							item_type(types, NUMERICOID)};
	return &sum->reducer;
}
