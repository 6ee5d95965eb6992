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
		(flags_of(refusals, image) & EVENT_WAS_COUNTED_LATE ? late_write : late_record)(
			refusals->late, replay->input, image,
			(NullableDatum){TimestampGetDatum(time), false}, REASON_PURGED);
	}
	*recorded = true;
}

static void
watch_queue(void *arg, const Batch *images, bool unknown)
{
	Replay *replay = arg;

	memset(replay->recorded, false, sizeof(replay->recorded));
}

static bool
is_refused(const Replay *replay, Refused kind, Timestamp time)
{
	Regions *windows = replay->refusals->windows[kind];

	return windows != NULL &&
		   regions_meet(windows, replay->key, (Window){time, time + 1});
}

/* Has a row's repair been refused, or might it have been if its window were known? */
static bool
repair_is_refused(const Replay *replay, Image image, Timestamp time)
{
	Refusals *refusals = replay->refusals;
	Regions *windows = refusals->windows[REFUSED_LATE];
	Window at = {time, time + 1};

	/* A row that is to be taken out may count under a key that it no longer has. */
	if (windows != NULL && image_is_removed(image) &&
		refusals->settler->query->keys_follow && ranges_meet(&windows->rows, at))
		return true;
	return is_refused(replay, REFUSED_LATE, time) ||
		   refusals_may_be_unseen(refusals, &replay->key, at);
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
					  repair_is_refused(replay, image, time)))
		return;
	record(replay, image, time);

	/* A row that has gone and still counts may be all that links a session's parts. */
	if (image_is_removed(image) && kind->merges)
		purges_mark(refusals->purges, MARK_DELETED, &replay->key, at);
	else if (by_open && !image_is_removed(image) && !window_is_row_aligned(kind))
		purges_mark(refusals->purges, MARK_UNCOUNTED, &replay->key, at);
}

/* Events are numbered as the intake did.  Returns the number of the next. */
static int64
replay_queue(Refusals *refusals, const Input *input, QueueScan *queue, int64 first_event)
{
	Replay replay = {refusals, input, key_create(input->aggregation->grouping)};
	Drain *drain = drain_begin(queue, input->layout, first_event, watch_queue, &replay);
	Evaluator *evaluator =
		evaluator_create(input, refusals->sources->snapshot, drain_reader(drain),
						 BLAME_ROW_PERHAPS, NULL, NULL);
	const Timestamp *times;
	const Batch *batch;

	while ((batch = evaluator_read(evaluator, &times)) != NULL)
	{
		for (int i = 0; i < batch->count; i++)
			replay_row(&replay, batch, batch->rows[i], times[batch->rows[i]]);
	}
	evaluator_destroy(evaluator);
	queue_end(queue, NULL);
	return drain_end(drain);
}

/* "before" is the progress as it was when the step began to read the queue. */
void
refusals_record(Refusals *refusals, const Bookkeeping *books, const Progress *before)
{
	Window repaired = refusals->repaired_times;
	bool any =
		repaired.start < repaired.end && refusals_may_be_unseen(refusals, NULL, repaired);
	int64 events = 0;
	ListCell *cell;

	for (Refused kind = 0; kind < REFUSED_KINDS; kind++)
		any |= refusals->windows[kind] != NULL;
	foreach (cell, any ? refusals->sources->inputs : NIL)
		events = replay_queue(
			refusals, lfirst(cell),
			queue_begin_again(books, before, refusals->sources->snapshot), events);
	if (refusals->attached_from != DT_NOEND)
		late_record_operation(refusals->late, "ATTACH", refusals->attached_from,
							  REASON_PURGED);
	if (refusals->unseen_from != DT_NOEND)
		late_record_operation(refusals->late,
							  refusals->unseen ? refusals->unseen : "UNKNOWN",
							  refusals->unseen_from, REASON_PURGED);
}
