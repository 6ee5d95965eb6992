/*
 * arguments.c
 *	  Reading the arguments of the calls that manage streams.
 *
 * They are found by name, since the installed script may be of another release than this
 * library, with its arguments in other places.
 */
#include "postgres.h"

#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/api/arguments.h"
#include "stream/base/local_time.h"
#include "stream/catalog/selection.h"

/* NULL if the function has no such argument. */
NullableDatum
argument_named(FunctionCallInfo fcinfo, const char *name)
{
	HeapTuple function =
		SearchSysCache1(PROCOID, ObjectIdGetDatum(fcinfo->flinfo->fn_oid));
	NullableDatum argument = {.isnull = true};
	Oid *types;
	char **names;
	char *modes;

	if (!HeapTupleIsValid(function))
		elog(ERROR, "cache lookup failed for function %u", fcinfo->flinfo->fn_oid);
	(void) get_func_arg_info(function, &types, &names, &modes);
	ReleaseSysCache(function);

	for (int i = 0; names != NULL && i < PG_NARGS(); i++)
	{
		if (strcmp(names[i], name) == 0)
			argument = fcinfo->args[i];
	}
	return argument;
}

bool
argument_is_true(FunctionCallInfo fcinfo, const char *name)
{
	NullableDatum argument = argument_named(fcinfo, name);

	return !argument.isnull && DatumGetBool(argument.value);
}

/* NIL if no key is given. */
List *
argument_selections(FunctionCallInfo fcinfo, Oid stream)
{
	NullableDatum key = argument_named(fcinfo, "key");

	return key.isnull ? NIL : selections_create(stream, DatumGetJsonbP(key.value));
}

/* InvalidOid for NULL. */
Oid
argument_stream(FunctionCallInfo fcinfo)
{
	NullableDatum stream = argument_named(fcinfo, "stream");

	return stream.isnull ? InvalidOid : DatumGetObjectId(stream.value);
}

/*
 * The from_ts and to_ts of a call that compares a stream with its source, as times of the
 * stream.  "zone" is from local_zone(), in the caller's settings.
 */
Window
argument_range(FunctionCallInfo fcinfo, const pg_tz *zone, bool processing_time,
			   const char *verb)
{
	NullableDatum from = argument_named(fcinfo, "from_ts");
	NullableDatum to = argument_named(fcinfo, "to_ts");
	Window range = {
		from.isnull ? DT_NOBEGIN
					: local_from_instant(zone, DatumGetTimestampTz(from.value)),
		to.isnull ? DT_NOEND : local_from_instant(zone, DatumGetTimestampTz(to.value))};

	if (processing_time)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s a stream on processing time", verb),
				errdetail("The source does not say when a step took each row."),
				errhint("Use a timestamp column with DEFAULT now() as the time."));
	if (range.start >= range.end)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("from_ts must be before to_ts"),
				errhint("The range includes from_ts and leaves out to_ts."));
	return range;
}

static NullableDatum
setting(const char *name)
{
	return (NullableDatum){CStringGetTextDatum(GetConfigOption(name, false, false)),
						   false};
}

/* The options of a new stream. */
Options
argument_options(FunctionCallInfo fcinfo)
{
	Options options = {0};

	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
		options.values[option] = argument_named(fcinfo, option_name(option));
	options.values[OPTION_TIME_ZONE] = setting("TimeZone");
	options.values[OPTION_DATE_STYLE] = setting("DateStyle");
	options.values[OPTION_ABBREVIATIONS] = setting("timezone_abbreviations");
	options_decode(&options);
	return options;
}
