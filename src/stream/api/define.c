/*
 * define.c
 *	  Checking the drafts of a stream, and storing them.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/api/define.h"
#include "stream/base/extension.h"
#include "stream/base/local_time.h"
#include "stream/base/plans.h"
#include "stream/base/snapshots.h"
#include "stream/capture/queue.h"
#include "stream/catalog/clock_by.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/reads.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/tables.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/input/join.h"
#include "stream/output/condition.h"
#include "stream/query/tree.h"
#include "stream/state/census.h"
#include "stream/step/reread.h"

static const Interval default_grace = {.time = 10 * USECS_PER_MINUTE};

static void
forbid(bool condition, const char *message, const char *hint)
{
	if (condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
				errhint("%s", hint));
}

/* Do two parts' windows with one value of the division become current at one time? */
static bool
turn_together(const StreamQuery *a, const StreamQuery *b, bool by_end)
{
	if (a->composite || b->composite || (a != b && (a->per_row || b->per_row)))
		return false;
	return period_equal(a->spec.slide, b->spec.slide) && a->spec.zone == b->spec.zone &&
		   (by_end ||
			(period_equal(a->spec.size, b->spec.size) && !b->spec.kind->shares_starts));
}

/* In a composite stream, it is the inner streams that show only their current windows. */
void
define_check_current(List *drafts)
{
	const StreamQuery *own = ((Draft *) llast(drafts))->query;
	const StreamQuery *first = NULL;
	ListCell *cell;

	foreach (cell, own->composite ? own->sources : NIL)
		forbid(!stream_is_inner(((Source *) lfirst(cell))->relid),
			   "emit => 'current' needs a generator, and not a stream's table",
			   "Set it on that stream.");
	foreach (cell, drafts)
	{
		const Draft *draft = lfirst(cell);
		bool is_read =
			list_member_oid(sources_oids(own->sources), draft->definition->stream);

		forbid(!draft->query->composite && !draft->query->spec.kind->on_grid &&
				   (draft->query == own || is_read),
			   "emit => 'current' is not for session() or sliding()",
			   "Their windows do not end in turn. Use 'continuous'.");
		if (!is_read)
			continue;
		first = first ? first : draft->query;
		forbid(
			!turn_together(first, draft->query, own->division.by_end),
			"emit => 'current' needs the windows that a query combines to end together",
			"Rank or join them by window_end, and give them all the same slide.");
	}
}

/* Fill in the defaults that depend on the query, and refuse what has no meaning. */
void
define_complete_options(Options *options, const StreamQuery *query)
{
	bool is_sliding = !query->composite && window_is_row_aligned(query->spec.kind);

	if (options->values[OPTION_GRACE].isnull)
		options->values[OPTION_GRACE] = (NullableDatum){
			PointerGetDatum(query->processing_time || !query->has_clock ? &no_grace
																		: &default_grace),
			false};
	options_decode(options);

	forbid(
		options->has_early && options->emit != EMIT_ON_TIME,
		"early needs emit => 'on_time'",
		"With 'continuous' every change is emitted already, and with 'final' none is.");
	forbid(
		query->composite &&
			(options_have_conditions(options) || options->changes == FEED_DISCARDING),
		"early, close_when and changes => 'discarding' need a query that is one GROUP BY, with a row for each key and window",
		"Make that part a stream of its own with these options, and a second stream that ranks, joins or filters its table.");
	forbid(options->has_close_when && is_sliding, "close_when is not for sliding()",
		   "To emit a sliding window before its end, use early.");
	forbid(options->has_close_when && options->on_late == LATE_REPAIR &&
			   query->spec.kind->merges,
		   "close_when on sessions cannot go with on_late => 'repair'",
		   "A repair would join a closed session to the next. Use 'record' or 'drop'.");
	forbid(options->changes == FEED_DISCARDING && is_sliding,
		   "changes => 'discarding' is not for sliding()",
		   "Use 'accumulating' or 'retracting'.");
	forbid(query->processing_time &&
			   (options->on_late == LATE_REPAIR || options->late_deletes),
		   "on_late => 'repair' and late_deletes have no meaning on processing time",
		   "Such a stream takes new inserts only; leave these out.");
	forbid(
		options->idle != NULL && (query->processing_time || !query->has_clock),
		"idle has no meaning on processing time or in a chain",
		"The clock is the server's, or the upstream stream's. Set idle on that stream.");
	forbid(
		!options->values[OPTION_CLOCK_BY].isnull &&
			(query->processing_time || !query->has_clock ||
			 (query->chained && !query->composite)),
		"clock_by has no meaning on processing time or in a chain",
		"The clock is the server's, or the slowest of the upstream stream's. Set clock_by on that stream.");
}

