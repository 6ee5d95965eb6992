/*
 * late.c
 *	  Writing the rows that missed a window to <name>_late.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "stream/base/json.h"
#include "stream/capture/drain.h"
#include "stream/output/late.h"

struct LateWriter
{
	Targets *targets;
	LatePolicy policy;
	Progress *progress;
	TimestampTz now;
	MemoryContext memory;
	MemoryContext scratch; /* reset after each record */

	const Input *input; /* that of the last record, for which these are made */
	JsonWriter *json;
	Row captured;
};

LateWriter *
late_writer_create(Targets *targets, LatePolicy policy, Progress *progress,
				   TimestampTz now)
{
	LateWriter *writer = palloc(sizeof(LateWriter));

	*writer = (LateWriter){targets, policy, progress, now, CurrentMemoryContext};
	writer->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing late row",
											ALLOCSET_DEFAULT_SIZES);
	return writer;
}

static void
prepare_for(LateWriter *writer, const Input *input)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->memory);

	writer->input = input;
	writer->json =
		json_writer_create(input->image_desc, IMAGE_CAPTURED, input->layout->ncolumns);
	writer->captured = row_create(input->layout->ncolumns);
	MemoryContextSwitchTo(caller);
}

static void
write_record(LateWriter *writer, Image image, NullableDatum time, const char *reason)
{
	const Layout *layout = writer->input->layout;
	char tag = image_tag(image);
	bool removed = image_is_removed(image);
	Datum values[LATE_COLUMNS] = {
		[LATE_ID] = Int64GetDatum(++writer->progress->last_late_id),
		[LATE_ARRIVED_AT] = TimestampTzGetDatum(writer->now),
		[LATE_OPERATION] = CStringGetTextDatum(tag == RECORD_INSERT	  ? "INSERT"
											   : tag == RECORD_DELETE ? "DELETE"
																	  : "UPDATE"),
		[LATE_EVENT_TIME] = time.value,
		[LATE_REASON] = CStringGetTextDatum(reason),
	};
	bool nulls[LATE_COLUMNS] = {[LATE_EVENT_TIME] = time.isnull,
								[LATE_DATA] = tag == RECORD_DELETE || tag == RECORD_MOVE,
								[LATE_OLD_DATA] = tag == RECORD_INSERT};

	for (int i = 0; i < layout->ncolumns; i++)
	{
		writer->captured.values[i] = image.columns[IMAGE_CAPTURED + i]->values[image.row];
		writer->captured.nulls[i] = image.columns[IMAGE_CAPTURED + i]->nulls[image.row];
	}
	values[removed ? LATE_OLD_DATA : LATE_DATA] =
		json_write(writer->json, writer->captured);
	if (tag == RECORD_UPDATE)
	{
		drain_unpack_partner(layout, image, writer->captured);
		values[removed ? LATE_DATA : LATE_OLD_DATA] =
			json_write(writer->json, writer->captured);
	}
	target_insert(target_get(writer->targets, PART_LATE), (Row){values, nulls});
}

/* Count a row as late, without a record. */
void
late_count(LateWriter *writer)
{
	writer->progress->rows_late++;
}

/* Count a row as late, and unless such rows are to be dropped, record it. */
void
late_record(LateWriter *writer, const Input *input, Image image, NullableDatum time,
			const char *reason)
{
	MemoryContext caller;

	late_count(writer);
	if (writer->policy == LATE_DROP)
		return;
	if (writer->input != input)
		prepare_for(writer, input);

	caller = MemoryContextSwitchTo(writer->scratch);
	write_record(writer, image, time, reason);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

/* Delete the records of late rows at times that have been repaired. */
void
late_clear(Targets *targets, const Clock *clock, Window repaired)
{
	const WindowSpec *spec = &targets->query->spec;
	Target *late = target_get(targets, PART_LATE);
	const Row *row;

	/* A row outside the range is taken in too, if its one window is in it. */
	if (spec->kind->on_grid && spec->kind->disjoint && !targets->query->per_row)
		repaired = window_reach(spec, repaired);
	repaired.start = Max(repaired.start, clock_expired(clock));

	target_scan(late, &repaired, NULL);
	while ((row = target_next(late)) != NULL)
	{
		char *reason = row->nulls[LATE_REASON]
						   ? pstrdup("")
						   : TextDatumGetCString(row->values[LATE_REASON]);

		if ((strcmp(reason, REASON_LATE) == 0 ||
			 strcmp(reason, REASON_PARTLY_LATE) == 0) &&
			clock_time_is_intact(clock, DatumGetTimestamp(row->values[LATE_EVENT_TIME])))
			target_delete(late);
		pfree(reason);
	}
}
