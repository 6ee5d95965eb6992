/*
 * capture.c
 *	  The trigger that sends a source's changes to a stream.
 *
 * It runs in the writer's transaction, so it only copies columns.  It evaluates
 * nothing that a user wrote, and takes no lock that a step conflicts with.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "catalog/objectaddress.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"

#include "stream/base/depends.h"
#include "stream/base/guard.h"
#include "stream/base/wake.h"
#include "stream/capture/buffer.h"
#include "stream/capture/capture.h"
#include "stream/capture/chunk.h"
#include "stream/capture/queue.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/triggers.h"

PG_FUNCTION_INFO_V1(windowing_capture);

/* Two images this big still fit in one allocation, and their text in a jsonb. */
#define MAX_IMAGE_BYTES (200 * 1024 * 1024)

/* What we know of one trigger, which may be a partition's copy. */
typedef struct Capture
{
	Oid trigger;
	uint64 generation;
	MemoryContext memory;
	Oid stream; /* invalid if there is none to capture for */
	Bookkeeping books;
	Layout *layout;
	StringInfo header; /* of its chunks */
	int *columns;	   /* the layout's, in this table, from zero */
	int ndeformed;
	bool has_varlena;
} Capture;

Oid capture_expiring = InvalidOid;

static HTAB *captures;

/* Captures are cheap to rebuild, so any change to any relation outdates them all. */
static uint64 generation = 1;

/* The table on which a trigger was made, if a partition's is a copy. */
static Oid
original_table(Oid trigger)
{
	Relation triggers = table_open(TriggerRelationId, AccessShareLock);
	Oid table = InvalidOid;

	while (OidIsValid(trigger))
	{
		HeapTuple tuple =
			get_catalog_object_by_oid(triggers, Anum_pg_trigger_oid, trigger);

		if (tuple == NULL)
			break;
		table = trigger_form(tuple)->tgrelid;
		trigger = trigger_form(tuple)->tgparentid;
	}
	table_close(triggers, AccessShareLock);
	return table;
}

static void
capture_build(Capture *capture, const Trigger *trigger, Oid table)
{
	Oid stream = trigger_stream(trigger->tgqual);
	Oid rule = stream_rule(stream);
	Oid source = original_table(capture->trigger);

	capture->stream = InvalidOid;
	if (!OidIsValid(rule) || !list_member_oid(flow_captured(stream), source))
		return;

	/*
	 * No one would ever empty the queue of an inner stream that has lost its outer one.
	 */
	if (stream_is_inner(stream) && rules_reading(stream, STREAM_RULE_NAME) == NIL)
		return;

	capture->books = bookkeeping_find(stream);
	capture->layout = layout_create(rule, source);
	capture->header = chunk_begin(capture->layout);
	capture->columns = palloc(capture->layout->ncolumns * sizeof(int));
	capture->ndeformed = 0;
	capture->has_varlena = false;
	for (int i = 0; i < capture->layout->ncolumns; i++)
	{
		char *name = get_attname(source, capture->layout->columns[i].attnum, false);
		AttrNumber attnum = get_attnum(table, name);

		if (attnum <= 0)
			elog(ERROR, "partition has no column \"%s\"", name);
		capture->columns[i] = attnum - 1;
		capture->ndeformed = Max(capture->ndeformed, attnum);
		capture->has_varlena |= capture->layout->columns[i].storage.length == -1;
	}
	capture->stream = stream;
}

static Capture *
capture_get(const Trigger *trigger, Oid table)
{
	Capture *capture;
	bool found;

	if (captures == NULL)
		captures =
			hash_create("windowing captures", 16,
						&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Capture)},
						HASH_ELEM | HASH_BLOBS);
	capture = hash_search(captures, &trigger->tgoid, HASH_ENTER, &found);
	if (!found)
		*capture = (Capture){.trigger = trigger->tgoid};
	if (capture->memory == NULL)
		capture->memory = AllocSetContextCreate(CacheMemoryContext, "windowing capture",
												ALLOCSET_SMALL_SIZES);

	/*
	 * An invalidation may arrive while we build.  The writer's lock keeps the columns as
	 * they are, so the result still serves this statement, and the next builds it again.
	 */
	if (capture->generation != generation)
	{
		uint64 building = generation;
		MemoryContext caller = MemoryContextSwitchTo(capture->memory);

		MemoryContextReset(capture->memory);
		capture_build(capture, trigger, table);
		capture->generation = building;
		MemoryContextSwitchTo(caller);
	}
	return capture;
}

static bool
is_too_big(const Capture *capture, const TupleTableSlot *row)
{
	Size bytes = 0;

	for (int i = 0; i < capture->layout->ncolumns; i++)
	{
		if (capture->layout->columns[i].storage.length == -1 &&
			!row->tts_isnull[capture->columns[i]])
			bytes += toast_raw_datum_size(row->tts_values[capture->columns[i]]);
	}
	return bytes > MAX_IMAGE_BYTES;
}

/* Returns false if the row is too big to queue. */
static bool
pack_image(StringInfo out, const Capture *capture, TupleTableSlot *row)
{
	slot_getsomeattrs(row, capture->ndeformed);
	if (capture->has_varlena && is_too_big(capture, row))
		return false;
	image_pack(out, capture->layout, row_of_slot(row), capture->columns);
	return true;
}

static char
tag_of_one_image(const TriggerData *data)
{
	HeapTupleHeader header = data->tg_trigtuple->t_data;

	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		return RECORD_INSERT;

	/* A foreign table's row has no place. */
	if (ItemPointerIsValid(&header->t_ctid) &&
		HeapTupleHeaderIndicatesMovedPartitions(header))
		return RECORD_MOVE;
	return RECORD_DELETE;
}

