/*
 * generator.c
 *	  The window generators and window_series() as set-returning functions.
 *
 * A grouped query seldom calls a generator: the planner replaces it with the
 * pane plan.  These run for every other use, typically once for each row, so
 * they keep their state across calls rather than use the SRF_* macros.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "window/call.h"

PG_FUNCTION_INFO_V1(windowing_generator);
PG_FUNCTION_INFO_V1(windowing_series);
PG_FUNCTION_INFO_V1(windowing_misplaced_origin);
PG_FUNCTION_INFO_V1(windowing_sliding_as_hop);

/* Returns each window that overlaps a range of times. */
typedef struct Generator
{
	const WindowKind *kind;
	Oid time_type;
	TupleDesc desc;
	SpecCache *specs;

	bool running; /* in the middle of a set? */
	const WindowSpec *spec;
	WindowCursor cursor;
	Window times;
} Generator;

static Generator *
generator_get(FunctionCallInfo fcinfo, const WindowKind *kind)
{
	Generator *generator = fcinfo->flinfo->fn_extra;
	MemoryContext caller;
	Oid *types;
	int ntypes;

	if (generator != NULL)
		return generator;
	if (fcinfo->resultinfo == NULL || !IsA(fcinfo->resultinfo, ReturnSetInfo))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));

	caller = MemoryContextSwitchTo(fcinfo->flinfo->fn_mcxt);
	generator = palloc0(sizeof(Generator));
	generator->kind =
		kind ? kind : window_kind_lookup(get_func_name(fcinfo->flinfo->fn_oid));
	get_func_signature(fcinfo->flinfo->fn_oid, &types, &ntypes);
	generator->time_type = types[0];
	generator->specs = spec_cache_create(generator->kind, generator->time_type);
	get_call_result_type(fcinfo, NULL, &generator->desc);
	BlessTupleDesc(generator->desc);
	MemoryContextSwitchTo(caller);

	fcinfo->flinfo->fn_extra = generator;
	return generator;
}

/* Called if the executor abandons a set. */
static void
generator_stop(Datum generator)
{
	((Generator *) DatumGetPointer(generator))->running = false;
}

static Datum
return_no_more(FunctionCallInfo fcinfo)
{
	((ReturnSetInfo *) fcinfo->resultinfo)->isDone = ExprEndResult;
	PG_RETURN_NULL();
}

static Datum
return_window(FunctionCallInfo fcinfo, Generator *generator)
{
	Window window = generator->cursor.window;
	Datum values[] = {TimestampGetDatum(window.start), TimestampGetDatum(window.end)};
	bool nulls[] = {false, false};

	window_check_range(window);
	((ReturnSetInfo *) fcinfo->resultinfo)->isDone =
		generator->running ? ExprMultipleResult : ExprSingleResult;
	return HeapTupleGetDatum(heap_form_tuple(generator->desc, values, nulls));
}

static Datum
return_first(FunctionCallInfo fcinfo, Generator *generator, CachedSpec *cached,
			 Window times)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

	generator->spec = &cached->spec;
	generator->times = times;
	cached_spec_seek(cached, times.start, &generator->cursor);

	/* FROM takes a lone result as the whole set, but a select list would repeat it. */
	if (!generator->kind->disjoint ||
		!(result->allowedModes & SFRM_Materialize_Preferred))
	{
		RegisterExprContextCallback(result->econtext, generator_stop,
									PointerGetDatum(generator));
		generator->running = true;
	}
	return return_window(fcinfo, generator);
}

static Datum
return_next(FunctionCallInfo fcinfo, Generator *generator)
{
	/* Around a change of clocks, a later window can end sooner. */
	do
	{
		CHECK_FOR_INTERRUPTS();
		generator->kind->step(generator->spec, &generator->cursor);
	} while (generator->cursor.window.end <= generator->times.start);

	if (generator->cursor.window.start < generator->times.end)
		return return_window(fcinfo, generator);

	UnregisterExprContextCallback(((ReturnSetInfo *) fcinfo->resultinfo)->econtext,
								  generator_stop, PointerGetDatum(generator));
	generator->running = false;
	return return_no_more(fcinfo);
}

/* tumble(), hop() and the others; the function's name gives the kind. */
Datum
windowing_generator(PG_FUNCTION_ARGS)
{
	Generator *generator = generator_get(fcinfo, NULL);
	const WindowKind *kind = generator->kind;
	CachedSpec *cached;
	Timestamp time;

	if (generator->running)
		return return_next(fcinfo, generator);

	cached = spec_cache_find(generator->specs, &fcinfo->args[1]);
	if (!kind->on_grid)
		ereport(
			ERROR, errcode(ERRCODE_WINDOWING_ERROR),
			errmsg("%s() cannot form its windows in this query", kind->name),
			errdetail(
				"Its windows depend on other rows, so it must be in an inner join, with a constant %s, in a query grouped by window_start, window_end or an expression of those, without grouping sets. WHERE may compare these only with grouped columns.",
				kind->size_name),
			errhint(
				"Write SELECT key, window_start, window_end, count(*) FROM events, %s(ts, '30 minutes') GROUP BY key, window_start, window_end.%s",
				kind->name,
				kind->merges
					? " To label rows, use session_of(ts, gap) OVER (PARTITION BY key ORDER BY ts)."
					: ""));

	if (cached == NULL || PG_ARGISNULL(0))
		return return_no_more(fcinfo);
	time = time_from_datum(PG_GETARG_DATUM(0), generator->time_type);
	if (TIMESTAMP_NOT_FINITE(time))
		return return_no_more(fcinfo);
	return return_first(fcinfo, generator, cached, (Window){time, time + 1});
}

/* window_series(from_ts, to_ts, size, timezone, origin, slide) */
Datum
windowing_series(PG_FUNCTION_ARGS)
{
	Generator *generator = generator_get(fcinfo, &hop_kind);
	NullableDatum *args = fcinfo->args;
	NullableDatum arguments[] = {args[2], PG_ARGISNULL(5) ? args[2] : args[5], args[3],
								 args[4]};
	CachedSpec *cached;
	Window times;

	if (generator->running)
		return return_next(fcinfo, generator);

	cached = spec_cache_find(generator->specs, arguments);
	if (cached == NULL || PG_ARGISNULL(0) || PG_ARGISNULL(1))
		return return_no_more(fcinfo);

	times.start = time_from_datum(PG_GETARG_DATUM(0), generator->time_type);
	times.end = time_from_datum(PG_GETARG_DATUM(1), generator->time_type);
	if (times.start >= times.end)
		return return_no_more(fcinfo);
	if (TIMESTAMP_NOT_FINITE(times.start) || TIMESTAMP_NOT_FINITE(times.end))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("window_series() needs a finite range"),
				errhint("Give finite values for from_ts and to_ts."));
	return return_first(fcinfo, generator, cached, times);
}

/* The overloads below exist to catch likely slips, and show the right form. */

Datum
windowing_misplaced_origin(PG_FUNCTION_ARGS)
{
	ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("%s() was given a time where its timezone goes",
				   get_func_name(fcinfo->flinfo->fn_oid)),
			errhint("An origin is passed by name, as in origin => '2000-01-03'."));
}

Datum
windowing_sliding_as_hop(PG_FUNCTION_ARGS)
{
	ereport(
		ERROR, errcode(ERRCODE_UNDEFINED_FUNCTION),
		errmsg("sliding() takes a time and a size, and no slide"),
		errhint(
			"For windows that start at a fixed pace, use hop(ts, size, slide). sliding(ts, size) aligns windows to the rows."));
}
