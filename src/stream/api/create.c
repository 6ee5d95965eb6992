/*
 * create.c
 *	  windowing.create_stream() and windowing.alter_stream().
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/api/advice.h"
#include "stream/api/arguments.h"
#include "stream/api/build.h"
#include "stream/base/extension.h"
#include "stream/base/local_time.h"
#include "stream/base/plans.h"
#include "stream/base/system.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/reads.h"
#include "stream/catalog/tables.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/input/join.h"
#include "stream/output/condition.h"
#include "stream/state/partitions.h"
#include "stream/step/prepare.h"
#include "stream/step/reread.h"

PG_FUNCTION_INFO_V1(windowing_create_stream);
PG_FUNCTION_INFO_V1(windowing_alter_stream);

static const Interval default_grace = {.time = 10 * USECS_PER_MINUTE};
static const Interval no_grace = {0};

static void
forbid(bool condition, const char *message, const char *hint)
{
	if (condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("%s", message),
				errhint("%s", hint));
}

/* Fill in the defaults that depend on the query, and refuse what has no meaning. */
static void
complete_options(Options *options, const StreamQuery *query)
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

static void
check_lasting_tables(Query *parsed)
{
	if (isQueryUsingTempRelation(parsed))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read a temporary table"),
				errhint("The worker could not see it. Use an ordinary table."));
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
static void
rehearse(Oid relid)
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

