/*
 * replay.c
 *	  Recording as late the changes that windows with purged rows have refused.
 *
 * Which windows those are is known only at the end of a step, and there seldom are any.
 * So nothing is kept for this.  We read the step's chunks again, since its snapshot can
 * still see them.
 */
#include "postgres.h"

#include "stream/capture/drain.h"
#include "stream/step/refusal.h"

typedef struct Replay
{
	Refusals *refusals;
	const Input *input;
	Evaluator *evaluator;
	Key key;
	bool recorded[BATCH_ROWS]; /* by event number, within a batch */
} Replay;

static uint8
flags_of(const Refusals *refusals, Image image)
{
	return image_event(image) < refusals->nevents ? refusals->events[image_event(image)]
												  : 0;
}

/* An event is recorded once, and all the rows of attached partitions are one event. */
static void
record(Replay *replay, Image image, Timestamp time)
{
	Refusals *refusals = replay->refusals;
	bool *recorded = &replay->recorded[image_event(image) % BATCH_ROWS];

	if (image_tag(image) == RECORD_ATTACH)
		refusals->attached_from = Min(refusals->attached_from, time);
	else if (!*recorded)
	{
		if (!(flags_of(refusals, image) & EVENT_WAS_COUNTED_LATE))
			late_count(refusals->late);
		late_write(refusals->late, replay->input, image,
				   (NullableDatum){TimestampGetDatum(time), false}, REASON_PURGED);
	}
	*recorded = true;
}

/* An old image that is joined has no key that we can know, so its time decides. */
static void
watch_queue(void *arg, const Batch *images, bool unknown)
{
	Replay *replay = arg;
	Ranges *refused = &replay->refusals->any_key;

	memset(replay->recorded, false, sizeof(replay->recorded));
	for (int i = 0; refused->count > 0 && i < images->count; i++)
	{
		Image image = {images->columns, images->rows[i]};
		NullableDatum time = image_is_removed(image)
								 ? evaluator_time(replay->evaluator, image)
								 : (NullableDatum){.isnull = true};
		Timestamp at = DatumGetTimestamp(time.value);

		if (!time.isnull && IS_VALID_TIMESTAMP(at) &&
			ranges_meet(refused, (Window){at, at + 1}))
			record(replay, image, at);
	}
}

static bool
is_refused(const Replay *replay, Refused kind, Timestamp time)
{
	Regions *windows = replay->refusals->windows[kind];

	return windows != NULL &&
		   regions_meet(windows, replay->key, (Window){time, time + 1});
}

static void
replay_row(Replay *replay, const Batch *batch, int row, Timestamp time)
{
	Refusals *refusals = replay->refusals;
	Image image = input_image(replay->input, batch, row);
	const WindowKind *kind = refusals->settler->query->spec.kind;
	Window at = {time, time + 1};
	bool by_open;

	input_key(replay->input, batch, row, replay->key);
	by_open = is_refused(replay, REFUSED_ALL, time) ||
			  (is_refused(replay, REFUSED_REVISIONS, time) &&
			   refusals_is_revision(refusals, image, replay->key, time));
	if (!by_open && !((flags_of(refusals, image) & EVENT_REPAIRS(image)) &&
					  (is_refused(replay, REFUSED_LATE, time) ||
					   refusals_may_be_unseen(refusals, &replay->key, at))))
		return;
	record(replay, image, time);

	/* A row that has gone and still counts may be all that links a session's parts. */
	if (image_is_removed(image) && kind->merges)
		purges_mark(refusals->purges, MARK_DELETED, &replay->key, at);
	else if (by_open && !image_is_removed(image) && !window_is_row_aligned(kind))
		purges_mark(refusals->purges, MARK_UNCOUNTED, &replay->key, at);
}

static void
replay_queue(Refusals *refusals, const Bookkeeping *books, const Progress *before)
{
	Snapshot snapshot = refusals->sources->snapshot;
	Replay replay = {.refusals = refusals,
					 .input = linitial(refusals->sources->inputs),
					 .key = key_create(refusals->sources->aggregation->grouping)};
	QueueScan *queue = queue_begin_again(books, before, snapshot);
	Drain *drain = drain_begin(queue, replay.input->layout, watch_queue, &replay);
	const Timestamp *times;
	const Batch *batch;

	replay.evaluator = evaluator_create(replay.input, snapshot, drain_reader(drain),
										BLAME_ROW_PERHAPS, NULL, NULL);
	while ((batch = evaluator_read(replay.evaluator, &times)) != NULL)
	{
		for (int i = 0; i < batch->count; i++)
			replay_row(&replay, batch, batch->rows[i], times[batch->rows[i]]);
	}
	evaluator_destroy(replay.evaluator);
	drain_end(drain);
	queue_end(queue, NULL);
}

/* "before" is the progress as it was when the step began to read the queue. */
void
refusals_record(Refusals *refusals, const Bookkeeping *books, const Progress *before)
{
	Window repaired = refusals->repaired_times;
	bool any =
		refusals->any_key.count > 0 || (repaired.start < repaired.end &&
										refusals_may_be_unseen(refusals, NULL, repaired));

	for (Refused kind = 0; kind < REFUSED_KINDS; kind++)
		any |= refusals->windows[kind] != NULL;
	if (any)
		replay_queue(refusals, books, before);
	if (refusals->attached_from != DT_NOEND)
		late_record_operation(refusals->late, "ATTACH", refusals->attached_from,
							  REASON_PURGED);
	if (refusals->unseen_from != DT_NOEND)
		late_record_operation(refusals->late,
							  refusals->unseen ? refusals->unseen : "UNKNOWN",
							  refusals->unseen_from, REASON_PURGED);
}
