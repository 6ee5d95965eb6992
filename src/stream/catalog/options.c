/*
 * options.c
 *	  A stream's options.
 *
 * They are stored as named constants in its rule, so that they are part of the
 * schema and a schema-only dump keeps them.
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/builtins.h"

#include "stream/catalog/options.h"
#include "stream/catalog/rules.h"

#define MAX_OPTION_DAYS (10000 * 366.0)

/* The defaults of alter_stream()'s arguments, since NULL there means "unset". */
#define UNCHANGED_TEXT "unchanged"
#define UNCHANGED_MONTHS (-1000000 * MONTHS_PER_YEAR)

static const struct
{
	const char *name;
	Oid type;
} specs[OPTION_COUNT] = {
	[OPTION_GRACE] = {"grace", INTERVALOID},
	[OPTION_ON_LATE] = {"on_late", TEXTOID},
	[OPTION_LATE_DELETES] = {"late_deletes", BOOLOID},
	[OPTION_IDLE] = {"idle", INTERVALOID},
	[OPTION_EMIT] = {"emit", TEXTOID},
	[OPTION_EARLY] = {"early", TEXTOID},
	[OPTION_CLOSE_WHEN] = {"close_when", TEXTOID},
	[OPTION_CHANGES] = {"changes", TEXTOID},
	[OPTION_SINCE] = {"since", TIMESTAMPTZOID},
	[OPTION_RETENTION] = {"retention", INTERVALOID},
	[OPTION_MIN_INTERVAL] = {"min_interval", INTERVALOID},
	[OPTION_LOOKUPS] = {"lookups", REGCLASSARRAYOID},
	[OPTION_CLOCK_BY] = {"clock_by", TEXTOID},
	[OPTION_TIME_ZONE] = {"timezone", TEXTOID},
	[OPTION_DATE_STYLE] = {"datestyle", TEXTOID},
	[OPTION_ABBREVIATIONS] = {"timezone_abbreviations", TEXTOID},
};

const Interval no_grace = {0};

/* Its name in the rule, as an argument, and in windowing.streams. */
const char *
option_name(OptionId option)
{
	return specs[option].name;
}

Oid
option_type(OptionId option)
{
	return specs[option].type;
}

/* NULL if the option is unset. */
char *
option_text(const Options *options, OptionId option)
{
	return options->values[option].isnull
			   ? NULL
			   : TextDatumGetCString(options->values[option].value);
}

/* Decode an option with three choices, and store it in its usual spelling. */
static int
decode_choice(Options *options, OptionId option, const char *const *choices, int unset)
{
	char *given = option_text(options, option);
	StringInfoData listed;

	for (int i = 0; choices[i] != NULL; i++)
	{
		if (given ? pg_strcasecmp(given, choices[i]) == 0 : i == unset)
		{
			options->values[option] =
				(NullableDatum){CStringGetTextDatum(choices[i]), false};
			return i;
		}
	}
	if (given == NULL)
		return unset;

	initStringInfo(&listed);
	for (int i = 0; choices[i] != NULL; i++)
		appendStringInfo(&listed, "%s'%s'",
						 i == 0			  ? ""
						 : choices[i + 1] ? ", "
										  : " or ",
						 choices[i]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for %s: \"%s\"", specs[option].name, given),
			errhint("Use %s.", listed.data));
}

static const Interval *
decode_interval(const Options *options, OptionId option)
{
	const Interval *interval;
	double days;

	if (options->values[option].isnull)
		return NULL;
	interval = DatumGetIntervalP(options->values[option].value);
	days = interval->day + (double) interval->time / USECS_PER_DAY;
	if (interval->month < 0 || days < 0 || interval->day < -MAX_OPTION_DAYS ||
		interval->day > MAX_OPTION_DAYS ||
		days + interval->month * 30.5 > MAX_OPTION_DAYS)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s \"%s\" is out of range", specs[option].name,
					   DatumGetCString(DirectFunctionCall1(
						   interval_out, options->values[option].value))),
				errhint("Give a length of time from zero to 10000 years."));
	return interval;
}

