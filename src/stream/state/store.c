/*
 * store.c
 *	  The windows that a stream is keeping track of: its state table.
 *
 * It has a row for each window that is open, and for a few that are final; see settle.c.
 * It may have some that are no windows; see pending.c.
 * The key's columns have their own types, so any type that can be a key will do, and a
 * dump treats them as it does the result's.  No column that a new row changes is indexed,
 * a session's bounds aside, so most updates touch no index.
 *
 * Only the holder of the stream's lock touches the rows, so all that are committed or our
 * own are current.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/heaptoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"
#include "utils/tuplestore.h"

#include "stream/base/btree.h"
#include "stream/base/extension.h"
#include "stream/base/row.h"
#include "stream/base/snapshots.h"
#include "stream/state/store.h"

/*
 * The table's columns.  Those that a new row changes are next to each other, because an
 * update writes only the changed stretch of a row to the WAL.
 */
enum
{
	STATE_START,
	STATE_END,
	STATE_DUE,
	STATE_SHOWN_START,
	STATE_SHOWN_END,
	STATE_PLACE,
	STATE_TEST_AT,
	STATE_GROVE,
	STATE_DELTA_GROVE,
	STATE_NEW_ROWS,
	STATE_WAITING_SINCE,
	STATE_EMISSIONS,
	STATE_ROWS,
	STATE_AWAITS,
	STATE_FLAGS,
	STATE_STATE,
	STATE_DELTA,
	STATE_ROOTS,
	STATE_DELTA_ROOTS,
	STATE_KEY /* the first of its columns, if it has any */
};

static const struct
{
	const char *name;
	Oid type; /* invalid for windowing.aggregate_state */
} columns[STATE_KEY] = {
	[STATE_START] = {"window_start", TIMESTAMPTZOID},
	[STATE_END] = {"window_end", TIMESTAMPTZOID},
	[STATE_DUE] = {"due", INT8OID}, /* it may be past the last timestamp */
	[STATE_SHOWN_START] = {"shown_start", TIMESTAMPTZOID},
	[STATE_SHOWN_END] = {"shown_end", TIMESTAMPTZOID},
	[STATE_PLACE] = {"shown_at", INT8OID},
	[STATE_EMISSIONS] = {"emissions", INT8OID},
	[STATE_NEW_ROWS] = {"new_rows", INT8OID},
	[STATE_WAITING_SINCE] = {"waiting_since", TIMESTAMPTZOID},
	[STATE_TEST_AT] = {"test_at", TIMESTAMPTZOID},
	[STATE_ROWS] = {"source_rows", INT8OID},
	[STATE_GROVE] = {"grove", INT8OID},
	[STATE_DELTA_GROVE] = {"delta_grove", INT8OID},
	[STATE_AWAITS] = {"awaits", INT2OID},
	[STATE_FLAGS] = {"flags", INT2OID},
	[STATE_STATE] = {"state", InvalidOid},
	[STATE_DELTA] = {"delta", InvalidOid},
	[STATE_ROOTS] = {"roots", InvalidOid},
	[STATE_DELTA_ROOTS] = {"delta_roots", InvalidOid},
};

struct StoreScan
{
	Store *store;
	Snapshot snapshot;
	IndexScanDesc scan; /* NULL until a scan of a key is first used */
	bool by_key;		/* if so, it passes over either windows or what is pending ... */
	bool pending;		/* ... and gives the latter if this is set */
};

struct Store
{
	const Bookkeeping *books;
	const Aggregation *aggregation;
	Shape shape;
	Forest *forest;
	MemoryContext memory;

	Relation table;
	TupleDesc desc;
	Relation indexes[STORE_INDEXES]; /* NULL until used */
	CatalogIndexState maintained;	 /* all the table's; NULL until it is written */
	TupleTableSlot *found;
	Row row;
	Row old_row;

	ScanKeyData key_search[INDEX_MAX_KEYS + 1];
	StoreScan key_scan;
	StoreScan prior_key_scan;
	StoreScan bounded_scan;
};

