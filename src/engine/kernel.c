/*
 * kernel.c
 *	  The commonest aggregates, as loops with no function call for each row.
 *
 * Each gives the result of the built-in aggregate that it stands for, including
 * its treatment of NaN, infinity, signed zero and overflow.  Only the finish
 * function reports an overflow, so a window that is never read cannot fail.
 */
#include "postgres.h"

#include <float.h>

#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/numeric.h"

#include "engine/kernel.h"

/* Below this, neither a sum nor a sum of squares can overflow. */
#define SAFE_MAGNITUDE 1e100

/*
 * A real spread is never negative, so this one can say that the sum overflowed.  The
 * sum then starts again from zero, so that only a row can make it infinite.
 */
#define SUM_OVERFLOWED (-1.0)

/* count */

static void
count_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
		(*(int64 *) state_of(input, i))++;
}

static void
count_combine(void *state, const void *other)
{
	*(int64 *) state += *(const int64 *) other;
}

static bool
count_subtract(void *state, const void *other)
{
	return (*(int64 *) state -= *(const int64 *) other) >= 0;
}

static Datum
count_finish(const void *state, bool *isnull)
{
	*isnull = false;
	return Int64GetDatum(*(const int64 *) state);
}

/* sum and avg of integers */

static void
integer_sum_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
	{
		IntegerSum *state = state_of(input, i);

		state->sum += integer_of(input, i);
		state->count++;
	}
}

static void
integer_sum_combine(void *state, const void *other)
{
	((IntegerSum *) state)->sum += ((const IntegerSum *) other)->sum;
	((IntegerSum *) state)->count += ((const IntegerSum *) other)->count;
}

static bool
integer_sum_subtract(void *state, const void *other)
{
	IntegerSum *total = state;

	total->sum -= ((const IntegerSum *) other)->sum;
	total->count -= ((const IntegerSum *) other)->count;
	return total->count > 0 || (total->count == 0 && total->sum == 0);
}

Datum
int128_to_numeric(int128 value)
{
	const int64 base = INT64CONST(1000000000000000000);

	if (value == (int64) value)
		return NumericGetDatum(int64_to_numeric((int64) value));
	return DirectFunctionCall2(numeric_add,
							   DirectFunctionCall2(numeric_mul,
												   int128_to_numeric(value / base),
												   int128_to_numeric(base)),
							   int128_to_numeric(value % base));
}

static Datum
integer_sum_finish_bigint(const void *state, bool *isnull)
{
	const IntegerSum *total = state;

	if (total->sum != (int64) total->sum)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("bigint out of range"));
	*isnull = total->count == 0;
	return Int64GetDatum((int64) total->sum);
}

static Datum
integer_sum_finish_numeric(const void *state, bool *isnull)
{
	const IntegerSum *total = state;

	*isnull = total->count == 0;
	return int128_to_numeric(total->sum);
}

static Datum
integer_avg_finish(const void *state, bool *isnull)
{
	const IntegerSum *total = state;

	*isnull = total->count == 0;
	if (*isnull)
		return (Datum) 0;
	return DirectFunctionCall2(numeric_div, int128_to_numeric(total->sum),
							   int128_to_numeric(total->count));
}

/* min and max of integers and times */

static inline void
integer_min_combine(void *state, const void *other)
{
	IntegerExtreme *a = state;
	const IntegerExtreme *b = other;

	a->value = Min(a->value, b->value);
	a->seen |= b->seen;
}

static inline void
integer_max_combine(void *state, const void *other)
{
	IntegerExtreme *a = state;
	const IntegerExtreme *b = other;

	a->value = Max(a->value, b->value);
	a->seen |= b->seen;
}

static void
integer_min_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
		integer_min_combine(state_of(input, i),
							&(IntegerExtreme){integer_of(input, i), true});
}

static void
integer_max_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
		integer_max_combine(state_of(input, i),
							&(IntegerExtreme){integer_of(input, i), true});
}

static Datum
integer_extreme_finish(const void *state, bool *isnull)
{
	*isnull = !((const IntegerExtreme *) state)->seen;
	return Int64GetDatum(((const IntegerExtreme *) state)->value);
}

