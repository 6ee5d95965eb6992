/*
 * forecast.c
 *	  forecast(): the least-squares line through the rows, read ahead of them.
 *
 * Times are measured from the latest one, in integers, and sums are kept about
 * the means, so that microseconds count even centuries from the epoch.
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "engine/pack.h"
#include "window/call.h"

PG_FUNCTION_INFO_V1(windowing_forecast_add);
PG_FUNCTION_INFO_V1(windowing_forecast_combine);
PG_FUNCTION_INFO_V1(windowing_forecast_serialize);
PG_FUNCTION_INFO_V1(windowing_forecast_deserialize);
PG_FUNCTION_INFO_V1(windowing_forecast_final);

typedef struct Line
{
	float8 count;
	Timestamp latest;
	Interval ahead; /* as given with the latest row */
	float8 mean_x;	/* in microseconds after the latest time */
	float8 mean_y;
	float8 sxx;
	float8 sxy;
} Line;

static float8
time_difference(Timestamp a, Timestamp b)
{
	return (float8) ((int128) a - b);
}

/* Add a set of points, if any, to the state in the first argument. */
static Datum
line_merge(FunctionCallInfo fcinfo, const Line *other)
{
	Line *line = PG_ARGISNULL(0) ? NULL : (Line *) PG_GETARG_POINTER(0);
	MemoryContext memory;

	if (!AggCheckCallContext(fcinfo, &memory))
		elog(ERROR, "forecast called in non-aggregate context");

	if (other != NULL && line == NULL)
	{
		line = MemoryContextAlloc(memory, sizeof(Line));
		*line = *other;
	}
	else if (other != NULL)
	{
		float8 shift = time_difference(other->latest, line->latest);
		float8 dx = other->mean_x + shift - line->mean_x;
		float8 dy = other->mean_y - line->mean_y;
		float8 share = other->count / (line->count + other->count);

		line->sxx += other->sxx + dx * dx * line->count * share;
		line->sxy += other->sxy + dx * dy * line->count * share;
		line->mean_x += dx * share;
		line->mean_y += dy * share;
		line->count += other->count;
		if (shift > 0)
		{
			line->latest = other->latest;
			line->ahead = other->ahead;
			line->mean_x -= shift;
		}
	}
	fcinfo->isnull = line == NULL;
	PG_RETURN_POINTER(line);
}

Datum
windowing_forecast_add(PG_FUNCTION_ARGS)
{
	FmgrInfo *flinfo = fcinfo->flinfo;
	Oid *time_type = flinfo->fn_extra;
	Line point = {.count = 1};

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		return line_merge(fcinfo, NULL);
	if (time_type == NULL)
	{
		time_type = flinfo->fn_extra = MemoryContextAlloc(flinfo->fn_mcxt, sizeof(Oid));
		*time_type = getBaseType(get_fn_expr_argtype(flinfo, 2));
	}

	point.mean_y = PG_GETARG_FLOAT8(1);
	point.latest = time_from_datum(PG_GETARG_DATUM(2), *time_type);
	point.ahead = *PG_GETARG_INTERVAL_P(3);
	return line_merge(fcinfo, TIMESTAMP_NOT_FINITE(point.latest) ? NULL : &point);
}

Datum
windowing_forecast_combine(PG_FUNCTION_ARGS)
{
	return line_merge(fcinfo, PG_ARGISNULL(1) ? NULL : (Line *) PG_GETARG_POINTER(1));
}

Datum
windowing_forecast_serialize(PG_FUNCTION_ARGS)
{
	StringInfoData out;

	initStringInfo(&out);
	pack_start(&out);
	pack_bytes(&out, PG_GETARG_POINTER(0), sizeof(Line));
	PG_RETURN_BYTEA_P(pack_finish(&out));
}

Datum
windowing_forecast_deserialize(PG_FUNCTION_ARGS)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);

	PG_RETURN_POINTER(memcpy(palloc(sizeof(Line)), VARDATA_ANY(bytes), sizeof(Line)));
}

Datum
windowing_forecast_final(PG_FUNCTION_ARGS)
{
	Line *line = (Line *) PG_GETARG_POINTER(0);
	Timestamp target;

	if (line->sxx == 0)
		PG_RETURN_NULL();

	target = DatumGetTimestamp(DirectFunctionCall2(timestamp_pl_interval,
												   TimestampGetDatum(line->latest),
												   IntervalPGetDatum(&line->ahead)));
	if (TIMESTAMP_NOT_FINITE(target))
		PG_RETURN_NULL();
	PG_RETURN_FLOAT8(line->mean_y +
					 line->sxy / line->sxx *
						 (time_difference(target, line->latest) - line->mean_x));
}
