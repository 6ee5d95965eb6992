/*
 * existing.c
 *	  The option use_existing: taking over a table, with its rows as history.
 *
 * The rows before "since" are final, and no step looks at them.  The first load makes the
 * rest again, with one exception.  If "since" is not given, it is the first window that
 * is not final, and there may be final ones after that, as when each key has had its own
 * clock.  Their rows may be gone from the source.  So they stay, and the stream starts as
 * one does that has lost its bookkeeping; see step/recover.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "stream/api/existing.h"
#include "stream/base/extension.h"
#include "stream/base/local_time.h"
#include "stream/base/system.h"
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

	if (SPI_execute_with_args(statement, 1, &type, &value, NULL, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
}

static const char *
bound_name(const Draft *own)
{
	return quote_identifier(
		fit_column_name(own->definition, PART_RESULT, bound_output(own->query)));
}

/* Of the last statement's one row.  "none" stands for NULL. */
static Timestamp
result_time(int column, Timestamp none)
{
	bool isnull;
	Datum value =
		SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, column, &isnull);

	return isnull ? none : DatumGetTimestamp(value);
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

/* The least bound in the table of a window that does not start before some time. */
static Timestamp
bound_from(const StreamQuery *query, Timestamp start)
{
	if (query->start_output >= 0 || start == DT_NOBEGIN)
		return start;
	return time_add(start, query->composite ? query->division.length
											: period_shortest(query->spec.size));
}

/*
 * The start of the next window after one, or if that cannot be told, just after its
 * start.
 */
static Timestamp
next_start(const StreamQuery *query, Timestamp start)
{
	WindowCursor cursor;

	if (query->composite || query->per_row || !query->spec.kind->on_grid ||
		!IS_VALID_TIMESTAMP(start))
		return time_add(start, 1);
	query->spec.kind->seek(&query->spec, start, &cursor);
	while (cursor.window.start <= start)
		query->spec.kind->step(&query->spec, &cursor);
	return cursor.window.start;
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
	history->keeps_later = first_open <= last_final;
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
	Timestamp since;

	if (!OidIsValid(table))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"%s\" does not exist", name->relname),
				errhint("Create the table first, or leave out use_existing."));
	if (OidIsValid(stream_rule(table)))
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
				errmsg("\"%s\" is a stream already", name->relname),
				errhint("To make it match this call, add or_replace => true."));
	fit_existing(own->definition, own->query, table);
	if (!options->values[OPTION_SINCE].isnull)
		return history;

	since = survey(own, &history);
	options->values[OPTION_SINCE] =
		(NullableDatum){TimestampTzGetDatum(local_to_instant(
							local_zone(query_bound_type(own->query)), since)),
						since == DT_NOBEGIN};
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
		progress->horizon = time_add(own->definition->options.since,
									 query->division.by_end ? query->division.length : 0);
	if (history->keeps_later)
		progress->partitions = NULL;
}