/* Checks that would be too costly to repeat at every step. */
static void
check_source(const Source *source)
{
	ListCell *cell;

	if (reads_is_hypertable(source->relid))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("hypertable \"%s\" cannot be the source of a stream",
				   get_rel_name(source->relid)),
			errhint(
				"Use a plain table or declarative partitioning. Windowed queries do work on hypertables."));
	foreach (cell, find_all_inheritors(source->relid, AccessShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("partition \"%s\" is a foreign table, whose writes cannot be seen",
					   get_rel_name(lfirst_oid(cell))),
				errhint("Make the stream on a local partition, or on the other server."));
	}
	triggers_check_source(source->relid, GetUserId());
}

/* A stream that read its own table, however indirectly, would wait for itself. */
void
define_check_sources(List *drafts)
{
	Oid stream = ((Draft *) llast(drafts))->definition->stream;
	List *below = OidIsValid(stream) ? lcons_oid(stream, flow_downstream(stream)) : NIL;
	ListCell *draft;
	ListCell *cell;

	foreach (draft, drafts)
	{
		const StreamQuery *query = ((Draft *) lfirst(draft))->query;

		foreach (cell, sources_distinct(query->sources))
			check_source(lfirst(cell));
		foreach (cell, tree_tables(query->query))
		{
			if (list_member_oid(below, lfirst_node(RangeTblEntry, cell)->relid))
				query_refuse(
					psprintf("it reads \"%s\", whose rows come from this very stream",
							 get_rel_name(lfirst_node(RangeTblEntry, cell)->relid)),
					"Read the tables that hold the events.");
		}
	}
}

static void
rehearse_input(const Input *input, Snapshot snapshot)
{
	for (int i = 0; i < input->layout->ncolumns; i++)
	{
		AttrNumber attnum = input->layout->columns[i].attnum;

		if (get_attgenerated(input->source->relid, attnum) == ATTRIBUTE_GENERATED_VIRTUAL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a stream cannot read virtual generated column \"%s\"",
						   get_attname(input->source->relid, attnum, false)),
					errhint("Write its expression in the query instead."));
	}
	if (input->source->joined)
	{
		Joiner *joiner = joiner_create(input, snapshot, NULL);

		joiner_plan(joiner, 0);
		joiner_run(joiner, &(Batch){0});
		joiner_destroy(joiner);
	}
}

static void
rehearse_plain(const Stream *stream, Snapshot snapshot)
{
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);
	ListCell *cell;

	(void) conditions_create(stream->definition, stream->query, NULL, stream->estate);
	foreach (cell,
			 sources_create(aggregation, stream->definition->rule, snapshot, 0).inputs)
		rehearse_input(lfirst(cell), snapshot);
}

/* Set up all that a step would, so that whatever would stop it is reported now. */
void
define_rehearse(Oid relid)
{
	Stream *stream = stream_open(relid);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	(void) stream_check_capture(stream);
	if (stream->query->composite)
		plan_end(plan_start(plan_stored_query(copyObject(stream->query->query), snapshot),
							NULL, snapshot));
	else
		rehearse_plain(stream, snapshot);
	snapshot_release(snapshot);
	stream_close(stream);
}

/* A Source for each table whose rows move the clock. */
List *
define_clock_sources(List *drafts)
{
	List *sources = NIL;
	ListCell *cell;

	foreach (cell, drafts)
	{
		const StreamQuery *query = ((Draft *) lfirst(cell))->query;

		if (query->composite || !query->has_clock)
			continue;
		forbid(
			query->chained,
			"clock_by cannot go with a generator that has both a table and a stream as sources",
			"Give each of them a generator of its own.");
		sources = list_concat(sources, query->sources);
	}
	return sources_distinct(sources);
}