static TupleDesc
describe(const Grouping *grouping)
{
	TupleDesc desc = CreateTemplateTupleDesc(STATE_KEY + grouping->ncolumns);
	Oid state_type = extension_type("aggregate_state");

	for (int i = 0; i < STATE_KEY; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), columns[i].name,
						   OidIsValid(columns[i].type) ? columns[i].type : state_type, -1,
						   0);
	for (int i = 0; i < grouping->ncolumns; i++)
		bookkeeping_describe_column(desc, STATE_KEY + i, psprintf("key_%d", i + 1),
									TupleDescAttr(grouping->desc, i));
	return desc;
}

/* The columns of an index that finds what is due, after the given columns of the key. */
static List *
due_columns(List *keys)
{
	List *indexed = NIL;
	ListCell *cell;

	foreach (cell, keys)
		indexed = lappend_int(indexed, STATE_KEY + lfirst_int(cell));
	return list_concat(indexed, list_make2_int(STATE_AWAITS, STATE_DUE));
}

static List *
index_columns(StoreIndex index, const Aggregation *aggregation)
{
	List *keys = NIL;

	if (index == STORE_BY_DUE || index == STORE_BY_CLOCK)
		return due_columns(index == STORE_BY_CLOCK ? aggregation->query->clock_keys
												   : NIL);
	if (index != STORE_BY_KEY)
		return list_make1_int(index == STORE_BY_TEST ? STATE_TEST_AT : STATE_START);
	for (int i = 0; i < aggregation->grouping->ncompared; i++)
		keys = lappend_int(keys, STATE_KEY + i);
	return lappend_int(keys, STATE_END);
}

void
store_create_table(Bookkeeping *books, const Aggregation *aggregation)
{
	Relation table =
		bookkeeping_create(books, STATE_TABLE, describe(aggregation->grouping));

	for (StoreIndex index = STORE_BY_KEY; index <= STORE_BY_DUE; index++)
		(void) bookkeeping_add_index(table, index_columns(index, aggregation), false);
	bookkeeping_identify_by_row(table);
	table_close(table, NoLock);
}

/* "prior" is the snapshot for store_seek_prior(). */
Store *
store_open(const Bookkeeping *books, const Aggregation *aggregation, Snapshot prior)
{
	Store *store = palloc0(sizeof(Store));

	store->books = books;
	store->aggregation = aggregation;
	store->shape = shape_of(aggregation);
	store->forest = forest_open(books, aggregation, &store->shape.node);
	store->memory = CurrentMemoryContext;
	store->desc = describe(aggregation->grouping);
	store->table = bookkeeping_open(books, STATE_TABLE, store->desc, RowExclusiveLock);
	store->found = table_slot_create(store->table, NULL);
	store->row = row_create(store->desc->natts);
	store->old_row = row_create(store->desc->natts);
	store->key_scan = (StoreScan){store, SnapshotSelf, NULL, true};
	store->prior_key_scan = (StoreScan){store, prior, NULL, true};
	store->bounded_scan = (StoreScan){store, SnapshotSelf, NULL, true};
	return store;
}

const Shape *
store_shape(const Store *store)
{
	return &store->shape;
}

Forest *
store_forest(const Store *store)
{
	return store->forest;
}

/* Has the table never had a row, since it was made or truncated? */
bool
store_is_blank(const Store *store)
{
	return RelationGetNumberOfBlocks(store->table) == 0;
}

static void
stop_maintaining(Store *store)
{
	if (store->maintained != NULL)
		CatalogCloseIndexes(store->maintained);
	store->maintained = NULL;
}

void
store_close(Store *store)
{
	if (store->key_scan.scan != NULL)
		index_endscan(store->key_scan.scan);
	if (store->prior_key_scan.scan != NULL)
		index_endscan(store->prior_key_scan.scan);
	if (store->bounded_scan.scan != NULL)
		index_endscan(store->bounded_scan.scan);
	stop_maintaining(store);
	for (int i = 0; i < STORE_INDEXES; i++)
	{
		if (store->indexes[i] != NULL)
			index_close(store->indexes[i], NoLock);
	}
	forest_close(store->forest);
	ExecDropSingleTupleTableSlot(store->found);
	table_close(store->table, NoLock);
}

