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

#include "stream/internal.h"
#include "stream/parse.h"
#include "stream/queue.h"
#include "stream/tables.h"
#include "stream/wake.h"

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
settle_options(Options *options, const StreamQuery *query)
{
	bool on_grid = query->spec.kind->on_grid;

	if (options->values[OPTION_GRACE].isnull)
		options->values[OPTION_GRACE] = (NullableDatum){
			PointerGetDatum(query->processing_time || query->chained ? &no_grace
																	 : &default_grace),
			false};
	options_decode(options);

	forbid(
		!options->values[OPTION_EARLY].isnull && options->emit != EMIT_ON_TIME,
		"early needs emit => 'on_time'",
		"With 'continuous' every change is emitted already, and with 'final' none is.");
	forbid(!options->values[OPTION_CLOSE_WHEN].isnull && !on_grid,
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
check_tables(const StreamQuery *query, Query *parsed)
{
	ListCell *cell;

	if (isQueryUsingTempRelation(parsed))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read a temporary table"),
				errhint("The worker could not see it. Use an ordinary table."));
	if (is_hypertable(query->source))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("hypertable \"%s\" cannot be the source of a stream",
				   get_rel_name(query->source)),
			errhint(
				"Use a plain table or declarative partitioning. Windowed queries do work on hypertables."));
	foreach (cell, find_all_inheritors(query->source, AccessShareLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			ereport(
				ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("partition \"%s\" is a foreign table, whose writes cannot be seen",
					   get_rel_name(lfirst_oid(cell))),
				errhint("Make the stream on a local partition, or on the other server."));
	}
}

static void
advise(const Options *options, const StreamQuery *query, Query *parsed)
{
	List *tables = NIL;
	List *items;
	bool has_policies;

	extract_query_dependencies((Node *) parsed, &tables, &items, &has_policies);
	if (list_difference_oid(tables, list_make1_oid(query->source)) != NIL)
		ereport(
			NOTICE,
			errmsg("only changes to \"%s\" reach the stream",
				   get_rel_name(query->source)),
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
	if (query_recomputes(query) && !source_is_indexed(query))
		ereport(
			WARNING,
			errmsg(
				"this stream recomputes windows from \"%s\", which has no index on the time",
				get_rel_name(query->source)),
			errdetail(
				"That is needed for sliding(), and for aggregates that do not combine."),
			errhint("Index the time, or each step will scan the table."));
}

/* Set up all that a step would, so that whatever would stop it is reported now. */
static void
rehearse(Oid relid)
{
	Stream *stream = stream_open(relid);
	const Pipeline *pipeline = &stream->pipeline;

	stream->snapshot = RegisterSnapshot(GetLatestSnapshot());
	pipeline_build(stream);
	for (int i = 0; i < pipeline->layout->header.ncolumns; i++)
	{
		if (get_attgenerated(stream->query->source,
							 pipeline->layout->columns[i].attnum) ==
			ATTRIBUTE_GENERATED_VIRTUAL)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a stream cannot read virtual generated column \"%s\"",
						   get_attname(stream->query->source,
									   pipeline->layout->columns[i].attnum, false)),
					errhint("Write its expression in the query instead."));
	}
	(void) output_conditions_read_row(stream);
	if (stream->query->joined)
	{
		Joiner *joiner = joiner_create(stream);

		joiner_run(joiner, &(Batch){0});
		joiner_destroy(joiner);
	}
	UnregisterSnapshot(stream->snapshot);
	stream_close(stream);
}

/* Store the definition.  "given" says which options are new. */
static void
define(Definition *definition, const StreamQuery *query, const bool *given)
{
	const Options *options = &definition->options;

	if (options->changes != FEED_NONE &&
		!OidIsValid(definition_table(definition, PART_FEED)))
		tables_create_feed(definition, query);
	if (given == NULL || given[OPTION_EARLY])
		definition->parts[PART_EARLY] = parse_condition(
			definition->stream, "early", option_text(options, OPTION_EARLY));
	if (given == NULL || given[OPTION_CLOSE_WHEN])
		definition->parts[PART_CLOSE_WHEN] = parse_condition(
			definition->stream, "close_when", option_text(options, OPTION_CLOSE_WHEN));
	definition_write(definition);
}

