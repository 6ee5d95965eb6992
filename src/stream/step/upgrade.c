/*
 * upgrade.c
 *	  Moving a stream of release 0.1.0 out of the shared tables and into its own.
 *
 * ALTER EXTENSION UPDATE does this for the first streams (see update.c).  Any others, and
 * those from a dump of that release, have it done by whoever first touches them.  The
 * format of a stream's rule says if it has happened: that is rewritten here, in the same
 * transaction, and that release's library cannot read the new one.  So a process that
 * still has that library loaded takes no further step.
 *
 * Format 1 had a row in windowing.state for each open window.  Its key was there twice,
 * as packed bytes and as text.  Bytes were good only on the server that wrote them, and
 * while the "shapes" in windowing.progress still described the query.
 */
#include "postgres.h"

#include "catalog/pg_attrdef.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "stream/base/guard.h"
#include "stream/base/snapshots.h"
#include "stream/base/types.h"
#include "stream/catalog/shared.h"
#include "stream/catalog/triggers.h"
#include "stream/output/late.h"
#include "stream/state/store.h"
#include "stream/step/old_state.h"
#include "stream/step/upgrade.h"

/* The flags that had the numbers which they have today. */
#define FORMAT_1_FLAGS (0xFF | WINDOW_REOPENED)

typedef struct Upgrade
{
	const Aggregation *aggregation;
	OldStates *states; /* NULL if the aggregates do not combine */
	bool keys_readable;
	bool states_readable;

	SharedScan *scan;
	HeapTuple tuple; /* the window in hand */
	Key key;
} Upgrade;

static char *
describe_keys(const Grouping *grouping)
{
	StringInfo out = makeStringInfo();

	for (int i = 0; i < grouping->ncolumns; i++)
		appendStringInfo(out, " %u", TupleDescAttr(grouping->desc, i)->atttypid);
	return out->data;
}

/* The shape ends with an OID for each generated column, which a restore has changed. */
static bool
has_state_shape(const Upgrade *upgrade, const Input *input, const char *stored,
				bool restored)
{
	char *shape = old_states_describe(upgrade->states);

	for (int i = 0; i < input->layout->nread; i++)
	{
		AttrNumber attnum = input->layout->columns[i].attnum;

		if (!get_attgenerated(input->source->relid, attnum) ||
			input->aggregation->query->processing_time)
			continue;
		if (restored)
			return strncmp(stored, psprintf("%s; ", shape), strlen(shape) + 2) == 0;
		shape =
			psprintf("%s; %u", shape, GetAttrDefaultOid(input->source->relid, attnum));
	}
	return strcmp(stored, shape) == 0;
}

static const char *
stored_shape(SharedScan *scan, HeapTuple tuple, const char *column)
{
	NullableDatum stored = shared_value(scan, tuple, column);

	return stored.isnull ? "unknown" : TextDatumGetCString(stored.value);
}

/*
 * Delete the row of progress, which has been read, and see which bytes can be believed.
 */
static void
take_shapes(Upgrade *upgrade, const Input *input, const Progress *progress,
			Snapshot snapshot)
{
	SharedScan *scan = shared_begin(SHARED_PROGRESS, progress->stream, snapshot, true);
	HeapTuple tuple = shared_next(scan);

	if (tuple != NULL)
	{
		upgrade->keys_readable =
			!progress_awaits_restore(progress) &&
			strcmp(stored_shape(scan, tuple, "key_shape"),
				   describe_keys(upgrade->aggregation->grouping)) == 0;
		upgrade->states_readable =
			upgrade->states != NULL &&
			has_state_shape(upgrade, input, stored_shape(scan, tuple, "state_shape"),
							progress_awaits_restore(progress)) &&
			(upgrade->keys_readable || old_states_are_portable(upgrade->states));
	}
	shared_end(scan);
}

static Datum
column(const Upgrade *upgrade, const char *name)
{
	return shared_value(upgrade->scan, upgrade->tuple, name).value;
}

static void
read_key_bytes(Upgrade *upgrade)
{
	const Grouping *grouping = upgrade->aggregation->grouping;
	bytea *bytes = DatumGetByteaP(column(upgrade, "key"));
	const char *in = VARDATA(bytes);

	for (int i = 0; i < grouping->ncolumns; i++)
		upgrade->key.values[i] =
			unpack_nullable(&in, &upgrade->key.nulls[i], grouping->storage[i]);
}

/* This fails if a key's type was changed after the last step before a dump. */
static void
read_key_text(void *arg)
{
	Upgrade *upgrade = arg;
	const Grouping *grouping = upgrade->aggregation->grouping;
	Datum *texts;
	int count;

	deconstruct_array(DatumGetArrayTypeP(column(upgrade, "key_text")), TEXTOID, -1, false,
					  TYPALIGN_INT, &texts, &upgrade->key.nulls, &count);
	if (count != grouping->ncolumns)
		elog(ERROR, "an open window has a key of %d columns", count);
	for (int i = 0; i < count; i++)
	{
		if (!upgrade->key.nulls[i])
			upgrade->key.values[i] =
				value_from_text(TextDatumGetCString(texts[i]),
								TupleDescAttr(grouping->desc, i)->atttypid);
	}
}

static bytea *
read_state(const Upgrade *upgrade, const char *name)
{
	NullableDatum state = shared_value(upgrade->scan, upgrade->tuple, name);

	return state.isnull ? NULL : DatumGetByteaP(state.value);
}

