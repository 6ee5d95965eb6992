/*
 * addition.c
 *	  The arithmetic of sum(DISTINCT) and avg(DISTINCT).
 *
 * A query adds up a window's distinct values as it finds them.  In a stream, each node of
 * a multiset has the sum of the distinct values under it, which is added up
 * afresh when the node changes.  Nothing is subtracted, so floats lose no precision.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/fmgroids.h"
#include "utils/fmgrprotos.h"

#include "engine/addition.h"

static const Addition additions[] = {
	{F_SUM_INT2, F_AVG_INT2, NUMERICOID, int2_numeric, numeric_add, numeric_int8},
	{F_SUM_INT4, F_AVG_INT4, NUMERICOID, int4_numeric, numeric_add, numeric_int8},
	{F_SUM_INT8, F_AVG_INT8, NUMERICOID, int8_numeric, numeric_add, NULL},
	{F_SUM_NUMERIC, F_AVG_NUMERIC, NUMERICOID, NULL, numeric_add, NULL},
	{F_SUM_FLOAT4, F_AVG_FLOAT4, FLOAT8OID, ftod, float8pl, dtof},
	{F_SUM_FLOAT8, F_AVG_FLOAT8, FLOAT8OID, NULL, float8pl, NULL},
	{F_SUM_INTERVAL, F_AVG_INTERVAL, INTERVALOID, NULL, interval_pl, NULL},
	{F_SUM_MONEY, InvalidOid, MONEYOID, NULL, cash_pl, NULL},
};

/* Returns NULL unless the aggregate is a built-in sum() or avg(). */
const Addition *
addition_lookup(Oid aggregate)
{
	for (size_t i = 0; i < lengthof(additions); i++)
	{
		if (additions[i].sum == aggregate || additions[i].average == aggregate)
			return &additions[i];
	}
	return NULL;
}

/* The aggregate's result, from the running sum of one value or more. */
Datum
addition_finish(const Addition *addition, Oid aggregate, Datum sum, int64 count)
{
	if (aggregate == addition->sum)
		return addition->narrow ? DirectFunctionCall1(addition->narrow, sum) : sum;
	if (addition->type == NUMERICOID)
		return DirectFunctionCall2(
			numeric_div, sum, DirectFunctionCall1(int8_numeric, Int64GetDatum(count)));
	if (addition->type == INTERVALOID)
		return DirectFunctionCall2(interval_div, sum, Float8GetDatum((float8) count));
	return Float8GetDatum((DatumGetFloat8(sum) + 0.0) / (float8) count);
}
