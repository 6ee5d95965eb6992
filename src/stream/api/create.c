/*
 * create.c
 *	  windowing.create_stream() and windowing.alter_stream().
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/api/arguments.h"
#include "stream/base/extension.h"
#include "stream/base/system.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/tables.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/input/join.h"
#include "stream/input/scan.h"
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
	bool on_grid = query->spec.kind->on_grid;

	if (options->values[OPTION_GRACE].isnull)
		options->values[OPTION_GRACE] = (NullableDatum){
			PointerGetDatum(query->processing_time || query->chained ? &no_grace
																	 : &default_grace),
			false};
	options_decode(options);

	forbid(
		options->has_early && options->emit != EMIT_ON_TIME,
		"early needs emit => 'on_time'",
		"With 'continuous' every change is emitted already, and with 'final' none is.");
	forbid(options->has_close_when && !on_grid,
		   "close_when needs tumble(), hop() or cumulate()",
		   "To emit a session or sliding window before its end, use early.");
	forbid(
		options->changes == FEED_DISCARDING && (!on_grid || !query->combines),
		"changes => 'discarding' needs tumble(), hop() or cumulate(), and aggregates that combine",
		"Use 'accumulating' or 'retracting'.");
	forbid(query->processing_time &&
			   (options->on_late == LATE_REPAIR || options->late_deletes),
		   "on_late => 'repair' and late_deletes have no meaning on processing time",
		   "Such a stream takes new inserts only; leave these out.");
	forbid(
		options->idle != NULL && (query->processing_time || query->chained),
		"idle has no meaning on processing time or in a chain",
		"The clock is the server's, or the upstream stream's. Set idle on that stream.");
}

/* An empty hypertable has no children yet, so only TimescaleDB's catalog tells. */
static bool
is_hypertable(Oid relid)
{
	Datum argument = ObjectIdGetDatum(relid);
	bool found;

	if (!OidIsValid(get_extension_oid("timescaledb", true)))
		return false;
	SPI_connect();
	SPI_execute_with_args(
		"SELECT FROM timescaledb_information.hypertables WHERE $1 OPERATOR(pg_catalog.=) "
		"pg_catalog.to_regclass(pg_catalog.format('%I.%I', hypertable_schema, hypertable_name))",
		1, (Oid[]){OIDOID}, &argument, NULL, true, 1);
	found = SPI_processed > 0;
	SPI_finish();
	return found;
}

/* Checks that would be too costly to repeat at every step. */
static void
check_source(const Source *source)
{
	ListCell *cell;

	if (is_hypertable(source->relid))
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
check_tables(const StreamQuery *query, Query *parsed)
{
	ListCell *cell;

	if (isQueryUsingTempRelation(parsed))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read a temporary table"),
				errhint("The worker could not see it. Use an ordinary table."));
	foreach (cell, query->sources)
		check_source(lfirst(cell));
}

static void
advise(const Options *options, const StreamQuery *query, Query *parsed)
{
	const Source *source = linitial(query->sources);
	List *tables = NIL;
	List *items;
	bool has_policies;

	extract_query_dependencies((Node *) parsed, &tables, &items, &has_policies);
	if (list_difference_oid(tables, list_make1_oid(source->relid)) != NIL)
		ereport(
			NOTICE,
			errmsg("only changes to \"%s\" reach the stream",
				   get_rel_name(source->relid)),
			errhint(
				"Other tables are read as they are at each step. After changing one, call windowing.repair()."));
	if (options->emit != EMIT_CONTINUOUS && options->idle == NULL &&
		!query->processing_time && !query->chained)
		ereport(
			NOTICE,
			errmsg(
				"windows are emitted only as later rows move the clock, because idle is not set"),
			errhint(
				"Set idle, as in idle => '1 minute', to have the last windows emitted when rows stop."));
	if ((window_is_row_aligned(query->spec.kind) || aggregation_needs_rows(query)) &&
		!scan_is_indexed(query, source))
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
	if (input->aggregation->query->joined)
	{
		Joiner *joiner = joiner_create(input, snapshot);

		joiner_run(joiner, &(Batch){0});
		joiner_destroy(joiner);
	}
}

