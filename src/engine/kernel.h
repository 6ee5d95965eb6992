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
} Kernel;

typedef struct KernelAggregate
{
	Oid aggregate;
	const Kernel *kernel;
	Datum (*finish)(const void *state, bool *isnull);
} KernelAggregate;

extern const KernelAggregate *kernel_lookup(Oid aggregate);

#endif