/*
 * A composite stream keeps the clocks, and those of its inner streams that read tables
 * move them.
 */
static void
choose_clocks(List *drafts)
{
	const Draft *own = llast(drafts);
	const char *text = option_text(&own->definition->options, OPTION_CLOCK_BY);
	List *keys = text ? clock_by_find_keys(text, own->query) : NIL;
	Query *part = keys != NIL ? clock_by_keys_to_part(own->definition, own->query, keys)
				  : text ? clock_by_sources_to_part(text, define_clock_sources(drafts))
						 : NULL;
	ListCell *cell;

	foreach (cell, drafts)
	{
		const Draft *draft = lfirst(cell);

		draft->definition->parts[PART_CLOCK_BY] =
			draft == own || (!draft->query->composite && draft->query->has_clock) ? part
																				  : NULL;
		clock_by_describe(draft->definition, draft->query);
	}
}

/* Store the definitions.  "given" says which options are new; NULL stands for all. */
void
define_store(List *drafts, const bool *given)
{
	Definition *definition = ((Draft *) llast(drafts))->definition;
	const StreamQuery *query = ((Draft *) llast(drafts))->query;
	Options *options = &definition->options;
	ListCell *cell;

	if (given == NULL || given[OPTION_SINCE])
		options->values[OPTION_SINCE].value = TimestampGetDatum(
			local_from_instant(local_zone(query_bound_type(query)), options->since));
	define_complete_options(options, query);
	build_pass_on_options(drafts);
	if (options->emit == EMIT_CURRENT)
		define_check_current(drafts);
	if (given == NULL || given[OPTION_CLOCK_BY])
		choose_clocks(drafts);
	if (options->changes != FEED_NONE && definition->parts[PART_FEED] == NULL)
		tables_create_feed(definition, query);
	if (given == NULL || given[OPTION_EARLY])
		definition->parts[PART_EARLY] = parse_condition(
			definition->stream, "early", option_text(options, OPTION_EARLY));
	if (given == NULL || given[OPTION_CLOSE_WHEN])
		definition->parts[PART_CLOSE_WHEN] = parse_condition(
			definition->stream, "close_when", option_text(options, OPTION_CLOSE_WHEN));
	foreach (cell, drafts)
		definition_write(((Draft *) lfirst(cell))->definition,
						 ((Draft *) lfirst(cell))->query);
	ties_check_lasting(definition);
}

/* Has a source no pages, and if it is a stream, no load to come? */
bool
define_is_empty(Oid source)
{
	Bookkeeping upstream = bookkeeping_find(source);
	bool empty =
		!OidIsValid(stream_rule(source)) || progress_read_latest(&upstream).loaded;
	ListCell *cell;

	foreach (cell, find_all_inheritors(source, AccessShareLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(table->rd_rel->relkind))
			empty &= RelationGetNumberOfBlocks(table) == 0;
		table_close(table, NoLock);
	}
	return empty;
}

/*
 * Can a new stream do without a first load?  Its conditions and its feed then see every
 * row.
 */
static bool
has_nothing_to_load(const StreamQuery *query)
{
	bool empty = true;
	ListCell *cell;

	foreach (cell, query->processing_time && !query->composite ? NIL : query->sources)
		empty &= define_is_empty(((Source *) lfirst(cell))->relid);
	return empty;
}

/*
 * The progress, yet to be written, of a stream whose bookkeeping tables have just been
 * made.
 */
Progress
define_first_progress(const Draft *draft)
{
	const Definition *definition = draft->definition;
	const StreamQuery *query = draft->query;
	Bookkeeping books = bookkeeping_find(definition->stream);
	Progress progress = progress_read_latest(&books);
	ListCell *cell;

	progress.written_on = progress_server(definition->stream);
	progress.recover = false;
	progress.feed_mode = definition->options.changes;
	progress.loaded = progress.has_recent = has_nothing_to_load(query);
	foreach (cell, query->sources)
	{
		if (((Source *) lfirst(cell))->is_stream)
			queue_nudge(((Source *) lfirst(cell))->relid);
	}
	if (!query->composite)
		census_save(census_take(&progress, query, NIL, false, NULL), DT_NOEND);
	return progress;
}
