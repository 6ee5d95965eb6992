/*
 * existing.c
 *	  The option use_existing: taking over a table, with its rows as history.
 *
 * The rows before "since" are final, and no step looks at them.  The first load makes the
 * rest again, with one exception.  If "since" is not given, it is the first window that
 * is not final, and there may be final ones after that, as when each key has had its own
 * clock.  Their rows may be gone from the source.  So they stay, and the stream starts as
 * one does that has lost its bookkeeping; see step/recover.c.
 *
 * A stream starts in that way too if its table does not tell where the open windows
 * begin.  "since" is then left unset.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "compat.h"
#include "stream/api/existing.h"
#include "stream/base/extension.h"
#include "stream/base/local_time.h"
#include "stream/base/relations.h"
#include "stream/base/settings.h"
#include "stream/catalog/fit.h"
#include "stream/state/kind.h"

static void
check_owner(const RangeVar *name, Oid table, Oid old_table, void *arg)
{
	if (OidIsValid(table) && !object_ownercheck(RelationRelationId, table, GetUserId()))
		ereport(ERROR, errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("must be owner of table \"%s\"", name->relname),
				errhint("Ask its owner, or a member of the owning role."));
}

/* The bound that tells history from the rest: the start, if the table has that. */
static int
bound_output(const StreamQuery *query)
{
	return query->start_output >= 0 ? query->start_output : query->end_output;
}

