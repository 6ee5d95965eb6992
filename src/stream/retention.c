/*
 * retention.c
 *	  Deleting final windows, and their late and change rows, once they are old.
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "stream/capture.h"
#include "stream/internal.h"

static void
expire_table(Stream *stream, DefinitionPart part)
{
	Timestamp expired = stream->progress.expired;
	int is_final = list_length(stream->query->outputs);
	Target *table = target_get(stream, part);
	const Row *row;

	target_seek_range(table,
					  (Window){DT_NOBEGIN, part == PART_LATE ? query_earliest_start(
																   stream->query, expired)
															 : time_add(expired, 1)},
					  SnapshotSelf);
	while ((row = target_next(table)) != NULL)
	{
		if (part == PART_LATE ||
			(stream_is_final(stream, output_window(stream, row), expired) &&
			 (part == PART_FEED || DatumGetBool(row->values[is_final]))))
			target_delete(table);
	}
}

/*
 * A stream over this one recomputes its open windows from our rows, so those that
 * it may yet need are kept.  It does not hear of the others going.
 */
void
retention_run(Stream *stream)
{
	Progress *progress = &stream->progress;
	Timestamp expired =
		Min(time_add_interval(progress->clock, stream->options->retention, -1),
			progress->horizon);
	ListCell *cell;

	if (stream->options->retention == NULL)
		return;
	foreach (cell, parts_downstream(stream->relid))
		expired = Min(expired, progress_read(lfirst_oid(cell), stream->snapshot).settled);
	progress->expired = Max(progress->expired, expired);
	if (progress->expired == DT_NOBEGIN)
		return;

	capture_expiring = stream->relid;
	PG_TRY();
	{
		targets_begin(stream);
		for (DefinitionPart part = PART_RESULT; part <= PART_FEED; part++)
		{
			if (OidIsValid(definition_table(stream->definition, part)))
				expire_table(stream, part);
		}
		targets_end(stream);
	}
	PG_FINALLY();
	{
		capture_expiring = InvalidOid;
	}
	PG_END_TRY();
}
