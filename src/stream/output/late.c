/*
 * late.c
 *	  Writing the rows that missed a window to <name>_late.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "stream/base/json.h"
#include "stream/base/local_time.h"
#include "stream/base/packer.h"
#include "stream/base/relations.h"
#include "stream/base/tally.h"
#include "stream/capture/drain.h"
#include "stream/output/late.h"

struct LateLog
{
	Targets *targets;
	Progress *progress;
	const pg_tz *zone; /* for event_time; see local_time.h */
	bool has_source;

	/*
	 * A table can be read several times in a step, and a row then be late each time.  For
	 * each record, this has how many like it have been made, and is NULL if none can be.
	 */
	Tally *made;
};

struct LateWriter
{
	LateLog *log;
	LatePolicy policy;
	TimestampTz now;
	MemoryContext memory;
	MemoryContext scratch; /* reset after each record */

	const Input *input; /* that of the last record, for which these are made */
	JsonWriter *json;
	Packer *packer;
	Row captured;
	Tally *seen; /* records of that input, as for "made" */
};

/* "targets" and "progress" are those of the stream that has the late table. */
LateLog *
late_log_open(Targets *targets, Progress *progress, bool reads_a_table_twice)
{
	LateLog *log = palloc(sizeof(LateLog));

	*log = (LateLog){targets, progress, local_zone(query_bound_type(targets->query)),
					 columns_late_has_source(targets->definition),
					 reads_a_table_twice ? tally_create() : NULL};
	return log;
}

LateWriter *
late_writer_create(LateLog *log, LatePolicy policy, TimestampTz now)
{
	LateWriter *writer = palloc(sizeof(LateWriter));

	*writer = (LateWriter){log, policy, now, CurrentMemoryContext};
	writer->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing late row",
											ALLOCSET_DEFAULT_SIZES);
	return writer;
}

static void
prepare_for(LateWriter *writer, const Input *input)
{
	MemoryContext caller = MemoryContextSwitchTo(writer->memory);
	int ncolumns = input->layout->ncolumns;
	TupleDesc captured = layout_describe_captured(input->layout);
	List *columns = NIL;

	for (int i = 0; i < ncolumns; i++)
		columns = lappend_int(columns, i);
	writer->input = input;
	writer->json = json_writer_create(captured, 0, ncolumns);
	writer->packer = packer_create(captured, columns);
	writer->captured = row_create(ncolumns);
	writer->seen = tally_create();
	MemoryContextSwitchTo(caller);
}

static void
read_image(LateWriter *writer, const Input *input, Image image)
{
	if (writer->input != input)
		prepare_for(writer, input);
	for (int i = 0; i < input->layout->ncolumns; i++)
	{
		writer->captured.values[i] = image.columns[IMAGE_CAPTURED + i]->values[image.row];
		writer->captured.nulls[i] = image.columns[IMAGE_CAPTURED + i]->nulls[image.row];
	}
}

/* Has an earlier reading of the same table found this same row late in the same way? */
static bool
is_repeated(LateWriter *writer, const Input *input, Image image, const char *reason)
{
	const bytea *bytes;
	StringInfoData identity;
	uint64 hash;
	TallyEntry *made;
	int64 seen;

	if (writer->log->made == NULL)
		return false;
	read_image(writer, input, image);
	bytes = packer_pack(writer->packer, writer->captured);
	hash = hash_bytes_extended(
		(const unsigned char *) VARDATA(bytes), (int) (VARSIZE(bytes) - VARHDRSZ),
		(uint64) input->source->relid << BITS_PER_BYTE | (uint8) image_tag(image));
	initStringInfo(&identity);
	pack_start(&identity);
	pack_bytes(&identity, &hash, sizeof(hash));
	appendStringInfoString(&identity, reason ? reason : "");

	seen = ++tally_find(writer->seen, pack_finish(&identity), true)->count;
	made = tally_find(writer->log->made, pack_finish(&identity), true);
	pfree(identity.data);
	if (seen <= made->count)
		return true;
	made->count = seen;
	return false;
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

	record.values[LATE_ID] = Int64GetDatum(++writer->log->progress->last_late_id);
	record.values[LATE_ARRIVED_AT] = TimestampTzGetDatum(writer->now);
	record.values[LATE_OPERATION] = CStringGetTextDatum(operation);
	record.values[LATE_EVENT_TIME] = TimestampTzGetDatum(
		local_to_instant(writer->log->zone, DatumGetTimestamp(time.value)));
	record.nulls[LATE_EVENT_TIME] = time.isnull;
	record.values[LATE_REASON] = CStringGetTextDatum(reason);
	record.nulls[LATE_DATA] = record.nulls[LATE_OLD_DATA] = record.nulls[LATE_SOURCE] =
		true;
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

	if (writer->log->has_source)
	{
		record.values[LATE_SOURCE] =
			CStringGetTextDatum(relation_usual_name(layout->source));
		record.nulls[LATE_SOURCE] = false;
	}
	set_data(writer, record, removed);
	if (tag == RECORD_UPDATE)
	{
		drain_unpack_partner(layout, image, writer->captured);
		set_data(writer, record, !removed);
	}
	(void) target_insert(target_get(writer->log->targets, PART_LATE), record);
}

