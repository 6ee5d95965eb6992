/*
 * state.c
 *	  The windows that are not yet final: windowing.state.
 *
 * Only the holder of the stream's lock touches its rows, so all that are committed
 * or our own are current.  A key is stored twice: packed, for speed, and as text,
 * which is all that can be trusted after a restore.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "catalog/indexing.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/catalog.h"
#include "stream/internal.h"

enum
{
	STATE_STREAM,
	STATE_KEY_HASH,
	STATE_END,
	STATE_START,
	STATE_DUE,
	STATE_SHOWN_START,
	STATE_SHOWN_END,
	STATE_EMISSIONS,
	STATE_NEW_ROWS,
	STATE_WAITING_SINCE,
	STATE_PHASE,
	STATE_FLAGS,
	STATE_KEY,
	STATE_KEY_TEXT,
	STATE_STATE,
	STATE_DELTA,
	STATE_COLUMNS
};

typedef struct Store
{
	Relation table;
	Relation by_key;
	Relation by_due;
	CatalogIndexState indexes;
	ScanKeyData key_search[3];
	FmgrInfo *key_outputs;
} Store;

struct StoreScan
{
	Stream *stream;
	SysScanDesc scan;
	Snapshot snapshot;
	Key wanted; /* if only one is */
	bool with_keys;
};

static Store *
store_get(Stream *stream)
{
	const Grouping *grouping = stream->pipeline.grouping;
	MemoryContext caller;
	Store *store = stream->store;

	if (store != NULL)
		return store;

	caller = MemoryContextSwitchTo(stream->memory);
	store = palloc0(sizeof(Store));
	store->table = table_open(catalog_relation("state"), RowExclusiveLock);
	store->by_key = index_open(catalog_relation("state_by_key"), AccessShareLock);
	store->by_due = index_open(catalog_relation("state_by_due"), AccessShareLock);
	store->indexes = CatalogOpenIndexes(store->table);

	catalog_key(&store->key_search[0], STATE_STREAM + 1, BTEqualStrategyNumber, OIDOID,
				ObjectIdGetDatum(stream->relid));
	catalog_key(&store->key_search[1], STATE_KEY_HASH + 1, BTEqualStrategyNumber, INT4OID,
				(Datum) 0);
	catalog_key(&store->key_search[2], STATE_END + 1, BTGreaterEqualStrategyNumber,
				TIMESTAMPTZOID, (Datum) 0);

	store->key_outputs = palloc(grouping->ncolumns * sizeof(FmgrInfo));
	for (int i = 0; i < grouping->ncolumns; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(grouping->desc, i)->atttypid, &function,
						  &is_varlena);
		fmgr_info(function, &store->key_outputs[i]);
	}
	MemoryContextSwitchTo(caller);
	return stream->store = store;
}

void
store_close(Stream *stream)
{
	if (stream->store == NULL)
		return;
	CatalogCloseIndexes(stream->store->indexes);
	index_close(stream->store->by_due, NoLock);
	index_close(stream->store->by_key, NoLock);
	table_close(stream->store->table, NoLock);
	stream->store = NULL;
}

static Datum
key_to_text(Stream *stream, Key key)
{
	int count = stream->pipeline.grouping->ncolumns;
	Datum *texts = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		texts[i] = key.nulls[i] ? (Datum) 0
								: CStringGetTextDatum(OutputFunctionCall(
									  &stream->store->key_outputs[i], key.values[i]));
	return PointerGetDatum(construct_md_array(texts, key.nulls, 1, &count, (int[]){1},
											  TEXTOID, -1, false, TYPALIGN_INT));
}

static void
key_from_text(const Stream *stream, Datum array, Key key)
{
	const Grouping *grouping = stream->pipeline.grouping;
	Datum *texts;
	bool *nulls;
	int count;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &texts,
					  &nulls, &count);
	if (count != grouping->ncolumns)
		definition_damaged(stream->relid, "Its open windows are those of another query.");
	for (int i = 0; i < count; i++)
	{
		Oid function;
		Oid parameter;

		getTypeInputInfo(getBaseType(TupleDescAttr(grouping->desc, i)->atttypid),
						 &function, &parameter);
		key.nulls[i] = nulls[i];
		key.values[i] =
			nulls[i] ? (Datum) 0
					 : OidInputFunctionCall(function, TextDatumGetCString(texts[i]),
											parameter, -1);
	}
}

static Datum
key_to_bytes(const Grouping *grouping, Key key)
{
	StringInfoData out;

	initStringInfo(&out);
	pack_start(&out);
	for (int i = 0; i < grouping->ncolumns; i++)
		pack_nullable(&out, key.values[i], key.nulls[i], grouping->storage[i]);
	return PointerGetDatum(pack_finish(&out));
}

static void
key_from_bytes(const Grouping *grouping, Datum packed, Key key)
{
	bytea *bytes = DatumGetByteaPP(packed);
	const char *in = VARDATA_ANY(bytes);

	for (int i = 0; i < grouping->ncolumns; i++)
		key.values[i] = unpack_nullable(&in, &key.nulls[i], grouping->storage[i]);
}