static void
convert_states(Upgrade *upgrade, OpenWindow *window)
{
	bool coarse = false;

	if (window->state != NULL)
		window->state = old_states_convert(upgrade->states, window->state, &coarse);
	if (window->delta != NULL)
		window->delta = old_states_convert(upgrade->states, window->delta, &coarse);
	window->flags |= coarse ? WINDOW_COARSE : 0;
}

/* Convert the window in hand.  It awaits the horizon until the first step settles it. */
static OpenWindow *
read_window(Upgrade *upgrade)
{
	const StreamQuery *query = upgrade->aggregation->query;
	const Grouping *grouping = upgrade->aggregation->grouping;
	OpenWindow *window =
		window_create(upgrade->key,
					  (Window){DatumGetTimestamp(column(upgrade, "window_start")),
							   DatumGetTimestamp(column(upgrade, "window_end"))},
					  DatumGetTimestampTz(column(upgrade, "waiting_since")));

	window->flags = DatumGetInt16(column(upgrade, "flags")) & FORMAT_1_FLAGS;
	window->shown_as = (Window){DatumGetTimestamp(column(upgrade, "shown_start")),
								DatumGetTimestamp(column(upgrade, "shown_end"))};
	window->emissions = DatumGetInt64(column(upgrade, "emissions"));
	window->new_rows = DatumGetInt64(column(upgrade, "new_rows"));
	window->state = read_state(upgrade, "state");
	window->delta = read_state(upgrade, "delta");
	window->awaits = AWAITS_HORIZON;
	window->due = window_limit(query->spec.kind, window->bounds.end);

	/* Every state began with its count of rows, but a stale window's was void. */
	window->rows =
		window_is(window, WINDOW_STALE) ? ROWS_UNKNOWN : state_count_rows(window->state);
	if (upgrade->states_readable && !window_is(window, WINDOW_STALE))
		convert_states(upgrade, window);
	else if (upgrade->states_readable)
		window_lose_state(window, false);
	else
	{
		/*
		 * The carried columns may be as unreadable as the state, and come back with it.
		 */
		memset(window->key.nulls + grouping->ncompared, true,
			   grouping->ncolumns - grouping->ncompared);
		window_lose_state(window, query->processing_time);
	}
	return window;
}

/* Returns false if some could not be moved. */
static bool
move_windows(Upgrade *upgrade, Store *store, Oid stream, Snapshot snapshot)
{
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing upgrade", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;
	bool all = true;

	upgrade->scan = shared_begin(SHARED_STATE, stream, snapshot, true);
	caller = MemoryContextSwitchTo(scratch);
	while ((upgrade->tuple = shared_next(upgrade->scan)) != NULL)
	{
		upgrade->key = key_create(upgrade->aggregation->grouping);
		if (upgrade->keys_readable)
			read_key_bytes(upgrade);
		if (upgrade->keys_readable ||
			guard_call(read_key_text, upgrade, BLAME_ROW) == NULL)
			store_write(store, read_window(upgrade));
		else
			all = false;
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	shared_end(upgrade->scan);
	return all;
}

static void
correct_late_table(Stream *stream)
{
	Snapshot snapshot = snapshot_take();
	Targets *targets;

	PushActiveSnapshot(snapshot);
	targets = targets_begin(stream->definition, stream->query, stream->estate, snapshot);
	late_correct_local_times(targets, snapshot);
	targets_end(targets);
	PopActiveSnapshot();
	snapshot_release(snapshot);
}

/* Format 1 left these as ENABLE TRIGGER does, so that is no sign that they were off. */
static void
arm_partitions(Oid stream)
{
	List *copies = NIL;
	ListCell *cell;

	foreach (cell, triggers_read(stream))
	{
		if (OidIsValid(trigger_form(lfirst(cell))->tgparentid))
			copies = lappend(copies, lfirst(cell));
	}
	(void) triggers_arm(copies);
}

/*
 * The stream's own tables have been made, and "progress" was read before that.  The
 * caller stores it, records the ties, and collects the queued rows.
 */
void
upgrade_stream(Stream *stream, const Input *input, Progress *progress)
{
	Snapshot snapshot = snapshot_take();
	Store *store = store_open(&stream->books, input->aggregation, snapshot);
	Upgrade upgrade = {input->aggregation};
	FeedMode mode = stream->options->changes;

	Assert(stream->definition->format == 1);
	if (stream->query->combines)
		upgrade.states = old_states_create(input->aggregation, stream->estate);
	take_shapes(&upgrade, input, progress, snapshot);
	progress->recover |= !move_windows(&upgrade, store, stream->relid, snapshot);
	progress->unsurveyed = Max(progress->horizon, progress->closed_until);
	progress->resettle = true;
	store_close(store);
	snapshot_release(snapshot);

	/* When a feed was turned off is not known, nor its mode.  This one assumes least. */
	progress->feed_mode = mode;
	if (mode == FEED_NONE && stream->definition->parts[PART_FEED] != NULL)
	{
		progress->feed_mode = FEED_DISCARDING;
		progress->feed_stopped_at = progress->horizon;
	}
	definition_write(stream->definition, stream->query);
	triggers_create_reset(stream->relid);
	arm_partitions(stream->relid);
	if (query_bound_type(stream->query) == TIMESTAMPOID)
		correct_late_table(stream);
}
