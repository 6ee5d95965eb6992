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

static const char *
operation_of(char tag)
{
	switch (tag)
	{
		case RECORD_INSERT:
			return "INSERT";
		case RECORD_ATTACH:
			return "ATTACH";
		case RECORD_DELETE:
			return "DELETE";
		default:
			return "UPDATE";
	}
}

/* A record with no data yet. */
static Row
begin_record(LateWriter *writer, const char *operation, NullableDatum time,
			 const char *reason)
{
	Row record = row_create(LATE_COLUMNS);

	record.values[LATE_ID] = Int64GetDatum(++writer->progress->last_late_id);
	record.values[LATE_ARRIVED_AT] = TimestampTzGetDatum(writer->now);
	record.values[LATE_OPERATION] = CStringGetTextDatum(operation);
	record.values[LATE_EVENT_TIME] = time.value;
	record.nulls[LATE_EVENT_TIME] = time.isnull;
	record.values[LATE_REASON] = CStringGetTextDatum(reason);
	record.nulls[LATE_DATA] = record.nulls[LATE_OLD_DATA] = true;
	return record;
}

static void
set_data(LateWriter *writer, Row record, bool is_old)
{
	LateColumn column = is_old ? LATE_OLD_DATA : LATE_DATA;

	record.values[column] = json_write(writer->json, writer->captured);
	record.nulls[column] = false;
}

static void
write_record(LateWriter *writer, Image image, NullableDatum time, const char *reason)
{
	const Layout *layout = writer->input->layout;
	char tag = image_tag(image);
	bool removed = image_is_removed(image);
	Row record = begin_record(writer, operation_of(tag), time, reason);

	for (int i = 0; i < layout->ncolumns; i++)
	{
		writer->captured.values[i] = image.columns[IMAGE_CAPTURED + i]->values[image.row];
		writer->captured.nulls[i] = image.columns[IMAGE_CAPTURED + i]->nulls[image.row];
	}
	set_data(writer, record, removed);
	if (tag == RECORD_UPDATE)
	{
		drain_unpack_partner(layout, image, writer->captured);
		set_data(writer, record, !removed);
	}
	target_insert(target_get(writer->targets, PART_LATE), record);
}

/* Whoever chose to drop late rows did not ask to be kept in the dark about these. */
static bool
is_recorded(const LateWriter *writer, const char *reason)
{
	return writer->policy != LATE_DROP || strcmp(reason, REASON_PURGED) == 0;
}

/* Count a row as late, without a record. */
void
late_count(LateWriter *writer)
{
	writer->progress->rows_late++;
}

/* Record a row, unless such rows are to be dropped. */
void
late_write(LateWriter *writer, const Input *input, Image image, NullableDatum time,
		   const char *reason)
{
	MemoryContext caller;

	if (!is_recorded(writer, reason))
		return;
	if (writer->input != input)
		prepare_for(writer, input);

	caller = MemoryContextSwitchTo(writer->scratch);
	write_record(writer, image, time, reason);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

/* The two together. */
void
late_record(LateWriter *writer, const Input *input, Image image, NullableDatum time,
			const char *reason)
{
	late_count(writer);
	late_write(writer, input, image, time, reason);
}

/* The same for something that was done to many rows at once, from some time on. */
void
late_record_operation(LateWriter *writer, const char *operation, Timestamp time,
					  const char *reason)
{
	late_count(writer);
	if (is_recorded(writer, reason))
		target_insert(target_get(writer->targets, PART_LATE),
					  begin_record(writer, operation,
								   (NullableDatum){TimestampGetDatum(time), false},
								   reason));
}

/* Delete the records of late rows at times that have been repaired. */
void
late_clear(Targets *targets, const Clock *clock, Window repaired)
{
	Target *late = target_get(targets, PART_LATE);
	const Row *row;

	repaired.start = Max(repaired.start, clock_expired(clock));
	target_scan(late, &repaired, NULL);
	while ((row = target_next(late)) != NULL)
	{
		char *reason = row->nulls[LATE_REASON]
						   ? pstrdup("")
						   : TextDatumGetCString(row->values[LATE_REASON]);

		if ((strcmp(reason, REASON_LATE) == 0 ||
			 strcmp(reason, REASON_PARTLY_LATE) == 0 ||
			 strcmp(reason, REASON_PURGED) == 0) &&
			clock_time_is_intact(clock, DatumGetTimestamp(row->values[LATE_EVENT_TIME])))
			target_delete(late);
		pfree(reason);
	}
}
