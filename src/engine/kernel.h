/*
 * kernel.h
 *	  The commonest aggregates, as loops with no function call for each row.
 *
 * A kernel's state is plain bytes, so it is its own packed form.
 */
#ifndef WINDOWING_KERNEL_H
#define WINDOWING_KERNEL_H

#include "engine/batch.h"

/* Rows whose argument is not NULL.  Row r goes to the state at states[r] + offset. */
typedef struct KernelInput
{
	int count;
	const RowNumber *rows;
	char *const *states;
	int offset;
	const Datum *values;
	int spare_bits; /* that an integer argument lacks of 64 */
} KernelInput;

typedef struct Kernel
{
	int size;
	const void *initial;
	void (*add)(KernelInput input);
	void (*combine)(void *state, const void *other);
	bool (*subtract)(void *state, const void *other); /* as for a Reducer */
} Kernel;

typedef struct KernelAggregate
{
	Oid aggregate;
	const Kernel *kernel;
	Datum (*finish)(const void *state, bool *isnull);
} KernelAggregate;

/* These are stored, and a stream builds kernels of its own on them. */
typedef struct IntegerExtreme
{
	int64 value;
	int64 seen;
} IntegerExtreme;

typedef struct FloatExtreme
{
	float8 value;
	int64 seen;
} FloatExtreme;

typedef struct IntegerSum
{
	int128 sum;
	int64 count;
} IntegerSum;

typedef struct FloatSum
{
	float8 sum;
	int64 count;

	/*
	 * PostgreSQL's avg() also sums squared deviations, and fails if that
	 * overflows.  We sum only those that are large enough to matter.
	 */
	float8 spread;
} FloatSum;

static inline void *
state_of(KernelInput input, int i)
{
	return input.states[input.rows[i]] + input.offset;
}

static inline int64
integer_of(KernelInput input, int i)
{
	return datum_to_int64(input.values[input.rows[i]], input.spare_bits);
}

static inline float8
float_of(KernelInput input, int i)
{
	return DatumGetFloat8(input.values[input.rows[i]]);
}

extern const KernelAggregate *kernel_lookup(Oid aggregate);
extern Datum int128_to_numeric(int128 value);

#endif
