/*
 * value_clocks.c
 *	  A clock for each value of clock_by: a stream's clocks table.
 *
 * There may be millions, so a step visits only those that its rows move, and finds the
 * slowest by an index.  With "idle", a clock that is found there to have had no row for
 * that long is set aside as silent.  One that is not in the way is not looked at, and so
 * stays as it is.
 *
 * All a step's rows are judged by the clocks from before it.  So what the rows show is
 * only gathered at first, and the table is changed when the step's clock ticks.
 *
 * Only the holder of the stream's lock writes the table.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/heapam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/indexing.h"
#include "catalog/pg_type.h"
#include "executor/nodeHash.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parse_oper.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "compat.h"
#include "stream/base/btree.h"
#include "stream/base/row.h"
#include "stream/base/snapshots.h"
#include "stream/input/keymap.h"
#include "stream/state/value_clocks.h"

enum
{
	CLOCK_TIME,
	CLOCK_HORIZON,
	CLOCK_LAST_ROW_AT,
	CLOCK_SILENT,
	CLOCK_VALUE /* the first of its columns */
};

/* A map from values that is emptied when it has had its share of memory. */
typedef struct Memo
{
	MemoryContext memory;
	KeyMap *map;
	KeyEntry *last; /* that was asked for, or NULL */
} Memo;

struct ValueClocks
{
	const Options *options;
	Progress *progress;
	const StreamQuery *query;
	Grouping *grouping;
	Snapshot prior;
	TimestampTz now;
	MemoryContext memory;
	MemoryContext scratch; /* reset for each row */

	Relation table;
	TupleDesc desc;
	Relation by_value;
	Relation by_time;
	CatalogIndexState maintained; /* NULL until the table is written */
	ScanKeyData search[INDEX_MAX_KEYS];
	IndexScanDesc scans[2]; /* by value, as it is and as it was; NULL until used */
	TupleTableSlot *found;
	Row row;
	bool was_blank; /* before the step? */

	Memo known;			  /* of ValueHistory */
	Memo seen;			  /* of each value's latest time */
	Tuplesortstate *sort; /* of what that has had, or NULL */
	TupleTableSlot *added;
	TupleTableSlot *taken;

	bool has_ticked;
	Tuplestorestate *moved; /* the values whose windows may have become due */
	TimestampTz next_silence;
};

static const ValueClock no_clock = {{DT_NOBEGIN, DT_NOBEGIN}};

static TupleDesc
describe(const StreamQuery *query)
{
	TupleDesc values = ExecTypeFromExprList(query->clock_values);
	TupleDesc desc = CreateTemplateTupleDesc(CLOCK_VALUE + values->natts);

	TupleDescInitEntry(desc, CLOCK_TIME + 1, "clock", TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, CLOCK_HORIZON + 1, "horizon", TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, CLOCK_LAST_ROW_AT + 1, "last_row_at", TIMESTAMPTZOID, -1, 0);
	TupleDescInitEntry(desc, CLOCK_SILENT + 1, "silent", BOOLOID, -1, 0);
	for (int i = 0; i < values->natts; i++)
		bookkeeping_describe_column(desc, CLOCK_VALUE + i, psprintf("value_%d", i + 1),
									TupleDescAttr(values, i));
	return desc;
}

static List *
value_columns(const StreamQuery *query)
{
	List *columns = NIL;

	for (int i = 0; i < list_length(query->clock_values); i++)
		columns = lappend_int(columns, CLOCK_VALUE + i);
	return columns;
}

static List *
time_columns(void)
{
	return list_make2_int(CLOCK_SILENT, CLOCK_TIME);
}

void
value_clocks_create_table(Bookkeeping *books, const StreamQuery *query)
{
	Relation table = bookkeeping_create(books, CLOCKS_TABLE, describe(query));

	(void) bookkeeping_add_index(table, value_columns(query), false);
	(void) bookkeeping_add_index(table, time_columns(), false);
	bookkeeping_identify_by_row(table);
	table_close(table, NoLock);
}

