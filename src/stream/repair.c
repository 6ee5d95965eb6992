/*
 * repair.c
 *	  Making windows match the source, final ones too.
 *
 * A repair must touch no window that it was not asked to, since the rows of others
 * may have been purged.  So the late rows that call for one are kept exactly, in a
 * sort that can spill, and are repaired as many keys at a time as fit in memory.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "stream/internal.h"

typedef struct Repairs
{
	Tuplesortstate *sort; /* of keys and times */
	TupleTableSlot *virtual;
	TupleTableSlot *sorted;
} Repairs;

static Repairs *
repairs_create(const Stream *stream)
{
	const Grouping *grouping = stream->pipeline.grouping;
	MemoryContext caller = MemoryContextSwitchTo(stream->memory);
	TupleDesc desc = grouping_extend(grouping, 1, (Oid[]){TIMESTAMPOID});
	Repairs *repairs = palloc(sizeof(Repairs));

	repairs->sort = grouping_begin_sort(grouping, desc, 1);
	repairs->virtual = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	repairs->sorted = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContextSwitchTo(caller);
	return repairs;
}

/* False if upstream retention may have taken other rows of the same windows. */
bool
repair_can_take(const Stream *stream, Timestamp time)
{
	return stream->source_expired == DT_NOBEGIN ||
		   query_earliest_start(stream->query, time) >= stream->source_expired;
}

/* Note a row whose windows repair_noted() is to repair. */
void
repair_note(Stream *stream, Key key, Timestamp time)
{
	const Grouping *grouping = stream->pipeline.grouping;
	TupleTableSlot *slot;

	if (stream->repairs == NULL)
		stream->repairs = repairs_create(stream);
	slot = ExecClearTuple(stream->repairs->virtual);
	key_to_slot(grouping, key, slot);
	slot->tts_values[grouping->ncolumns] = TimestampGetDatum(time);
	slot->tts_isnull[grouping->ncolumns] = false;
	tuplesort_puttupleslot(stream->repairs->sort, ExecStoreVirtualTuple(slot));
}

static void
repair_regions(Stream *stream, Regions *regions)
{
	if (!regions_are_empty(regions))
		pair_widen_to_sessions(stream, regions, FROM_STATE | FROM_FINAL_ROWS);
	recompute_regions(stream, regions, SCOPE_ALL);
}

void
repair_noted(Stream *stream)
{
	Repairs *repairs = stream->repairs;
	int time = stream->pipeline.grouping->ncolumns;
	Regions *regions;

	if (repairs == NULL)
		return;
	regions = regions_create(stream);
	tuplesort_performsort(repairs->sort);
	while (tuplesort_gettupleslot(repairs->sort, true, false, repairs->sorted, NULL))
	{
		Key key = key_of_slot(repairs->sorted);

		CHECK_FOR_INTERRUPTS();
		slot_getallattrs(repairs->sorted);
		regions_add_row(regions, &key, DatumGetTimestamp(key.values[time]));
		if (regions_are_full(regions))
		{
			repair_regions(stream, regions);
			regions = regions_create(stream);
		}
	}
	repair_regions(stream, regions);
	tuplesort_end(repairs->sort);
	stream->repairs = NULL;
}

/* Repair every key's windows that overlap some times. */
void
repair_range(Stream *stream, Window times)
{
	Regions *regions = regions_create(stream);

	regions_add_times(regions, NULL, times);
	repair_regions(stream, regions);
}
