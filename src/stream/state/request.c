/*
 * request.c
 *	  The one way to have windows recomputed from the source.
 *
 * A repair must touch no window that it was not asked to, since the rows of others may
 * have been purged.  So requests for a key are kept exactly, in a sort that can spill.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "stream/state/request.h"

/* Beyond this many, the ranges for all keys become one.  Repairs ask for few. */
#define MAX_RANGES 4096

typedef struct ScopeRequests
{
	Ranges all_keys;
	Tuplesortstate *sort; /* of keys and times; NULL if there are none */
	bool taking;
} ScopeRequests;

struct Requests
{
	const Grouping *grouping;
	MemoryContext memory;
	ScopeRequests scopes[SCOPE_COUNT];
	TupleTableSlot *added; /* these two are NULL until there is a request for a key */
	TupleTableSlot *taken;
	Key key;
};

Requests *
requests_create(const Grouping *grouping)
{
	Requests *requests = palloc0(sizeof(Requests));

	requests->grouping = grouping;
	requests->memory = CurrentMemoryContext;
	return requests;
}

static void
begin_sort(Requests *requests, ScopeRequests *set)
{
	MemoryContext caller = MemoryContextSwitchTo(requests->memory);

	if (requests->added == NULL)
	{
		TupleDesc desc =
			grouping_extend(requests->grouping, 2, (Oid[]){TIMESTAMPOID, TIMESTAMPOID});

		requests->added = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
		requests->taken = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	}
	set->sort =
		grouping_begin_sort(requests->grouping, requests->added->tts_tupleDescriptor, 1);
	MemoryContextSwitchTo(caller);
}

/* A NULL key stands for all. */
void
requests_add(Requests *requests, Scope scope, const Key *key, Window times)
{
	ScopeRequests *set = &requests->scopes[scope];
	int nkeys = requests->grouping->ncolumns;
	TupleTableSlot *slot;

	Assert(!set->taking && (key != NULL || scope != SCOPE_STALE));
	if (key == NULL)
	{
		if (set->all_keys.count >= MAX_RANGES)
		{
			Assert(scope != SCOPE_ALL);
			times = window_hull(times, ranges_hull(&set->all_keys));
			set->all_keys.ranges[0] = times;
			set->all_keys.count = 1;
		}
		ranges_add(&set->all_keys, times, requests->memory);
		return;
	}

	if (set->sort == NULL)
		begin_sort(requests, set);
	slot = ExecClearTuple(requests->added);
	key_to_slot(requests->grouping, *key, slot);
	slot->tts_values[nkeys] = TimestampGetDatum(times.start);
	slot->tts_values[nkeys + 1] = TimestampGetDatum(times.end);
	slot->tts_isnull[nkeys] = slot->tts_isnull[nkeys + 1] = false;
	tuplesort_puttupleslot(set->sort, ExecStoreVirtualTuple(slot));
}

/* Has there been a request for every key, at any of some times? */
bool
requests_are_for_all_keys(Requests *requests, Scope scope, Window times)
{
	return ranges_meet(&requests->scopes[scope].all_keys, times);
}

/*
 * Take the next request, whose key is valid until another is taken.  Those for all keys
 * come first, and the rest in order of key and time.  None may be added until this has
 * returned false.
 */
bool
requests_take(Requests *requests, Scope scope, Request *request)
{
	ScopeRequests *set = &requests->scopes[scope];
	int nkeys = requests->grouping->ncolumns;

	CHECK_FOR_INTERRUPTS();
	if (!set->taking && set->sort != NULL)
		tuplesort_performsort(set->sort);
	set->taking = true;

	if (set->all_keys.count > 0)
	{
		*request = (Request){NULL, set->all_keys.ranges[--set->all_keys.count]};
		return true;
	}
	if (set->sort != NULL &&
		tuplesort_gettupleslot(set->sort, true, false, requests->taken, NULL))
	{
		slot_getallattrs(requests->taken);
		requests->key = key_of_slot(requests->taken);
		*request = (Request){&requests->key,
							 {DatumGetTimestamp(requests->key.values[nkeys]),
							  DatumGetTimestamp(requests->key.values[nkeys + 1])}};
		return true;
	}

	if (set->sort != NULL)
		tuplesort_end(set->sort);
	*set = (ScopeRequests){0};
	return false;
}
