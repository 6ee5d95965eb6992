/*
 * alter.c
 *	  windowing.alter_stream(), and windowing.create_stream() with or_replace.
 *
 * A new query, or a new clock_by, may need other columns of the sources than those that
 * are queued.  So for these we stop the writers, and take one step by the old definition.
 * All else is left to the next step, which holds up no writer.
 */
#include "postgres.h"

#include "fmgr.h"
#include "miscadmin.h"
#include "tcop/utility.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "citus/citus.h"
#include "stream/api/admit.h"
#include "stream/api/alter.h"
#include "stream/api/arguments.h"
#include "stream/api/define.h"
#include "stream/api/health.h"
#include "stream/api/replace.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/local_time.h"
#include "stream/base/wake.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/locks.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/reads.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"
#include "stream/step/prepare.h"
#include "stream/step/rework.h"
#include "stream/step/step.h"

PG_FUNCTION_INFO_V1(windowing_alter_stream);

typedef struct Change
{
	Oid stream;
	const char *query; /* NULL to keep it */
	Options options;
	bool given[USER_OPTION_COUNT]; /* which of those are new */
	NullableDatum paused;
	List *new_tables; /* that the query reads, and that may come to have triggers */
} Change;

static bool
same_value(OptionId option, NullableDatum a, NullableDatum b)
{
	Storage storage = storage_of(option_type(option));

	return a.isnull == b.isnull &&
		   (a.isnull ||
			datum_image_eq(a.value, b.value, storage.by_value, storage.length));
}

/* A query that is printed the same means the same, however it was typed. */
static void
compare_query(Change *change, const Definition *definition)
{
	Query *parsed = parse_select(change->query);
	ListCell *cell;

	if (strcmp(pg_get_querydef(copyObject(parsed), false),
			   pg_get_querydef(definition->parts[PART_QUERY], false)) == 0)
		change->query = NULL;
	foreach (cell, change->query ? tree_tables(expand_query(parsed, EXPAND_TO_RUN)) : NIL)
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;

		if (pg_class_aclcheck(table, GetUserId(), ACL_TRIGGER) == ACLCHECK_OK &&
			!list_member_oid(reads_named_lookups(change->given[OPTION_LOOKUPS]
													 ? &change->options
													 : &definition->options),
							 table))
			change->new_tables = list_append_unique_oid(change->new_tables, table);
	}
}

/* Leave out a query or a clock_by that is the same as before. */
static void
leave_out_same_query(void *arg)
{
	Change *change = arg;
	const Definition *definition = stream_lock_definition(change->stream);

	if (change->query != NULL)
		compare_query(change, definition);
	change->given[OPTION_CLOCK_BY] &=
		!same_value(OPTION_CLOCK_BY, change->options.values[OPTION_CLOCK_BY],
					definition->options.values[OPTION_CLOCK_BY]);
}

/* Leave out all that is the same as before.  The change has every option. */
static void
leave_out_unchanged(void *arg)
{
	Change *change = arg;
	Options wanted = change->options;
	Stream *stream;
	bool paused;

	compare_query(change, stream_lock_definition(change->stream));
	if (wanted.since != DT_NOBEGIN)
		wanted.values[OPTION_SINCE].value = TimestampGetDatum(local_from_instant(
			local_zone(definition_bound_type(definition_read(change->stream))),
			wanted.since));
	stream = stream_open(change->stream);
	define_complete_options(&wanted, stream->query);
	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
		change->given[option] &=
			!same_value(option, wanted.values[option], stream->options->values[option]);
	paused = progress_read_latest(&stream->books).paused;
	stream_close(stream);
	if (citus_has_table(change->stream))
		paused = health_of(change->stream).paused;
	change->paused.isnull = paused == DatumGetBool(change->paused.value);
}

static void
take_last_step(void *relid)
{
	Bookkeeping books = bookkeeping_find(*(Oid *) relid);

	if (progress_read_latest(&books).loaded)
		step_run(books.stream, &ordinary_request);
}

