/*
 * prepare.c
 *	  Getting a stream's objects into the order that a step needs.
 *
 * There is work to do only for a stream that is new, has been restored, or is of an
 * earlier release.  The caller holds the stream's lock.
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/acl.h"

#include "compat.h"
#include "stream/base/extension.h"
#include "stream/base/snapshots.h"
#include "stream/capture/buffer.h"
#include "stream/capture/queue.h"
#include "stream/catalog/flow.h"
#include "stream/catalog/ties.h"
#include "stream/catalog/triggers.h"
#include "stream/output/condition.h"
#include "stream/state/recent.h"
#include "stream/state/store.h"
#include "stream/step/prepare.h"
#include "stream/step/reread.h"
#include "stream/step/upgrade.h"

/* NULL for a composite stream, which needs only a progress and a queue. */
static const Input *
input_of(const Stream *stream)
{
	Aggregation *aggregation;

	if (stream->query->composite)
		return NULL;
	aggregation = aggregation_create(stream->query, stream->estate, NULL);
	return linitial(
		sources_create(aggregation, stream->definition->rule, NULL, 0).inputs);
}

static bool
is_missing(const Stream *stream, BookkeepingTable which)
{
	if (OidIsValid(stream->books.tables[which]))
		return false;
	if (which == CLOCKS_TABLE)
		return stream->query->clock_values != NIL && !stream->definition->is_inner;
	return (which < STATE_TABLE || !stream->query->composite) &&
		   (which != VALUES_TABLE || !stream->query->combines) &&
		   (which != RECENT_TABLE || stream->query->keeps_recent);
}

/* The spare queue's rows from another server are taken to be the first source's. */
static bool
collect_spare(const Stream *stream, Progress *progress, Snapshot snapshot)
{
	List *tables = sources_oids(query_tables(stream->query));

	return queue_has_spare(stream->relid, snapshot) &&
		   queue_collect_spare(
			   &stream->books, progress,
			   layout_in_queue(stream->definition->rule, linitial_oid(tables), tables),
			   snapshot);
}

/* Returns true if any was missing that every stream has. */
static bool
create_missing_tables(Stream *stream, const Input *input)
{
	Bookkeeping *books = &stream->books;
	bool missing = false;

	for (BookkeepingTable which = 0; which < BOOKKEEPING_TABLES; which++)
	{
		if (!is_missing(stream, which))
			continue;
		missing |= which < VALUES_TABLE;
		if (which == PROGRESS_TABLE)
			progress_create_table(books);
		else if (which == QUEUE_TABLE)
			queue_create_table(books);
		else if (which == STATE_TABLE)
			store_create_table(books, input->aggregation);
		else if (which == VALUES_TABLE)
			forest_create_table(books);
		else if (which == RECENT_TABLE)
			recent_create_table(books, input);
		else
			value_clocks_create_table(books, stream->query);
	}
	return missing;
}

/* Returns the stream's progress, which has been stored if it was changed. */
Progress
prepare_stream(Stream *stream)
{
	bool outdated = stream->definition->format != DEFINITION_FORMAT;
	Progress progress;

	extension_check_current();
	ties_follow_owner(stream->definition, &stream->books);
	progress = progress_read_latest(&stream->books);
	if (outdated || !stream->books.tied || is_missing(stream, STATE_TABLE) ||
		is_missing(stream, VALUES_TABLE) || is_missing(stream, RECENT_TABLE) ||
		is_missing(stream, CLOCKS_TABLE))
	{
		const Input *input = input_of(stream);
		bool created = create_missing_tables(stream, input);

		if (outdated)
			upgrade_stream(stream, input, &progress);
		else
			progress.recover |= created;

		if (created)
			bookkeeping_warn_if_published(stream->relid);

		/* If the tables were all there, a restore may have yet to bring this row. */
		if (outdated || created)
			progress_write(&stream->books, &progress);
		ties_record(stream->definition, stream->query, &stream->books);
	}
	return progress;
}

