/*
 * capture.c
 *	  The trigger that sends a source's changes to a stream.
 *
 * It runs in the writer's transaction, so it only copies columns.  It evaluates
 * nothing that a user wrote, and takes no lock that a step conflicts with.
 *
 * A trigger names its stream in its WHEN clause, as a regclass constant that is
 * never NULL.  Unlike an argument, that follows renames and orders a dump.  Unlike
 * the FROM of a constraint trigger, it asks no rights on the stream of whoever
 * adds a partition to the source.
 *
 * Anyone can make such a trigger, so a chunk says which table it came from, and a
 * step ignores those from any but its source.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/table.h"
#include "catalog/objectaddress.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type_d.h"
#include "commands/trigger.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "plan/match.h"
#include "stream/buffer.h"
#include "stream/capture.h"
#include "stream/definition.h"
#include "stream/progress.h"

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
	Layout *layout;
	uint64 layout_version;
	int *columns; /* the layout's, in this table, from zero */
	int ndeformed;
	bool has_varlena;
} Capture;

Oid capture_expiring = InvalidOid;

static HTAB *captures;

/* Captures are cheap to rebuild, so any change to any relation outdates them all. */
static uint64 generation = 1;

Oid
capture_function(void)
{
	return windowing_function("capture", 0, NULL);
}

/* The stream named in a trigger's WHEN clause, or InvalidOid. */
Oid
capture_trigger_stream(const char *when)
{
	NullTest *test = when ? stringToNode(when) : NULL;
	Const *stream = test && IsA(test, NullTest) && test->nulltesttype == IS_NOT_NULL
						? (Const *) test->arg
						: NULL;

	if (stream == NULL || !IsA(stream, Const) || stream->consttype != REGCLASSOID ||
		stream->constisnull)
		return InvalidOid;
	return DatumGetObjectId(stream->constvalue);
}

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
		table = ((Form_pg_trigger) GETSTRUCT(tuple))->tgrelid;
		trigger = ((Form_pg_trigger) GETSTRUCT(tuple))->tgparentid;
	}
	table_close(triggers, AccessShareLock);
	return table;
}

static void
capture_build(Capture *capture, const TriggerData *data)
{
	static uint64 last_layout_version;
	Oid stream = capture_trigger_stream(data->tg_trigger->tgqual);
	Oid rule = definition_rule(stream);
	Oid source = original_table(capture->trigger);

	capture->stream = InvalidOid;
	if (!OidIsValid(rule) || !OidIsValid(source))
		return;

	capture->layout = layout_create(stream, rule, source);
	capture->layout_version = ++last_layout_version;
	capture->columns = palloc(capture->layout->header.ncolumns * sizeof(int));
	capture->ndeformed = 0;
	capture->has_varlena = false;
	for (int i = 0; i < capture->layout->header.ncolumns; i++)
	{
		char *name = get_attname(source, capture->layout->columns[i].attnum, false);
		AttrNumber attnum = get_attnum(RelationGetRelid(data->tg_relation), name);

		if (attnum <= 0)
			elog(ERROR, "partition has no column \"%s\"", name);
		capture->columns[i] = attnum - 1;
		capture->ndeformed = Max(capture->ndeformed, attnum);
		capture->has_varlena |= capture->layout->columns[i].storage.length == -1;
	}
	capture->stream = stream;
}

static Capture *
capture_get(const TriggerData *data)
{
	Capture *capture;
	bool found;

	if (captures == NULL)
		captures =
			hash_create("windowing captures", 16,
						&(HASHCTL){.keysize = sizeof(Oid), .entrysize = sizeof(Capture)},
						HASH_ELEM | HASH_BLOBS);
	capture = hash_search(captures, &data->tg_trigger->tgoid, HASH_ENTER, &found);
	if (!found)
		*capture = (Capture){.trigger = data->tg_trigger->tgoid};
	if (capture->memory == NULL)
		capture->memory = AllocSetContextCreate(CacheMemoryContext, "windowing capture",
												ALLOCSET_SMALL_SIZES);

	/* The writer's lock keeps the columns as they are, so one attempt is enough. */
	if (capture->generation != generation)
	{
		uint64 building = generation;
		MemoryContext caller = MemoryContextSwitchTo(capture->memory);

		MemoryContextReset(capture->memory);
		capture_build(capture, data);
		capture->generation = building;
		MemoryContextSwitchTo(caller);
	}
	return capture;
}