/*
 * Stop the writers, and take in the queue by the old definition.  If that step fails we
 * only warn, since a new query may be just what a failing stream needs.
 */
static void
stop_and_drain(const Change *change, const char *call)
{
	List *tables =
		list_concat_unique_oid(list_difference_oid(flow_all_captured(change->stream),
												   flow_inner_streams(change->stream)),
							   change->new_tables);
	bool drops_triggers =
		change->query != NULL && flow_inner_streams(change->stream) != NIL;
	ErrorData *error;

	require_read_committed(call);
	locks_take_together(change->stream, tables,
						drops_triggers ? AccessExclusiveLock : ShareRowExclusiveLock);
	error = guard_call(take_last_step, (void *) &change->stream, BLAME_ROW_PERHAPS);
	if (error != NULL)
		ereport(
			WARNING, errcode(error->sqlerrcode),
			errmsg("the stream could not first take in its queued rows: %s",
				   error->message),
			errhint(
				"They will count in the open windows. Any that are late may have no record, so call windowing.verify()."));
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

/*
 * The table may have history from before the old "since", which the stream did not make.
 * Those rows are to count as purged.
 */
static void
uncover_history(const Draft *own, Timestamp old_since)
{
	Bookkeeping books = bookkeeping_find(own->definition->stream);
	Progress progress = progress_read_latest(&books);
	Timestamp ends_by =
		time_add(old_since, own->query->composite ? own->query->division.length
												  : own->query->longest);

	progress.unsurveyed = Max(progress.unsurveyed, ends_by);
	progress.recover |= progress.horizon < old_since;
	progress_write(&books, &progress);
}

/*
 * Store new options for the same query.  Returns true if any draft now follows more
 * tables.
 */
static bool
keep_query(List *drafts, const Options *options, const bool *given)
{
	List *had_triggers = NIL;
	bool follows_more = false;
	ListCell *draft;
	ListCell *tables;

	foreach (draft, drafts)
		had_triggers = lappend(
			had_triggers, sources_oids(query_tables(((Draft *) lfirst(draft))->query)));
	((Draft *) llast(drafts))->definition->options = *options;
	if (given[OPTION_LOOKUPS])
		build_choose_reads(drafts, false);
	define_store(drafts, given);
	forboth (draft, drafts, tables, had_triggers)
		follows_more |=
			given[OPTION_LOOKUPS] && move_triggers(lfirst(draft), lfirst(tables));
	return follows_more;
}

/*
 * Have a stream and its inner streams go by their new definitions, which must have been
 * stored.  With "rehearses", report now whatever would stop their next step.
 */
static void
take_up(List *drafts, Timestamp old_since, bool rebuild, NullableDatum paused,
		bool rehearses)
{
	const Draft *own = llast(drafts);
	ListCell *cell;

	if (own->definition->options.since < old_since)
	{
		uncover_history(own, old_since);
		rebuild = true;
	}
	foreach (cell, drafts)
		note_altered(lfirst(cell), rebuild, paused);
	foreach (cell, rehearses ? drafts : NIL)
		define_rehearse(((Draft *) lfirst(cell))->definition->stream);
	prepare_indexes(own->definition->stream);
	wake_at_commit();
}

/* The same for a stream whose rule has been replaced with one that has other options. */
void
alter_take_up(Oid relid, Timestamp old_since, NullableDatum paused)
{
	take_up(build_drafts(relid), old_since, false, paused, true);
}

/*
 * Carry out a change.  The order matters: the queue is drained by the old definition, the
 * stored data is brought up to date before that definition is replaced, and only then is
 * the new one stored and taken up.
 */
static void
apply(Change *change, const char *call)
{
	bool new_clocks = change->given[OPTION_CLOCK_BY];
	bool stops_writers = change->query != NULL || new_clocks;
	bool is_distributed = citus_has_table(change->stream);
	bool rebuild = false;
	List *drafts;
	Options options;
	Timestamp old_since;
	ListCell *cell;

	if (is_distributed && stops_writers)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("a distributed stream cannot be given another query or clock_by"),
			errhint("Drop it with keep_table, and create it again with use_existing."));
	if (is_distributed)
		citus_begin_ddl();
	if (stops_writers)
		stop_and_drain(change, call);
	take_stream(change->stream, call);
	citus_check_stream(change->stream);
	prepare_only(change->stream);
	drafts = build_drafts(change->stream);
	options = ((Draft *) llast(drafts))->definition->options;
	old_since = options.since;
	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
	{
		if (change->given[option])
			options.values[option] = change->options.values[option];
	}
	options_decode(&options);

	if (change->query != NULL)
		drafts =
			replace_query(drafts, parse_select(change->query), &options, change->given);
	else
	{
		Clocking before = rework_clocking(((Draft *) llast(drafts))->query);

		rebuild = keep_query(drafts, &options, change->given);
		foreach (cell, new_clocks ? drafts : NIL)
			rework_clocks(((Draft *) lfirst(cell))->definition->stream, before, true);
	}
	if (stops_writers)
		prepare_only(change->stream);
	if (is_distributed)
		citus_publish(llast(drafts), change->paused);
	else
		take_up(drafts, old_since, rebuild, change->paused,
				stops_writers || change->given[OPTION_EARLY] ||
					change->given[OPTION_CLOSE_WHEN]);
}