/* A row that is refused because of a purge is recorded even if late rows are dropped. */
static bool
is_recorded(const LateWriter *writer, const char *reason)
{
	return writer->policy != LATE_DROP || strcmp(reason, REASON_PURGED) == 0;
}

/* Count a row as late, without a record. */
void
late_count(LateWriter *writer)
{
	writer->log->progress->rows_late++;
}

/* Record a row, unless such rows are to be dropped. */
void
late_write(LateWriter *writer, const Input *input, Image image, NullableDatum time,
		   const char *reason)
{
	MemoryContext caller;

	if (!is_recorded(writer, reason))
		return;
	read_image(writer, input, image);

	caller = MemoryContextSwitchTo(writer->scratch);
	write_record(writer, image, time, reason);
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writer->scratch);
}

/* Count a row as late, and record it.  With no reason, it is only counted. */
void
late_record(LateWriter *writer, const Input *input, Image image, NullableDatum time,
			const char *reason)
{
	if (is_repeated(writer, input, image, reason))
		return;
	late_count(writer);
	if (reason != NULL)
		late_write(writer, input, image, time, reason);
}

/* Count and record an operation on many rows at once, from some time on. */
void
late_record_operation(LateWriter *writer, const char *operation, Timestamp time,
					  const char *reason)
{
	late_count(writer);
	if (is_recorded(writer, reason))
		(void) target_insert(target_get(writer->log->targets, PART_LATE),
							 begin_record(writer, operation,
										  (NullableDatum){TimestampGetDatum(time), false},
										  reason));
}

/* The targets of the stream that has the late table. */
Targets *
late_targets(const LateWriter *writer)
{
	return writer->log->targets;
}

/*
 * Delete the records of late rows at times that have been repaired, for some keys or all.
 */
void
late_clear(LateWriter *writer, const Clock *clock, Window repaired, LateKeys *only)
{
	Target *late = target_get(writer->log->targets, PART_LATE);
	const pg_tz *zone = writer->log->zone;
	const Row *row;

	target_scan(
		late,
		&(Window){local_to_instant(zone, Max(repaired.start, clock_expired(clock))),
				  local_to_instant(zone, repaired.end)},
		NULL);
	while ((row = target_next(late)) != NULL)
	{
		char *reason = row->nulls[LATE_REASON]
						   ? pstrdup("")
						   : TextDatumGetCString(row->values[LATE_REASON]);

		if ((strcmp(reason, REASON_LATE) == 0 ||
			 strcmp(reason, REASON_PARTLY_LATE) == 0 ||
			 strcmp(reason, REASON_PURGED) == 0) &&
			clock_time_is_intact(
				clock, local_from_instant(
						   zone, DatumGetTimestampTz(row->values[LATE_EVENT_TIME]))) &&
			(only == NULL || late_keys_have(only, row)))
			target_delete(late);
		pfree(reason);
	}
}

/* Release 0.1.0 recorded a local time as if it were in UTC. */
void
late_correct_local_times(Targets *targets, Snapshot snapshot)
{
	const pg_tz *zone = local_zone(query_bound_type(targets->query));
	Target *late = target_get(targets, PART_LATE);
	const Row *row;

	target_scan(late, &ALL_TIME, snapshot);
	while ((row = target_next(late)) != NULL)
	{
		Timestamp local = DatumGetTimestamp(row->values[LATE_EVENT_TIME]);

		if (local_to_instant(zone, local) == local)
			continue;
		row->values[LATE_EVENT_TIME] = TimestampTzGetDatum(local_to_instant(zone, local));
		target_update(late, *row);
	}
}
