/*
 * reversible.c
 *	  Kernels that can take rows out again.
 *
 * The engine's counts and sums of integers can do so as they are.  Its extremes and sums
 * of floats would have to keep more, which a query should not pay for.  Those here extend
 * them, with the same leading fields, and are finished by the same functions.
 */
#include "postgres.h"

#include "utils/float.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "stream/aggregate/reversible.h"

/* The most drift for a given mass.  It leaves about eleven of the sixteen digits. */
#define MAX_DRIFT 1e5

/*
 * min and max.  Here "seen" counts the rows that have the extreme value, so that it stays
 * for as long as one of them does.  "order" is above zero if the other value is further
 * out.
 */

static inline int64
ties_after_merging(int64 ties, int64 other_ties, int order)
{
	return order > 0 ? other_ties : order == 0 ? ties + other_ties : ties;
}

static inline bool
subtract_ties(int64 *ties, int64 other_ties, int order)
{
	return other_ties == 0 || order < 0 || (order == 0 && (*ties -= other_ties) > 0);
}

static inline int
integer_order(const IntegerExtreme *a, const IntegerExtreme *b, int sign)
{
	return sign * ((b->value > a->value) - (b->value < a->value));
}

static inline int
float_order(const FloatExtreme *a, const FloatExtreme *b, int sign)
{
	return sign * (float8_gt(b->value, a->value) - float8_lt(b->value, a->value));
}

