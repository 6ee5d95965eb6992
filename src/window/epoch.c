/*
 * epoch.c
 *	  Times that are stored as integers, counted from 1970.
 *
 * No generator sees such a time.  The planner gives it window_time(count, unit) instead;
 * see plan/shorthand.c.  Whatever needs the integer, as for an index or a partition's
 * bounds, looks through that call with epoch_match().
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_opfamily_d.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "window/call.h"
#include "window/epoch.h"

PG_FUNCTION_INFO_V1(windowing_time);
PG_FUNCTION_INFO_V1(windowing_time_clamped);
PG_FUNCTION_INFO_V1(windowing_epoch_limit);

static const EpochUnit units[] = {
	{"s", USECS_PER_SEC, 1}, {"ms", 1000, 1}, {"us", 1, 1}, {"ns", 1, 1000}};

static const Oid conversion_types[] = {INT8OID, TEXTOID};

/* Find the unit that a text names, or raise an error. */
const EpochUnit *
epoch_unit_lookup(Datum name)
{
	const text *given = DatumGetTextPP(name);

	for (size_t i = 0; i < lengthof(units); i++)
	{
		if (VARSIZE_ANY_EXHDR(given) == strlen(units[i].name) &&
			memcmp(VARDATA_ANY(given), units[i].name, VARSIZE_ANY_EXHDR(given)) == 0)
			return &units[i];
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("unit \"%s\" not recognized", text_to_cstring(given)),
			errhint("The units are 's', 'ms', 'us' and 'ns'."));
}

void
epoch_report_no_unit(const WindowKind *kind)
{
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("an integer time needs a unit"),
		errhint(
			"Name the unit, as in FROM events, %s(ts, '1 hour'%s, unit => 'ms'). It can be 's', 'ms', 'us' or 'ns' since 1970.",
			kind->name, kind->slide_name ? ", '5 minutes'" : ""));
}

void
epoch_report_range(int64 count, const EpochUnit *unit)
{
	ereport(ERROR, errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
			errmsg("%lld %s since 1970 is out of range for a timestamp",
				   (long long) count, unit->name),
			errhint("Check the unit, or leave out times this extreme with WHERE."));
}

static Datum
convert(FunctionCallInfo fcinfo, bool clamps)
{
	const EpochUnit *unit;
	Timestamp time;

	if (PG_ARGISNULL(0))
		PG_RETURN_NULL();
	if (PG_ARGISNULL(1))
		epoch_report_no_unit(&tumble_kind);
	unit = epoch_unit_lookup(PG_GETARG_DATUM(1));
	time = epoch_to_time(PG_GETARG_INT64(0), unit);
	if (TIMESTAMP_NOT_FINITE(time) && !clamps)
		epoch_report_range(PG_GETARG_INT64(0), unit);
	PG_RETURN_TIMESTAMPTZ(time);
}

/* window_time(count, unit) */
Datum
windowing_time(PG_FUNCTION_ARGS)
{
	return convert(fcinfo, false);
}

/* window_time_clamped(count, unit) */
Datum
windowing_time_clamped(PG_FUNCTION_ARGS)
{
	return convert(fcinfo, true);
}

