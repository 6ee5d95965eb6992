/*
 * window_agg.c
 *	  tumble_agg(), hop_agg() and session_agg(): windows over ordered input.
 *
 * The transition function sums rows into panes as they come, and the final
 * function frames the panes into windows.  It does so twice, first only to find
 * the size of the result, since a few rows can be in billions of windows.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"
#include "utils/typcache.h"

#include "compat.h"
#include "function/ordered.h"
#include "window/frame.h"

PG_FUNCTION_INFO_V1(windowing_tumble_agg_add);
PG_FUNCTION_INFO_V1(windowing_hop_agg_add);
PG_FUNCTION_INFO_V1(windowing_session_agg_add);
PG_FUNCTION_INFO_V1(windowing_window_agg_final);

/* Far more than fit in the array that is returned. */
#define MAX_PANES (MaxAllocSize / sizeof(SummaryPane))

/* Of the non-NULL values in a run of rows. */
typedef struct Summary
{
	int64 count;
	float8 sum;
	float8 min;
	float8 max;
	float8 first;
	float8 last;
} Summary;

typedef struct SummaryPane
{
	Span span;
	Summary summary;
} SummaryPane;

typedef struct SummaryPanes
{
	WindowSpec spec;
	Window bounds; /* of the last pane */
	SummaryPane *panes;
	int64 npanes;
	int64 capacity;
} SummaryPanes;

typedef struct WindowAggCall
{
	Oid time_type;
	SpecCache *specs;
	char *name;
} WindowAggCall;

static Summary
summary_join(Summary earlier, Summary later)
{
	if (earlier.count == 0 || later.count == 0)
		return earlier.count == 0 ? later : earlier;
	return (Summary){.count = earlier.count + later.count,
					 .sum = float8_pl(earlier.sum, later.sum),
					 .min = float8_min(earlier.min, later.min),
					 .max = float8_max(earlier.max, later.max),
					 .first = earlier.first,
					 .last = later.last};
}

static WindowAggCall *
call_get(FmgrInfo *flinfo, const WindowKind *kind)
{
	if (flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
		WindowAggCall *call = palloc(sizeof(WindowAggCall));

		call->time_type = getBaseType(get_fn_expr_argtype(flinfo, 1));
		call->specs = spec_cache_create(kind, call->time_type);
		call->name = psprintf("%s_agg", kind->name);
		flinfo->fn_extra = call;
		MemoryContextSwitchTo(caller);
	}
	return flinfo->fn_extra;
}

pg_noreturn static void
refuse_too_many(const WindowKind *kind)
{
	ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
			errmsg("%s_agg() has too many windows for an array", kind->name),
			errdetail("An array holds about 11 million of them."),
			errhint("Group by %s() instead.", kind->name));
}

static SummaryPane *
pane_for(SummaryPanes *state, Timestamp time, const char *name)
{
	if (state->npanes > 0)
	{
		SummaryPane *last = &state->panes[state->npanes - 1];

		if (time < last->span.last)
			ereport(ERROR, errcode(ERRCODE_DATA_EXCEPTION),
					errmsg("input to %s() is not ordered by time", name),
					errhint("Write %s(ts, value, ... ORDER BY ts).", name));
		if (span_joins(&state->spec, last->span, state->bounds, time))
			return last;
	}
	if (state->npanes == state->capacity)
	{
		if (state->capacity == MAX_PANES)
			refuse_too_many(state->spec.kind);
		state->capacity = Min(state->capacity * 2, (int64) MAX_PANES);
		state->panes = repalloc(state->panes, state->capacity * sizeof(SummaryPane));
	}
	state->bounds = state->spec.kind->pane(&state->spec, time);
	state->panes[state->npanes] = (SummaryPane){.span = {time, time}};
	return &state->panes[state->npanes++];
}

/* The arguments are the state, the time, the value and one or two intervals. */
static Datum
window_agg_add(FunctionCallInfo fcinfo, const WindowKind *kind)
{
	SummaryPanes *state = PG_ARGISNULL(0) ? NULL : (SummaryPanes *) PG_GETARG_POINTER(0);
	WindowAggCall *call = call_get(fcinfo->flinfo, kind);
	NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
	MemoryContext memory;
	CachedSpec *cached;
	Timestamp time;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "%s called in non-aggregate context", call->name);

	for (int i = 0; i < MAX_WINDOW_ARGUMENTS; i++)
		arguments[i] =
			3 + i < PG_NARGS() ? fcinfo->args[3 + i] : (NullableDatum){.isnull = true};
	cached = spec_cache_find(call->specs, arguments);
	time =
		PG_ARGISNULL(1) ? DT_NOEND : time_from_datum(PG_GETARG_DATUM(1), call->time_type);

	if (cached != NULL && !TIMESTAMP_NOT_FINITE(time))
	{
		SummaryPane *pane;

		if (state == NULL)
		{
			state = MemoryContextAllocZero(memory, sizeof(SummaryPanes));
			state->spec = cached->spec;
			state->capacity = 8;
			state->panes =
				MemoryContextAlloc(memory, state->capacity * sizeof(SummaryPane));
		}
		ordered_check_same(&state->spec, &cached->spec, call->name);

		pane = pane_for(state, time, call->name);
		pane->span.last = time;
		if (!PG_ARGISNULL(2))
		{
			float8 value = PG_GETARG_FLOAT8(2);

			pane->summary = summary_join(pane->summary,
										 (Summary){1, value, value, value, value, value});
		}
	}
	fcinfo->isnull = state == NULL;
	PG_RETURN_POINTER(state);
}