/* sum and avg of double precision */

/* Has the sum met an infinity or a NaN, after which nothing counts as an overflow? */
static bool
float_sum_is_absorbing(const FloatSum *state)
{
	return !isfinite(state->sum) && isfinite(state->spread) &&
		   state->spread != SUM_OVERFLOWED;
}

/* What merging adds to the spread.  No step overflows unless the result does. */
static float8
spread_between(const FloatSum *a, const FloatSum *b)
{
	float8 m = (float8) a->count;
	float8 n = (float8) b->count;
	float8 deviation = b->sum / n - a->sum / m;

	/* The square of a mere rounding error can overflow too. */
	if (fabs(deviation) <= 4 * DBL_EPSILON * fabs(a->sum / m))
		return 0;
	return deviation * (m * n / (m + n)) * deviation;
}

/* What one more row adds to the spread, by the arithmetic of float8_accum(). */
static float8
spread_of_row(const FloatSum *state, float8 value)
{
	float8 m = (float8) state->count;
	float8 deviation = value * (m + 1) - (state->sum + value);

	return deviation * deviation / (m * (m + 1));
}

/* Add to a sum that may overflow, or that has.  The caller adds the counts. */
static pg_noinline void
float_sum_add_large(FloatSum *state, const FloatSum *other, bool is_row)
{
	bool finite = isfinite(state->sum) && isfinite(other->sum);
	float8 sum = state->sum + other->sum;

	if (float_sum_is_absorbing(state) || (!is_row && float_sum_is_absorbing(other)))
		state->spread = 0;
	else if (state->spread == SUM_OVERFLOWED || other->spread == SUM_OVERFLOWED ||
			 (finite && isinf(sum)))
	{
		state->spread = SUM_OVERFLOWED;
		sum = finite ? 0 : sum;
	}
	else
	{
		if (finite && state->count > 0 && other->count > 0)
			state->spread +=
				is_row ? spread_of_row(state, other->sum) : spread_between(state, other);
		state->spread += other->spread;
	}
	state->sum = sum;
}

static void
float_sum_combine(void *state, const void *other)
{
	FloatSum *a = state;
	const FloatSum *b = other;

	if (likely(fabs(a->sum) + fabs(b->sum) < SAFE_MAGNITUDE && a->spread == 0 &&
			   b->spread == 0))
		a->sum += b->sum;
	else
		float_sum_add_large(a, b, false);
	a->count += b->count;
}

static void
float_sum_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
	{
		FloatSum *state = state_of(input, i);
		float8 value = float_of(input, i);

		if (likely(fabs(state->sum) + fabs(value) < SAFE_MAGNITUDE))
			state->sum += value;
		else
			float_sum_add_large(state, &(FloatSum){value, 1, 0}, true);
		state->count++;
	}
}

static Datum
float_sum_finish(const void *state, bool *isnull)
{
	const FloatSum *total = state;

	if (total->spread == SUM_OVERFLOWED)
		float_overflow_error();
	*isnull = total->count == 0;
	return Float8GetDatum(total->sum);
}

static Datum
float_avg_finish(const void *state, bool *isnull)
{
	const FloatSum *total = state;

	if (!isfinite(total->spread) || total->spread == SUM_OVERFLOWED)
		float_overflow_error();
	*isnull = total->count == 0;

	/* sum() starts from its first value, but avg() from +0. */
	return Float8GetDatum((total->sum + 0.0) / (float8) Max(total->count, 1));
}

/* min and max of double precision; NaN is the largest value, and a tie takes the later */

static void
float_min_combine(void *state, const void *other)
{
	FloatExtreme *a = state;
	const FloatExtreme *b = other;

	if (b->seen)
		*a = (FloatExtreme){a->seen ? float8_min(a->value, b->value) : b->value, true};
}

static void
float_max_combine(void *state, const void *other)
{
	FloatExtreme *a = state;
	const FloatExtreme *b = other;

	if (b->seen)
		*a = (FloatExtreme){float8_max(a->value, b->value), true};
}

