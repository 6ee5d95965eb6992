/*
 * session_of.c
 *	  A window function that labels each row with its session.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rangetypes.h"
#include "utils/timestamp.h"
#include "windowapi.h"

#include "compat.h"
#include "function/ordered.h"

PG_FUNCTION_INFO_V1(windowing_session_of);

typedef struct Labeller
{
	Oid time_type;
	TypeCacheEntry *range_type;
	SpecCache *specs;
	MemoryContext scratch; /* for computing the time of one row ahead */
} Labeller;

/* Per partition, and zero at its start. */
typedef struct CurrentSession
{
	WindowSpec spec;
	Window window;
	int64 next; /* the position of the first row after the session */
} CurrentSession;

static Labeller *
labeller_get(FunctionCallInfo fcinfo)
{
	FmgrInfo *flinfo = fcinfo->flinfo;

	if (flinfo->fn_extra == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(flinfo->fn_mcxt);
		Labeller *labeller = palloc(sizeof(Labeller));

		labeller->time_type = getBaseType(get_fn_expr_argtype(flinfo, 0));
		labeller->range_type =
			lookup_type_cache(get_fn_expr_rettype(flinfo), TYPECACHE_RANGE_INFO);
		labeller->specs = spec_cache_create(&session_kind, labeller->time_type);
		labeller->scratch = AllocSetContextCreate(flinfo->fn_mcxt, "windowing session",
												  ALLOCSET_DEFAULT_SIZES);
		flinfo->fn_extra = labeller;
		MemoryContextSwitchTo(caller);
	}
	return flinfo->fn_extra;
}

/* Read ahead to the end of the session that starts with the current row. */
static void
find_session(WindowObject rows, const Labeller *labeller, Timestamp first,
			 CurrentSession *session)
{
	MemoryContext caller = MemoryContextSwitchTo(labeller->scratch);
	int64 position = WinGetCurrentPosition(rows);
	Timestamp last = first;

	for (int ahead = 1;; ahead++)
	{
		bool isnull;
		bool isout;
		Datum value = WinGetFuncArgInPartition(rows, 0, ahead, WINDOW_SEEK_CURRENT, false,
											   &isnull, &isout);
		Timestamp time = isnull ? DT_NOEND : time_from_datum(value, labeller->time_type);

		CHECK_FOR_INTERRUPTS();
		MemoryContextReset(labeller->scratch);
		session->next = position + ahead;
		if (isout)
			break;
		if (ahead == INT_MAX)
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("a session has more than %d rows", INT_MAX),
					errhint("Group by session() instead."));
		if (TIMESTAMP_NOT_FINITE(time))
			continue;
		if (time < last)
			ereport(
				ERROR, errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("input to session_of() is not ordered by time"),
				errhint(
					"Write session_of(ts, gap) OVER (PARTITION BY key ORDER BY ts)."));
		if (time > time_add(last, session->spec.size.usecs))
			break;
		last = time;
	}
	MemoryContextSwitchTo(caller);

	session->window = (Window){first, time_add(last, session->spec.size.usecs)};
	window_check_range(session->window);
}

Datum
windowing_session_of(PG_FUNCTION_ARGS)
{
	WindowObject rows = PG_WINDOW_OBJECT();
	Labeller *labeller = labeller_get(fcinfo);
	CurrentSession *session = WinGetPartitionLocalMemory(rows, sizeof(CurrentSession));
	RangeBound lower = {.inclusive = true, .lower = true};
	RangeBound upper = {0};
	NullableDatum gap;
	CachedSpec *cached;
	Timestamp time;
	Datum value;
	bool isnull;

	WinSetMarkPosition(rows, WinGetCurrentPosition(rows));
	gap.value = WinGetFuncArgCurrent(rows, 1, &gap.isnull);
	cached = spec_cache_find(labeller->specs, &gap);
	value = WinGetFuncArgCurrent(rows, 0, &isnull);
	if (cached == NULL || isnull)
		PG_RETURN_NULL();
	time = time_from_datum(value, labeller->time_type);
	if (TIMESTAMP_NOT_FINITE(time))
		PG_RETURN_NULL();

	if (session->spec.kind == NULL)
		session->spec = cached->spec;
	ordered_check_same(&session->spec, &cached->spec, "session_of");
	if (WinGetCurrentPosition(rows) >= session->next)
		find_session(rows, labeller, time, session);

	lower.val = TimestampGetDatum(session->window.start);
	upper.val = TimestampGetDatum(session->window.end);
	PG_RETURN_RANGE_P(make_range(labeller->range_type, &lower, &upper, false, NULL));
}