/*
 * Check that a stream's changes are being captured, and prepare it.  A trigger that has
 * been off calls for a snapshot that is taken after this, so "has_snapshot" makes that an
 * error.
 */
Progress
prepare_step(Stream *stream, bool has_snapshot)
{
	bool outdated = stream->definition->format != DEFINITION_FORMAT;
	List *triggers;
	Progress progress;

	/* A new owner can read the inner streams only once it has them too. */
	if (stream->query->composite)
		ties_follow_owner(stream->definition, &stream->books);
	triggers = stream_check_capture(stream);
	progress = prepare_stream(stream);
	if (outdated)
		triggers = triggers_read(stream->relid);
	if (prepare_triggers(stream->relid, triggers, &progress) && has_snapshot)
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("a capture trigger was enabled while the stream was taking a step"),
			errhint("Nothing is lost. Try again."));
	return progress;
}

/*
 * Make a stream's capture triggers fire always.  If any did not, it may have been off, so
 * queue a note that changes may have been missed, and return true.  A restore also leaves
 * them so, but most likely has written no new row.
 */
bool
prepare_triggers(Oid stream, List *triggers, const Progress *progress)
{
	if (!triggers_arm(triggers))
		return false;
	queue_note(stream, progress_awaits_restore(progress) ? NOTE_SUSPECT : NOTE_UNKNOWN,
			   InvalidOid);
	return true;
}

/*
 * Bring a step's snapshot up to all that our transaction has done, with all the rows that
 * it sees in the stream's own queue.
 */
void
prepare_queue(const Stream *stream, Progress *progress, Snapshot snapshot)
{
	buffer_flush_all();
	CommandCounterIncrement();
	snapshot->curcid = GetCurrentCommandId(false);
	if (collect_spare(stream, progress, snapshot))
		snapshot->curcid = GetCurrentCommandId(false);
}

/* Do no more than it takes for all that a stream has to be in tables that are dumped. */
void
prepare_only(Oid relid)
{
	Stream *stream = stream_open(relid);
	Progress progress = prepare_stream(stream);
	Snapshot snapshot;
	ListCell *cell;

	buffer_flush_all();
	snapshot = snapshot_take();
	if (collect_spare(stream, &progress, snapshot))
		progress_write(&stream->books, &progress);
	snapshot_release(snapshot);
	foreach (cell, stream_inner_streams(stream->definition))
		prepare_only(lfirst_oid(cell));
	stream_close(stream);
}

static void
need_indexes(Stream *stream)
{
	const StreamQuery *query = stream->query;
	Store *store =
		store_open(&stream->books, aggregation_create(query, stream->estate, NULL), NULL);

	if (conditions_read_time(
			conditions_create(stream->definition, query, NULL, stream->estate)))
		store_need_index(store, STORE_BY_TEST);
	if (query->spec.kind->merges && (query->chained || query->followed != NIL ||
									 triggers_streams_over(stream->relid) != NIL))
		store_need_index(store, STORE_BY_START);
	if (query->clock_keys != NIL)
		store_need_index(store, STORE_BY_CLOCK);
	store_close(store);
}

/*
 * Make the indexes that a stream's steps would, so that a dump of the schema does not
 * depend on whether it has taken any.  A stream of sessions above it now needs one too.
 */
void
prepare_indexes(Oid relid)
{
	List *streams = lappend_oid(flow_inner_streams(relid), relid);
	ListCell *cell;

	foreach (cell, flow_sources(relid))
	{
		if (OidIsValid(stream_rule(lfirst_oid(cell))) &&
			object_ownercheck(RelationRelationId, lfirst_oid(cell), GetUserId()) &&
			stream_try_lock(lfirst_oid(cell)))
			streams = lappend_oid(streams, lfirst_oid(cell));
	}
	foreach (cell, streams)
	{
		Stream *stream = stream_open(lfirst_oid(cell));

		if (OidIsValid(stream->books.tables[STATE_TABLE]))
			need_indexes(stream);
		stream_close(stream);
	}
}
