/*
 * advice.c
 *	  What a user should be told of a new stream.
 *
 * These are things that work as they are defined to, but perhaps not as was meant.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"

#include "stream/api/advice.h"
#include "stream/api/build.h"
#include "stream/base/extension.h"
#include "stream/input/aggregation.h"
#include "stream/input/scan.h"

static void
advise_on_generator(const StreamQuery *query)
{
	const WindowSpec *spec = &query->spec;
	const Const *origin = llast(query->windowed.arguments);
	const FuncExpr *time = (const FuncExpr *) query->windowed.time;

	if (spec->kind->on_grid && spec->starts.period.months == 0 &&
		spec->starts.period.usecs % (7 * USECS_PER_DAY) == 0 && IsA(origin, Const) &&
		origin->constisnull)
		ereport(NOTICE,
				errmsg("these weeks start on Thursday, because no origin is given"),
				errhint("For weeks that start on Monday, add origin => '2000-01-03'."));
	if (IsA(time, FuncExpr) && time->funcid == F_TIMEZONE_TEXT_TIMESTAMPTZ)
		ereport(
			NOTICE,
			errmsg("with AT TIME ZONE as its time, the stream works in local times"),
			errdetail(
				"An hour that the clocks repeat is then one hour, and its rows can be late."),
			errhint(
				"Give the generator the column and the zone, as in tumble(ts, '1 day', 'Europe/Paris')."));
}

static void
advise_on_source(const StreamQuery *query, const Source *source)
{
	if (source_shares_time(source))
		ereport(
			NOTICE,
			errmsg("the time is computed from several tables, and the source is \"%s\"",
				   get_rel_name(source->relid)),
			errdetail("Only its rows move the clock, or are recorded as late."),
			errhint("If another table has the events, put that one first in FROM."));
	if (query->copies_output >= 0)
		ereport(
			NOTICE,
			errmsg(
				"this stream keeps a copy of the rows of \"%s\" for each of their windows",
				get_rel_name(source->relid)),
			errdetail(
				"Its query needs the rows themselves, and not just their aggregates."),
			errhint(
				"The copy is kept for as long as the windows are, so set retention."));
	if ((window_is_row_aligned(query->spec.kind) || aggregation_needs_rows(query)) &&
		!stream_is_inner(source->relid) && !scan_is_indexed(source))
		ereport(
			WARNING,
			errmsg(
				"this stream recomputes windows from their rows, and \"%s\" has no index on the time",
				get_rel_name(source->relid)),
			errdetail(
				"That is needed for sliding(), and for aggregates such as string_agg(x ORDER BY y). The stream keeps a copy of the rows of its open windows if it can."),
			errhint(
				"Index the time, or the table is scanned whenever that copy will not do."));
}

void
advise(List *drafts)
{
	const Draft *own = llast(drafts);
	const Options *options = &own->definition->options;
	List *tables = NIL;
	ListCell *draft;
	ListCell *cell;

	if ((options->emit == EMIT_ON_TIME || options->emit == EMIT_FINAL) &&
		options->idle == NULL && !own->query->processing_time && own->query->has_clock)
		ereport(
			NOTICE,
			errmsg(
				"windows are emitted only as later rows move the clock, because idle is not set"),
			errhint(
				"Set idle, as in idle => '1 minute', to have the last windows emitted when rows stop."));
	foreach (draft, drafts)
	{
		const StreamQuery *query = ((Draft *) lfirst(draft))->query;

		foreach (cell, query->composite ? NIL : sources_distinct(query->sources))
			advise_on_source(query, lfirst(cell));
		if (!query->composite)
			advise_on_generator(query);
		tables = list_concat_unique_oid(tables, sources_oids(query_tables(query)));
	}
	foreach (cell, tables)
	{
		if (check_enable_rls(lfirst_oid(cell), InvalidOid, true) != RLS_NONE)
			ereport(
				WARNING,
				errmsg("\"%s\" has row-level security, and the stream's table has none",
					   get_rel_name(lfirst_oid(cell))),
				errdetail("Whoever can read the stream sees figures from all the rows."),
				errhint(
					"Give the stream's table, its late table and its feed policies of their own."));
	}
}