/* An index, which is made if the table lacks it.  The store's context must be current. */
static Relation
get_index(Store *store, StoreIndex which)
{
	List *indexed;
	Oid index;

	if (store->indexes[which] != NULL)
		return store->indexes[which];

	indexed = index_columns(which, store->aggregation);
	index = index_find(store->table, indexed, false);
	if (!OidIsValid(index))
	{
		stop_maintaining(store);
		CommandCounterIncrement();
		index = bookkeeping_add_index(store->table, indexed, false);
	}
	return store->indexes[which] = index_open(index, AccessShareLock);
}

/* Make an index now, and not at the first step to use it. */
void
store_need_index(Store *store, StoreIndex which)
{
	MemoryContext caller = MemoryContextSwitchTo(store->memory);

	(void) get_index(store, which);
	MemoryContextSwitchTo(caller);
}

/*
 * Only the bounded scan heeds "last_end", which spares it the rows that it passes over.
 */
static StoreScan *
seek(StoreScan *scan, Key key, Timestamp least_end, Timestamp last_end)
{
	Store *store = scan->store;
	ScanKey search = store->key_search;
	int nkeys = store->aggregation->grouping->ncompared;
	int nconditions = nkeys + (scan == &store->bounded_scan ? 2 : 1);
	MemoryContext caller = MemoryContextSwitchTo(store->memory);

	if (scan->scan == NULL)
	{
		Relation index = get_index(store, STORE_BY_KEY);

		for (int i = 0; i < nkeys; i++)
			scan_key_for_index(&search[i], index, i, BTEqualStrategyNumber);
		scan_key_for_index(&search[nkeys], index, nkeys, BTGreaterEqualStrategyNumber);
		scan_key_for_index(&search[nkeys + 1], index, nkeys, BTLessEqualStrategyNumber);
		scan->scan =
			index_beginscan(store->table, index, scan->snapshot, NULL, nconditions, 0);
	}
	for (int i = 0; i < nkeys; i++)
	{
		search[i].sk_argument = key.values[i];
		search[i].sk_flags = key.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	search[nkeys].sk_argument = TimestampGetDatum(least_end);
	search[nkeys + 1].sk_argument = TimestampGetDatum(last_end);
	index_rescan(scan->scan, search, nconditions, NULL, 0);
	MemoryContextSwitchTo(caller);
	return scan;
}

/* A key's windows, in order of end.  Change none of them while scanning. */
StoreScan *
store_seek(Store *store, Key key, Timestamp least_end)
{
	return seek(&store->key_scan, key, least_end, DT_NOEND);
}

/* The same, as they were before the step.  They are only to be looked at. */
StoreScan *
store_seek_prior(Store *store, Key key, Timestamp least_end)
{
	return seek(&store->prior_key_scan, key, least_end, DT_NOEND);
}

/* A key's pending panes, in order of end, and then its carry. */
StoreScan *
store_seek_pending(Store *store, Key key, Timestamp least_end, Timestamp last_end)
{
	store->bounded_scan.pending = true;
	return seek(&store->bounded_scan, key, least_end, last_end);
}

/* NULL if there is no such window. */
OpenWindow *
store_find(Store *store, Key key, Window bounds)
{
	StoreScan *scan = seek(&store->bounded_scan, key, bounds.end, bounds.end);
	OpenWindow *window;

	scan->pending = false;
	while ((window = store_next(scan)) != NULL)
	{
		if (window->bounds.start == bounds.start)
			return window;
	}
	return NULL;
}

/* One condition on a column of an index. */
typedef struct Bound
{
	int column;
	StrategyNumber strategy;
	NullableDatum argument;
} Bound;

static StoreScan *
begin_scan(Store *store, StoreIndex which, const Bound *bounds, int nbounds)
{
	MemoryContext caller = MemoryContextSwitchTo(store->memory);
	Relation index = get_index(store, which);
	StoreScan *scan = palloc0(sizeof(StoreScan));
	ScanKeyData keys[INDEX_MAX_KEYS + 1];

	Assert(nbounds <= (int) lengthof(keys));
	for (int i = 0; i < nbounds; i++)
	{
		scan_key_for_index(&keys[i], index, bounds[i].column, bounds[i].strategy);
		keys[i].sk_argument = bounds[i].argument.value;
		keys[i].sk_flags = bounds[i].argument.isnull ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	scan->store = store;
	scan->snapshot = snapshot_take();
	scan->scan = index_beginscan(store->table, index, scan->snapshot, NULL, nbounds, 0);
	index_rescan(scan->scan, keys, nbounds, NULL, 0);
	MemoryContextSwitchTo(caller);
	return scan;
}

/* Scan every row, including pending panes and carries. */
StoreScan *
store_scan_all(Store *store)
{
	return begin_scan(store, STORE_BY_DUE, NULL, 0);
}

/* A key's pending panes that end by some time, in order. */
StoreScan *
store_scan_pending(Store *store, Key key, Timestamp last_end)
{
	int count = store->aggregation->grouping->ncompared;
	Bound bounds[INDEX_MAX_KEYS];
	StoreScan *scan;

	for (int i = 0; i < count; i++)
		bounds[i] = (Bound){i, BTEqualStrategyNumber, {key.values[i], key.nulls[i]}};
	bounds[count] =
		(Bound){count, BTLessEqualStrategyNumber, {TimestampGetDatum(last_end)}};
	scan = begin_scan(store, STORE_BY_KEY, bounds, count + 1);
	scan->by_key = scan->pending = true;
	return scan;
}

/* The windows, less those that await retention, of which there may be any number. */
StoreScan *
store_scan_open(Store *store)
{
	Bound bound = {0, BTLessStrategyNumber, {Int16GetDatum(AWAITS_RETENTION)}};

	return begin_scan(store, STORE_BY_DUE, &bound, 1);
}

/*
 * The windows that are due from one time to another, both included, soonest first.  They
 * are those of one value of clock_by, unless that is NULL.
 */
StoreScan *
store_scan_due(Store *store, const Key *value, Awaiting awaits, Timestamp from,
			   Timestamp to)
{
	int count = value ? list_length(store->aggregation->query->clock_keys) : 0;
	Bound bounds[INDEX_MAX_KEYS + 1];

	for (int i = 0; i < count; i++)
		bounds[i] =
			(Bound){i, BTEqualStrategyNumber, {value->values[i], value->nulls[i]}};
	bounds[count] = (Bound){count, BTEqualStrategyNumber, {Int16GetDatum(awaits)}};
	bounds[count + 1] =
		(Bound){count + 1, BTGreaterEqualStrategyNumber, {Int64GetDatum(from)}};
	bounds[count + 2] =
		(Bound){count + 1, BTLessEqualStrategyNumber, {Int64GetDatum(to)}};
	return begin_scan(store, value ? STORE_BY_CLOCK : STORE_BY_DUE, bounds, count + 3);
}

/* The same by an index on one time. */
StoreScan *
store_scan_range(Store *store, StoreIndex index, Timestamp from, Timestamp to)
{
	Bound bounds[] = {{0, BTGreaterEqualStrategyNumber, {TimestampGetDatum(from)}},
					  {0, BTLessEqualStrategyNumber, {TimestampGetDatum(to)}}};

	Assert(index == STORE_BY_TEST || index == STORE_BY_START);
	return begin_scan(store, index, bounds, lengthof(bounds));
}

void
store_end_scan(StoreScan *scan)
{
	Assert(scan != &scan->store->key_scan && scan != &scan->store->prior_key_scan &&
		   scan != &scan->store->bounded_scan);
	index_endscan(scan->scan);
	snapshot_release(scan->snapshot);
	pfree(scan);
}

/* A state that cannot be read is lost. */
static void
read_states(const Store *store, OpenWindow *window, Row row)
{
	bool has_state = !row.nulls[STATE_STATE];
	bool has_delta = has_state && !row.nulls[STATE_DELTA];
	bool has_roots =
		has_state && !row.nulls[STATE_ROOTS] && store->aggregation->sets != NIL;
	bool has_delta_roots = has_delta && has_roots && !row.nulls[STATE_DELTA_ROOTS];

	if (has_state)
		window->state = seal_unwrap(&store->shape.state, row.values[STATE_STATE]);
	if (has_delta)
		window->delta = seal_unwrap(&store->shape.state, row.values[STATE_DELTA]);
	if (has_roots)
		window->roots = seal_unwrap(&store->shape.roots, row.values[STATE_ROOTS]);
	if (has_delta_roots)
		window->delta_roots =
			seal_unwrap(&store->shape.roots, row.values[STATE_DELTA_ROOTS]);
	if ((has_state && window->state == NULL) || (has_delta && window->delta == NULL) ||
		(has_roots && window->roots == NULL) ||
		(has_delta_roots && window->delta_roots == NULL))
		window_lose_state(window, store->aggregation->query->processing_time);
}

/* The window owns a copy of the tuple, into which its key points. */
static OpenWindow *
window_from_tuple(Store *store, HeapTuple tuple)
{
	OpenWindow *window = palloc(sizeof(OpenWindow));
	Row row = row_create(store->desc->natts);

	tuple = heap_copytuple(tuple);
	heap_deform_tuple(tuple, store->desc, row.values, row.nulls);
	*window = (OpenWindow){
		.key = {row.values + STATE_KEY, row.nulls + STATE_KEY},
		.bounds = {DatumGetTimestamp(row.values[STATE_START]),
				   DatumGetTimestamp(row.values[STATE_END])},
		.grove = DatumGetInt64(row.values[STATE_GROVE]),
		.delta_grove = DatumGetInt64(row.values[STATE_DELTA_GROVE]),
		.rows = DatumGetInt64(row.values[STATE_ROWS]),
		.flags = DatumGetInt16(row.values[STATE_FLAGS]),
		.shown_as = {DatumGetTimestamp(row.values[STATE_SHOWN_START]),
					 DatumGetTimestamp(row.values[STATE_SHOWN_END])},
		.place = DatumGetInt64(row.values[STATE_PLACE]),
		.emissions = DatumGetInt64(row.values[STATE_EMISSIONS]),
		.new_rows = DatumGetInt64(row.values[STATE_NEW_ROWS]),
		.waiting_since = DatumGetTimestampTz(row.values[STATE_WAITING_SINCE]),
		.awaits = DatumGetInt16(row.values[STATE_AWAITS]),
		.due = DatumGetInt64(row.values[STATE_DUE]),
		.test_at = DatumGetTimestampTz(row.values[STATE_TEST_AT]),
		.stored = tuple,
	};
	read_states(store, window, row);
	if (!window_is_consistent(window))
		ereport(
			ERROR, errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("a row of table \"%s\" has been altered by hand",
				   RelationGetRelationName(store->table)),
			errhint("Truncate that table, and the stream makes its open windows again."));
	return window;
}

static bool
is_passed_over(const StoreScan *scan, TupleTableSlot *row)
{
	return scan->by_key &&
		   (DatumGetInt16(slot_getattr(row, STATE_AWAITS + 1, &(bool){false})) >=
			AWAITS_RELEASE) != scan->pending;
}

/* The window is made in the current memory context, which need not outlive it. */
OpenWindow *
store_next(StoreScan *scan)
{
	Store *store = scan->store;
	MemoryContext caller = MemoryContextSwitchTo(store->memory);
	OpenWindow *window;
	bool found;

	do
	{
		CHECK_FOR_INTERRUPTS();
		found = index_getnext_slot(scan->scan, ForwardScanDirection, store->found);
	} while (found && is_passed_over(scan, store->found));
	MemoryContextSwitchTo(caller);
	if (!found)
		return NULL;
	window = window_from_tuple(store, ExecFetchSlotHeapTuple(store->found, false, NULL));

	/* A second pin on the page would keep the next scan from pruning it. */
	ExecClearTuple(store->found);
	return window;
}

/* The place is an encoded TID. */
OpenWindow *
store_fetch(Store *store, int64 place)
{
	HeapTupleData tuple = {0};
	OpenWindow *window;
	Buffer buffer;

	itemptr_decode(&tuple.t_self, place);
	if (!heap_fetch(store->table, SnapshotSelf, &tuple, &buffer, false))
		elog(ERROR, "an open window has vanished");
	window = window_from_tuple(store, &tuple);
	ReleaseBuffer(buffer);
	return window;
}

static void
fill_sealed(Row row, int column, const Seal *seal, const bytea *packed)
{
	row.nulls[column] = packed == NULL;
	if (packed != NULL)
		row.values[column] = seal_wrap(seal, packed);
}

static void
fill_row(const Store *store, const OpenWindow *window, Row row)
{
	int nkeys = store->aggregation->grouping->ncolumns;

	row.values[STATE_START] = TimestampGetDatum(window->bounds.start);
	row.values[STATE_END] = TimestampGetDatum(window->bounds.end);
	row.values[STATE_DUE] = Int64GetDatum(window->due);
	row.values[STATE_SHOWN_START] = TimestampGetDatum(window->shown_as.start);
	row.values[STATE_SHOWN_END] = TimestampGetDatum(window->shown_as.end);
	row.values[STATE_PLACE] = Int64GetDatum(window->place);
	row.values[STATE_EMISSIONS] = Int64GetDatum(window->emissions);
	row.values[STATE_NEW_ROWS] = Int64GetDatum(window->new_rows);
	row.values[STATE_WAITING_SINCE] = TimestampTzGetDatum(window->waiting_since);
	row.values[STATE_TEST_AT] = TimestampTzGetDatum(window->test_at);
	row.values[STATE_ROWS] = Int64GetDatum(window->rows);
	row.values[STATE_GROVE] = Int64GetDatum(window->grove);
	row.values[STATE_DELTA_GROVE] = Int64GetDatum(window->delta_grove);
	row.values[STATE_AWAITS] = Int16GetDatum((int16) window->awaits);
	row.values[STATE_FLAGS] = Int16GetDatum((int16) window->flags);

	fill_sealed(row, STATE_STATE, &store->shape.state, window->state);
	fill_sealed(row, STATE_DELTA, &store->shape.state, window->delta);
	fill_sealed(row, STATE_ROOTS, &store->shape.roots, window->roots);
	fill_sealed(row, STATE_DELTA_ROOTS, &store->shape.roots, window->delta_roots);

	memcpy(row.values + STATE_KEY, window->key.values, nkeys * sizeof(Datum));
	memcpy(row.nulls + STATE_KEY, window->key.nulls, nkeys * sizeof(bool));
}

static bool
is_unchanged(Store *store, HeapTuple stored, Row row)
{
	Row old = store->old_row;

	heap_deform_tuple(stored, store->desc, old.values, old.nulls);
	for (int i = 0; i < store->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(store->desc, i);

		if (row.nulls[i] != old.nulls[i] ||
			(!row.nulls[i] && !datum_image_eq(row.values[i], old.values[i],
											  column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

/*
 * Insert or update a window, whose bags must be empty.  It must not be used afterwards.
 */
void
store_write(Store *store, OpenWindow *window)
{
	HeapTuple tuple;

	Assert(window_is_consistent(window));
	values_clear_unused(store->forest, window);
	values_empty_delta(store->forest, window, true);
	fill_row(store, window, store->row);
	if (window->stored != NULL && is_unchanged(store, window->stored, store->row))
		return;

	if (store->maintained == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(store->memory);

		store->maintained = CatalogOpenIndexes(store->table);
		MemoryContextSwitchTo(caller);
	}
	tuple = heap_form_tuple(store->desc, store->row.values, store->row.nulls);
	if (window->stored == NULL)
		CatalogTupleInsertWithInfo(store->table, tuple, store->maintained);
	else
	{
		command_pass(HeapTupleHeaderGetRawCommandId(window->stored->t_data));
		CatalogTupleUpdateWithInfo(store->table, &window->stored->t_self, tuple,
								   store->maintained);
	}
}

void
store_delete(Store *store, OpenWindow *window)
{
	window_set_values(window, window->state, NULL, window->grove);
	values_clear_unused(store->forest, window);
	window_forget_delta(window);
	values_empty_delta(store->forest, window, false);
	if (window->stored == NULL)
		return;
	command_pass(HeapTupleHeaderGetRawCommandId(window->stored->t_data));
	CatalogTupleDelete(store->table, &window->stored->t_self);
	window->stored = NULL;
}

/*
 * The table's rows as a new query would have them, with no state and no carried column.
 */
static Tuplestorestate *
read_without_states(const Bookkeeping *books, const Grouping *grouping, TupleDesc desc)
{
	Tuplestorestate *rows = tuplestore_begin_heap(false, false, work_mem);
	TupleDesc shared = describe(&(Grouping){grouping->ncompared, .desc = grouping->desc});
	Row row = row_create(desc->natts);
	Relation table;
	SysScanDesc scan;
	HeapTuple tuple;

	table = bookkeeping_open(books, STATE_TABLE, shared, AccessExclusiveLock);
	scan = systable_beginscan(table, InvalidOid, false, SnapshotSelf, 0, NULL);
	memset(row.nulls, true, desc->natts);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		heap_deform_tuple(tuple, shared, row.values, row.nulls);
		memset(row.nulls + STATE_STATE, true, STATE_KEY - STATE_STATE);
		row.values[STATE_GROVE] = row.values[STATE_DELTA_GROVE] = Int64GetDatum(0);
		tuple = toast_build_flattened_tuple(desc, row.values, row.nulls);
		tuplestore_puttuple(rows, tuple);
		heap_freetuple(tuple);
	}
	systable_endscan(scan);
	table_close(table, NoLock);
	return rows;
}

/*
 * Make the table again for a new query with the same keys.  The open windows come out
 * stale, and nothing is pending, so all that are open must be made again.
 */
void
store_make_afresh(Bookkeeping *books, const Aggregation *aggregation)
{
	TupleDesc desc = describe(aggregation->grouping);
	Tuplestorestate *rows = read_without_states(books, aggregation->grouping, desc);
	TupleTableSlot *row = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing window", ALLOCSET_DEFAULT_SIZES);
	Store *store;

	bookkeeping_drop(books, STATE_TABLE);
	store_create_table(books, aggregation);
	if (!aggregation->query->combines)
		forest_create_table(books);
	store = store_open(books, aggregation, NULL);
	for (; tuplestore_gettupleslot(rows, true, false, row); MemoryContextReset(scratch))
	{
		MemoryContext caller = MemoryContextSwitchTo(scratch);
		OpenWindow *window = window_from_tuple(store, ExecCopySlotHeapTuple(row));

		window->stored = NULL;
		if (window->rows != 0)
			window_lose_state(window, false);
		if (!window_is_pending(window))
			store_write(store, window);
		MemoryContextSwitchTo(caller);
	}
	store_close(store);
	tuplestore_end(rows);
}

/* "clock_keys" is what the query had when the index was made. */
void
store_drop_clock_index(const Bookkeeping *books, List *clock_keys)
{
	Relation table = table_open(books->tables[STATE_TABLE], AccessExclusiveLock);
	Oid index = index_find(table, due_columns(clock_keys), false);

	table_close(table, NoLock);
	if (OidIsValid(index))
		performDeletion(&(ObjectAddress){RelationRelationId, index, 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
}
