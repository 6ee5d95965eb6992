/*
 * aggregate.c
 *	  The aggregates of a query, with their states as one unit.
 *
 * Each aggregate runs as a kernel or as a reducer.  Those that can share a transition do.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_proc_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"

#include "engine/aggregate.h"
#include "engine/general.h"
#include "engine/holistic.h"
#include "engine/numeric_sum.h"

/* A part of the state, and how rows reach it. */
typedef struct Transition
{
	const Aggref *aggref;
	const Kernel *kernel; /* one of these two is set */
	Reducer *reducer;
	int offset;
	int filter;	  /* column, or -1 */
	int argument; /* a kernel's column, or -1 */
	int spare_bits;
} Transition;

/* How an aggregate's value comes from a transition's state. */
typedef struct Outcome
{
	const Transition *transition;
	Implementation how;
} Outcome;

bool
aggregates_combine(List *aggrefs)
{
	ListCell *cell;

	foreach (cell, aggrefs)
	{
		if (!general_combines(lfirst_node(Aggref, cell)))
			return false;
	}
	return true;
}

/* Find an expression among the input columns, or add it, and return a Var for it. */
Var *
inputs_bind(List **inputs, Expr *expression)
{
	Node *node = (Node *) expression;
	int position = 0;

	while (position < list_length(*inputs) && !equal(list_nth(*inputs, position), node))
		position++;
	if (position == list_length(*inputs))
		*inputs = lappend(*inputs, node);
	return makeVar(1, (AttrNumber) (position + 1), exprType(node), exprTypmod(node),
				   exprCollation(node), 0);
}

/* An argument is not computed for rows that FILTER rejects, as it might fail on them. */
static Expr *
guard_argument(Expr *argument, Expr *filter)
{
	CaseExpr *guarded;
	CaseWhen *when;

	if (filter == NULL || IsA(argument, Var) || IsA(argument, Const))
		return argument;

	when = makeNode(CaseWhen);
	when->expr = copyObject(filter);
	when->result = argument;
	guarded = makeNode(CaseExpr);
	guarded->casetype = exprType((Node *) argument);
	guarded->casecollid = exprCollation((Node *) argument);
	guarded->args = list_make1(when);
	guarded->defresult =
		(Expr *) makeNullConst(guarded->casetype, -1, guarded->casecollid);
	return (Expr *) guarded;
}

/* Copy an Aggref, moving its arguments and filter to the input columns. */
Aggref *
aggregate_bind(Aggref *aggref, List **inputs)
{
	Aggref *bound = copyObject(aggref);
	ListCell *cell;

	foreach (cell, bound->args)
	{
		TargetEntry *argument = lfirst_node(TargetEntry, cell);

		argument->expr = (Expr *) inputs_bind(
			inputs, guard_argument(argument->expr, bound->aggfilter));
	}
	if (bound->aggfilter != NULL)
		bound->aggfilter = (Expr *) inputs_bind(inputs, bound->aggfilter);
	return bound;
}

/* The executor's check, for a function whose work we do without it. */
void
function_check_execute(Oid function, ObjectType type)
{
	AclResult result =
		object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, type, get_func_name(function));
	InvokeFunctionExecuteHook(function);
}

static bool
can_share(const Reducer *a, const Reducer *b)
{
	return a->methods == b->methods && a->methods->can_share != NULL &&
		   a->methods->can_share(a, b);
}

static const Transition *
transition_for(Aggregates *aggregates, const Aggref *aggref, Implementation how)
{
	const Kernel *kernel = how.kernel ? how.kernel->kernel : NULL;
	Transition *transition;

	for (int i = 0; i < aggregates->ntransitions; i++)
	{
		transition = &aggregates->transitions[i];
		if (transition->kernel == kernel &&
			equal(transition->aggref->args, aggref->args) &&
			equal(transition->aggref->aggfilter, aggref->aggfilter) &&
			(kernel != NULL || can_share(transition->reducer, how.reducer)))
			return transition;
	}

	transition = &aggregates->transitions[aggregates->ntransitions++];
	*transition = (Transition){aggref, kernel, how.reducer, aggregates->size, -1, -1, 0};
	aggregates->size += MAXALIGN(kernel ? kernel->size : how.reducer->methods->size);
	if (aggref->aggfilter != NULL)
		transition->filter = castNode(Var, aggref->aggfilter)->varattno - 1;
	if (kernel != NULL && aggref->args != NIL)
	{
		Var *argument = castNode(Var, linitial_node(TargetEntry, aggref->args)->expr);

		transition->argument = argument->varattno - 1;
		transition->spare_bits = 64 - BITS_PER_BYTE * get_typlen(argument->vartype);
	}
	return transition;
}

