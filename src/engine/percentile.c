/*
 * percentile.c
 *	  percentile_cont() and percentile_disc(), of values that can be found by rank.
 *
 * The arithmetic and the errors are those of PostgreSQL's own.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "engine/percentile.h"

static float8
checked_fraction(Datum value)
{
	float8 fraction = DatumGetFloat8(value);

	if (!(fraction >= 0 && fraction <= 1))
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("percentile value %g is not between 0 and 1", fraction),
				errhint("For the 95th percentile, give 0.95."));
	return fraction;
}

/* There must be some rows. */
static Datum
percentile(const Ranking *ranking, Question question, float8 fraction)
{
	float8 position = fraction * (float8) (ranking->rows - 1);
	float8 between = position - floor(position);
	Datum low;
	Datum high;

	if (question == ASKS_PERCENTILE_DISC)
		return ranking->nth(ranking->arg,
							Max((int64) ceil(fraction * (float8) ranking->rows), 1) - 1);

	low = ranking->nth(ranking->arg, (int64) floor(position));
	if (between == 0)
		return low;
	high = ranking->nth(ranking->arg, (int64) ceil(position));
	if (ranking->set->item.storage.by_value)
		return Float8GetDatum(DatumGetFloat8(low) +
							  between * (DatumGetFloat8(high) - DatumGetFloat8(low)));
	return DirectFunctionCall2(
		interval_pl,
		DirectFunctionCall2(interval_mul, DirectFunctionCall2(interval_mi, high, low),
							Float8GetDatum(between)),
		low);
}

/* An array of percentiles, with the dimensions and the NULLs of an array of fractions. */
static Datum
percentiles(const Ranking *ranking, Question question, ArrayType *fractions,
			Oid array_type)
{
	Oid type = get_element_type(array_type);
	Storage storage;
	char alignment;
	Datum *values;
	bool *nulls;
	int count;

	deconstruct_array(fractions, FLOAT8OID, sizeof(float8), true, TYPALIGN_DOUBLE,
					  &values, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		if (!nulls[i])
			values[i] = percentile(ranking, question, checked_fraction(values[i]));
	}
	get_typlenbyvalalign(type, &storage.length, &storage.by_value, &alignment);
	return PointerGetDatum(construct_md_array(
		values, nulls, ARR_NDIM(fractions), ARR_DIMS(fractions), ARR_LBOUND(fractions),
		type, storage.length, storage.by_value, alignment));
}

/* "fraction" is the value of the aggregate's direct argument, which may be an array. */
Datum
percentile_compute(const Aggref *aggref, const Ranking *ranking, Question question,
				   NullableDatum fraction, bool *isnull)
{
	bool is_single = linitial_oid(aggref->aggargtypes) == FLOAT8OID;
	float8 single = is_single && !fraction.isnull ? checked_fraction(fraction.value) : 0;

	*isnull = fraction.isnull || ranking->rows == 0;
	if (*isnull)
		return (Datum) 0;
	return is_single ? percentile(ranking, question, single)
					 : percentiles(ranking, question, DatumGetArrayTypeP(fraction.value),
								   aggref->aggtype);
}
