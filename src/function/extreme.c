/*
 * extreme.c
 *	  earliest() and latest(): the value at the lowest or highest of another.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "compat.h"
#include "engine/pack.h"
#include "function/extreme.h"

PG_FUNCTION_INFO_V1(windowing_earliest_add);
PG_FUNCTION_INFO_V1(windowing_latest_add);
PG_FUNCTION_INFO_V1(windowing_earliest_combine);
PG_FUNCTION_INFO_V1(windowing_latest_combine);
PG_FUNCTION_INFO_V1(windowing_extreme_serialize);
PG_FUNCTION_INFO_V1(windowing_extreme_deserialize);
PG_FUNCTION_INFO_V1(windowing_extreme_final);

typedef struct TypedValue
{
	Oid type;
	Storage storage;
	bool isnull;
	Datum datum;
} TypedValue;

typedef struct Extreme
{
	TypedValue value;
	TypedValue by; /* never NULL */
} Extreme;

/* Returns the "by" of a state that is not NULL. */
Datum
extreme_take_apart(Datum state, NullableDatum *value)
{
	const Extreme *extreme = (const Extreme *) DatumGetPointer(state);

	*value = (NullableDatum){extreme->value.datum, extreme->value.isnull};
	return extreme->by.datum;
}

static TypedValue
typed_null(Oid type)
{
	return (TypedValue){.type = type, .storage = storage_of(type), .isnull = true};
}

static void
typed_assign(TypedValue *to, const TypedValue *from, MemoryContext memory)
{
	if (!to->isnull && !to->storage.by_value)
		pfree(DatumGetPointer(to->datum));
	*to = *from;
	if (!to->isnull && !to->storage.by_value)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		to->datum = datumCopy(from->datum, false, from->storage.length);
		MemoryContextSwitchTo(caller);
	}
}

static FmgrInfo *
comparator_of(Oid type)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_CMP_PROC_FINFO);

	if (!OidIsValid(entry->cmp_proc))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
			errmsg("could not identify an ordering for type %s", format_type_be(type)),
			errhint(
				"The order is earliest(value, by) or latest(value, by), and \"by\" must be sortable."));
	return &entry->cmp_proc_finfo;
}

/* What a call of either function remembers. */
typedef struct ExtremeCall
{
	Extreme types;
	FmgrInfo compare;
} ExtremeCall;

static ExtremeCall *
call_create(FmgrInfo *flinfo, Oid value_type, Oid by_type)
{
	ExtremeCall *call = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(ExtremeCall));

	call->types = (Extreme){typed_null(value_type), typed_null(by_type)};
	fmgr_info_copy(&call->compare, comparator_of(by_type), flinfo->fn_mcxt);
	flinfo->fn_extra = call;
	return call;
}

/* Keep whichever of the state and the challenger, if any, lies further out. */
static Datum
keep_extreme(FunctionCallInfo fcinfo, const Extreme *challenger, bool highest)
{
	Extreme *state = PG_ARGISNULL(0) ? NULL : (Extreme *) PG_GETARG_POINTER(0);
	ExtremeCall *call = fcinfo->flinfo->fn_extra;
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "earliest or latest called in non-aggregate context");

	if (challenger == NULL)
	{
		fcinfo->isnull = state == NULL;
		PG_RETURN_POINTER(state);
	}
	if (state == NULL)
	{
		state = MemoryContextAlloc(memory, sizeof(Extreme));
		*state = call->types;
	}
	else
	{
		int32 order = DatumGetInt32(FunctionCall2Coll(
			&call->compare, PG_GET_COLLATION(), challenger->by.datum, state->by.datum));

		if (highest ? order < 0 : order >= 0)
			PG_RETURN_POINTER(state);
	}
	typed_assign(&state->value, &challenger->value, memory);
	typed_assign(&state->by, &challenger->by, memory);
	PG_RETURN_POINTER(state);
}

static Datum
extreme_add(FunctionCallInfo fcinfo, bool highest)
{
	FmgrInfo *flinfo = fcinfo->flinfo;
	ExtremeCall *call = flinfo->fn_extra;
	Extreme row;

	if (call == NULL)
		call = call_create(flinfo, get_fn_expr_argtype(flinfo, 1),
						   get_fn_expr_argtype(flinfo, 2));

	row = call->types;
	row.value.datum = PG_GETARG_DATUM(1);
	row.value.isnull = PG_ARGISNULL(1);
	row.by.datum = PG_GETARG_DATUM(2);
	row.by.isnull = PG_ARGISNULL(2);
	return keep_extreme(fcinfo, row.by.isnull ? NULL : &row, highest);
}

static Datum
extreme_combine(FunctionCallInfo fcinfo, bool highest)
{
	Extreme *other = PG_ARGISNULL(1) ? NULL : (Extreme *) PG_GETARG_POINTER(1);

	if (other != NULL && fcinfo->flinfo->fn_extra == NULL)
		call_create(fcinfo->flinfo, other->value.type, other->by.type);
	return keep_extreme(fcinfo, other, highest);
}