/* The grouping for rows that consist of a clock_by value and a time. */
static Grouping *
make_grouping(List *values)
{
	List *order = NIL;
	ListCell *cell;

	foreach (cell, values)
	{
		SortGroupClause *clause = makeNode(SortGroupClause);

		get_sort_group_operators(exprType(lfirst(cell)), true, true, false,
								 &clause->sortop, &clause->eqop, NULL, &clause->hashable);
		order = lappend(order, clause);
	}
	return grouping_create(
		ExecTypeFromExprList(
			lappend(list_copy(values), makeNullConst(TIMESTAMPOID, -1, InvalidOid))),
		list_length(values), order);
}

static void
memo_reset(Memo *memo, const Grouping *grouping)
{
	if (memo->memory == NULL)
		memo->memory = AllocSetContextCreate(CurrentMemoryContext, "windowing clocks",
											 ALLOCSET_DEFAULT_SIZES);
	MemoryContextReset(memo->memory);
	memo->map = keymap_create(grouping, memo->memory);
	memo->last = NULL;
}

static bool
memo_is_full(const Memo *memo)
{
	return memo->memory->mem_allocated > get_hash_memory_limit() / 2;
}

/* Rows of one value often come together, so try the last entry first. */
static KeyEntry *
memo_find(Memo *memo, const Grouping *grouping, Key value)
{
	if (memo->last == NULL || key_compare(grouping, memo->last->key, value) != 0)
		memo->last = keymap_find(memo->map, value, true);
	return memo->last;
}

/* "snapshot" must see the table as it was before the step. */
ValueClocks *
value_clocks_open(const Bookkeeping *books, const StreamQuery *query,
				  const Options *options, Progress *progress, Snapshot snapshot,
				  TimestampTz now)
{
	ValueClocks *clocks = palloc(sizeof(ValueClocks));

	*clocks = (ValueClocks){options,
							progress,
							query,
							make_grouping(query->clock_values),
							snapshot,
							now,
							CurrentMemoryContext,
							.next_silence = DT_NOEND};
	clocks->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing clock",
											ALLOCSET_DEFAULT_SIZES);
	clocks->desc = describe(query);
	clocks->table = bookkeeping_open(books, CLOCKS_TABLE, clocks->desc, AccessShareLock);
	clocks->by_value =
		bookkeeping_open_index(books, clocks->table, value_columns(query), false);
	clocks->by_time = bookkeeping_open_index(books, clocks->table, time_columns(), false);
	for (int i = 0; i < clocks->grouping->ncolumns; i++)
		scan_key_for_index(&clocks->search[i], clocks->by_value, i,
						   BTEqualStrategyNumber);
	clocks->was_blank = value_clocks_are_blank(clocks);
	clocks->found = table_slot_create(clocks->table, NULL);
	clocks->row = row_create(clocks->desc->natts);
	clocks->added = MakeSingleTupleTableSlot(clocks->grouping->desc, &TTSOpsVirtual);
	clocks->taken = MakeSingleTupleTableSlot(clocks->grouping->desc, &TTSOpsMinimalTuple);
	clocks->moved = tuplestore_begin_heap(false, false, work_mem);
	memo_reset(&clocks->known, clocks->grouping);
	memo_reset(&clocks->seen, clocks->grouping);
	return clocks;
}

const Grouping *
value_clocks_grouping(const ValueClocks *clocks)
{
	return clocks->grouping;
}

/* Has the table never had a row, since it was made or truncated? */
bool
value_clocks_are_blank(const ValueClocks *clocks)
{
	return RelationGetNumberOfBlocks(clocks->table) == 0;
}

void
value_clocks_close(ValueClocks *clocks)
{
	for (size_t i = 0; i < lengthof(clocks->scans); i++)
	{
		if (clocks->scans[i] != NULL)
			index_endscan(clocks->scans[i]);
	}
	if (clocks->sort != NULL)
		tuplesort_end(clocks->sort);
	if (clocks->maintained != NULL)
		CatalogCloseIndexes(clocks->maintained);
	tuplestore_end(clocks->moved);
	ExecDropSingleTupleTableSlot(clocks->found);
	index_close(clocks->by_value, NoLock);
	index_close(clocks->by_time, NoLock);
	table_close(clocks->table, NoLock);
}

