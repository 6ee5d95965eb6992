/*
 * origin.c
 *	  The type window_origin: a wall time or an instant, whichever was written.
 *
 * As a timestamp, a literal would lose its offset.  As a timestamptz, one with no offset
 * would be read in the connection's TimeZone.  So an untyped origin takes this type, and
 * the planner turns it into the wall time that a generator wants; see plan/shorthand.c.
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "function/origin.h"
#include "window/call.h"
#include "window/zone.h"

PG_FUNCTION_INFO_V1(windowing_origin_in);
PG_FUNCTION_INFO_V1(windowing_origin_out);
PG_FUNCTION_INFO_V1(windowing_origin_recv);
PG_FUNCTION_INFO_V1(windowing_origin_send);
PG_FUNCTION_INFO_V1(windowing_origin_from_timestamptz);
PG_FUNCTION_INFO_V1(windowing_origin_from_timestamp);
PG_FUNCTION_INFO_V1(windowing_origin_from_date);
PG_FUNCTION_INFO_V1(windowing_wall_time);

/* A user's table may store this, so it must not change. */
typedef struct Origin
{
	Timestamp time;
	bool is_instant;
} Origin;

StaticAssertDecl(sizeof(Origin) == 16, "must be the INTERNALLENGTH of window_origin");

/* The padding is zeroed, since constants are compared by their bytes. */
static Datum
make_origin(Datum time, bool is_instant)
{
	Origin *origin = palloc0(sizeof(Origin));

	origin->time = DatumGetTimestamp(time);
	origin->is_instant = is_instant;
	return PointerGetDatum(origin);
}

/*
 * With nowhere to put an offset, DecodeDateTime() refuses a time that has one.  But it
 * would crash on a zone whose name is one word, such as Japan, so look for those first.
 */
static bool
names_offset(const char *valid_time)
{
	char buffer[MAXDATELEN + MAXDATEFIELDS];
	char *fields[MAXDATEFIELDS];
	int types[MAXDATEFIELDS];
	int count;
	int type;
	struct pg_tm tm;
	fsec_t fraction;

	if (ParseDateTime(valid_time, buffer, sizeof(buffer), fields, types, MAXDATEFIELDS,
					  &count) != 0)
		return false;

	for (int i = 0; i < count; i++)
	{
		if (types[i] == DTK_STRING && DecodeSpecial(i, fields[i], &type) == UNKNOWN_FIELD)
			return true;
	}
	return DecodeDateTime(fields, types, count, &type, &tm, &fraction, NULL,
						  &(DateTimeErrorExtra){0}) != 0;
}

static Datum
read_time(PGFunction input, Datum string)
{
	return DirectFunctionCall3(input, string, ObjectIdGetDatum(InvalidOid),
							   Int32GetDatum(-1));
}

Datum
windowing_origin_in(PG_FUNCTION_ARGS)
{
	Datum wall = read_time(timestamp_in, PG_GETARG_DATUM(0));

	if (names_offset(PG_GETARG_CSTRING(0)))
		return make_origin(read_time(timestamptz_in, PG_GETARG_DATUM(0)), true);
	return make_origin(wall, false);
}

/* In ISO style and in UTC, so that it reads back the same under any settings. */
Datum
windowing_origin_out(PG_FUNCTION_ARGS)
{
	const Origin *origin = (const Origin *) PG_GETARG_POINTER(0);
	char *string = palloc(MAXDATELEN + 1);
	struct pg_tm tm;
	fsec_t fraction;

	if (TIMESTAMP_NOT_FINITE(origin->time))
		EncodeSpecialTimestamp(origin->time, string);
	else if (timestamp2tm(origin->time, NULL, &tm, &fraction, NULL, NULL) == 0)
	{
		tm.tm_isdst = 0; /* if it is unknown, no offset is printed */
		EncodeDateTime(&tm, fraction, origin->is_instant, 0, NULL, USE_ISO_DATES, string);
	}
	else
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("timestamp out of range"));
	PG_RETURN_CSTRING(string);
}

/* The binary form is that of a timestamp, with one more byte if it is an instant. */
Datum
windowing_origin_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	Datum time = read_time(timestamp_recv, PointerGetDatum(message));

	return make_origin(time,
					   message->cursor < message->len && pq_getmsgbyte(message) != 0);
}

Datum
windowing_origin_send(PG_FUNCTION_ARGS)
{
	const Origin *origin = (const Origin *) PG_GETARG_POINTER(0);
	StringInfoData message;

	pq_begintypsend(&message);
	pq_sendint64(&message, origin->time);
	if (origin->is_instant)
		pq_sendbyte(&message, 1);
	PG_RETURN_BYTEA_P(pq_endtypsend(&message));
}

Datum
windowing_origin_from_timestamptz(PG_FUNCTION_ARGS)
{
	return make_origin(PG_GETARG_DATUM(0), true);
}

Datum
windowing_origin_from_timestamp(PG_FUNCTION_ARGS)
{
	return make_origin(PG_GETARG_DATUM(0), false);
}

Datum
windowing_origin_from_date(PG_FUNCTION_ARGS)
{
	return make_origin(DirectFunctionCall1(date_timestamp, PG_GETARG_DATUM(0)), false);
}

/* window_wall_time(origin [, timezone]): what the zone's clock shows.  NULL is UTC. */
Datum
windowing_wall_time(PG_FUNCTION_ARGS)
{
	const Origin *origin;
	const pg_tz *zone;
	Timestamp wall;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	origin = (const Origin *) PG_GETARG_POINTER(0);
	if (!origin->is_instant || TIMESTAMP_NOT_FINITE(origin->time) || PG_NARGS() < 2 ||
		PG_ARGISNULL(1))
		PG_RETURN_TIMESTAMP(origin->time);

	zone = zone_lookup(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	wall = time_add(origin->time, zone_rule(zone, origin->time).offset);
	if (!IS_VALID_TIMESTAMP(wall))
		ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("origin is out of range for a timestamp in its timezone"),
				errhint("Give any time at which a window starts."));
	PG_RETURN_TIMESTAMP(wall);
}

/*
 * An expression for an origin as a timestamp.  One that is known to be a wall time stays
 * a constant, even if the zone varies.  "generator" says which schema we are in.
 */
Expr *
origin_make_wall_time(Oid generator, Expr *origin, Expr *zone)
{
	const Const *constant = (const Const *) origin;
	Oid types[] = {getBaseType(exprType((Node *) origin)), TEXTOID};

	if (IsA(origin, Const))
	{
		const Origin *value = (const Origin *) DatumGetPointer(constant->constvalue);

		if (constant->constisnull)
			return (Expr *) makeNullConst(TIMESTAMPOID, -1, InvalidOid);
		if (!value->is_instant)
			return time_to_const(value->time, TIMESTAMPOID);
	}
	return (Expr *) makeFuncExpr(
		call_find_sibling(generator, "window_wall_time", lengthof(types), types),
		TIMESTAMPOID, list_make2(origin, copyObject(zone)), InvalidOid,
		exprCollation((Node *) zone), COERCE_EXPLICIT_CALL);
}