#define DEFINE_EXTREME(name, Type, value_of, order_of, sign)                             \
	static inline void name##_combine(void *state, const void *other)                    \
	{                                                                                    \
		Type *a = state; /* NOLINT(bugprone-macro-parentheses) */                        \
		const Type *b = other;                                                           \
		int order = b->seen == 0 ? -1 : a->seen == 0 ? 1 : order_of(a, b, sign);         \
                                                                                         \
		a->value = order > 0 ? b->value : a->value;                                      \
		a->seen = ties_after_merging(a->seen, b->seen, order);                           \
	}                                                                                    \
	static void name##_add(KernelInput input)                                            \
	{                                                                                    \
		for (int i = 0; i < input.count; i++)                                            \
		{                                                                                \
			const Type *a = state_of(input, i);                                          \
			const Type b = {value_of(input, i), 1};                                      \
                                                                                         \
			/* Most rows are plainly further in. */                                      \
			if (!(a->seen > 0 &&                                                         \
				  ((sign) > 0 ? b.value < a->value : b.value > a->value)))               \
				name##_combine(state_of(input, i), &b);                                  \
		}                                                                                \
	}                                                                                    \
	static bool name##_subtract(void *state, const void *other)                          \
	{                                                                                    \
		return subtract_ties(&((Type *) state)->seen, ((const Type *) other)->seen,      \
							 order_of(state, other, sign));                              \
	}                                                                                    \
	static const Kernel name = {sizeof(Type), &(Type){0}, name##_add, name##_combine,    \
								name##_subtract}

DEFINE_EXTREME(integer_min, IntegerExtreme, integer_of, integer_order, -1);
DEFINE_EXTREME(integer_max, IntegerExtreme, integer_of, integer_order, 1);
DEFINE_EXTREME(float_min, FloatExtreme, float_of, float_order, -1);
DEFINE_EXTREME(float_max, FloatExtreme, float_of, float_order, 1);

/* sum and avg of floats */

static const Kernel *
plain_float_sum(void)
{
	static const Kernel *kernel;

	if (kernel == NULL)
		kernel = kernel_lookup(F_SUM_FLOAT8)->kernel;
	return kernel;
}

static void
float_sum_add(KernelInput input)
{
	plain_float_sum()->add(input);
	for (int i = 0; i < input.count; i++)
		((TrackedSum *) state_of(input, i))->mass += fabs(float_of(input, i));
}

static void
real_sum_add(KernelInput input)
{
	Datum widened[BATCH_ROWS];

	for (int i = 0; i < input.count; i++)
		widened[input.rows[i]] =
			Float8GetDatum(DatumGetFloat4(input.values[input.rows[i]]));
	input.values = widened;
	float_sum_add(input);
}

static void
float_sum_combine(void *state, const void *other)
{
	TrackedSum *a = state;
	const TrackedSum *b = other;

	plain_float_sum()->combine(state, other);
	a->mass += b->mass;
	a->drift += b->drift;
}

static const TrackedSum no_floats = {.total.sum = -0.0};

/*
 * While a large value was in the sum, adding each other row was rounded at its size.
 * Those errors stay when it goes.  They have either sign, so they add up as squares do.
 */
static bool
float_sum_subtract(void *state, const void *other)
{
	TrackedSum *a = state;
	const TrackedSum *b = other;

	if (b->total.count == 0)
		return true;
	if (a->total.count == b->total.count)
	{
		*a = no_floats;
		return true;
	}

	/* A sum that has a NaN or an infinity in it is the same without a finite value. */
	if (!isfinite(a->total.sum) && isfinite(b->mass))
		return (a->total.count -= b->total.count) > 0;
	a->drift = hypot(hypot(a->drift, a->mass), b->mass * sqrt((float8) a->total.count));
	a->mass -= b->mass;
	a->total.sum -= b->total.sum;
	a->total.count -= b->total.count;
	return a->total.count > 0 && a->total.spread == 0 && isfinite(a->drift) &&
		   a->drift <= MAX_DRIFT * a->mass;
}

static Datum
real_sum_finish(const void *state, bool *isnull)
{
	float8 sum = DatumGetFloat8(kernel_lookup(F_SUM_FLOAT8)->finish(state, isnull));

	if (isinf((float4) sum) && !isinf(sum))
		float_overflow_error();
	return Float4GetDatum((float4) sum);
}

/* sum and avg of intervals */

void
interval_sum_take(IntervalSum *state, const Interval *value)
{
	state->count++;
	if (INTERVAL_NOT_FINITE(value))
		state->infinities[value->month > 0]++;
	else
	{
		state->time += value->time;
		state->days += value->day;
		state->months += value->month;
	}
}

static void
interval_sum_add(KernelInput input)
{
	for (int i = 0; i < input.count; i++)
		interval_sum_take(state_of(input, i),
						  DatumGetIntervalP(input.values[input.rows[i]]));
}

static void
interval_sum_move(IntervalSum *a, const IntervalSum *b, int sign)
{
	a->time += sign * b->time;
	a->days += sign * b->days;
	a->months += sign * b->months;
	a->count += sign * b->count;
	for (int i = 0; i < 2; i++)
		a->infinities[i] += sign * b->infinities[i];
}

static void
interval_sum_combine(void *state, const void *other)
{
	interval_sum_move(state, other, 1);
}

static bool
interval_sum_subtract(void *state, const void *other)
{
	interval_sum_move(state, other, -1);
	return ((IntervalSum *) state)->count >= 0;
}

static Datum
interval_sum_finish(const void *state, bool *isnull)
{
	const IntervalSum *total = state;
	Interval *sum = palloc(sizeof(Interval));

	*isnull = total->count == 0;
	*sum = (Interval){(int64) total->time, (int32) total->days, (int32) total->months};
	if ((total->infinities[0] > 0) != (total->infinities[1] > 0))
		return DirectFunctionCall3(
			interval_in,
			CStringGetDatum(total->infinities[0] > 0 ? "-infinity" : "infinity"),
			ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
	if (total->infinities[0] > 0 || sum->time != total->time || sum->day != total->days ||
		sum->month != total->months || INTERVAL_NOT_FINITE(sum))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("interval out of range"));
	return IntervalPGetDatum(sum);
}

static Datum
interval_avg_finish(const void *state, bool *isnull)
{
	Datum sum = interval_sum_finish(state, isnull);

	return *isnull ? sum
				   : DirectFunctionCall2(
						 interval_div, sum,
						 Float8GetDatum((float8) ((const IntervalSum *) state)->count));
}

static const Kernel sum_of_floats = {sizeof(TrackedSum), &no_floats, float_sum_add,
									 float_sum_combine, float_sum_subtract};
static const Kernel sum_of_reals = {sizeof(TrackedSum), &no_floats, real_sum_add,
									float_sum_combine, float_sum_subtract};
static const Kernel sum_of_intervals = {sizeof(IntervalSum), &(IntervalSum){0},
										interval_sum_add, interval_sum_combine,
										interval_sum_subtract};

/* What an aggregate lacks here, it takes from the engine's kernel for "like". */
static const struct
{
	KernelAggregate own;
	Oid like;
} aggregates[] = {
	{{F_SUM_FLOAT4, &sum_of_reals, real_sum_finish}},
	{{F_AVG_FLOAT4, &sum_of_reals}, F_AVG_FLOAT8},
	{{F_SUM_INTERVAL, &sum_of_intervals, interval_sum_finish}},
	{{F_AVG_INTERVAL, &sum_of_intervals, interval_avg_finish}},
	{{F_SUM_MONEY}, F_SUM_INT4},
};

/*
 * Our kernel in place of the engine's one for some aggregate, and for all that share it.
 */
static const struct
{
	Oid aggregate;
	const Kernel *kernel;
} replacements[] = {
	{F_MIN_INT8, &integer_min},		{F_MAX_INT8, &integer_max},
	{F_MIN_FLOAT8, &float_min},		{F_MAX_FLOAT8, &float_max},
	{F_SUM_FLOAT8, &sum_of_floats},
};

/* Returns NULL if the aggregate has no such kernel. */
KernelAggregate *
reversible_lookup(Oid aggregate)
{
	const KernelAggregate *plain = kernel_lookup(aggregate);
	KernelAggregate found = plain ? *plain : (KernelAggregate){0};

	for (size_t i = 0; i < lengthof(replacements); i++)
	{
		if (found.kernel == kernel_lookup(replacements[i].aggregate)->kernel)
			found.kernel = replacements[i].kernel;
	}
	for (size_t i = 0; i < lengthof(aggregates); i++)
	{
		if (aggregates[i].own.aggregate != aggregate)
			continue;
		found = aggregates[i].own;
		if (found.kernel == NULL)
			found.kernel = kernel_lookup(aggregates[i].like)->kernel;
		if (found.finish == NULL)
			found.finish = kernel_lookup(aggregates[i].like)->finish;
	}
	return found.kernel ? memcpy(palloc(sizeof(found)), &found, sizeof(found)) : NULL;
}
