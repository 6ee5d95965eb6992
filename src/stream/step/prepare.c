/*
 * prepare.c
 *	  Getting a stream's objects into the order that a step needs.
 *
 * There is work to do only for a stream that is new, has been restored, or is of an
 * earlier release.  The caller holds the stream's lock.
 */
#include "postgres.h"

#include "access/xact.h"

#include "stream/base/extension.h"
#include "stream/base/system.h"
#include "stream/capture/buffer.h"
#include "stream/capture/queue.h"
#include "stream/catalog/ties.h"
#include "stream/state/recent.h"
#include "stream/state/store.h"
#include "stream/step/prepare.h"
#include "stream/step/reread.h"
#include "stream/step/upgrade.h"

static const Input *
input_of(const Stream *stream)
{
	Aggregation *aggregation = aggregation_create(stream->query, stream->estate, NULL);

	return linitial(
		sources_create(aggregation, stream->definition->rule, NULL, 0).inputs);
}

static bool
is_missing(const Stream *stream, BookkeepingTable which)
{
	return !OidIsValid(stream->books.tables[which]) &&
		   (which != VALUES_TABLE || !stream->query->combines) &&
		   (which != RECENT_TABLE || stream->query->keeps_recent);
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
			store_create_table(books, input->aggregation->grouping);
		else if (which == VALUES_TABLE)
			forest_create_table(books);
		else
			recent_create_table(books, input);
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
	if (outdated || !stream->books.tied || is_missing(stream, VALUES_TABLE) ||
		is_missing(stream, RECENT_TABLE))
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

/* Do no more than it takes for all that a stream has to be in tables that are dumped. */
void
prepare_only(Oid relid)
{
	Stream *stream = stream_open(relid);
	Progress progress = prepare_stream(stream);
	Snapshot snapshot;

	buffer_flush_all();
	snapshot = snapshot_take();
	if (queue_has_spare(relid, snapshot) &&
		queue_collect_spare(&stream->books, &progress, input_of(stream)->layout,
							snapshot))
		progress_write(&stream->books, &progress);
	snapshot_release(snapshot);
	stream_close(stream);
}