/* Put a scan's next row in "found". */
static bool
next_row(ValueClocks *clocks, IndexScanDesc scan)
{
	MemoryContext caller = MemoryContextSwitchTo(clocks->memory);
	bool found = index_getnext_slot(scan, ForwardScanDirection, clocks->found);

	if (found)
		slot_getallattrs(clocks->found);
	else
		ExecClearTuple(clocks->found);
	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return found;
}

static Key
found_value(const ValueClocks *clocks)
{
	return (Key){clocks->found->tts_values + CLOCK_VALUE,
				 clocks->found->tts_isnull + CLOCK_VALUE};
}

static ValueClock
found_clock(const ValueClocks *clocks)
{
	const Datum *values = clocks->found->tts_values;

	if (TupIsNull(clocks->found))
		return no_clock;
	return (ValueClock){
		{DatumGetTimestamp(values[CLOCK_TIME]), DatumGetTimestamp(values[CLOCK_HORIZON])},
		DatumGetBool(values[CLOCK_SILENT])};
}

static TimestampTz
found_last_row_at(const ValueClocks *clocks)
{
	return DatumGetTimestampTz(clocks->found->tts_values[CLOCK_LAST_ROW_AT]);
}

/* Leave a value's row in "found", which is empty if it has none. */
static ValueClock
find(ValueClocks *clocks, Key value, bool prior)
{
	MemoryContext caller = MemoryContextSwitchTo(clocks->memory);
	int ncolumns = clocks->grouping->ncolumns;

	if (clocks->scans[prior] == NULL)
		clocks->scans[prior] =
			index_beginscan(clocks->table, clocks->by_value,
							prior ? clocks->prior : SnapshotSelf, NULL, ncolumns, 0);
	for (int i = 0; i < ncolumns; i++)
	{
		clocks->search[i].sk_argument = value.values[i];
		clocks->search[i].sk_flags = value.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	index_rescan(clocks->scans[prior], clocks->search, ncolumns, NULL, 0);
	MemoryContextSwitchTo(caller);
	(void) next_row(clocks, clocks->scans[prior]);
	return found_clock(clocks);
}

static KeyEntry *
find_known(ValueClocks *clocks, Key value)
{
	if (memo_is_full(&clocks->known))
		memo_reset(&clocks->known, clocks->grouping);
	return memo_find(&clocks->known, clocks->grouping, value);
}

ValueHistory
value_clocks_read(ValueClocks *clocks, Key value)
{
	KeyEntry *entry = find_known(clocks, value);

	if (entry->data == NULL)
	{
		ValueHistory *history =
			MemoryContextAlloc(clocks->known.memory, sizeof(ValueHistory));

		history->prior = clocks->was_blank ? no_clock : find(clocks, value, true);
		history->now = clocks->maintained ? find(clocks, value, false) : history->prior;
		entry->data = history;
	}
	return *(ValueHistory *) entry->data;
}

static void
sort_seen(ValueClocks *clocks)
{
	MemoryContext caller = MemoryContextSwitchTo(clocks->memory);
	int time = clocks->grouping->ncolumns;
	ListCell *cell;

	if (clocks->sort == NULL)
		clocks->sort = grouping_begin_sort(clocks->grouping, clocks->grouping->desc, 0);
	foreach (cell, keymap_entries(clocks->seen.map))
	{
		const KeyEntry *entry = lfirst(cell);

		key_to_slot(clocks->grouping, entry->key, ExecClearTuple(clocks->added));
		clocks->added->tts_values[time] = TimestampGetDatum(*(Timestamp *) entry->data);
		clocks->added->tts_isnull[time] = false;
		tuplesort_puttupleslot(clocks->sort, ExecStoreVirtualTuple(clocks->added));
	}
	memo_reset(&clocks->seen, clocks->grouping);
	MemoryContextSwitchTo(caller);
}

/*
 * Note that a value has had a row.  The time is minus infinity if that is to move no
 * clock.
 */
void
value_clocks_observe(ValueClocks *clocks, Key value, Timestamp time)
{
	KeyEntry *entry = memo_find(&clocks->seen, clocks->grouping, value);

	if (entry->data != NULL)
	{
		*(Timestamp *) entry->data = Max(*(Timestamp *) entry->data, time);
		return;
	}
	entry->data = MemoryContextAlloc(clocks->seen.memory, sizeof(Timestamp));
	*(Timestamp *) entry->data = time;
	if (memo_is_full(&clocks->seen))
		sort_seen(clocks);
}

/* Returns the place of the row in "found", ready to be changed; NULL if there is none. */
static ItemPointer
begin_change(ValueClocks *clocks)
{
	HeapTuple tuple = TupIsNull(clocks->found)
						  ? NULL
						  : ExecFetchSlotHeapTuple(clocks->found, false, NULL);

	if (clocks->maintained == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(clocks->memory);

		LockRelationOid(RelationGetRelid(clocks->table), RowExclusiveLock);
		clocks->maintained = CatalogOpenIndexes(clocks->table);
		MemoryContextSwitchTo(caller);
	}
	if (tuple != NULL)
		command_pass(HeapTupleHeaderGetRawCommandId(tuple->t_data));
	return tuple ? &tuple->t_self : NULL;
}

/* Replace the row in "found", or if that is empty add one. */
static void
write_clock(ValueClocks *clocks, Key value, ValueClock clock, TimestampTz last_row_at)
{
	Progress *progress = clocks->progress;
	ItemPointer place = begin_change(clocks);
	Row row = clocks->row;
	HeapTuple tuple;

	row.values[CLOCK_TIME] = TimestampGetDatum(clock.reading.time);
	row.values[CLOCK_HORIZON] = TimestampGetDatum(clock.reading.horizon);
	row.values[CLOCK_LAST_ROW_AT] = TimestampTzGetDatum(last_row_at);
	row.values[CLOCK_SILENT] = BoolGetDatum(clock.silent);
	memcpy(row.values + CLOCK_VALUE, value.values,
		   clocks->grouping->ncolumns * sizeof(Datum));
	memcpy(row.nulls + CLOCK_VALUE, value.nulls,
		   clocks->grouping->ncolumns * sizeof(bool));
	tuple = heap_form_tuple(clocks->desc, row.values, row.nulls);
	if (place == NULL)
		CatalogTupleInsertWithInfo(clocks->table, tuple, clocks->maintained);
	else
		CatalogTupleUpdateWithInfo(clocks->table, place, tuple, clocks->maintained);
	heap_freetuple(tuple);

	if (!clock.silent)
		progress->slowest_clock = Min(progress->slowest_clock, clock.reading.time);
	progress->fastest_clock = Max(progress->fastest_clock, clock.reading.time);
	progress->fastest_horizon = Max(progress->fastest_horizon, clock.reading.horizon);
}

static void
note_moved(ValueClocks *clocks, Key value)
{
	key_to_slot(clocks->grouping, value, ExecClearTuple(clocks->added));
	clocks->added->tts_isnull[clocks->grouping->ncolumns] = true;
	tuplestore_puttupleslot(clocks->moved, ExecStoreVirtualTuple(clocks->added));
}

/* A clock that is waited for again goes on from where the stream's has taken it. */
static ValueClock
raise_clock(const ValueClocks *clocks, ValueClock clock, Timestamp time)
{
	Reading reading = clock.reading;

	if (clock.silent)
		reading = reading_later(
			reading, (Reading){clocks->progress->clock, clocks->progress->horizon});
	reading.time = Max(reading.time, time);
	reading.horizon =
		Max(reading.horizon, time_add_interval(reading.time, clocks->options->grace, -1));
	return (ValueClock){reading};
}

/* Most moves stay within a pane, and so make no window due. */
static bool
may_pass_an_end(const StreamQuery *query, Timestamp from, Timestamp to)
{
	return !query->spec.kind->on_grid || query->per_row || !IS_VALID_TIMESTAMP(from) ||
		   query->spec.kind->pane(&query->spec, from).end <= to;
}

static void
move_clock(ValueClocks *clocks, Key value, Timestamp time)
{
	ValueClock old = find(clocks, value, false);
	ValueClock new = raise_clock(clocks, old, time);
	bool moved = old.silent || new.reading.time > old.reading.time;
	KeyEntry *known;

	if (new.reading.time == DT_NOBEGIN || (!moved && clocks->options->idle == NULL))
		return;
	write_clock(clocks, value, new, clocks->now);
	if (clocks->query->clock_keys == NIL || !moved)
		return;
	if (old.silent ||
		may_pass_an_end(clocks->query, old.reading.time, new.reading.time) ||
		may_pass_an_end(clocks->query, old.reading.horizon, new.reading.horizon))
		note_moved(clocks, value);

	/* The value's windows are about to be settled, which saves looking for it again. */
	if (clocks->progress->resettle || memo_is_full(&clocks->known))
		return;
	known = find_known(clocks, value);
	known->data = MemoryContextAlloc(clocks->known.memory, sizeof(ValueHistory));
	*(ValueHistory *) known->data = (ValueHistory){new, old};
}

/* Visit each value that has been observed, with its latest time, and forget them. */
static void
take_observed(ValueClocks *clocks,
			  void (*visit)(ValueClocks *clocks, Key value, Timestamp time))
{
	const Grouping *grouping = clocks->grouping;
	Key value = key_create(grouping);
	MemoryContext caller;
	bool more;

	memo_reset(&clocks->known, grouping);
	if (clocks->sort == NULL && keymap_entries(clocks->seen.map) == NIL)
		return;
	sort_seen(clocks);
	tuplesort_performsort(clocks->sort);
	more = tuplesort_gettupleslot(clocks->sort, true, false, clocks->taken, NULL);
	slot_getallattrs(clocks->taken);

	caller = MemoryContextSwitchTo(clocks->scratch);
	for (; more; MemoryContextReset(clocks->scratch))
	{
		Timestamp latest = DT_NOBEGIN;

		key_copy(grouping, value, key_of_slot(clocks->taken));
		do
		{
			latest = Max(
				latest, DatumGetTimestamp(clocks->taken->tts_values[grouping->ncolumns]));
			more = tuplesort_gettupleslot(clocks->sort, true, false, clocks->taken, NULL);
			if (more)
				slot_getallattrs(clocks->taken);
		} while (more && key_compare(grouping, value, key_of_slot(clocks->taken)) == 0);
		visit(clocks, value, latest);
	}
	MemoryContextSwitchTo(caller);
	tuplesort_end(clocks->sort);
	clocks->sort = NULL;
}

static void
start_clock(ValueClocks *clocks, Key value, Timestamp horizon)
{
	ValueClock clock = find(clocks, value, false);

	clock.reading = reading_later(clock.reading, (Reading){horizon, horizon});
	write_clock(clocks, value, clock, clocks->now);
}

/* Take the times that have been observed for horizons that an earlier step reached. */
void
value_clocks_start(ValueClocks *clocks)
{
	take_observed(clocks, start_clock);
	clocks->was_blank = false;
	CommandCounterIncrement();
	clocks->prior->curcid = GetCurrentCommandId(false);
}

/*
 * A key can get windows with no row having moved its clock, as from a repair.  It needs
 * one all the same, in order to fall silent.
 */
void
value_clocks_ensure(ValueClocks *clocks, Key value)
{
	if (!clocks->has_ticked ||
		value_clocks_read(clocks, value).now.reading.time != DT_NOBEGIN)
		return;
	(void) find(clocks, value, false);
	if (TupIsNull(clocks->found))
	{
		write_clock(clocks, value, no_clock, clocks->now);
		clocks->next_silence =
			Min(clocks->next_silence,
				time_add_interval(clocks->now, clocks->options->idle, 1));
	}
}

/* The rows in the order of their times, from some time on; or with no time, all. */
static IndexScanDesc
scan_by_time(ValueClocks *clocks, Snapshot snapshot, const Timestamp *waited_from)
{
	int nkeys = waited_from ? 2 : 0;
	IndexScanDesc scan =
		index_beginscan(clocks->table, clocks->by_time, snapshot, NULL, nkeys, 0);
	ScanKeyData keys[2];

	scan_key_for_index(&keys[0], clocks->by_time, 0, BTEqualStrategyNumber);
	scan_key_for_index(&keys[1], clocks->by_time, 1, BTGreaterEqualStrategyNumber);
	keys[0].sk_argument = BoolGetDatum(false);
	keys[1].sk_argument = TimestampGetDatum(waited_from ? *waited_from : 0);
	index_rescan(scan, keys, nkeys, NULL, 0);
	return scan;
}

/* Have every clock go by today's grace and idle. */
static void
follow_options(ValueClocks *clocks)
{
	Snapshot snapshot = snapshot_take();
	IndexScanDesc scan = scan_by_time(clocks, snapshot, NULL);

	while (next_row(clocks, scan))
	{
		ValueClock old = found_clock(clocks);
		ValueClock new = raise_clock(clocks, old, DT_NOBEGIN);

		if (old.silent || new.reading.horizon != old.reading.horizon)
			write_clock(clocks, found_value(clocks), new, found_last_row_at(clocks));
	}
	index_endscan(scan);
	snapshot_release(snapshot);
}

/* If no key goes by it, a silent clock has no more use. */
static void
set_aside(ValueClocks *clocks)
{
	ValueClock clock = found_clock(clocks);

	if (clocks->query->clock_keys == NIL)
	{
		CatalogTupleDelete(clocks->table, begin_change(clocks));
		return;
	}
	clock.silent = true;
	note_moved(clocks, found_value(clocks));
	write_clock(clocks, found_value(clocks), clock, found_last_row_at(clocks));
	if (keymap_entries(clocks->known.map) != NIL)
		memo_reset(&clocks->known, clocks->grouping);
}

/* Starting from the last answer passes over the index's dead entries. */
static void
find_slowest(ValueClocks *clocks)
{
	const Interval *idle = clocks->options->idle;
	Progress *progress = clocks->progress;
	IndexScanDesc scan = scan_by_time(clocks, SnapshotSelf, &progress->slowest_clock);

	progress->slowest_clock = DT_NOEND;
	while (next_row(clocks, scan))
	{
		TimestampTz silent_from =
			idle ? time_add_interval(found_last_row_at(clocks), idle, 1) : DT_NOEND;

		if (silent_from > clocks->now)
		{
			progress->slowest_clock = found_clock(clocks).reading.time;
			clocks->next_silence = silent_from;
			break;
		}
		set_aside(clocks);
	}
	index_endscan(scan);
}

/*
 * Move the clocks by all that has been observed, before the stream's own moves.  Returns
 * the slowest that is waited for.  Once all are silent, that is the fastest.
 */
Timestamp
value_clocks_tick(ValueClocks *clocks)
{
	Progress *progress = clocks->progress;

	if (!clocks->has_ticked)
	{
		if (progress->resettle && clocks->query->clock_keys != NIL)
			follow_options(clocks);
		take_observed(clocks, move_clock);
		find_slowest(clocks);
		clocks->has_ticked = true;
	}
	return Min(progress->slowest_clock, progress->fastest_clock);
}

/* Take the next value whose clock has moved.  It is valid until another is taken. */
bool
value_clocks_take_moved(ValueClocks *clocks, Key *value)
{
	MemoryContext caller = MemoryContextSwitchTo(clocks->memory);
	bool found = tuplestore_gettupleslot(clocks->moved, true, false, clocks->taken);

	MemoryContextSwitchTo(caller);
	if (found)
		slot_getallattrs(clocks->taken);
	*value = key_of_slot(clocks->taken);
	return found;
}

/* When the slowest clock stops being waited for, if it has no row by then. */
TimestampTz
value_clocks_next_silence(const ValueClocks *clocks)
{
	return clocks->next_silence;
}

/*
 * Delete the clocks of the values that have some columns at given positions.  The step
 * has settled its windows by now, so it is for the next one to find the slowest clock
 * that is left, and to set aside any that are silent.
 */
void
value_clocks_erase(ValueClocks *clocks, const Sought *sought, List *positions)
{
	IndexScanDesc scan = scan_by_time(clocks, SnapshotSelf, NULL);

	while (next_row(clocks, scan))
	{
		Key value = found_value(clocks);

		if (!sought_is_in(sought, positions, (Row){value.values, value.nulls}))
			continue;
		CatalogTupleDelete(clocks->table, begin_change(clocks));
		clocks->next_silence = clocks->now;
	}
	index_endscan(scan);
	memo_reset(&clocks->known, clocks->grouping);
}
