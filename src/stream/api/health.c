/*
 * health.c
 *	  How a stream is getting on, whether it is here or is made of shards.
 *
 * A role sees the streams that it can read.  A problem can quote a source row, so its
 * words are only for the owner, and for roles that may see others' queries.
 */
#include "postgres.h"

#include "catalog/pg_authid_d.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "citus/citus.h"
#include "stream/api/health.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/base/snapshots.h"
#include "stream/base/texts.h"
#include "stream/base/wake.h"
#include "stream/capture/queue.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/triggers.h"
#include "stream/input/aggregation.h"

typedef struct Examination
{
	Oid stream;
	Health health;
} Examination;

bool
health_is_privileged(Oid stream)
{
	return has_privs_of_role(GetUserId(), relation_owner(stream)) ||
		   has_privs_of_role(GetUserId(), ROLE_PG_READ_ALL_STATS);
}

bool
health_may_see(Oid stream)
{
	return health_is_privileged(stream) ||
		   pg_class_aclcheck_ext(stream, GetUserId(), ACL_SELECT, &(bool){false}) ==
			   ACLCHECK_OK;
}

Health
health_blank(void)
{
	return (Health){.clock = DT_NOBEGIN, .last_step_at = DT_NOBEGIN};
}

/* Until a stream has been prepared, it has no table in which to record why that fails. */
static void
rehearse_preparing(Oid relid)
{
	Stream *stream = stream_open(relid);

	(void) aggregation_create(stream->query, stream->estate, NULL);
	stream_close(stream);
}

/* Raises the error that the next step would, if it is one that can be foreseen. */
static void
check_definition(void *arg)
{
	Oid stream = ((Examination *) arg)->stream;
	Definition *definition = stream_lock_definition(stream);
	ListCell *member;
	ListCell *cell;

	extension_check_current();
	citus_check_stream(stream);
	if (flow_sources(stream) == NIL)
		definition_damaged(stream, "Its source has no capture triggers.");
	foreach (member, lappend_oid(stream_inner_streams(definition), stream))
	{
		List *triggers = triggers_read(lfirst_oid(member));

		foreach (cell, flow_captured(lfirst_oid(member)))
			triggers_check(lfirst_oid(member), &(Source){.relid = lfirst_oid(cell)},
						   triggers);
	}
	if (definition->format != DEFINITION_FORMAT)
		rehearse_preparing(stream);
}

static Backlog
find_backlog(const Bookkeeping *books, const Progress *progress, Snapshot snapshot)
{
	Backlog backlog = queue_backlog(books, progress, snapshot, false);
	ListCell *cell;

	/* Inner streams that read one table each have its rows. */
	foreach (cell, flow_inner_streams(books->stream))
	{
		Bookkeeping inner = bookkeeping_find(lfirst_oid(cell));
		Progress theirs = progress_read(&inner, snapshot);
		Backlog waiting = queue_backlog(&inner, &theirs, snapshot, false);

		backlog = (Backlog){Max(backlog.rows, waiting.rows),
							Min(backlog.oldest, waiting.oldest)};
	}
	return backlog;
}

static void
read_progress(void *arg)
{
	Examination *examination = arg;
	Bookkeeping books = bookkeeping_find(examination->stream);
	Snapshot snapshot = snapshot_take();
	Progress progress = progress_read(&books, snapshot);
	Backlog backlog;
	const char *no_worker;

	(void) wake_worker_pid(&no_worker);
	examination->health =
		(Health){.is_known = true,
				 .paused = progress.paused,
				 .loaded = progress.loaded,
				 .load_fraction = progress.loaded ? 1 : progress.load_fraction,
				 .clock = Min(progress.clock, progress.lagging_clock),
				 .rows_in = progress.rows_in,
				 .rows_late = progress.rows_late,
				 .rows_reread = progress.rows_reread,
				 .last_step_at = progress.last_step_at,
				 .last_step_time = progress.last_step_time,
				 .problem = progress.last_error || progress.paused ? progress.last_error
																   : no_worker};

	backlog = find_backlog(&books, &progress, snapshot);
	snapshot_release(snapshot);
	examination->health.pending_rows = backlog.rows;
	if (backlog.rows > 0)
		examination->health.lag = Max(GetCurrentTimestamp() - backlog.oldest, 0);
}

static void
ask_shards(void *arg)
{
	((Examination *) arg)->health = citus_health(((Examination *) arg)->stream);
}

/* This raises no error on the stream's account, but gives it as the problem. */
Health
health_of(Oid stream)
{
	Examination examination = {stream, health_blank()};
	Health *health = &examination.health;
	ErrorData *unsound = guard_call(check_definition, &examination, BLAME_SERVER);
	ErrorData *unread = guard_call(citus_has_table(stream) ? ask_shards : read_progress,
								   &examination, BLAME_SERVER);

	if (unsound != NULL || unread != NULL)
		health->problem = (unsound ? unsound : unread)->message;
	if (health->problem != NULL && !health_is_privileged(stream))
		health->problem = "";
	else if (health->problem != NULL && citus_is_shard(stream))
		health->problem = psprintf("%s: %s", get_rel_name(stream), health->problem);
	return *health;
}

/* A whole is as slow as its slowest part.  A shard that has had no row has no clock. */
void
health_add(Health *total, Health part, int parts_before)
{
	total->is_known = (parts_before == 0 || total->is_known) && part.is_known;
	total->loaded = (parts_before == 0 || total->loaded) && part.loaded;
	total->paused |= part.paused;
	total->load_fraction +=
		(part.load_fraction - total->load_fraction) / (parts_before + 1);
	if (total->clock == DT_NOBEGIN ||
		(part.clock != DT_NOBEGIN && part.clock < total->clock))
		total->clock = part.clock;
	total->rows_in += part.rows_in;
	total->rows_late += part.rows_late;
	total->rows_reread += part.rows_reread;
	total->pending_rows += part.pending_rows;
	total->lag = Max(total->lag, part.lag);
	total->last_step_at = Max(total->last_step_at, part.last_step_at);
	total->last_step_time = Max(total->last_step_time, part.last_step_time);
	if (total->problem == NULL)
		total->problem = part.problem;
}

/* For another node, which has the same release of the extension. */
char *
health_to_text(Health health)
{
	int64 numbers[] = {health.is_known,		health.paused,
					   health.loaded,		(int64) (health.load_fraction * 1e6),
					   health.clock,		health.rows_in,
					   health.rows_late,	health.rows_reread,
					   health.pending_rows, health.lag,
					   health.last_step_at, health.last_step_time};
	TextWriter *writer = texts_begin();

	for (size_t i = 0; i < lengthof(numbers); i++)
		texts_add(writer, psprintf(INT64_FORMAT, numbers[i]));
	texts_add(writer, health.problem);
	return texts_finish(writer);
}

static int64
next_number(TextReader *reader)
{
	return strtoi64(texts_next(reader, false), NULL, 10);
}

Health
health_from_text(const char *text)
{
	TextReader reader = texts_read(text);
	Health health;

	health.is_known = next_number(&reader) != 0;
	health.paused = next_number(&reader) != 0;
	health.loaded = next_number(&reader) != 0;
	health.load_fraction = (float8) next_number(&reader) / 1e6;
	health.clock = next_number(&reader);
	health.rows_in = next_number(&reader);
	health.rows_late = next_number(&reader);
	health.rows_reread = next_number(&reader);
	health.pending_rows = next_number(&reader);
	health.lag = next_number(&reader);
	health.last_step_at = next_number(&reader);
	health.last_step_time = next_number(&reader);
	health.problem = texts_next(&reader, true);
	return health;
}