Datum
windowing_earliest_add(PG_FUNCTION_ARGS)
{
	return extreme_add(fcinfo, false);
}

Datum
windowing_latest_add(PG_FUNCTION_ARGS)
{
	return extreme_add(fcinfo, true);
}

Datum
windowing_earliest_combine(PG_FUNCTION_ARGS)
{
	return extreme_combine(fcinfo, false);
}

Datum
windowing_latest_combine(PG_FUNCTION_ARGS)
{
	return extreme_combine(fcinfo, true);
}

/*
 * An anonymous row is packed field by field, because its image names a row type
 * that only the backend that made it knows.
 */
static void
pack_typed(StringInfo out, const TypedValue *value)
{
	HeapTupleHeader row;
	TupleDesc desc;

	check_stack_depth();
	if (value->type == RECORDARRAYOID)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("earliest() and latest() cannot combine arrays of anonymous rows"),
				errhint("Cast the rows to a named composite type."));

	pack_bytes(out, &value->type, sizeof(Oid));
	pack_bytes(out, &value->isnull, sizeof(bool));
	if (value->isnull)
		return;
	if (value->type != RECORDOID)
	{
		pack_datum(out, value->datum, value->storage);
		return;
	}

	row = DatumGetHeapTupleHeader(value->datum);
	desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(row),
								  HeapTupleHeaderGetTypMod(row));
	pack_bytes(out, &desc->natts, sizeof(int));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(desc, i);
		TypedValue field =
			typed_null(attribute->attisdropped ? BOOLOID : attribute->atttypid);

		if (!attribute->attisdropped)
			field.datum = GetAttributeByNum(row, attribute->attnum, &field.isnull);
		pack_bytes(out, &attribute->attisdropped, sizeof(bool));
		pack_bytes(out, &attribute->attcollation, sizeof(Oid));
		pack_bytes(out, NameStr(attribute->attname),
				   (int) strlen(NameStr(attribute->attname)) + 1);
		pack_typed(out, &field);
	}
	ReleaseTupleDesc(desc);
}

static TypedValue
unpack_typed(const char **in)
{
	TypedValue value;
	TupleDesc desc;
	Datum *values;
	bool *nulls;
	int natts;

	check_stack_depth();
	unpack_bytes(in, &value.type, sizeof(Oid));
	value = typed_null(value.type);
	unpack_bytes(in, &value.isnull, sizeof(bool));
	if (value.isnull)
		return value;
	if (value.type != RECORDOID)
	{
		value.datum = unpack_datum(in, value.storage);
		return value;
	}

	unpack_bytes(in, &natts, sizeof(int));
	desc = CreateTemplateTupleDesc(natts);
	values = palloc(natts * sizeof(Datum));
	nulls = palloc(natts * sizeof(bool));
	for (int i = 0; i < natts; i++)
	{
		AttrNumber attnum = (AttrNumber) (i + 1);
		const char *name;
		TypedValue field;
		Oid collation;
		bool dropped;

		unpack_bytes(in, &dropped, sizeof(bool));
		unpack_bytes(in, &collation, sizeof(Oid));
		name = *in;
		*in += strlen(name) + 1;
		field = unpack_typed(in);

		TupleDescInitEntry(desc, attnum, name, field.type, -1, 0);
		TupleDescInitEntryCollation(desc, attnum, collation);
		TupleDescAttr(desc, i)->attisdropped = dropped;
		populate_compact_attribute(desc, i);
		values[i] = field.datum;
		nulls[i] = field.isnull;
	}
	value.datum = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), values, nulls));
	return value;
}

Datum
windowing_extreme_serialize(PG_FUNCTION_ARGS)
{
	Extreme *state = (Extreme *) PG_GETARG_POINTER(0);
	StringInfoData out;

	initStringInfo(&out);
	pack_start(&out);
	pack_typed(&out, &state->value);
	pack_typed(&out, &state->by);
	PG_RETURN_BYTEA_P(pack_finish(&out));
}

Datum
windowing_extreme_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	const char *in = VARDATA_ANY(bytes);
	Extreme *state = palloc(sizeof(Extreme));

	state->value = unpack_typed(&in);
	state->by = unpack_typed(&in);
	PG_RETURN_POINTER(state);
}

Datum
windowing_extreme_final(PG_FUNCTION_ARGS)
{
	TypedValue *value =
		PG_ARGISNULL(0) ? NULL : &((Extreme *) PG_GETARG_POINTER(0))->value;

	if (value == NULL || value->isnull)
		PG_RETURN_NULL();

	/* As a window function we go on after this, and may free the state's copy. */
	return datumCopy(value->datum, value->storage.by_value, value->storage.length);
}
