/*
 * general.c
 *	  Any aggregate that combines, run through its own support functions.
 *
 * The calling rules are those of nodeAgg.c: adding rows is its partial phase,
 * and merging packed states is its finalizing phase.  Support functions look
 * for an AggState to find their memory and their Aggref, so each aggregate has
 * one with just those fields set.  A zeroed GeneralState is an empty one.
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "executor/nodeAgg.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_agg.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/expandeddatum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "engine/general.h"

typedef struct GeneralAggregate
{
	Reducer reducer;
	Aggref *aggref;
	AggState *context;
	Oid owner;

	Oid state_type;
	Storage storage;
	ItemType packed; /* the state, or what it is serialized as */
	int16 result_length;
	NullableDatum initial;
	bool shareable; /* does the final function leave the state usable? */

	int nargs;
	int *columns;

	FunctionCallInfo transition;
	FunctionCallInfo combine;
	FunctionCallInfo serialize; /* these three may be NULL */
	FunctionCallInfo deserialize;
	FunctionCallInfo final;
} GeneralAggregate;

static const ReducerMethods general_methods;

/* The row in pg_aggregate, to be released with ReleaseSysCache(). */
HeapTuple
aggregate_tuple(const Aggref *aggref)
{
	HeapTuple tuple = SearchSysCache1(AGGFNOID, ObjectIdGetDatum(aggref->aggfnoid));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for aggregate %u", aggref->aggfnoid);
	return tuple;
}

static Oid
resolve_state_type(const Aggref *aggref, Form_pg_aggregate form, Oid *types, int *ntypes)
{
	*ntypes = get_aggregate_argtypes((Aggref *) aggref, types);
	return resolve_aggregate_transtype(aggref->aggfnoid, form->aggtranstype, types,
									   *ntypes);
}

/* Can the aggregate's states be packed by one backend and merged by another? */
bool
general_combines(const Aggref *aggref)
{
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid types[FUNC_MAX_ARGS];
	int ntypes;
	Oid state_type = resolve_state_type(aggref, form, types, &ntypes);
	bool combines = aggref->aggkind == AGGKIND_NORMAL && aggref->aggorder == NIL &&
					aggref->aggdistinct == NIL && OidIsValid(form->aggcombinefn) &&
					state_type != RECORDOID && state_type != RECORDARRAYOID &&
					aggref->aggtype != RECORDARRAYOID &&
					(state_type != INTERNALOID || OidIsValid(form->aggserialfn));

	/* array_agg() sends such elements as if to the client, and so in its encoding. */
	if (aggref->aggfnoid == F_ARRAY_AGG_ANYNONARRAY && !get_typbyval(types[0]))
		combines = false;
	ReleaseSysCache(tuple);
	return combines;
}

static FunctionCallInfo
prepare_call(GeneralAggregate *aggregate, Expr *expression, int nargs)
{
	Oid function = castNode(FuncExpr, expression)->funcid;
	FunctionCallInfo call = palloc0(SizeForFunctionCallInfo(nargs));
	FmgrInfo *flinfo = palloc(sizeof(FmgrInfo));
	AclResult result =
		object_aclcheck(ProcedureRelationId, function, aggregate->owner, ACL_EXECUTE);

	if (result != ACLCHECK_OK)
		aclcheck_error(result, OBJECT_FUNCTION, get_func_name(function));
	InvokeFunctionExecuteHook(function);

	fmgr_info(function, flinfo);
	fmgr_info_set_expr((Node *) expression, flinfo);
	InitFunctionCallInfoData(*call, flinfo, nargs, aggregate->aggref->inputcollid,
							 (Node *) aggregate->context, NULL);
	for (int i = 0; i < nargs; i++)
		call->args[i].isnull = true;
	return call;
}

