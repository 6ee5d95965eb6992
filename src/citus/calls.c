/*
 * calls.c
 *	  Passing a call from the coordinator to each shard of a stream.
 *
 * Each node is sent one statement, on a new connection, as the calling role.  It serves
 * all its shards in a transaction of its own.  So the nodes work side by side, and see
 * nothing that the caller has yet to commit.
 *
 * A node's answer is an array of text: the four parts of an error or NULLs, the number of
 * its shards, and then what they returned.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_class_d.h"
#include "catalog/pg_inherits.h"
#include "executor/spi.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "storage/lmgr.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "citus/metadata.h"
#include "citus/published.h"
#include "compat.h"
#include "stream/api/health.h"
#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/base/settings.h"
#include "stream/base/texts.h"
#include "stream/base/types.h"
#include "stream/base/wake.h"
#include "stream/catalog/ties.h"
#include "stream/query/tree.h"

PG_FUNCTION_INFO_V1(windowing_call_shards);

/* How long a node waits for a lock, which the caller may hold; see check_reachable(). */
#define LOCK_PATIENCE_MS 10000

/* What a node is doing for the coordinator. */
typedef struct Errand
{
	Oid shell;
	const char *query; /* with $1 for the shard; NULL to tell of their health */
	List *shards;
	List *results;
} Errand;

static void
call_shard(Errand *errand, Oid shard)
{
	MemoryContext caller = CurrentMemoryContext;

	SPI_connect();
	if (SPI_execute_with_args(errand->query, 1, (Oid[]){REGCLASSOID},
							  (Datum[]){ObjectIdGetDatum(shard)}, NULL, false,
							  0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", errand->query);
	MemoryContextSwitchTo(caller);
	for (uint64 row = 0; row < SPI_processed; row++)
		errand->results =
			lappend(errand->results,
					SPI_getvalue(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, 1));
	SPI_finish();
}

static void
run_errand(void *arg)
{
	Errand *errand = arg;
	ListCell *cell;

	errand->shards = shards_here(errand->shell);
	if (errand->query != NULL &&
		!object_ownercheck(RelationRelationId, errand->shell, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(errand->shell));
	if (errand->query == NULL && errand->shards != NIL)
		wake_now();
	foreach (cell, errand->shards)
	{
		if (errand->query != NULL)
			call_shard(errand, lfirst_oid(cell));
		else if (health_may_see(errand->shell))
			errand->results =
				lappend(errand->results, health_to_text(health_of(lfirst_oid(cell))));
	}
}

/* This runs the caller's own SQL with the caller's own rights. */
Datum
windowing_call_shards(PG_FUNCTION_ARGS)
{
	Errand errand = {PG_GETARG_OID(0),
					 PG_ARGISNULL(1) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(1))};
	TextWriter *answer = texts_begin();
	int settings;
	ErrorData *error;
	ListCell *cell;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2) || PG_ARGISNULL(3) ||
		!citus_has_table(errand.shell))
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("windowing.call_shards() is only for a coordinator to call"),
				errhint("Call windowing.refresh() or its like there."));
	settings = settings_make_plain();
	setting_fix("TimeZone", TextDatumGetCString(PG_GETARG_DATUM(2)));
	setting_fix("lock_timeout", psprintf("%d", PG_GETARG_INT32(3)));
	setting_fix("citus.enable_manual_changes_to_shards", "on");
	error = guard_call(run_errand, &errand, BLAME_SERVER);
	AtEOXact_GUC(false, settings);

	texts_add(answer, error ? psprintf("%d", error->sqlerrcode) : NULL);
	texts_add(answer, error ? error->message : NULL);
	texts_add(answer, error ? error->detail : NULL);
	texts_add(answer, error ? error->hint : NULL);
	texts_add(answer, psprintf("%d", list_length(errand.shards)));
	foreach (cell, error ? NIL : errand.results)
		texts_add(answer, lfirst(cell));
	PG_RETURN_TEXT_P(cstring_to_text(texts_finish(answer)));
}

/* Raise a node's error, or add its results to a list.  Returns how many shards it has. */
static int
read_answer(const char *text, List **results)
{
	TextReader answer = texts_read(text);
	char *code = texts_next(&answer, true);
	char *message = texts_next(&answer, true);
	char *detail = texts_next(&answer, true);
	char *hint = texts_next(&answer, true);
	int shards = (int) strtol(texts_next(&answer, false), NULL, 10);

	if (code != NULL)
		ereport(ERROR, errcode((int) strtol(code, NULL, 10)),
				errmsg_internal("%s", message),
				detail ? errdetail_internal("%s", detail) : 0,
				hint ? errhint("%s", hint) : 0);
	while (!texts_at_end(&answer))
		*results = lappend(*results, texts_next(&answer, false));
	return shards;
}

/*
 * Run a query for each shard, or with NULL ask for their health, and return the results.
 * A node that fails is overlooked if the others account for all the shards.
 */
