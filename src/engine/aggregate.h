/*
 * aggregate.h
 *	  The aggregates of a query, with their states as one unit.
 *
 * A state is "size" bytes of the caller's, and may own more in an ExprContext.
 * States meet only in packed form: one is merged into another by unpacking it.
 * The same bytes pass between plan nodes and are stored for open windows.
 */
#ifndef WINDOWING_AGGREGATE_H
#define WINDOWING_AGGREGATE_H

#include "nodes/execnodes.h"
#include "nodes/parsenodes.h"

#include "engine/kernel.h"
#include "engine/reducer.h"
#include "engine/spool.h"

/* How an aggregate is run.  One of the two is set. */
typedef struct Implementation
{
	const KernelAggregate *kernel;
	Reducer *reducer;
} Implementation;

typedef struct Aggregates
{
	List *bound;
	int count;
	int size;	   /* of a state; maximally aligned */
	int flat_size; /* of its leading part, which belongs to kernels */
	char *initial;
	char *scratch; /* to align the flat part of a packed state */
	EState *estate;
	bool for_storage; /* does a packed state close with ITEM_END? */
	Spool *spool;	  /* for a query's holistic aggregates; NULL if it has none */

	int ntransitions;
	struct Transition *transitions;
	struct Outcome *outcomes;
} Aggregates;

/* One state with memory of its own. */
typedef struct Accumulator
{
	Aggregates *aggregates;
	char *state;
	ExprContext *memory;
	StringInfoData packed;
} Accumulator;

extern bool aggregates_combine(List *aggrefs);
extern Var *inputs_bind(List **inputs, Expr *expression);
extern Aggref *aggregate_bind(Aggref *aggref, List **inputs);
extern void function_check_execute(Oid function, ObjectType type);

extern Aggregates *aggregates_create(List *bound, EState *estate);
extern Aggregates *aggregates_assemble(List *bound, const Implementation *implementations,
									   EState *estate);
extern Reducer *aggregates_reducer(const Aggregates *aggregates, int which);
extern void aggregates_add(Aggregates *aggregates, const Batch *batch,
						   char *const *states, ExprContext *memory);
extern void aggregates_pack(Aggregates *aggregates, char *state, StringInfo out,
							ExprContext *memory);

extern Accumulator *accumulator_create(Aggregates *aggregates);
extern void accumulator_reset(Accumulator *accumulator);
extern void accumulator_merge(Accumulator *accumulator, const char *packed);
extern bool accumulator_subtract(Accumulator *accumulator, const char *packed);
extern void *accumulator_part(const Accumulator *accumulator, int which);
extern bytea *accumulator_pack(Accumulator *accumulator);
extern void accumulator_finish(Accumulator *accumulator, Datum *values, bool *nulls);

static inline void
aggregates_init(const Aggregates *aggregates, char *state)
{
	memcpy(state, aggregates->initial, aggregates->size);
}

#endif
