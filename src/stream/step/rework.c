/*
 * rework.c
 *	  Carrying a stream's bookkeeping over to a new query, or to a new clock_by.
 *
 * The caller holds the stream's lock.  Any table that is dropped here is made again,
 * empty, when the stream is next prepared.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/base/extension.h"
#include "stream/base/types.h"
#include "stream/capture/queue.h"
#include "stream/catalog/stream.h"
#include "stream/state/census.h"
#include "stream/state/recent.h"
#include "stream/state/store.h"
#include "stream/step/reread.h"
#include "stream/step/rework.h"

Clocking
rework_clocking(const StreamQuery *query)
{
	Clocking clocking = {list_copy(query->clock_keys)};
	ListCell *cell;

	foreach (cell, query->clock_values)
		clocking.types = lappend_oid(lappend_oid(clocking.types, exprType(lfirst(cell))),
									 exprCollation(lfirst(cell)));
	return clocking;
}

pg_noreturn static void
refuse(const Stream *stream, Window bounds)
{
	Oid type = query_bound_type(stream->query);

	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("cannot recompute the open window that starts at %s",
			   value_to_text(TimestampGetDatum(bounds.start), type)),
		stream->query->processing_time
			? errdetail(
				  "On processing time, the source does not say which window a row is in.")
			: errdetail("Rows that it counts may have been purged from the source."),
		stream->query->processing_time
			? errhint(
				  "In the same transaction, first close the open windows with windowing.advance().")
			: errhint(
				  "Wait until it is final, close it with windowing.advance(), or give up those rows with windowing.repair()."));
}

static void
check_open_windows(const Stream *stream, const Aggregation *aggregation, Purges *purges)
{
	Store *store = store_open(&stream->books, aggregation, NULL);
	StoreScan *scan = store_scan_all(store);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	const OpenWindow *window;

	for (; (window = store_next(scan)) != NULL; MemoryContextReset(scratch))
	{
		if (!window_is(window, WINDOW_FINAL) && window->rows != 0 &&
			(stream->query->processing_time || window_is(window, WINDOW_PURGED) ||
			 purges_affect(purges, &window->key,
						   window_extent(&stream->query->spec, window->bounds), false)))
			refuse(stream, window_is_pending(window)
							   ? window_reach(&stream->query->spec, window->bounds)
							   : window->bounds);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	store_close(store);
}

/* Final windows from "needed_from" on are parts of others that are still open. */
static void
survey_plain(const Stream *stream, Timestamp needed_from, Legacy *legacy)
{
	Progress progress = progress_read_latest(&stream->books);
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);
	Purges *purges = purges_open(&progress, aggregation);

	if (!stream->query->processing_time)
		(void) census_take(&progress, stream->query,
						   queue_read_notes(&stream->books, GetActiveSnapshot()),
						   InvalidTransactionId, purges);
	check_open_windows(stream, aggregation, purges);
	if (needed_from < progress.stable_before &&
		(stream->query->processing_time
			 ? progress.rows_in > 0
			 : purges_affect(purges, NULL, (Window){needed_from, progress.stable_before},
							 true)))
		refuse(stream, (Window){needed_from});
	if (progress.unsurveyed != DT_NOBEGIN || purges_affect(purges, NULL, ALL_TIME, true))
		legacy->purged_before = Max(legacy->purged_before, progress.stable_before);
	if (stream->query->has_clock)
	{
		legacy->clock = Min(legacy->clock, progress.clock);
		legacy->horizon = Min(legacy->horizon, progress.horizon);
	}
}

/* Raise an error if a stream's open windows could not be recomputed. */
Legacy
rework_survey(Oid relid)
{
	Legacy legacy = {DT_NOEND, DT_NOEND, DT_NOBEGIN};
	Timestamp needed_from;
	ListCell *cell;

	PushActiveSnapshot(GetLatestSnapshot());
	needed_from = progress_of(relid, GetActiveSnapshot()).stable_before;
	foreach (cell, lappend_oid(stream_inner_streams(definition_read(relid)), relid))
	{
		Stream *stream = stream_open(lfirst_oid(cell));

		if (!stream->query->composite)
			survey_plain(stream, needed_from == DT_NOBEGIN ? DT_NOEND : needed_from,
						 &legacy);
		stream_close(stream);
	}
	PopActiveSnapshot();
	return legacy;
}