/* Run a statement in which $1 is a value of the bound.  SPI must be connected. */
static void
run_on_table(const Draft *own, const char *statement, Timestamp bound)
{
	Oid type = query_bound_type(own->query);
	Datum value = TimestampGetDatum(bound);
	int settings = NewGUCNestLevel();

	/* Fail, rather than overlook rows that a policy hides. */
	setting_fix("row_security", "off");
	if (SPI_execute_with_args(statement, 1, &type, &value, NULL, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	AtEOXact_GUC(false, settings);
}

static const char *
bound_name(const Draft *own)
{
	return quote_identifier(
		fit_column_name(own->definition, PART_RESULT, bound_output(own->query)));
}

/* A time from the one row that the last statement returned, or "none" if it is NULL. */
static Timestamp
result_time(int column, Timestamp none)
{
	bool isnull;
	Datum value =
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, column, &isnull);

	return isnull ? none : DatumGetTimestamp(value);
}

/* Does a row tell where its window starts? */
static bool
tells_start(const StreamQuery *query)
{
	if (query->start_output >= 0)
		return true;
	return query->composite ? query->division.length > 0
							: !query->spec.kind->merges && !query->per_row;
}

/* The start of the window that has some bound in the table. */
static Timestamp
start_of(const StreamQuery *query, Timestamp bound)
{
	if (query->start_output >= 0)
		return bound;
	return query->composite ? time_add(bound, -query->division.length)
							: kind_guess_bounds(query, bound).start;
}

/* The first window of a fixed grid that does not start before some time. */
static Window
first_window_from(const WindowSpec *spec, Timestamp start)
{
	WindowCursor cursor;

	spec->kind->seek(spec, start, &cursor);
	while (cursor.window.start < start)
		spec->kind->step(spec, &cursor);
	return cursor.window;
}

static bool
has_fixed_grid(const StreamQuery *query)
{
	return !query->composite && !query->per_row && query->spec.kind->on_grid;
}

/* No window that starts from some time on has a bound in the table before this. */
static Timestamp
bound_from(const StreamQuery *query, Timestamp start)
{
	if (query->start_output >= 0 || !IS_VALID_TIMESTAMP(start))
		return start;
	if (has_fixed_grid(query))
		return first_window_from(&query->spec, start).end;
	return time_add(start, query->composite ? Max(query->division.length, 1)
											: period_shortest(query->spec.size));
}

/*
 * The start of the next window after one, or if that cannot be told, just after its
 * start.
 */
static Timestamp
next_start(const StreamQuery *query, Timestamp start)
{
	return has_fixed_grid(query) && IS_VALID_TIMESTAMP(start)
			   ? first_window_from(&query->spec, start + 1).start
			   : time_add(start, 1);
}

/*
 * Could a stream like this one have left the table with an open window that it did not
 * show, and that starts before a final one?
 */
static bool
may_hide_open_windows(const Draft *own)
{
	const Options *options = &own->definition->options;
	const StreamQuery *query = own->query;

	return !query->composite &&
		   (options->emit != EMIT_CONTINUOUS || query->having != NIL) &&
		   (query->spec.kind->merges || !options->values[OPTION_CLOCK_BY].isnull ||
			citus_is_read_by(query->query));
}

/* Returns the default of "since", as a time of the stream. */
static Timestamp
survey(const Draft *own, History *history)
{
	const StreamQuery *query = own->query;
	Timestamp first_open;
	Timestamp last_final;

	SPI_connect();
	run_on_table(
		own,
		psprintf(
			"SELECT pg_catalog.min(%s) FILTER (WHERE NOT is_final), pg_catalog.max(%s) FILTER (WHERE is_final IS NOT FALSE) FROM %s",
			bound_name(own), bound_name(own),
			relation_qualified_name(own->definition->stream)),
		0);
	first_open = result_time(1, DT_NOEND);
	last_final = result_time(2, DT_NOBEGIN);
	SPI_finish();

	/* The windows of cumulate() that share the last start may not all be there yet. */
	if (first_open == DT_NOEND && !query->composite && query->spec.kind->shares_starts &&
		last_final != DT_NOBEGIN)
		first_open = last_final;

	/* On processing time, nothing could make the open windows again. */
	history->keeps_later =
		first_open <= last_final || (query->processing_time && first_open != DT_NOEND);
	if (first_open != DT_NOEND)
		return start_of(query, first_open);
	return last_final == DT_NOBEGIN ? DT_NOBEGIN
									: next_start(query, start_of(query, last_final));
}

/* Make a table the draft's, and fill in the default of "since". */
History
existing_take_over(Draft *own, RangeVar *name)
{
	Oid table = RangeVarGetRelidExtended(name, AccessExclusiveLock, RVR_MISSING_OK,
										 check_owner, NULL);
	Options *options = &own->definition->options;
	History history = {0};
	const pg_tz *zone = local_zone(query_bound_type(own->query));
	bool had_is_final;
	Timestamp since;

	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s\" does not exist", name->relname),
				errhint("Create the table first, or leave out use_existing."));
	if (OidIsValid(stream_rule(table)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("\"%s\" is a stream already", name->relname),
				errhint("To make it match this call, add or_replace => true."));
	if (citus_has_table(table) && !citus_is_read_by(own->query->query))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("table \"%s\" is distributed, and the stream's source is not",
					   name->relname),
				errhint("Distribute the source too, or call undistribute_table()."));
	had_is_final = get_attnum(table, "is_final") > 0;
	fit_existing(own->definition, own->query, table);
	history.keeps_later = !tells_start(own->query);
	if (!options->values[OPTION_SINCE].isnull || history.keeps_later)
		return history;
	if (had_is_final && may_hide_open_windows(own))
		return (History){.keeps_later = true};

	/* Around a change of clocks, "since" may come back as an earlier time. */
	since = survey(own, &history);
	history.keeps_later |=
		local_from_instant(zone, local_to_instant(zone, since)) < since;
	options->values[OPTION_SINCE] = (NullableDatum){
		TimestampTzGetDatum(local_to_instant(zone, since)), since == DT_NOBEGIN};
	options_decode(options);
	return history;
}

/*
 * Once the definition is stored, make the rows before "since" final, and delete the
 * others.
 */
void
existing_keep_history(const Draft *own, const History *history)
{
	Timestamp from = bound_from(own->query, own->definition->options.since);
	char *table = relation_qualified_name(own->definition->stream);

	SPI_connect();
	run_on_table(
		own,
		psprintf(
			"UPDATE %s SET is_final = true WHERE is_final IS NULL OR (NOT is_final AND %s OPERATOR(pg_catalog.<) $1)",
			table, bound_name(own)),
		from);
	if (!history->keeps_later)
		run_on_table(own,
					 psprintf("DELETE FROM %s WHERE %s OPERATOR(pg_catalog.>=) $1", table,
							  bound_name(own)),
					 from);
	SPI_finish();
}

void
existing_start_after(const Draft *own, const History *history, Progress *progress)
{
	const StreamQuery *query = own->query;

	progress->recover = history->keeps_later;
	if (query->composite)
		progress->horizon = bound_from(query, own->definition->options.since);
	if (history->keeps_later)
		progress->partitions = NULL;
}