/* With no pages there is no load, and so conditions and the feed see every row. */
static bool
has_nothing_to_load(const StreamQuery *query)
{
	bool empty = !query->chained || progress_read_latest(query->source).loaded;
	ListCell *cell;

	foreach (cell, find_all_inheritors(query->source, NoLock, NULL))
	{
		Relation table = table_open(lfirst_oid(cell), NoLock);

		if (RELKIND_HAS_STORAGE(table->rd_rel->relkind))
			empty &= RelationGetNumberOfBlocks(table) == 0;
		table_close(table, NoLock);
	}
	return empty;
}

static NullableDatum
setting(const char *name)
{
	return (NullableDatum){CStringGetTextDatum(GetConfigOption(name, false, false)),
						   false};
}

/* The arguments are the name, the query, the options in their order, and paused. */
Datum
windowing_create_stream(PG_FUNCTION_ARGS)
{
	const int paused = 2 + USER_OPTION_COUNT;
	Definition definition = {0};
	Options *options = &definition.options;
	RangeVar *name;
	Query *parsed;
	StreamQuery *query;
	Progress progress;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a stream needs a name and a query"),
				errhint("Call windowing.create_stream('name', $$ SELECT ... $$)."));
	PreventCommandIfReadOnly("windowing.create_stream()");
	name = parse_name(PG_GETARG_TEXT_PP(0));
	parsed = definition.parts[PART_QUERY] =
		parse_select(text_to_cstring(PG_GETARG_TEXT_PP(1)));
	query = query_analyze(parsed);
	check_tables(query, parsed);
	parts_check_source(query->source, GetUserId());

	memcpy(options->values, &fcinfo->args[2], USER_OPTION_COUNT * sizeof(NullableDatum));
	options->values[OPTION_TIME_ZONE] = setting("TimeZone");
	options->values[OPTION_DATE_STYLE] = setting("DateStyle");
	settle_options(options, query);

	tables_create_result(&definition, query, name);
	tables_create_late(&definition);
	definition.parts[PART_FEED] = parse_select("SELECT");
	define(&definition, query, NULL);
	tables_create_triggers(&definition, query);
	(void) parts_mend(&definition, parts_triggers(definition.stream));
	parts_link(&definition, query);
	rehearse(definition.stream);
	advise(options, query, parsed);

	progress = progress_read_latest(definition.stream);
	progress.loaded = query->processing_time || has_nothing_to_load(query);
	progress.paused = !PG_ARGISNULL(paused) && PG_GETARG_BOOL(paused);
	progress_write(&progress);
	if (query->chained)
		queue_nudge(query->source);
	wake_at_commit();
	PG_RETURN_OID(definition.stream);
}

/* The arguments are the stream, the options in their order, and paused. */
Datum
windowing_alter_stream(PG_FUNCTION_ARGS)
{
	const int paused = 1 + USER_OPTION_COUNT;
	Oid relid = PG_ARGISNULL(0) ? InvalidOid : PG_GETARG_OID(0);
	bool given[USER_OPTION_COUNT];
	Definition *definition;
	StreamQuery *query;
	Progress progress;
	Timestamp old_since;

	stream_take(relid, "windowing.alter_stream()");
	definition = stream_lock_definition(relid);
	query = query_analyze(definition->parts[PART_QUERY]);
	old_since = definition->options.since;
	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
	{
		given[option] = option_is_given(option, fcinfo->args[1 + option]);
		if (given[option])
			definition->options.values[option] = fcinfo->args[1 + option];
	}
	settle_options(&definition->options, query);

	progress = progress_read_latest(relid);
	progress.rebuild |= parts_mend(definition, parts_triggers(relid)) ||
						definition->options.since < old_since;
	define(definition, query, given);
	parts_link(definition, query);
	if (given[OPTION_EARLY] || given[OPTION_CLOSE_WHEN])
		rehearse(relid);

	if (!PG_ARGISNULL(paused))
		progress.paused = PG_GETARG_BOOL(paused);
	progress.resettle = true;
	progress.wake_at = progress.not_before = DT_NOBEGIN;
	progress_write(&progress);
	wake_at_commit();
	PG_RETURN_VOID();
}