/* What is known of the old tables' partitions says nothing of the new. */
static void
forget_tables(const Stream *stream, Progress *progress)
{
	progress->source_clocks = NULL;
	if (stream->query->composite)
		return;
	progress->partitions = NULL;
	progress->unsurveyed = Max(progress->horizon, progress->fastest_horizon);
	census_save(census_take(progress, stream->query, NIL, InvalidTransactionId, NULL),
				DT_NOEND);
}

/*
 * Have the next step recompute the open windows.  Their states are of no use to the new
 * query.
 */
void
rework_windows(Oid relid, bool new_tables, const Legacy *legacy)
{
	Stream *stream = stream_open(relid);
	Progress progress = progress_read_latest(&stream->books);

	if (!stream->query->composite)
	{
		bookkeeping_drop(&stream->books, VALUES_TABLE);
		bookkeeping_drop(&stream->books, RECENT_TABLE);
		store_make_afresh(&stream->books,
						  aggregation_create(stream->query, stream->estate, NULL));
	}
	else if (legacy->purged_before != DT_NOBEGIN)
		progress.unsurveyed = progress.horizon;
	if (new_tables)
		forget_tables(stream, &progress);
	progress.load_from = progress.load_done = DT_NOBEGIN;
	progress.rebuild = true;
	progress.has_recent = false;
	progress.failures = 0;
	progress.last_error = NULL;
	progress_write(&stream->books, &progress);
	stream_close(stream);
}

/*
 * A clock_by that is no key has its columns copied too.  Their table must lose no purged
 * row.
 */
static void
refit_recent(Stream *stream, Progress *progress)
{
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);
	const Input *input =
		linitial(sources_create(aggregation, stream->definition->rule, NULL, 0).inputs);

	if (recent_fits(&stream->books, input))
		return;
	PushActiveSnapshot(GetLatestSnapshot());
	survey_plain(stream, DT_NOEND, &(Legacy){0});
	PopActiveSnapshot();
	bookkeeping_drop(&stream->books, RECENT_TABLE);
	progress->has_recent = false;
}

/*
 * If clock_by is new, or has come to mean something else, start its clocks afresh.  A
 * final window must stay so, and so all keys go on from where the fastest had got to.
 */
void
rework_clocks(Oid relid, Clocking before, bool is_new)
{
	Stream *stream = stream_open(relid);
	Clocking after = rework_clocking(stream->query);
	Progress progress = progress_read_latest(&stream->books);
	bool same_keys = equal(before.keys, after.keys);

	if (!same_keys || !equal(before.types, after.types) || (is_new && after.keys == NIL))
	{
		if (before.keys != NIL || (after.types == NIL && !stream->query->composite))
			progress.clock = Max(progress.clock, progress.fastest_clock);
		if (before.keys != NIL)
		{
			progress.horizon = Max(progress.horizon, progress.fastest_horizon);
			store_drop_clock_index(&stream->books, before.keys);
		}
		progress.least_clock = progress.clock;
		progress.least_horizon = progress.horizon;
		progress.slowest_clock = progress.fastest_clock = progress.fastest_horizon =
			DT_NOBEGIN;
		progress.lagging_clock = DT_NOEND;
		bookkeeping_drop(&stream->books, CLOCKS_TABLE);
	}
	if (OidIsValid(stream->books.tables[RECENT_TABLE]))
		refit_recent(stream, &progress);
	progress_write(&stream->books, &progress);
	stream_close(stream);
}

/*
 * A new inner stream loads from the source, where final windows of its outer one may have
 * lost rows.  It must not repair those, and must record as late what reaches them as it
 * loads.  This writes its first progress.
 */
void
rework_inherit(Progress *progress, const Legacy *legacy)
{
	Stream *stream = stream_open(progress->stream);

	if (!stream->query->composite && stream->query->has_clock &&
		legacy->clock != DT_NOEND)
	{
		Purges *purges = purges_open(
			progress, aggregation_create(stream->query, stream->estate, NULL));

		progress->clock = legacy->clock;
		progress->horizon = progress->load_late_before = legacy->horizon;
		purges_mark(purges, MARK_LOST, NULL, (Window){DT_NOBEGIN, legacy->purged_before});
		purges_save(purges, DT_NOBEGIN);
	}
	progress_write(&stream->books, progress);
	stream_close(stream);
}
