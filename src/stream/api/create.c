/*
 * create.c
 *	  windowing.create_stream().
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "fmgr.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "stream/api/advice.h"
#include "stream/api/alter.h"
#include "stream/api/arguments.h"
#include "stream/api/define.h"
#include "stream/api/existing.h"
#include "stream/base/crew.h"
#include "stream/base/extension.h"
#include "stream/base/wake.h"
#include "stream/catalog/parse.h"
#include "stream/catalog/tables.h"
#include "stream/catalog/triggers.h"
#include "stream/step/prepare.h"

PG_FUNCTION_INFO_V1(windowing_create_stream);

/*
 * The table that a name would be given to, if there is one; as for CREATE TABLE IF NOT
 * EXISTS.
 */
static Oid
find_namesake(RangeVar *name)
{
	return get_relname_relid(name->relname, RangeVarGetCreationNamespace(name));
}

/* Finish a new stream whose definition has been stored.  "history" may be NULL. */
static void
start_here(List *drafts, const History *history, bool paused)
{
	const Draft *own = llast(drafts);
	ListCell *cell;

	triggers_create_reset(own->definition->stream);

	/* From here on, the writers of the sources wait. */
	foreach (cell, drafts)
	{
		const Draft *draft = lfirst(cell);

		triggers_create(draft->definition->stream, draft->query, NIL);
		define_rehearse(draft->definition->stream);
	}
	prepare_only(own->definition->stream);
	foreach (cell, drafts)
	{
		Progress progress = define_first_progress(lfirst(cell));

		progress.paused = paused && lfirst(cell) == own;
		if (history != NULL && lfirst(cell) == own)
			existing_start_after(own, history, &progress);
		progress_save(&progress);
	}
	prepare_indexes(own->definition->stream);
	crew_expect_stream();
	wake_at_commit();
}

/*
 * Make a new stream, and return its table.  That table comes first, since inner streams
 * are named after it.  The triggers come last, in start_here(), so that the writers of
 * the sources wait for as short a time as possible.
 */
static Oid
create(RangeVar *name, const char *query, const Options *options, bool use_existing,
	   bool paused)
{
	Draft *own = build_analyze(parse_select(query), options);
	bool is_distributed = citus_accept_query(own);
	History history = {0};
	List *drafts;

	if (is_distributed)
		citus_begin_ddl();
	if (use_existing)
		history = existing_take_over(own, name);
	else
		tables_create_result(own->definition, own->query, name);
	drafts = build_family(own);
	tables_create_late(own->definition, list_length(build_sources(drafts)) > 1);
	define_check_sources(drafts);
	build_choose_reads(drafts, true);
	define_store(drafts, NULL);
	if (use_existing)
		existing_keep_history(own, &history);
	if (is_distributed)
		citus_distribute(own, &history, paused);
	else
		start_here(drafts, use_existing ? &history : NULL, paused);
	advise(drafts);
	return own->definition->stream;
}

Datum
windowing_create_stream(PG_FUNCTION_ARGS)
{
	NullableDatum name = argument_named(fcinfo, "name");
	NullableDatum query = argument_named(fcinfo, "query");
	bool use_existing = argument_is_true(fcinfo, "use_existing");
	bool paused = argument_is_true(fcinfo, "paused");
	Options options;
	RangeVar *table;
	Oid existing;

	if (name.isnull || query.isnull)
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("a stream needs a name and a query"),
				errhint("Call windowing.create_stream('name', $$ SELECT ... $$)."));
	PreventCommandIfReadOnly("windowing.create_stream()");
	extension_check_current();
	table = parse_name(DatumGetTextPP(name.value));
	options = argument_options(fcinfo);

	existing =
		use_existing ? RangeVarGetRelid(table, NoLock, true) : find_namesake(table);
	if (!OidIsValid(stream_rule(existing)))
		PG_RETURN_OID(create(table, TextDatumGetCString(query.value), &options,
							 use_existing, paused));
	if (!argument_is_true(fcinfo, "or_replace"))
		ereport(
			ERROR, errcode(ERRCODE_DUPLICATE_TABLE),
			errmsg("relation \"%s\" already exists", table->relname),
			errhint(
				"It is a stream. To make it match this call, add or_replace => true."));
	alter_to_match(existing, TextDatumGetCString(query.value), &options, use_existing,
				   paused);
	PG_RETURN_OID(existing);
}