Datum
windowing_tumble_agg_add(PG_FUNCTION_ARGS)
{
	return window_agg_add(fcinfo, &tumble_kind);
}

Datum
windowing_hop_agg_add(PG_FUNCTION_ARGS)
{
	return window_agg_add(fcinfo, &hop_kind);
}

Datum
windowing_session_agg_add(PG_FUNCTION_ARGS)
{
	return window_agg_add(fcinfo, &session_kind);
}

static bool
fetch_pane(void *arg, int64 number, Span *span)
{
	SummaryPanes *state = arg;

	if (number >= state->npanes)
		return false;
	*span = state->panes[number].span;
	return true;
}

static HeapTuple
form_element(TupleDesc desc, Window window, Summary summary)
{
	Datum values[] = {
		TimestampGetDatum(window.start),
		TimestampGetDatum(window.end),
		Int64GetDatum(summary.count),
		Float8GetDatum(summary.sum),
		Float8GetDatum(summary.sum / (float8) Max(summary.count, 1)),
		Float8GetDatum(summary.min),
		Float8GetDatum(summary.max),
		Float8GetDatum(summary.first),
		Float8GetDatum(summary.last),
	};
	bool nulls[lengthof(values)];

	if (desc->natts != lengthof(values))
		elog(ERROR, "type window_summary has been altered");
	window_check_range(window);
	for (int i = 0; i < desc->natts; i++)
		nulls[i] = summary.count == 0 && TupleDescAttr(desc, i)->atttypid == FLOAT8OID;
	return heap_form_tuple(desc, values, nulls);
}

static Size
element_size(TupleDesc desc, int64 count)
{
	return DOUBLEALIGN(form_element(desc, (Window){0}, (Summary){.count = count})->t_len);
}

/* Make the array with just the room for its elements, unless it would be too big. */
static ArrayType *
allocate_result(SummaryPanes *state, TupleDesc desc)
{
	Size with_values = element_size(desc, 1);
	Size without_values = element_size(desc, 0);
	Size bytes = ARR_OVERHEAD_NONULLS(1);
	int64 valued = 0; /* the first pane, from the frame's head on, that has a value */
	int count = 0;
	ArrayType *array;
	Framer framer;

	framer_start(&framer, &state->spec, fetch_pane, state);
	for (; framer_next(&framer); count++)
	{
		valued = Max(valued, framer.head);
		while (valued < framer.tail && state->panes[valued].summary.count == 0)
			valued++;
		bytes += valued < framer.tail ? with_values : without_values;
		if (!AllocSizeIsValid(bytes))
			refuse_too_many(state->spec.kind);
	}

	array = palloc0(bytes);
	SET_VARSIZE(array, bytes);
	ARR_NDIM(array) = 1;
	ARR_ELEMTYPE(array) = desc->tdtypeid;
	ARR_DIMS(array)[0] = count;
	ARR_LBOUND(array)[0] = 1;
	return array;
}

Datum
windowing_window_agg_final(PG_FUNCTION_ARGS)
{
	SummaryPanes *state = (SummaryPanes *) PG_GETARG_POINTER(0);
	Oid type = get_element_type(get_func_rettype(fcinfo->flinfo->fn_oid));
	TupleDesc desc = lookup_rowtype_tupdesc_copy(type, -1);
	ArrayType *array = allocate_result(state, desc);
	char *next = ARR_DATA_PTR(array);
	Summary *suffixes = palloc(state->npanes * sizeof(Summary));
	Summary prefix = {0};
	Pivot pivot = {0};
	Framer framer;

	framer_start(&framer, &state->spec, fetch_pane, state);
	while (framer_next(&framer))
	{
		Summary suffix = {0};
		HeapTuple element;

		CHECK_FOR_INTERRUPTS();
		if (pivot_move(&pivot, &framer))
		{
			for (int64 i = pivot.at - 1; i >= framer.head; i--)
				suffix = suffixes[i] = summary_join(state->panes[i].summary, suffix);
			prefix = (Summary){0};
		}
		for (; pivot.reached < framer.tail; pivot.reached++)
			prefix = summary_join(prefix, state->panes[pivot.reached].summary);

		element = form_element(desc, framer.cursor.window,
							   summary_join(suffixes[framer.head], prefix));
		Assert(next + element->t_len <= (char *) array + VARSIZE(array));
		memcpy(next, element->t_data, element->t_len);
		next += DOUBLEALIGN(element->t_len);
		heap_freetuple(element);
	}
	PG_RETURN_ARRAYTYPE_P(array);
}