/* Make a call to window_time(count, unit), in the schema of "generator". */
Expr *
epoch_make_time(Oid generator, Expr *count, Expr *unit)
{
	return (Expr *) makeFuncExpr(
		call_find_sibling(generator, "window_time", 2, conversion_types), TIMESTAMPTZOID,
		list_make2(count, unit), InvalidOid, DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

static bool
calls(const Expr *time, PGFunction address)
{
	return time != NULL && IsA(time, FuncExpr) &&
		   call_has_address(((const FuncExpr *) time)->funcid, address);
}

/* Have a conversion give an infinity where it would fail.  Any other time is left. */
Expr *
epoch_make_clamping(Expr *time)
{
	FuncExpr *call;

	if (!calls(time, windowing_time))
		return time;
	call = (FuncExpr *) copyObject(time);
	call->funcid =
		call_find_sibling(call->funcid, "window_time_clamped", 2, conversion_types);
	return (Expr *) call;
}

static Expr *
strip_widening(Expr *count)
{
	const FuncExpr *cast = (const FuncExpr *) count;
	Expr *inner;

	if (IsA(count, RelabelType))
		inner = ((RelabelType *) count)->arg;
	else if (IsA(count, FuncExpr) &&
			 (cast->funcid == F_INT8_INT2 || cast->funcid == F_INT8_INT4))
		inner = linitial(cast->args);
	else
		return count;
	return type_is_integer(getBaseType(exprType((Node *) inner))) ? strip_widening(inner)
																  : count;
}

/* Is a simplified expression, which may be NULL, a conversion with a constant unit? */
bool
epoch_match(const Expr *time, Epoch *epoch)
{
	const FuncExpr *call = (const FuncExpr *) time;
	bool clamps = calls(time, windowing_time_clamped);
	const Const *unit;

	if (!clamps && !calls(time, windowing_time))
		return false;
	unit = lsecond(call->args);
	if (!IsA(unit, Const) || unit->constisnull)
		return false;

	epoch->function = call->funcid;
	epoch->clamps = clamps;
	epoch->unit = epoch_unit_lookup(unit->constvalue);
	epoch->count = strip_widening(linitial(call->args));
	epoch->type = getBaseType(exprType((Node *) epoch->count));
	return true;
}

static int64
widen(const Epoch *epoch, Datum count)
{
	if (epoch->type == INT2OID)
		return DatumGetInt16(count);
	return epoch->type == INT4OID ? DatumGetInt32(count) : DatumGetInt64(count);
}

/* The time for a value of the integer's own type, as epoch_to_time() gives it. */
Timestamp
epoch_read(const Epoch *epoch, Datum count)
{
	return epoch_to_time(widen(epoch, count), epoch->unit);
}

/* Does epoch_read() convert this value without rounding? */
bool
epoch_is_exact(const Epoch *epoch, Datum count)
{
	return widen(epoch, count) % epoch->unit->per_usec == 0;
}

/*
 * The lowest count whose time is at or after a limit, or if "upper", the highest whose
 * time is at or before it.  The result stops at the ends of bigint's range.
 */
static int64
count_at_limit(Timestamp limit, const EpochUnit *unit, bool upper)
{
	int128 scaled;
	int128 count;

	if (TIMESTAMP_NOT_FINITE(limit))
		return limit < 0 ? PG_INT64_MIN : PG_INT64_MAX;

	/* The highest is one less than the lowest for the next microsecond. */
	scaled = ((int128) limit + upper - (int128) UNIX_EPOCH) * unit->per_usec;
	count = scaled / unit->usecs + (scaled % unit->usecs > 0) - upper;
	return (int64) Max(Min(count, PG_INT64_MAX), PG_INT64_MIN);
}

/* The instant that a value stands for when it is compared with a timestamptz. */
static TimestampTz
instant_of(Datum value, Oid type)
{
	int overflow;

	if (type == DATEOID)
		return date2timestamptz_opt_overflow(DatumGetDateADT(value), &overflow);
	if (type == TIMESTAMPOID)
		return timestamp2timestamptz_opt_overflow(DatumGetTimestamp(value), &overflow);
	if (type != TIMESTAMPTZOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("limit must be a timestamptz, timestamp or date"));
	return DatumGetTimestampTz(value);
}

/* window_epoch_limit(time, shift, unit, upper) */
Datum
windowing_epoch_limit(PG_FUNCTION_ARGS)
{
	TimestampTz limit = instant_of(PG_GETARG_DATUM(0),
								   getBaseType(get_fn_expr_argtype(fcinfo->flinfo, 0)));

	PG_RETURN_INT64(count_at_limit(time_add(limit, PG_GETARG_INT64(1)),
								   epoch_unit_lookup(PG_GETARG_DATUM(2)),
								   PG_GETARG_BOOL(3)));
}

static Expr *
make_bigint(int64 value)
{
	return (Expr *) makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
							  Int64GetDatum(value), false, true);
}

/*
 * The limit as a bigint.  It is a constant where possible, so that partitions are pruned
 * when the query is planned.
 */
static Expr *
make_limit(const Epoch *epoch, Expr *limit, int64 shift, bool upper)
{
	static const Oid types[] = {ANYELEMENTOID, INT8OID, TEXTOID, BOOLOID};
	const Const *constant = (const Const *) limit;
	Const *unit;

	if (IsA(limit, Const) && constant->consttype == TIMESTAMPTZOID &&
		!constant->constisnull)
		return make_bigint(
			count_at_limit(time_add(DatumGetTimestampTz(constant->constvalue), shift),
						   epoch->unit, upper));

	unit = makeConst(TEXTOID, -1, DEFAULT_COLLATION_OID, -1,
					 CStringGetTextDatum(epoch->unit->name), false, false);
	return (Expr *) makeFuncExpr(
		call_find_sibling(epoch->function, "window_epoch_limit", lengthof(types), types),
		INT8OID, list_make4(limit, make_bigint(shift), unit, makeBoolConst(upper, false)),
		InvalidOid, DEFAULT_COLLATION_OID, COERCE_EXPLICIT_CALL);
}

/*
 * Turn "time <strategy> limit + shift" into a condition on the integer.  The limit is a
 * timestamptz, timestamp or date, and the strategy any but equality.  The two agree,
 * except that ours may let in the very lowest or highest bigint.
 */
Expr *
epoch_compare(const Epoch *epoch, int strategy, Expr *limit, int64 shift)
{
	bool upper = strategy < BTEqualStrategyNumber;
	Oid comparison = get_opfamily_member(INTEGER_BTREE_FAM_OID, epoch->type, INT8OID,
										 upper ? BTLessEqualStrategyNumber
											   : BTGreaterEqualStrategyNumber);

	Assert(strategy != BTEqualStrategyNumber);
	shift += (strategy == BTGreaterStrategyNumber) - (strategy == BTLessStrategyNumber);
	return make_opclause(comparison, BOOLOID, false, copyObject(epoch->count),
						 make_limit(epoch, limit, shift, upper), InvalidOid, InvalidOid);
}