static pg_attribute_always_inline void
float_extreme_add(KernelInput input, bool highest)
{
	for (int i = 0; i < input.count; i++)
	{
		FloatExtreme *state = state_of(input, i);
		FloatExtreme row = {float_of(input, i), true};

		if (unlikely(isunordered(state->value, row.value)))
			(highest ? float_max_combine : float_min_combine)(state, &row);
		else
		{
			state->value =
				highest ? Max(state->value, row.value) : Min(state->value, row.value);
			state->seen = true;
		}
	}
}

static void
float_min_add(KernelInput input)
{
	float_extreme_add(input, false);
}

static void
float_max_add(KernelInput input)
{
	float_extreme_add(input, true);
}

static Datum
float_extreme_finish(const void *state, bool *isnull)
{
	*isnull = !((const FloatExtreme *) state)->seen;
	return Float8GetDatum(((const FloatExtreme *) state)->value);
}

static const Kernel count = {sizeof(int64), &(int64){0}, count_add, count_combine,
							 count_subtract};
static const Kernel integer_sum = {sizeof(IntegerSum), &(IntegerSum){0}, integer_sum_add,
								   integer_sum_combine, integer_sum_subtract};
static const Kernel integer_min = {sizeof(IntegerExtreme),
								   &(IntegerExtreme){PG_INT64_MAX, false},
								   integer_min_add, integer_min_combine};
static const Kernel integer_max = {sizeof(IntegerExtreme),
								   &(IntegerExtreme){PG_INT64_MIN, false},
								   integer_max_add, integer_max_combine};
static const Kernel float_sum = {sizeof(FloatSum), &(FloatSum){-0.0, 0, 0}, float_sum_add,
								 float_sum_combine};
static const Kernel float_min = {sizeof(FloatExtreme), &(FloatExtreme){INFINITY, false},
								 float_min_add, float_min_combine};
static const Kernel float_max = {sizeof(FloatExtreme), &(FloatExtreme){-INFINITY, false},
								 float_max_add, float_max_combine};

static const KernelAggregate aggregates[] = {
	{F_COUNT_, &count, count_finish},
	{F_COUNT_ANY, &count, count_finish},
	{F_SUM_INT2, &integer_sum, integer_sum_finish_bigint},
	{F_SUM_INT4, &integer_sum, integer_sum_finish_bigint},
	{F_SUM_INT8, &integer_sum, integer_sum_finish_numeric},
	{F_AVG_INT2, &integer_sum, integer_avg_finish},
	{F_AVG_INT4, &integer_sum, integer_avg_finish},
	{F_AVG_INT8, &integer_sum, integer_avg_finish},
	{F_MIN_INT2, &integer_min, integer_extreme_finish},
	{F_MIN_INT4, &integer_min, integer_extreme_finish},
	{F_MIN_INT8, &integer_min, integer_extreme_finish},
	{F_MIN_DATE, &integer_min, integer_extreme_finish},
	{F_MIN_TIMESTAMP, &integer_min, integer_extreme_finish},
	{F_MIN_TIMESTAMPTZ, &integer_min, integer_extreme_finish},
	{F_MAX_INT2, &integer_max, integer_extreme_finish},
	{F_MAX_INT4, &integer_max, integer_extreme_finish},
	{F_MAX_INT8, &integer_max, integer_extreme_finish},
	{F_MAX_DATE, &integer_max, integer_extreme_finish},
	{F_MAX_TIMESTAMP, &integer_max, integer_extreme_finish},
	{F_MAX_TIMESTAMPTZ, &integer_max, integer_extreme_finish},
	{F_SUM_FLOAT8, &float_sum, float_sum_finish},
	{F_AVG_FLOAT8, &float_sum, float_avg_finish},
	{F_MIN_FLOAT8, &float_min, float_extreme_finish},
	{F_MAX_FLOAT8, &float_max, float_extreme_finish},
};

/* Returns NULL if the aggregate has no kernel. */
const KernelAggregate *
kernel_lookup(Oid aggregate)
{
	for (size_t i = 0; i < lengthof(aggregates); i++)
	{
		if (aggregates[i].aggregate == aggregate)
			return &aggregates[i];
	}
	return NULL;
}