/* Fill in the key of a window from a scan without keys. */
void
store_read_key(Stream *stream, OpenWindow *window, bool by_text)
{
	bool isnull;
	Datum stored =
		heap_getattr(window->stored, (by_text ? STATE_KEY_TEXT : STATE_KEY) + 1,
					 RelationGetDescr(stream->store->table), &isnull);

	if (by_text)
		key_from_text(stream, stored, window->key);
	else
		key_from_bytes(stream->pipeline.grouping, stored, window->key);
}

static OpenWindow *
window_from_tuple(Stream *stream, HeapTuple tuple, bool with_key)
{
	OpenWindow *window = palloc(sizeof(OpenWindow));
	Datum values[STATE_COLUMNS];
	bool nulls[STATE_COLUMNS];

	tuple = heap_copytuple(tuple);
	heap_deform_tuple(tuple, RelationGetDescr(stream->store->table), values, nulls);
	*window = (OpenWindow){
		.key = key_create(stream->pipeline.grouping),
		.window = {DatumGetTimestamp(values[STATE_START]),
				   DatumGetTimestamp(values[STATE_END])},
		.state = nulls[STATE_STATE] ? NULL : DatumGetByteaP(values[STATE_STATE]),
		.delta = nulls[STATE_DELTA] ? NULL : DatumGetByteaP(values[STATE_DELTA]),
		.flags = DatumGetInt16(values[STATE_FLAGS]),
		.shown_as = {DatumGetTimestamp(values[STATE_SHOWN_START]),
					 DatumGetTimestamp(values[STATE_SHOWN_END])},
		.emissions = DatumGetInt64(values[STATE_EMISSIONS]),
		.new_rows = DatumGetInt64(values[STATE_NEW_ROWS]),
		.waiting_since = DatumGetTimestampTz(values[STATE_WAITING_SINCE]),
		.phase = DatumGetInt16(values[STATE_PHASE]),
		.due = DatumGetInt64(values[STATE_DUE]),
		.stored = tuple,
	};
	if (with_key)
		key_from_bytes(stream->pipeline.grouping, values[STATE_KEY], window->key);
	return window;
}

static StoreScan *
scan_begin(Stream *stream, Relation index, Snapshot snapshot, int nkeys, ScanKey keys)
{
	StoreScan *scan = palloc0(sizeof(StoreScan));

	scan->stream = stream;
	scan->snapshot = snapshot;
	scan->with_keys = true;
	scan->scan =
		systable_beginscan_ordered(stream->store->table, index, snapshot, nkeys, keys);
	return scan;
}

/* A key's windows, in order of end.  Change none of them while scanning. */
StoreScan *
store_scan_key(Stream *stream, Key key, Timestamp least_end)
{
	Store *store = store_get(stream);
	ScanKeyData keys[lengthof(store->key_search)];
	StoreScan *scan;

	memcpy(keys, store->key_search, sizeof(keys));
	keys[1].sk_argument = Int32GetDatum((int32) pipeline_hash(stream, key));
	keys[2].sk_argument = TimestampGetDatum(least_end);
	scan = scan_begin(stream, store->by_key, SnapshotSelf, lengthof(keys), keys);
	scan->wanted = key;
	return scan;
}

/* The windows that are due, soonest first.  These scans do not see later changes. */
StoreScan *
store_scan_due(Stream *stream, Phase phase, Timestamp reached)
{
	Store *store = store_get(stream);
	ScanKeyData keys[3] = {store->key_search[0]};

	catalog_key(&keys[1], STATE_PHASE + 1, BTEqualStrategyNumber, INT2OID,
				Int16GetDatum(phase));
	catalog_key(&keys[2], STATE_DUE + 1, BTLessEqualStrategyNumber, INT8OID,
				Int64GetDatum(reached));
	return scan_begin(stream, store->by_due, catalog_snapshot(), lengthof(keys), keys);
}

StoreScan *
store_scan_all(Stream *stream, bool with_keys)
{
	Store *store = store_get(stream);
	ScanKeyData key = store->key_search[0];
	StoreScan *scan = scan_begin(stream, store->by_due, catalog_snapshot(), 1, &key);

	scan->with_keys = with_keys;
	return scan;
}

/* The window is made in the current memory context, which need not outlive it. */
OpenWindow *
store_next(StoreScan *scan)
{
	for (;;)
	{
		MemoryContext caller = MemoryContextSwitchTo(GetMemoryChunkContext(scan));
		HeapTuple tuple = systable_getnext_ordered(scan->scan, ForwardScanDirection);
		OpenWindow *window;

		MemoryContextSwitchTo(caller);
		CHECK_FOR_INTERRUPTS();
		if (tuple == NULL)
			return NULL;
		window = window_from_tuple(scan->stream, tuple, scan->with_keys);
		if (scan->wanted.values == NULL ||
			key_compare(scan->stream->pipeline.grouping, window->key, scan->wanted) == 0)
			return window;
	}
}

void
store_end_scan(StoreScan *scan)
{
	systable_endscan_ordered(scan->scan);
	catalog_release(scan->snapshot);
	pfree(scan);
}