/* Store the definitions.  "given" says which options are new; NULL stands for all. */
static void
define(List *drafts, const bool *given)
{
	Definition *definition = ((Draft *) llast(drafts))->definition;
	const StreamQuery *query = ((Draft *) llast(drafts))->query;
	Options *options = &definition->options;
	ListCell *cell;

	if (given == NULL || given[OPTION_SINCE])
		options->values[OPTION_SINCE].value = TimestampGetDatum(
			local_from_instant(local_zone(query_bound_type(query)), options->since));
	complete_options(options, query);
	build_pass_on_options(drafts);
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

/* With no pages there is no load, and so conditions and the feed see every row. */
static bool
has_nothing_to_load(const Source *source)
{
	Bookkeeping upstream = bookkeeping_find(source->relid);
	bool empty = !source->is_stream || progress_read_latest(&upstream).loaded;
	ListCell *cell;

	foreach (cell, find_all_inheritors(source->relid, NoLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(table->rd_rel->relkind))
			empty &= RelationGetNumberOfBlocks(table) == 0;
		table_close(table, NoLock);
	}
	return empty;
}

/* Fill in the progress of a new stream, whose bookkeeping tables have just been made. */
static void
start_progress(const Draft *draft, bool paused)
{
	const Definition *definition = draft->definition;
	const StreamQuery *query = draft->query;
	Bookkeeping books = bookkeeping_find(definition->stream);
	Progress progress = progress_read_latest(&books);
	ListCell *cell;

	progress.written_on = progress_server(definition->stream);
	progress.recover = false;
	progress.paused = paused;
	progress.feed_mode = definition->options.changes;
	progress.loaded = true;
	foreach (cell, query->sources)
	{
		const Source *source = lfirst(cell);

		progress.loaded &=
			(query->processing_time && !query->composite) || has_nothing_to_load(source);
		if (source->is_stream)
			queue_nudge(source->relid);
	}
	if (!query->composite)
		partitions_save(partitions_review(&progress, query, NIL, false, NULL), DT_NOEND);
	progress.has_recent = progress.loaded;
	progress_write(&books, &progress);
}

static NullableDatum
setting(const char *name)
{
	return (NullableDatum){CStringGetTextDatum(GetConfigOption(name, false, false)),
						   false};
}

Datum
windowing_create_stream(PG_FUNCTION_ARGS)
{
	NullableDatum name = argument_named(fcinfo, "name");
	NullableDatum source = argument_named(fcinfo, "query");
	NullableDatum paused = argument_named(fcinfo, "paused");
	Options options = {0};
	RangeVar *table;
	Query *parsed;
	List *drafts;
	const Draft *own;
	ListCell *draft;
	ListCell *cell;

	if (name.isnull || source.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a stream needs a name and a query"),
				errhint("Call windowing.create_stream('name', $$ SELECT ... $$)."));
	PreventCommandIfReadOnly("windowing.create_stream()");
	extension_check_current();
	table = parse_name(DatumGetTextPP(name.value));
	parsed = parse_select(TextDatumGetCString(source.value));
	check_lasting_tables(parsed);

	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
		options.values[option] = argument_named(fcinfo, option_name(option));
	options.values[OPTION_TIME_ZONE] = setting("TimeZone");
	options.values[OPTION_DATE_STYLE] = setting("DateStyle");
	options.values[OPTION_ABBREVIATIONS] = setting("timezone_abbreviations");
	options_decode(&options);

	drafts = build_tables(table, parsed, &options);
	own = llast(drafts);
	foreach (draft, drafts)
	{
		foreach (cell, sources_distinct(((Draft *) lfirst(draft))->query->sources))
			check_source(lfirst(cell));
	}
	build_choose_reads(drafts, true);
	define(drafts, NULL);

	foreach (draft, drafts)
	{
		const Draft *made = lfirst(draft);

		triggers_create(made->definition->stream, made->query, NIL);
		rehearse(made->definition->stream);
	}
	prepare_only(own->definition->stream);
	foreach (draft, drafts)
		start_progress(lfirst(draft), lfirst(draft) == own && !paused.isnull &&
										  DatumGetBool(paused.value));

	advise(drafts);
	wake_at_commit();
	PG_RETURN_OID(own->definition->stream);
}

/*
 * Have the triggers follow a new definition, given the tables that had them.  Returns
 * true if a table is now followed that was not.
 */
static bool
move_triggers(const Draft *draft, List *had_them)
{
	Oid stream = draft->definition->stream;
	List *tables = sources_oids(query_tables(draft->query));

	triggers_drop(stream, list_difference_oid(had_them, tables));
	triggers_create(stream, draft->query, had_them);
	return list_difference_oid(tables, had_them) != NIL;
}

/* Have the next step go by a new definition.  "rebuild" is as in Progress. */
static void
note_altered(const Draft *draft, bool rebuild, NullableDatum paused)
{
	Bookkeeping books = bookkeeping_find(draft->definition->stream);
	Progress progress;

	ties_record(draft->definition, draft->query, &books);
	progress = progress_read_latest(&books);
	if (!paused.isnull && !draft->definition->is_inner)
		progress.paused = DatumGetBool(paused.value);
	progress.rebuild |= rebuild;
	progress.resettle = true;
	progress.wake_at = progress.not_before = DT_NOBEGIN;
	progress_write(&books, &progress);
}

Datum
windowing_alter_stream(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	bool given[USER_OPTION_COUNT];
	List *drafts;
	List *had_triggers = NIL;
	Options *options;
	Timestamp old_since;
	ListCell *draft;
	ListCell *tables;

	take_stream(relid, "windowing.alter_stream()");
	prepare_only(relid);
	drafts = build_drafts(relid);
	foreach (draft, drafts)
		had_triggers = lappend(
			had_triggers, sources_oids(query_tables(((Draft *) lfirst(draft))->query)));

	options = &((Draft *) llast(drafts))->definition->options;
	old_since = options->since;
	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
	{
		NullableDatum value = argument_named(fcinfo, option_name(option));

		given[option] = option_is_given(option, value);
		if (given[option])
			options->values[option] = value;
	}
	options_decode(options);
	if (given[OPTION_LOOKUPS])
		build_choose_reads(drafts, false);
	define(drafts, given);

	forboth (draft, drafts, tables, had_triggers)
	{
		bool follows_more =
			given[OPTION_LOOKUPS] && move_triggers(lfirst(draft), lfirst(tables));

		note_altered(lfirst(draft), follows_more || options->since < old_since,
					 argument_named(fcinfo, "paused"));
	}
	if (given[OPTION_EARLY] || given[OPTION_CLOSE_WHEN])
		rehearse(relid);
	wake_at_commit();
	PG_RETURN_VOID();
}