static void
prepare_calls(GeneralAggregate *aggregate, Form_pg_aggregate form, Oid *types)
{
	Aggref *aggref = aggregate->aggref;
	Oid state_type = aggregate->state_type;
	Expr *expression;

	build_aggregate_transfn_expr(types, aggregate->nargs, 0, aggref->aggvariadic,
								 state_type, aggref->inputcollid, form->aggtransfn,
								 InvalidOid, &expression, NULL);
	aggregate->transition = prepare_call(aggregate, expression, 1 + aggregate->nargs);

	build_aggregate_transfn_expr(&state_type, 1, 0, false, state_type,
								 aggref->inputcollid, form->aggcombinefn, InvalidOid,
								 &expression, NULL);
	aggregate->combine = prepare_call(aggregate, expression, 2);

	if (state_type == INTERNALOID)
	{
		build_aggregate_serialfn_expr(form->aggserialfn, &expression);
		aggregate->serialize = prepare_call(aggregate, expression, 1);
		build_aggregate_deserialfn_expr(form->aggdeserialfn, &expression);
		aggregate->deserialize = prepare_call(aggregate, expression, 2);
		aggregate->deserialize->args[1].isnull = false;
	}
	if (OidIsValid(form->aggfinalfn))
	{
		int nargs = form->aggfinalextra ? 1 + aggregate->nargs : 1;

		build_aggregate_finalfn_expr(types, nargs, state_type, aggref->aggtype,
									 aggref->inputcollid, form->aggfinalfn, &expression);
		aggregate->final = prepare_call(aggregate, expression, nargs);
	}
}

static Oid
function_owner(Oid function)
{
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(function));
}

/* The Aggref must have come from aggregate_bind().  "types" is as for item_type(). */
Reducer *
general_create(Aggref *aggref, EState *estate, List **types)
{
	GeneralAggregate *aggregate = palloc0(sizeof(GeneralAggregate));
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	Oid inputs[FUNC_MAX_ARGS];
	Datum initial;

	aggregate->reducer.methods = &general_methods;
	aggregate->aggref = aggref;
	aggregate->owner = function_owner(aggref->aggfnoid);
	aggregate->state_type = resolve_state_type(aggref, form, inputs, &aggregate->nargs);
	aggregate->storage = storage_of(aggregate->state_type);
	aggregate->packed = item_type(
		types, aggregate->state_type == INTERNALOID ? BYTEAOID : aggregate->state_type);
	aggregate->result_length = get_typlen(aggref->aggtype);
	aggregate->shareable = form->aggfinalmodify == AGGMODIFY_READ_ONLY;

	aggregate->columns = palloc(aggregate->nargs * sizeof(int));
	for (int i = 0; i < aggregate->nargs; i++)
		aggregate->columns[i] = argument_column(aggref, i);

	aggregate->context = makeNode(AggState);
	aggregate->context->ss.ps.state = estate;
	aggregate->context->tmpcontext = CreateExprContext(estate);
	aggregate->context->curpertrans = palloc0(sizeof(AggStatePerTransData));
	aggregate->context->curpertrans->aggref = aggref;
	aggregate->context->curpertrans->aggshared = aggregate->shareable;
	prepare_calls(aggregate, form, inputs);

	initial = SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval,
							  &aggregate->initial.isnull);
	if (!aggregate->initial.isnull)
	{
		Oid input;
		Oid parameter;

		getTypeInputInfo(aggregate->state_type, &input, &parameter);
		aggregate->initial.value =
			OidInputFunctionCall(input, TextDatumGetCString(initial), parameter, -1);
	}
	ReleaseSysCache(tuple);
	return &aggregate->reducer;
}

/* Did general_create() make a reducer?  False for NULL. */
bool
general_is(const Reducer *reducer)
{
	return reducer != NULL && reducer->methods == &general_methods;
}