/* Set up all that a step would, so that whatever would stop it is reported now. */
static void
rehearse(Oid relid)
{
	Stream *stream = stream_open(relid);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	Aggregation *aggregation;
	ListCell *cell;

	(void) stream_check_capture(stream);
	aggregation = aggregation_create(stream->query, stream->estate, NULL);
	(void) conditions_create(stream->definition, stream->query, NULL, stream->estate);
	foreach (cell,
			 sources_create(aggregation, stream->definition->rule, snapshot, 0).inputs)
		rehearse_input(lfirst(cell), snapshot);
	snapshot_release(snapshot);
	stream_close(stream);
}

/* Store the definition.  "given" says which options are new; NULL stands for all. */
static void
define(Definition *definition, const StreamQuery *query, const bool *given)
{
	const Options *options = &definition->options;

	if (options->changes != FEED_NONE && definition->parts[PART_FEED] == NULL)
		tables_create_feed(definition, query);
	if (given == NULL || given[OPTION_EARLY])
		definition->parts[PART_EARLY] = parse_condition(
			definition->stream, "early", option_text(options, OPTION_EARLY));
	if (given == NULL || given[OPTION_CLOSE_WHEN])
		definition->parts[PART_CLOSE_WHEN] = parse_condition(
			definition->stream, "close_when", option_text(options, OPTION_CLOSE_WHEN));
	definition_write(definition);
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
start_progress(const Definition *definition, const StreamQuery *query, bool paused)
{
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

		progress.loaded &= query->processing_time || has_nothing_to_load(source);
		if (source->is_stream)
			queue_nudge(source->relid);
	}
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
	Definition definition = {0};
	Options *options = &definition.options;
	RangeVar *table;
	Query *parsed;
	StreamQuery *query;

	if (name.isnull || source.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a stream needs a name and a query"),
				errhint("Call windowing.create_stream('name', $$ SELECT ... $$)."));
	PreventCommandIfReadOnly("windowing.create_stream()");
	extension_check_current();
	table = parse_name(DatumGetTextPP(name.value));
	parsed = definition.parts[PART_QUERY] =
		parse_select(TextDatumGetCString(source.value));
	query = query_analyze(parsed);
	check_tables(query, parsed);

	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
		options->values[option] = argument_named(fcinfo, option_name(option));
	options->values[OPTION_TIME_ZONE] = setting("TimeZone");
	options->values[OPTION_DATE_STYLE] = setting("DateStyle");
	complete_options(options, query);

	tables_create_result(&definition, query, table);
	tables_create_late(&definition);
	define(&definition, query, NULL);
	triggers_create(definition.stream, query);
	rehearse(definition.stream);
	prepare_only(definition.stream);
	start_progress(&definition, query, !paused.isnull && DatumGetBool(paused.value));

	advise(options, query, parsed);
	wake_at_commit();
	PG_RETURN_OID(definition.stream);
}

Datum
windowing_alter_stream(PG_FUNCTION_ARGS)
{
	Oid relid = argument_stream(fcinfo);
	NullableDatum paused = argument_named(fcinfo, "paused");
	bool given[USER_OPTION_COUNT];
	Definition *definition;
	StreamQuery *query;
	Bookkeeping books;
	Progress progress;
	Timestamp old_since;

	take_stream(relid, "windowing.alter_stream()");
	prepare_only(relid);
	definition = stream_lock_definition(relid);
	books = bookkeeping_find(relid);
	query = query_analyze(definition->parts[PART_QUERY]);

	old_since = definition->options.since;
	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
	{
		NullableDatum value = argument_named(fcinfo, option_name(option));

		given[option] = option_is_given(option, value);
		if (given[option])
			definition->options.values[option] = value;
	}
	complete_options(&definition->options, query);
	define(definition, query, given);
	ties_record(definition, query, &books);
	if (given[OPTION_EARLY] || given[OPTION_CLOSE_WHEN])
		rehearse(relid);

	progress = progress_read_latest(&books);
	if (!paused.isnull)
		progress.paused = DatumGetBool(paused.value);
	progress.rebuild |= definition->options.since < old_since;
	progress.resettle = true;
	progress.wake_at = progress.not_before = DT_NOBEGIN;
	progress_write(&books, &progress);
	wake_at_commit();
	PG_RETURN_VOID();
}
