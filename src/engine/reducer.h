/*
 * reducer.h
 *	  An aggregate whose state is more than the plain bytes of a kernel's.
 *
 * A state that is all zeros is empty.  Whatever more it holds lives in the ExprContext
 * that the caller names, which must be the same throughout the state's life.
 * ReScanExprContext() frees it.  A state is packed as items (see item.h).
 */
#ifndef WINDOWING_REDUCER_H
#define WINDOWING_REDUCER_H

#include "nodes/execnodes.h"

#include "engine/batch.h"
#include "engine/item.h"

typedef struct Reducer Reducer;

typedef struct ReducerMethods
{
	int size; /* of a state */

	/* Row r of the batch goes to the state at states[r] + offset. */
	void (*add)(Reducer *reducer, const Batch *batch, char *const *states, int offset,
				ExprContext *memory);
	void (*pack)(Reducer *reducer, void *state, StringInfo out, ExprContext *memory);
	void (*merge)(Reducer *reducer, void *state, const char **in, ExprContext *memory);

	/*
	 * Undo a merge.  Returns false, leaving the state of no use, if only the rows that
	 * remain could tell the result.  NULL if that is always so.
	 */
	bool (*subtract)(Reducer *reducer, void *state, const char **in, ExprContext *memory);

	/* The result lasts as long as the state, which may not be added to afterwards. */
	Datum (*finish)(Reducer *reducer, void *state, bool *isnull, ExprContext *memory);

	/* Given the same input, can one state serve both?  NULL if never. */
	bool (*can_share)(const Reducer *a, const Reducer *b);
} ReducerMethods;

/* Each kind of reducer has this as its first field. */
struct Reducer
{
	const ReducerMethods *methods;
};

/* The batch's column for an argument of an Aggref that aggregate_bind() has made. */
static inline int
argument_column(const Aggref *bound, int argument)
{
	return castNode(Var, list_nth_node(TargetEntry, bound->args, argument)->expr)
			   ->varattno -
		   1;
}

#endif