static bool
is_too_big(const Capture *capture, const TupleTableSlot *row)
{
	Size bytes = 0;

	for (int i = 0; i < capture->layout->header.ncolumns; i++)
	{
		if (capture->layout->columns[i].storage.length == -1 &&
			!row->tts_isnull[capture->columns[i]])
			bytes += toast_raw_datum_size(row->tts_values[capture->columns[i]]);
	}
	return bytes > MAX_IMAGE_BYTES;
}

static bool
pack_image(StringInfo out, const Capture *capture, TupleTableSlot *row)
{
	int ncolumns = capture->layout->header.ncolumns;
	int bitmap = out->len;

	slot_getsomeattrs(row, capture->ndeformed);
	if (capture->has_varlena && is_too_big(capture, row))
		return false;

	for (int i = 0; i < BITMAPLEN(ncolumns); i++)
		pack_bytes(out, &(char){0}, 1);
	for (int i = 0; i < ncolumns; i++)
	{
		int column = capture->columns[i];

		if (row->tts_isnull[column])
			((bits8 *) out->data)[bitmap + i / BITS_PER_BYTE] |= 1 << (i % BITS_PER_BYTE);
		else
			pack_datum(out, row->tts_values[column], capture->layout->columns[i].storage);
	}
	return true;
}

static char
tag_of_one_image(const TriggerData *data)
{
	if (TRIGGER_FIRED_BY_INSERT(data->tg_event))
		return RECORD_INSERT;
	return HeapTupleHeaderIndicatesMovedPartitions(data->tg_trigtuple->t_data)
			   ? RECORD_MOVE
			   : RECORD_DELETE;
}

static void
capture_event(const Capture *capture, CaptureBuffer *buffer, const TriggerData *data)
{
	StringInfo out =
		buffer_begin_record(buffer, capture->layout, capture->layout_version);
	int start = out->len;
	bool known = false;

	if (TRIGGER_FIRED_BY_UPDATE(data->tg_event))
	{
		int middle;

		pack_bytes(out, &(char){RECORD_UPDATE}, 1);
		known = pack_image(out, capture, data->tg_newslot);
		middle = out->len;
		known = known && pack_image(out, capture, data->tg_trigslot);

		/* Did it change only columns that we do not read? */
		if (known && out->len - middle == middle - start - 1 &&
			memcmp(out->data + start + 1, out->data + middle, out->len - middle) == 0)
			return;
	}
	else if (!TRIGGER_FIRED_BY_TRUNCATE(data->tg_event))
	{
		pack_bytes(out, &(char){tag_of_one_image(data)}, 1);
		known = pack_image(out, capture, data->tg_trigslot);
	}

	if (!known)
	{
		out->len = start;
		pack_bytes(out, &(char){RECORD_UNKNOWN}, 1);
	}
	buffer_end_record(buffer);
}

/*
 * A parallel restore can make a partitioned table's trigger before it loads the
 * partitions.  Those rows are not new.  We know a restore by a setting that every
 * dump begins with, and by the stream's not having taken a step here yet.
 */
static bool
is_being_restored(Oid stream)
{
	Progress progress;

	if (check_function_bodies)
		return false;
	progress = progress_read_latest(stream);
	return progress_awaits_restore(&progress);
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

	call->capture = capture_get(data);
	if (OidIsValid(call->capture->stream) && !is_being_restored(call->capture->stream))
		call->buffer = buffer_for(call->capture->stream);
	flinfo->fn_extra = call;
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