/* A NULL element comes out as InvalidOid, as does the "-" that stands for "unchanged". */
static List *
decode_tables(NullableDatum array)
{
	ArrayIterator tables =
		array.isnull ? NULL
					 : array_create_iterator(DatumGetArrayTypeP(array.value), 0, NULL);
	List *oids = NIL;
	Datum table;
	bool isnull;

	while (tables != NULL && array_iterate(tables, &table, &isnull))
		oids = lappend_oid(oids, isnull ? InvalidOid : DatumGetObjectId(table));
	return oids;
}

/* Check each option by itself, and fill in the defaults that suit any query. */
void
options_decode(Options *options)
{
	NullableDatum *values = options->values;

	options->grace = decode_interval(options, OPTION_GRACE);
	options->idle = decode_interval(options, OPTION_IDLE);
	options->retention = decode_interval(options, OPTION_RETENTION);
	options->min_interval = decode_interval(options, OPTION_MIN_INTERVAL);
	options->on_late =
		decode_choice(options, OPTION_ON_LATE,
					  (const char *[]){"record", "drop", "repair", NULL}, LATE_RECORD);
	options->emit =
		decode_choice(options, OPTION_EMIT,
					  (const char *[]){"continuous", "on_time", "final", "current", NULL},
					  EMIT_CONTINUOUS);
	options->changes = decode_choice(
		options, OPTION_CHANGES,
		(const char *[]){"accumulating", "discarding", "retracting", NULL}, FEED_NONE);

	options->late_deletes = !values[OPTION_LATE_DELETES].isnull &&
							DatumGetBool(values[OPTION_LATE_DELETES].value);
	values[OPTION_LATE_DELETES] =
		(NullableDatum){BoolGetDatum(options->late_deletes), false};
	options->lookups = decode_tables(values[OPTION_LOOKUPS]);
	options->has_early = !values[OPTION_EARLY].isnull;
	options->has_close_when = !values[OPTION_CLOSE_WHEN].isnull;
	options->since = values[OPTION_SINCE].isnull
						 ? DT_NOBEGIN
						 : DatumGetTimestampTz(values[OPTION_SINCE].value);
	if (options->since == DT_NOEND)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("since \"infinity\" would leave out every window"),
				errhint("Give a finite time, or NULL."));
}

/* Is an argument of alter_stream() other than its default? */
bool
option_is_given(OptionId option, NullableDatum argument)
{
	if (argument.isnull)
		return specs[option].type != BOOLOID;
	switch (specs[option].type)
	{
		case TEXTOID:
			return strcmp(TextDatumGetCString(argument.value), UNCHANGED_TEXT) != 0;
		case INTERVALOID:
			return DatumGetIntervalP(argument.value)->month != UNCHANGED_MONTHS;
		case TIMESTAMPTZOID:
			return DatumGetTimestampTz(argument.value) != DT_NOEND;
		case REGCLASSARRAYOID:
			return !equal(decode_tables(argument), list_make1_oid(InvalidOid));
		default:
			return true;
	}
}

List *
options_to_rule(const Options *options)
{
	List *constants = NIL;

	for (int i = 0; i < OPTION_COUNT; i++)
		constants = lappend(
			constants, rule_constant(specs[i].name, specs[i].type, options->values[i]));
	return constants;
}

/* Options are found by name, so that a later release can add more. */
void
options_from_rule(Options *options, const Query *action)
{
	for (int i = 0; i < OPTION_COUNT; i++)
		options->values[i] = rule_find_constant(action, specs[i].name, specs[i].type);
	options_decode(options);
}

/* Add or subtract an option's interval, in UTC, sticking at the infinities. */
Timestamp
time_add_interval(Timestamp time, const Interval *interval, int sign)
{
	if (interval == NULL)
		return time;
	if (interval->month != 0)
		time = time_add_months(time, (int64) sign * interval->month);
	return time_clamp(
		time_add(time, sign * (interval->day * USECS_PER_DAY + interval->time)));
}
