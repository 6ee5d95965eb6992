/*
 * late.c
 *	  Writing the rows that missed a window to <name>_late.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/drain.h"
#include "stream/internal.h"
#include "stream/json.h"

typedef struct LateWriter
{
	JsonWriter *json;
	Row image;
	MemoryContext memory;
} LateWriter;

static LateWriter *
writer_get(Stream *stream)
{
	int ncolumns = stream->pipeline.layout->header.ncolumns;
	LateWriter *writer = stream->late;
	MemoryContext caller;

	if (writer != NULL)
		return writer;

	caller = MemoryContextSwitchTo(stream->memory);
	writer = palloc0(sizeof(LateWriter));
	writer->json = json_writer_create(stream->pipeline.raw_desc, ncolumns);
	writer->image =
		(Row){palloc(ncolumns * sizeof(Datum)), palloc(ncolumns * sizeof(bool))};
	writer->memory = AllocSetContextCreate(stream->memory, "windowing late row",
										   ALLOCSET_DEFAULT_SIZES);
	MemoryContextSwitchTo(caller);
	return stream->late = writer;
}

static void
write_record(Stream *stream, LateWriter *writer, RawRow raw, NullableDatum time,
			 const char *reason)
{
	const Layout *layout = stream->pipeline.layout;
	char tag = raw_tag(stream, raw);
	bool removed = raw_is_removed(stream, raw);
	Datum values[LATE_COLUMNS] = {
		[LATE_ID] = Int64GetDatum(++stream->progress.last_late_id),
		[LATE_ARRIVED_AT] = TimestampTzGetDatum(stream->now),
		[LATE_OPERATION] = CStringGetTextDatum(tag == RECORD_INSERT	  ? "INSERT"
											   : tag == RECORD_DELETE ? "DELETE"
																	  : "UPDATE"),
		[LATE_EVENT_TIME] = time.value,
		[LATE_REASON] = CStringGetTextDatum(reason),
	};
	bool nulls[LATE_COLUMNS] = {[LATE_EVENT_TIME] = time.isnull,
								[LATE_DATA] = tag == RECORD_DELETE || tag == RECORD_MOVE,
								[LATE_OLD_DATA] = tag == RECORD_INSERT};

	for (int i = 0; i < layout->header.ncolumns; i++)
	{
		writer->image.values[i] = raw.columns[i]->values[raw.row];
		writer->image.nulls[i] = raw.columns[i]->nulls[raw.row];
	}
	values[removed ? LATE_OLD_DATA : LATE_DATA] =
		json_write(writer->json, writer->image.values, writer->image.nulls);
	if (tag == RECORD_UPDATE)
	{
		drain_unpack_partner(layout, raw_extra(stream, raw, RAW_PARTNER)->values[raw.row],
							 writer->image.values, writer->image.nulls);
		values[removed ? LATE_DATA : LATE_OLD_DATA] =
			json_write(writer->json, writer->image.values, writer->image.nulls);
	}
	target_insert(target_get(stream, PART_LATE), (Row){values, nulls});
}

/* Count a row as late, and if "keep", record it. */
void
late_record(Stream *stream, RawRow raw, NullableDatum time, const char *reason, bool keep)
{
	LateWriter *writer = writer_get(stream);
	MemoryContext caller;

	stream->progress.rows_late++;
	if (!keep || stream->options->on_late == LATE_DROP)
		return;

	caller = MemoryContextSwitchTo(writer->memory);
	write_record(stream, writer, raw, time, reason);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->memory);
}

/* Delete the records of late rows at times that have been repaired. */
void
late_clear(Stream *stream, Window repaired)
{
	const WindowSpec *spec = stream->spec;
	Target *late = target_get(stream, PART_LATE);
	const Row *row;

	/* A row outside the range is taken in too, if its one window is in it. */
	if (spec->kind->on_grid && spec->kind->disjoint && !stream->query->per_row)
		repaired = window_reach(spec, repaired);

	target_seek_range(
		late, (Window){Max(repaired.start, stream->progress.expired), repaired.end},
		SnapshotSelf);
	while ((row = target_next(late)) != NULL)
	{
		char *reason = row->nulls[LATE_REASON]
						   ? pstrdup("")
						   : TextDatumGetCString(row->values[LATE_REASON]);

		if ((strcmp(reason, REASON_LATE) == 0 ||
			 strcmp(reason, REASON_PARTLY_LATE) == 0) &&
			repair_can_take(stream, DatumGetTimestamp(row->values[LATE_EVENT_TIME])))
			target_delete(late);
		pfree(reason);
	}
}