Datum
windowing_alter_stream(PG_FUNCTION_ARGS)
{
	NullableDatum query = argument_named(fcinfo, "query");
	Change change = {argument_stream(fcinfo),
					 query.isnull ? NULL : TextDatumGetCString(query.value),
					 .paused = argument_named(fcinfo, "paused")};

	PreventCommandIfReadOnly("windowing.alter_stream()");
	stream_check_owner(change.stream);
	extension_check_current();
	for (OptionId option = 0; option < OPTION_COUNT; option++)
	{
		NullableDatum value = argument_named(fcinfo, option_name(option));
		bool given = option < USER_OPTION_COUNT && option_is_given(option, value);

		change.options.values[option] =
			(NullableDatum){value.value, value.isnull || !given};
		if (given)
			change.given[option] = true;
	}
	options_decode(&change.options);
	if (change.query != NULL || change.given[OPTION_CLOCK_BY])
		guard_undo(leave_out_same_query, &change);
	apply(&change, "windowing.alter_stream()");
	PG_RETURN_VOID();
}

/* A call that was meant to change only the query can put an option back by accident. */
static void
tell_of_options(const Change *change)
{
	StringInfo names = makeStringInfo();

	for (OptionId option = 0; option < USER_OPTION_COUNT; option++)
	{
		if (change->given[option])
			appendStringInfo(names, "%s%s", names->len ? ", " : "", option_name(option));
	}
	if (names->len > 0)
		ereport(
			NOTICE,
			errmsg("this changes the options of stream \"%s\": %s",
				   get_rel_name(change->stream), names->data),
			errhint(
				"With or_replace, an option that you leave out goes back to its default."));
}

/*
 * Make a stream match a call of create_stream() with or_replace.  If it does already, no
 * lock is kept.  With "keeps_since", a call that leaves out "since" does not unset it.
 */
void
alter_to_match(Oid relid, const char *query, const Options *options, bool keeps_since,
			   bool paused)
{
	Change change = {relid, query, *options, .paused = {BoolGetDatum(paused), false}};

	stream_check_owner(relid);
	memset(change.given, true, sizeof(change.given));
	change.given[OPTION_SINCE] = !(keeps_since && options->values[OPTION_SINCE].isnull);
	guard_undo(leave_out_unchanged, &change);
	tell_of_options(&change);
	if (change.query != NULL || !change.paused.isnull ||
		memchr(change.given, true, sizeof(change.given)) != NULL)
		apply(&change, "windowing.create_stream()");
}
