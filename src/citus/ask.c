/*
 * ask.c
 *	  Running short queries, under settings that make text mean the same on every node.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/hsearch.h"
#include "utils/snapmgr.h"

#include "citus/metadata.h"
#include "stream/base/settings.h"

typedef struct KeptPlan
{
	const char *query;
	SPIPlanPtr plan;
} KeptPlan;

/* Have SQL text mean the same on every node, until AtEOXact_GUC() is given the result. */
int
settings_make_plain(void)
{
	int level = NewGUCNestLevel();

	setting_fix("search_path", "pg_catalog, pg_temp");
	setting_fix("DateStyle", "ISO");
	setting_fix("IntervalStyle", "postgres");
	setting_fix("extra_float_digits", "1");
	setting_fix("array_nulls", "on");
	setting_fix("standard_conforming_strings", "on");
	setting_fix("quote_all_identifiers", "off");
	return level;
}

/* Every step of a shard asks several questions, which take longer to plan than to run. */
static SPIPlanPtr
get_plan(const char *query)
{
	static HTAB *plans;
	KeptPlan *kept;
	bool found;

	if (plans == NULL)
		plans = hash_create(
			"windowing questions", 16,
			&(HASHCTL){.keysize = sizeof(const char *), .entrysize = sizeof(KeptPlan)},
			HASH_ELEM | HASH_BLOBS);
	kept = hash_search(plans, &query, HASH_ENTER, &found);
	if (!found)
		kept->plan = NULL;
	if (kept->plan == NULL)
	{
		SPIPlanPtr plan = SPI_prepare_cursor(query, 2, (Oid[]){TEXTOID, TEXTOID},
											 CURSOR_OPT_GENERIC_PLAN);

		if (plan == NULL || SPI_keepplan(plan) != 0)
			elog(ERROR, "could not prepare \"%s\"", query);
		kept->plan = plan;
	}
	return kept->plan;
}

/*
 * Returns all the values of a query's rows, each as text or NULL.  The query sees all
 * that has committed, and has the given texts as $1 and $2.  It must be a string literal,
 * because its plan is kept by its address.
 */
List *
metadata_ask(const char *query, const char *first, const char *second)
{
	Datum arguments[] = {CStringGetTextDatum(first), CStringGetTextDatum(second)};
	MemoryContext caller = CurrentMemoryContext;
	int settings = settings_make_plain();
	List *values = NIL;

	/* A parallel query can take no new snapshot, and needs none to plan another. */
	if (!IsInParallelMode())
		CommandCounterIncrement();
	PushActiveSnapshot(IsInParallelMode() ? GetActiveSnapshot() : GetLatestSnapshot());
	SPI_connect();
	if (SPI_execute_plan(get_plan(query), arguments, NULL, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "could not run \"%s\"", query);
	MemoryContextSwitchTo(caller);
	for (uint64 row = 0; row < SPI_processed; row++)
	{
		for (int column = 1; column <= SPI_tuptable->tupdesc->natts; column++)
			values = lappend(values, SPI_getvalue(SPI_tuptable->vals[row],
												  SPI_tuptable->tupdesc, column));
	}
	SPI_finish();
	PopActiveSnapshot();
	AtEOXact_GUC(false, settings);
	return values;
}

/* The same with numbers. */
List *
metadata_ask_about(const char *query, int64 first, int64 second)
{
	return metadata_ask(query, psprintf(INT64_FORMAT, first),
						psprintf(INT64_FORMAT, second));
}