/*
 * Lay out the state of some aggregates, given an implementation for each.  The Aggrefs
 * must have come from aggregate_bind().  Kernels are placed first, so that their states
 * make one run of bytes, which is packed by copying it.
 */
Aggregates *
aggregates_assemble(List *bound, const Implementation *implementations, EState *estate)
{
	Aggregates *aggregates = palloc0(sizeof(Aggregates));

	aggregates->bound = bound;
	aggregates->count = list_length(bound);
	aggregates->estate = estate;
	aggregates->transitions = palloc(aggregates->count * sizeof(Transition));
	aggregates->outcomes = palloc0(aggregates->count * sizeof(Outcome));

	for (int i = 0; i < aggregates->count; i++)
	{
		Aggref *aggref = list_nth_node(Aggref, bound, i);
		Outcome *outcome = &aggregates->outcomes[i];

		function_check_execute(aggref->aggfnoid, OBJECT_AGGREGATE);
		outcome->how = implementations[i];
		if (outcome->how.kernel != NULL)
			outcome->transition = transition_for(aggregates, aggref, outcome->how);
	}
	aggregates->flat_size = aggregates->size;
	for (int i = 0; i < aggregates->count; i++)
	{
		Aggref *aggref = list_nth_node(Aggref, bound, i);
		Outcome *outcome = &aggregates->outcomes[i];

		if (outcome->how.kernel == NULL)
			outcome->transition = transition_for(aggregates, aggref, outcome->how);
	}

	aggregates->scratch = palloc(aggregates->flat_size);
	aggregates->initial = palloc0(aggregates->size);
	for (int i = 0; i < aggregates->ntransitions; i++)
	{
		const Transition *transition = &aggregates->transitions[i];

		if (transition->kernel != NULL)
			memcpy(aggregates->initial + transition->offset, transition->kernel->initial,
				   transition->kernel->size);
	}
	return aggregates;
}

static Implementation
implement(Aggref *bound, Spool *spool, EState *estate)
{
	Implementation how = {kernel_lookup(bound->aggfnoid)};

	if (!general_combines(bound))
		return (Implementation){.reducer = holistic_create(bound, spool)};
	if (how.kernel == NULL)
		how.reducer = numeric_sum_create(bound, NULL);
	if (how.kernel == NULL && how.reducer == NULL)
		how.reducer = general_create(bound, estate, NULL);
	return how;
}

/* For a query.  Each Aggref must combine, or else be holistic. */
Aggregates *
aggregates_create(List *bound, EState *estate)
{
	Implementation *implementations =
		palloc0(list_length(bound) * sizeof(Implementation));
	Spool *spool = aggregates_combine(bound) ? NULL : spool_create(estate);
	Aggregates *aggregates;

	for (int i = 0; i < list_length(bound); i++)
		implementations[i] = implement(list_nth_node(Aggref, bound, i), spool, estate);
	aggregates = aggregates_assemble(bound, implementations, estate);
	aggregates->spool = spool;
	return aggregates;
}

/* NULL for an aggregate that runs as a kernel. */
Reducer *
aggregates_reducer(const Aggregates *aggregates, int which)
{
	return aggregates->outcomes[which].how.reducer;
}

/* Keep the rows where a column is not NULL and, if it is a filter, is true. */
static void
narrow(Batch *batch, RowNumber *rows, const Column *column, bool is_filter)
{
	int kept = 0;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];

		rows[kept] = row;
		kept += !column->nulls[row] && (!is_filter || DatumGetBool(column->values[row]));
	}
	batch->count = kept;
	batch->rows = rows;
}

/* Row r of the batch goes to states[r]. */
void
aggregates_add(Aggregates *aggregates, const Batch *batch, char *const *states,
			   ExprContext *memory)
{
	RowNumber rows[BATCH_ROWS];

	for (int i = 0; i < aggregates->ntransitions; i++)
	{
		const Transition *transition = &aggregates->transitions[i];
		const Column *argument =
			transition->argument >= 0 ? batch->columns[transition->argument] : NULL;
		Batch input = *batch;

		if (transition->filter >= 0)
			narrow(&input, rows, batch->columns[transition->filter], true);
		if (argument != NULL && argument->has_nulls)
			narrow(&input, rows, argument, false);

		if (transition->kernel != NULL)
			transition->kernel->add((KernelInput){
				input.count, input.rows, states, transition->offset,
				argument ? argument->values : NULL, transition->spare_bits});
		else
			transition->reducer->methods->add(transition->reducer, &input, states,
											  transition->offset, memory);
	}
}

