/*
 * route.h
 *	  Judging each evaluated row of the intake, and sending it to its windows.
 *
 * Only intake.c and route.c include this.
 */
#ifndef WINDOWING_ROUTE_H
#define WINDOWING_ROUTE_H

#include "stream/step/changes.h"
#include "stream/step/refusal.h"

/* What the two files share while a step takes in its changes. */
typedef struct Intake
{
	Settler *settler;
	LateWriter *late;
	Refusals *refusals;
	const Sources *sources;
	const StreamQuery *query;
	const Input *input;
	Evaluator *evaluator;

	WindowCache *cache;
	Changes *changes;
	bool following; /* are the rows of follow.c, and not of the queue? */
	bool one_by_one;
	bool conditions_read_row;

	Key key; /* scratch */
	Key other_key;
	Column *doubts;			 /* in the place of the aggregation's doubt_column */
	Timestamp earliest;		 /* of the new rows, if the source is partitioned */
	Timestamp attached_late; /* the first attached row to be late; or infinity */
	int64 rows_in;			 /* times the number of grouping sets */
	int64 events;

	/* See handle_suspect_error() in intake.c. */
	int suspect_errors;
	char *suspect_message; /* on processing time, the first one's message */
	int suspect_sqlstate;

	bool reported[BATCH_ROWS]; /* as late, by event number, within a batch */
} Intake;

/*
 * Is this a delete that leaves final windows alone?  That is what lets old rows be purged
 * from the source while their windows stay.
 */
static inline bool
intake_ignores_if_late(const Intake *intake, Image image)
{
	return image_tag(image) == RECORD_DELETE && !intake->settler->options->late_deletes &&
		   !intake->input->source->is_stream;
}

/*
 * Returns true only the first time that it is called for an event.  An event is late
 * once, though an update or a join makes several rows of it.
 */
static inline bool
intake_is_first_report(Intake *intake, Image image)
{
	bool *reported = &intake->reported[image_event(image) % BATCH_ROWS];
	bool first = !*reported;

	*reported = true;
	return first;
}

extern void route_batch(Intake *intake, const Batch *batch, const Timestamp *times);
extern void intake_request_all_keys(Intake *intake, NullableDatum time);
extern void intake_note_ignored(Intake *intake, const Key *key, Timestamp time);

#endif