/* NULL if there is no such window. */
OpenWindow *
store_find(Stream *stream, Key key, Window bounds)
{
	StoreScan *scan = store_scan_key(stream, key, bounds.end);
	OpenWindow *window;

	do
		window = store_next(scan);
	while (window != NULL && window->window.end == bounds.end &&
		   window->window.start != bounds.start);
	store_end_scan(scan);
	return window != NULL && window->window.end == bounds.end ? window : NULL;
}

/* Is there a window for a row of the table, which may have just one of the bounds? */
bool
store_has_row(Stream *stream, Key key, Window window)
{
	const StreamQuery *query = stream->query;
	StoreScan *scan =
		store_scan_key(stream, key, query->end_output >= 0 ? window.end : window.start);
	OpenWindow *stored;

	do
		stored = store_next(scan);
	while (stored != NULL && stored->window.start < window.start &&
		   stored->window.end <= window.end && query->start_output >= 0);
	store_end_scan(scan);
	return stored != NULL &&
		   (query->start_output < 0 || stored->window.start == window.start) &&
		   (query->end_output < 0 || stored->window.end == window.end);
}

OpenWindow *
store_fetch(Stream *stream, ItemPointer place)
{
	HeapTupleData tuple = {.t_self = *place};
	OpenWindow *window;
	Buffer buffer;

	if (!heap_fetch(store_get(stream)->table, SnapshotSelf, &tuple, &buffer, false))
		elog(ERROR, "an open window has vanished");
	window = window_from_tuple(stream, &tuple, true);
	ReleaseBuffer(buffer);
	return window;
}

static bool
is_unchanged(TupleDesc desc, HeapTuple stored, const Datum *values, const bool *nulls)
{
	Datum old_values[STATE_COLUMNS];
	bool old_nulls[STATE_COLUMNS];

	heap_deform_tuple(stored, desc, old_values, old_nulls);
	for (int i = 0; i < STATE_COLUMNS; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (nulls[i] != old_nulls[i] ||
			(!nulls[i] &&
			 !datum_image_eq(values[i], old_values[i], column->attbyval, column->attlen)))
			return false;
	}
	return true;
}

static void
write_window(Stream *stream, OpenWindow *window, bool with_text)
{
	Store *store = store_get(stream);
	TupleDesc desc = RelationGetDescr(store->table);
	bool nulls[STATE_COLUMNS] = {
		[STATE_STATE] = window->state == NULL, [STATE_DELTA] = window->delta == NULL};
	Datum values[STATE_COLUMNS] = {
		[STATE_STREAM] = ObjectIdGetDatum(stream->relid),
		[STATE_KEY_HASH] = Int32GetDatum((int32) pipeline_hash(stream, window->key)),
		[STATE_END] = TimestampGetDatum(window->window.end),
		[STATE_START] = TimestampGetDatum(window->window.start),
		[STATE_DUE] = Int64GetDatum(window->due),
		[STATE_SHOWN_START] = TimestampGetDatum(window->shown_as.start),
		[STATE_SHOWN_END] = TimestampGetDatum(window->shown_as.end),
		[STATE_EMISSIONS] = Int64GetDatum(window->emissions),
		[STATE_NEW_ROWS] = Int64GetDatum(window->new_rows),
		[STATE_WAITING_SINCE] = TimestampTzGetDatum(window->waiting_since),
		[STATE_PHASE] = Int16GetDatum(window->phase),
		[STATE_FLAGS] = Int16GetDatum((int16) window->flags),
		[STATE_KEY] = key_to_bytes(stream->pipeline.grouping, window->key),
		[STATE_STATE] = PointerGetDatum(window->state),
		[STATE_DELTA] = PointerGetDatum(window->delta),
	};

	values[STATE_KEY_TEXT] = with_text ? key_to_text(stream, window->key)
									   : heap_getattr(window->stored, STATE_KEY_TEXT + 1,
													  desc, &nulls[STATE_KEY_TEXT]);
	if (window->stored == NULL)
	{
		CatalogTupleInsertWithInfo(store->table, heap_form_tuple(desc, values, nulls),
								   store->indexes);
		return;
	}

	if (is_unchanged(desc, window->stored, values, nulls))
		return;
	catalog_pass_command(HeapTupleHeaderGetRawCommandId(window->stored->t_data));
	CatalogTupleUpdateWithInfo(store->table, &window->stored->t_self,
							   heap_form_tuple(desc, values, nulls), store->indexes);
}

/* Insert or update a window, which must not be used afterwards. */
void
store_write(Stream *stream, OpenWindow *window)
{
	write_window(stream, window, window->stored == NULL);
}

/* The same, with its key spelled afresh. */
void
store_rewrite(Stream *stream, OpenWindow *window)
{
	write_window(stream, window, true);
}

void
store_delete(Stream *stream, OpenWindow *window)
{
	if (window->stored == NULL)
		return;
	catalog_pass_command(HeapTupleHeaderGetRawCommandId(window->stored->t_data));
	CatalogTupleDelete(store_get(stream)->table, &window->stored->t_self);
	window->stored = NULL;
}