static bool
general_can_share(const Reducer *first, const Reducer *second)
{
	const GeneralAggregate *a = (const GeneralAggregate *) first;
	const GeneralAggregate *b = (const GeneralAggregate *) second;

	return a->shareable && b->shareable && a->state_type == b->state_type &&
		   a->aggref->inputcollid == b->aggref->inputcollid &&
		   a->transition->flinfo->fn_oid == b->transition->flinfo->fn_oid &&
		   a->combine->flinfo->fn_oid == b->combine->flinfo->fn_oid &&
		   (a->serialize == NULL ||
			a->serialize->flinfo->fn_oid == b->serialize->flinfo->fn_oid) &&
		   a->initial.isnull == b->initial.isnull &&
		   (a->initial.isnull || datumIsEqual(a->initial.value, b->initial.value,
											  a->storage.by_value, a->storage.length));
}

/* Switch to memory that lasts until the aggregate's next use. */
static MemoryContext
enter_scratch(GeneralAggregate *aggregate, ExprContext *memory)
{
	aggregate->context->curaggcontext = memory;
	ResetExprContext(aggregate->context->tmpcontext);
	return MemoryContextSwitchTo(aggregate->context->tmpcontext->ecxt_per_tuple_memory);
}

/* Make a value the state's own, and free the one it replaces. */
static void
state_assign(GeneralAggregate *aggregate, GeneralState *state, Datum value, bool isnull)
{
	if (!aggregate->storage.by_value &&
		(state->isnull || isnull || value != state->value))
	{
		MemoryContext memory = aggregate->context->curaggcontext->ecxt_per_tuple_memory;
		MemoryContext caller = MemoryContextSwitchTo(memory);
		int16 length = aggregate->storage.length;

		if (!isnull &&
			!(DatumIsReadWriteExpandedObject(value, false, length) &&
			  MemoryContextGetParent(DatumGetEOHP(value)->eoh_context) == memory))
			value = datumCopy(value, false, length);
		if (DatumIsReadWriteExpandedObject(state->value, state->isnull, length))
			DeleteExpandedObject(state->value);
		else if (!state->isnull)
			pfree(DatumGetPointer(state->value));
		MemoryContextSwitchTo(caller);
	}
	state->value = value;
	state->isnull = isnull;
	state->awaits_first &= isnull;
}

static inline void
state_start(GeneralAggregate *aggregate, GeneralState *state)
{
	if (likely(state->started))
		return;
	*state = (GeneralState){.isnull = true, .started = true, .awaits_first = true};
	state_assign(aggregate, state, aggregate->initial.value, aggregate->initial.isnull);
}

/* Call a transition or combine function, whose other arguments are in place. */
static inline void
state_advance(GeneralAggregate *aggregate, GeneralState *state, FunctionCallInfo call)
{
	Datum value;

	state_start(aggregate, state);
	if (call->flinfo->fn_strict)
	{
		for (int i = 1; i < call->nargs; i++)
		{
			if (call->args[i].isnull)
				return;
		}
		if (state->awaits_first)
		{
			state_assign(aggregate, state, call->args[1].value, call->args[1].isnull);
			return;
		}
		if (state->isnull)
			return;
	}
	call->args[0] = (NullableDatum){state->value, state->isnull};
	call->isnull = false;
	value = FunctionCallInvoke(call);

	/* Given two NULLs, numeric's combine functions return a null pointer as not NULL. */
	call->isnull |= aggregate->serialize != NULL && DatumGetPointer(value) == NULL;
	if (value != state->value || call->isnull != state->isnull)
		state_assign(aggregate, state, value, call->isnull);
}

/* Give a short varlena a full header, which spares numeric's functions an allocation. */
static inline Datum
widen_header(Datum value, PGAlignedBlock *buffer)
{
	const char *bytes = DatumGetPointer(value);

	if (!VARATT_IS_SHORT(bytes) || VARATT_IS_EXTERNAL(bytes))
		return value;
	SET_VARSIZE(buffer->data, VARSIZE_SHORT(bytes) - VARHDRSZ_SHORT + VARHDRSZ);
	memcpy(VARDATA(buffer->data), VARDATA_SHORT(bytes),
		   VARSIZE_SHORT(bytes) - VARHDRSZ_SHORT);
	return PointerGetDatum(buffer->data);
}

