/*
 * step.c
 *	  One step of a stream, from start to finish.
 *
 * The caller holds the stream's lock, and is in READ COMMITTED.  The step reads the
 * queue, the source and any other table with one snapshot, taken after that lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/async.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/buffer.h"
#include "stream/catalog.h"
#include "stream/internal.h"
#include "stream/queue.h"

const StepRequest plain_step = {.advance_to = DT_NOBEGIN};

static bool stepping;

/* Make sure that all the stream's parts, and all that it has stored, can be trusted. */
static void
prepare(Stream *stream)
{
	Progress *progress = &stream->progress;
	Timestamp clock = progress->clock;

	progress->rebuild |= parts_mend(stream->definition, stream->triggers);
	pipeline_build(stream);
	adopt_windows(stream);

	/* On processing time, adopting may move the clock, and with it the rows' time. */
	if (progress->clock != clock)
	{
		stream->pipeline = (Pipeline){0};
		pipeline_build(stream);
	}
	if (stream->query->processing_time)
	{
		progress->loaded = true;
		progress->rebuild = progress->recount = false;
	}
}

static void
announce(Oid relid)
{
	char *schema = get_namespace_name(get_rel_namespace(relid));

	Async_Notify("windowing",
				 quote_qualified_identifier(strcmp(schema, "public") == 0 ? NULL : schema,
											get_rel_name(relid)));
}

static void
update_windows(Stream *stream, const StepRequest *request)
{
	Progress *progress = &stream->progress;
	bool repairing = request->repair.start < request->repair.end;

	clock_start(stream);
	stream->dirty = regions_create(stream);
	stream->dirty->loose = true;

	/* Rows whose sum overflows must not stop the repair that would put them right. */
	progress->recount |= repairing;
	if (progress->loaded)
		intake_run(stream);
	else
		load_run(stream, request->whole_load);
	if (request->advance_to != DT_NOBEGIN)
		clock_move(stream, request->advance_to);

	recompute_dirty(stream);
	settle_due(stream, progress->resettle || output_conditions_read_time(stream));
	recompute_stale(stream);
	repair_noted(stream);
	if (repairing)
	{
		repair_range(stream, request->repair);
		late_clear(stream, request->repair);
	}
}

static void
step(Stream *stream, const StepRequest *request)
{
	Progress *progress = &stream->progress;
	Progress before;

	stream->now = GetCurrentTimestamp();
	before = *progress = progress_read_latest(stream->relid);
	prepare(stream);

	buffer_flush_all();
	stream->snapshot = catalog_snapshot();
	PushActiveSnapshot(stream->snapshot);

	/* A chain loads from the top down.  Upstream will call when it has. */
	if (!progress->loaded && stream->query->chained &&
		!progress_read(stream->query->source, stream->snapshot).loaded)
	{
		queue_discard(progress, stream->snapshot);
		progress->wake_at = DT_NOEND;
	}
	else
	{
		targets_begin(stream);
		update_windows(stream, request);
		targets_end(stream);
		retention_run(stream);
		clock_publish(stream, &before);
		progress->rebuild = progress->recount = progress->resettle = false;
	}

	progress->last_step_at = stream->now;
	progress->failures = progress->unfinished = 0;
	progress->last_error = NULL;
	progress_write(progress);
	if (stream->changed)
		announce(stream->relid);

	store_close(stream);
	PopActiveSnapshot();
	catalog_release(stream->snapshot);
}

void
step_run(Oid relid, const StepRequest *request)
{
	if (stepping)
		ereport(ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg("cannot step a stream from within a step"),
				errhint("A stream over another stream's table follows it by itself."));

	stepping = true;
	PG_TRY();
	{
		Stream *stream = stream_open(relid);

		step(stream, request);
		stream_close(stream);
	}
	PG_FINALLY();
	{
		stepping = false;
	}
	PG_END_TRY();
}