void
aggregates_pack(Aggregates *aggregates, char *state, StringInfo out, ExprContext *memory)
{
	pack_bytes(out, state, aggregates->flat_size);
	for (int i = 0;
		 i < aggregates->ntransitions && aggregates->size > aggregates->flat_size; i++)
	{
		const Transition *transition = &aggregates->transitions[i];

		if (transition->reducer != NULL)
			transition->reducer->methods->pack(transition->reducer,
											   state + transition->offset, out, memory);
	}
	if (aggregates->for_storage)
		item_pack_tag(out, ITEM_END);
}

static void
aggregates_merge(Aggregates *aggregates, char *state, const char *packed,
				 ExprContext *memory)
{
	unpack_bytes(&packed, aggregates->scratch, aggregates->flat_size);
	for (int i = 0; i < aggregates->ntransitions; i++)
	{
		const Transition *transition = &aggregates->transitions[i];

		if (transition->kernel != NULL)
			transition->kernel->combine(state + transition->offset,
										aggregates->scratch + transition->offset);
		else
			transition->reducer->methods->merge(
				transition->reducer, state + transition->offset, &packed, memory);
	}
}

Accumulator *
accumulator_create(Aggregates *aggregates)
{
	Accumulator *accumulator = palloc(sizeof(Accumulator));

	accumulator->aggregates = aggregates;
	accumulator->state = palloc(aggregates->size);
	accumulator->memory = CreateExprContext(aggregates->estate);
	initStringInfo(&accumulator->packed);
	aggregates_init(aggregates, accumulator->state);
	return accumulator;
}

void
accumulator_reset(Accumulator *accumulator)
{
	MemoryContext memory = accumulator->memory->ecxt_per_tuple_memory;

	/* Kernels leave nothing to free, and a reset would cost more than they do. */
	if (!memory->isReset || memory->firstchild != NULL ||
		accumulator->memory->ecxt_callbacks != NULL)
		ReScanExprContext(accumulator->memory);
	aggregates_init(accumulator->aggregates, accumulator->state);
}

void
accumulator_merge(Accumulator *accumulator, const char *packed)
{
	aggregates_merge(accumulator->aggregates, accumulator->state, packed,
					 accumulator->memory);
}

/* Undo a merge.  If any aggregate cannot, this returns false, and a reset must follow. */
bool
accumulator_subtract(Accumulator *accumulator, const char *packed)
{
	Aggregates *aggregates = accumulator->aggregates;
	bool possible = true;

	unpack_bytes(&packed, aggregates->scratch, aggregates->flat_size);
	for (int i = 0; possible && i < aggregates->ntransitions; i++)
	{
		const Transition *transition = &aggregates->transitions[i];
		const Kernel *kernel = transition->kernel;
		Reducer *reducer = transition->reducer;
		char *state = accumulator->state + transition->offset;

		if (kernel != NULL)
			possible = kernel->subtract != NULL &&
					   kernel->subtract(state, aggregates->scratch + transition->offset);
		else
			possible =
				reducer->methods->subtract != NULL &&
				reducer->methods->subtract(reducer, state, &packed, accumulator->memory);
	}
	return possible;
}

/* The part of the state that one aggregate reads. */
void *
accumulator_part(const Accumulator *accumulator, int which)
{
	return accumulator->state +
		   accumulator->aggregates->outcomes[which].transition->offset;
}

/* The result is valid until the next call. */
bytea *
accumulator_pack(Accumulator *accumulator)
{
	pack_start(&accumulator->packed);
	aggregates_pack(accumulator->aggregates, accumulator->state, &accumulator->packed,
					accumulator->memory);
	return pack_finish(&accumulator->packed);
}

/* The values are valid until a reset, which must come before any other use. */
void
accumulator_finish(Accumulator *accumulator, Datum *values, bool *nulls)
{
	MemoryContext caller =
		MemoryContextSwitchTo(accumulator->memory->ecxt_per_tuple_memory);

	for (int i = 0; i < accumulator->aggregates->count; i++)
	{
		Implementation how = accumulator->aggregates->outcomes[i].how;
		void *state = accumulator_part(accumulator, i);

		values[i] = how.kernel ? how.kernel->finish(state, &nulls[i])
							   : how.reducer->methods->finish(
									 how.reducer, state, &nulls[i], accumulator->memory);
	}
	MemoryContextSwitchTo(caller);
}