/* Add a record.  "old" is NULL unless it is of an update. */
static void
capture_record(const Capture *capture, CaptureBuffer *buffer, char tag,
			   TupleTableSlot *row, TupleTableSlot *old)
{
	StringInfo out = buffer_begin_record(buffer, capture->header);
	int start = out->len;
	int middle;
	bool known;

	pack_bytes(out, &tag, 1);
	known = pack_image(out, capture, row);
	middle = out->len;
	if (old != NULL)
	{
		known = known && pack_image(out, capture, old);

		/* Did it change only columns that we do not read? */
		if (known && out->len - middle == middle - start - 1 &&
			memcmp(out->data + start + 1, out->data + middle, out->len - middle) == 0)
			return;
	}

	if (!known)
	{
		out->len = start;
		pack_bytes(out, &(char){RECORD_UNKNOWN}, 1);
	}
	buffer_end_record(buffer);
}

static void
capture_event(const Capture *capture, CaptureBuffer *buffer, const TriggerData *data)
{
	if (TRIGGER_FIRED_BY_UPDATE(data->tg_event))
		capture_record(capture, buffer, RECORD_UPDATE, data->tg_newslot,
					   data->tg_trigslot);
	else if (!TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
		capture_record(capture, buffer, tag_of_one_image(data), data->tg_trigslot, NULL);
	else
	{
		queue_note(capture->stream, NOTE_TRUNCATE, capture->layout->source);
		wake_at_commit();
	}
}

static void
capture_all_rows(const Capture *capture, Relation table)
{
	CaptureBuffer *buffer =
		buffer_for(capture->stream, capture->books.tables[QUEUE_TABLE]);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TableScanDesc scan = table_beginscan(table, snapshot, 0, NULL);
	TupleTableSlot *row = table_slot_create(table, NULL);

	while (table_scan_getnextslot(scan, ForwardScanDirection, row))
	{
		CHECK_FOR_INTERRUPTS();
		capture_record(capture, buffer, RECORD_ATTACH, row, NULL);
	}
	ExecDropSingleTupleTableSlot(row);
	table_endscan(scan);
	UnregisterSnapshot(snapshot);
}

/* Send a stream the rows of a table that has just become a partition of its source. */
void
capture_attached(Relation table, Oid stream)
{
	const Trigger *trigger = triggers_find_for_rows(table, stream);
	const Capture *capture =
		trigger ? capture_get(trigger, RelationGetRelid(table)) : NULL;

	if (capture != NULL && OidIsValid(capture->stream))
		capture_all_rows(capture, table);
}

typedef struct RestoreCheck
{
	const Bookkeeping *books;
	bool stepped_here;
} RestoreCheck;

static void
read_progress(void *arg)
{
	RestoreCheck *check = arg;
	Progress progress;

	if (!bookkeeping_try_lock(check->books, PROGRESS_TABLE))
		return;
	progress = progress_read_latest(check->books);
	check->stepped_here = !progress_awaits_restore(&progress);
}

/*
 * A parallel restore can make a partitioned table's trigger before it loads the
 * partitions, and one of data alone always comes after.  Those rows are not new.  We know
 * a restore by three settings that every dump begins with, and by the stream's not having
 * taken a step here yet.
 */
static bool
is_being_restored(const Bookkeeping *books)
{
	RestoreCheck check = {books, false};

	if (check_function_bodies || row_security || namespace_search_path[0] != '\0')
		return false;
	(void) guard_call(read_progress, &check, BLAME_SERVER);
	return !check.stepped_here;
}

/* For the length of one statement. */
typedef struct CaptureCall
{
	Capture *capture;
	CaptureBuffer *buffer; /* NULL if the statement is not captured */
} CaptureCall;

static CaptureCall *
call_create(FmgrInfo *flinfo, const TriggerData *data)
{
	CaptureCall *call = MemoryContextAllocZero(flinfo->fn_mcxt, sizeof(CaptureCall));
	Capture *capture = call->capture =
		capture_get(data->tg_trigger, RelationGetRelid(data->tg_relation));

	flinfo->fn_extra = call;
	if (!OidIsValid(capture->stream))
		return call;

	/* A session that has run a dump could go on to write new rows, which must count. */
	if (is_being_restored(&capture->books))
		queue_note(capture->stream, NOTE_SUSPECT, InvalidOid);
	else
		call->buffer = buffer_for(capture->stream, capture->books.tables[QUEUE_TABLE]);
	return call;
}

Datum
windowing_capture(PG_FUNCTION_ARGS)
{
	TriggerData *data = (TriggerData *) fcinfo->context;
	CaptureCall *call = fcinfo->flinfo->fn_extra;

	if (!CALLED_AS_TRIGGER(fcinfo) || !TRIGGER_FIRED_AFTER(data->tg_event) ||
		!(TRIGGER_FIRED_FOR_ROW(data->tg_event) ||
		  TRIGGER_FIRED_BY_TRUNCATE(data->tg_event)))
		ereport(
			ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			errmsg("windowing.capture() is only for the triggers that a stream makes"),
			errhint("Use windowing.create_stream()."));

	if (call == NULL)
		call = call_create(fcinfo->flinfo, data);
	if (call->buffer != NULL && OidIsValid(call->capture->stream) &&
		RelationGetRelid(data->tg_relation) != capture_expiring)
		capture_event(call->capture, call->buffer, data);
	return PointerGetDatum(NULL);
}

static void
invalidate(Datum arg, Oid relation)
{
	generation++;
}

void
capture_init(void)
{
	CacheRegisterRelcacheCallback(invalidate, (Datum) 0);
	buffer_init();
}