static List *
call_nodes(Oid stream, const char *query)
{
	bool may_hold_locks =
		IsTransactionBlock() || TransactionIdIsValid(GetTopTransactionIdIfAny());
	int patience = LockTimeout == 0 && may_hold_locks ? LOCK_PATIENCE_MS : LockTimeout;
	char *command =
		psprintf("SELECT windowing.call_shards(%s, %s, %s, %d)",
				 quote_literal_cstr(relation_qualified_name(stream)),
				 query ? quote_literal_cstr(query) : "NULL",
				 quote_literal_cstr(pg_get_timezone_name(session_timezone)), patience);
	List *answers = metadata_ask(
		"SELECT success, result FROM run_command_on_all_nodes($1)", command, "");
	const char *failure = "a shard has just been moved";
	List *results = NIL;
	int reached = 0;

	for (int i = 0; i < list_length(answers); i += 2)
	{
		if (strcmp(list_nth(answers, i), "t") == 0)
			reached += read_answer(list_nth(answers, i + 1), &results);
		else
			failure = list_nth(answers, i + 1);
	}
	if (reached != shards_count(stream))
		ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
				errmsg("not all the shards of stream \"%s\" could be reached: %s",
					   get_rel_name(stream), failure),
				errhint("Nothing is lost. Try again when all the nodes are up."));
	return results;
}

/*
 * Refuse if we hold a lock of at least this mode on a table.  A node would wait for that
 * lock on its shards, and we for the node, and no deadlock would be detected.
 */
static void
check_not_locked(Oid table, LOCKMODE least)
{
	LOCKTAG tag;

	SET_LOCKTAG_RELATION(tag, MyDatabaseId, table);
	for (LOCKMODE mode = least; mode <= MaxLockMode; mode++)
	{
		if (mode != ShareUpdateExclusiveLock && LockHeldByMe(&tag, mode, false))
			ereport(
				ERROR, errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg(
					"the shards of \"%s\" cannot be reached until this transaction ends",
					get_rel_name(table)),
				errhint("Commit first, and make the call in a transaction of its own."));
	}
}

/* "least" is the weakest lock on a stream's own tables that could be in the way. */
static void
check_reachable(Oid stream, LOCKMODE least)
{
	Bookkeeping books = bookkeeping_find(stream);
	const Definition *definition;
	ListCell *cell;

	check_stack_depth();
	check_not_locked(stream, least);
	definition = definition_read(stream);
	foreach (cell, ties_companions(definition, &books))
		check_not_locked(lfirst_oid(cell), least);
	foreach (cell, tree_tables(definition->parts[PART_QUERY]))
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;
		ListCell *partition;

		if (OidIsValid(stream_rule(table)))
			check_reachable(table, Max(least, RowShareLock));
		foreach (partition, find_all_inheritors(table, NoLock, NULL))
			check_not_locked(lfirst_oid(partition), AccessExclusiveLock);
	}
}

/* The same call, with $1 for its first argument, and a row as one value. */
static char *
print_call(FunctionCallInfo fcinfo)
{
	Oid function = fcinfo->flinfo->fn_oid;
	int settings = settings_make_plain();
	char *arguments = "$1";
	Oid *types;
	int count;

	(void) get_func_signature(function, &types, &count);
	for (int i = 1; i < PG_NARGS(); i++)
		arguments = psprintf("%s, %s", arguments,
							 PG_ARGISNULL(i) ? "NULL"
											 : quote_literal_cstr(value_to_text(
												   PG_GETARG_DATUM(i), types[i])));
	AtEOXact_GUC(false, settings);
	return psprintf("SELECT windowing.%s(%s)", get_func_name(function), arguments);
}

static void
return_rows(ReturnSetInfo *result, List *rows)
{
	TupleDesc desc = BlessTupleDesc(result->setDesc);
	ListCell *cell;

	foreach (cell, rows)
	{
		HeapTupleHeader row = DatumGetHeapTupleHeader(
			OidInputFunctionCall(F_RECORD_IN, lfirst(cell), RECORDOID, desc->tdtypmod));

		tuplestore_puttuple(
			result->setResult,
			&(HeapTupleData){.t_len = HeapTupleHeaderGetDatumLength(row), .t_data = row});
	}
}

/*
 * If a stream is distributed, make a call on each of its shards, and return true.  The
 * caller has checked its rights, and has set up the result of one that returns a set.
 */
bool
citus_forward(FunctionCallInfo fcinfo, Oid stream)
{
	bool empties = strcmp(get_func_name(fcinfo->flinfo->fn_oid), "reset") == 0;
	bool only_reads = fcinfo->flinfo->fn_retset;
	List *rows;

	if (!citus_has_table(stream))
		return false;
	check_reachable(stream, empties		 ? AccessShareLock
							: only_reads ? AccessExclusiveLock
										 : RowShareLock);
	citus_check_stream(stream);

	/* A move holds this lock from start to finish. */
	if (!only_reads)
		LockRelationOid(bookkeeping_find(stream).tables[PROGRESS_TABLE],
						ShareUpdateExclusiveLock);
	rows = call_nodes(stream, print_call(fcinfo));
	if (only_reads)
		return_rows((ReturnSetInfo *) fcinfo->resultinfo, rows);
	return true;
}

Health
citus_health(Oid stream)
{
	Health health = health_blank();
	List *shards;
	ListCell *cell;

	check_reachable(stream, AccessExclusiveLock);
	shards = call_nodes(stream, NULL);
	foreach (cell, shards)
		health_add(&health, health_from_text(lfirst(cell)), foreach_current_index(cell));
	return health;
}