static void
general_add(Reducer *reducer, const Batch *batch, char *const *states, int offset,
			ExprContext *memory)
{
	GeneralAggregate *aggregate = (GeneralAggregate *) reducer;
	MemoryContext caller = enter_scratch(aggregate, memory);
	FunctionCallInfo call = aggregate->transition;
	bool is_numeric = aggregate->nargs == 1 &&
					  linitial_oid(aggregate->aggref->aggargtypes) == NUMERICOID;
	PGAlignedBlock buffer;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];

		for (int arg = 0; arg < aggregate->nargs; arg++)
		{
			const Column *column = batch->columns[aggregate->columns[arg]];

			call->args[1 + arg] =
				(NullableDatum){column->values[row], column->nulls[row]};
		}
		if (is_numeric && !call->args[1].isnull)
			call->args[1].value = widen_header(call->args[1].value, &buffer);
		state_advance(aggregate, (GeneralState *) (states[row] + offset), call);

		/* Resetting costs more than most transitions, so wait for some garbage. */
		if (unlikely(CurrentMemoryContext->mem_allocated > ALLOCSET_DEFAULT_INITSIZE))
			MemoryContextReset(CurrentMemoryContext);
	}
	MemoryContextSwitchTo(caller);
}

static Datum
call_on_state(GeneralAggregate *aggregate, FunctionCallInfo call, Datum value,
			  bool *isnull)
{
	if (call->flinfo->fn_strict && *isnull)
		return (Datum) 0;
	call->args[0] = (NullableDatum){
		MakeExpandedObjectReadOnly(value, *isnull, aggregate->storage.length), *isnull};
	call->isnull = false;
	value = FunctionCallInvoke(call);
	*isnull = call->isnull;
	return value;
}

static void
general_pack(Reducer *reducer, void *place, StringInfo out, ExprContext *memory)
{
	GeneralAggregate *aggregate = (GeneralAggregate *) reducer;
	GeneralState *state = place;
	MemoryContext caller = enter_scratch(aggregate, memory);
	Datum value;
	bool isnull;

	state_start(aggregate, state);
	value = state->value;
	isnull = state->isnull;
	if (aggregate->serialize)
		value = call_on_state(aggregate, aggregate->serialize, value, &isnull);
	item_pack(out, &aggregate->packed, value, isnull);
	MemoryContextSwitchTo(caller);
}

static void
general_merge(Reducer *reducer, void *state, const char **in, ExprContext *memory)
{
	GeneralAggregate *aggregate = (GeneralAggregate *) reducer;
	MemoryContext caller = enter_scratch(aggregate, memory);
	NullableDatum *other = &aggregate->combine->args[1];

	other->value = item_unpack(in, &aggregate->packed, &other->isnull);
	if (aggregate->deserialize)
		other->value = call_on_state(aggregate, aggregate->deserialize, other->value,
									 &other->isnull);
	state_advance(aggregate, state, aggregate->combine);
	MemoryContextSwitchTo(caller);
}

static Datum
general_finish(Reducer *reducer, void *place, bool *isnull, ExprContext *memory)
{
	GeneralAggregate *aggregate = (GeneralAggregate *) reducer;
	GeneralState *state = place;
	MemoryContext caller = enter_scratch(aggregate, memory);
	FunctionCallInfo final = aggregate->final;
	Datum value;

	state_start(aggregate, state);
	MemoryContextSwitchTo(memory->ecxt_per_tuple_memory);

	/* The extra arguments of a final function are NULL. */
	*isnull = state->isnull || (final && final->flinfo->fn_strict && final->nargs > 1);
	value = final ? call_on_state(aggregate, final, state->value, isnull) : state->value;
	MemoryContextSwitchTo(caller);

	/* Several expressions may read it. */
	return MakeExpandedObjectReadOnly(value, *isnull, aggregate->result_length);
}

static const ReducerMethods general_methods = {
	.size = sizeof(GeneralState),
	.add = general_add,
	.pack = general_pack,
	.merge = general_merge,
	.finish = general_finish,
	.can_share = general_can_share,
};
