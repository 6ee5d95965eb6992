/*
 * refusal.h
 *	  Keeping a recompute from losing purged rows, and recording the changes that this
 * costs.
 */
#ifndef WINDOWING_REFUSAL_H
#define WINDOWING_REFUSAL_H

#include "stream/output/late.h"
#include "stream/output/settle.h"
#include "stream/state/purges.h"
#include "stream/step/reread.h"
#include "stream/step/strays.h"

/* For refusals_lacks_rows(), before the source has been read. */
#define ROWS_NOT_COUNTED PG_INT64_MAX

/* Which of the step's changes a window has refused. */
typedef enum Refused
{
	REFUSED_REVISIONS, /* its updates and deletes */
	REFUSED_ALL,
	REFUSED_LATE, /* those that came after it was final */
	REFUSED_KINDS
} Refused;

/* For one step. */
typedef struct Refusals
{
	Settler *settler;
	const Sources *sources;
	Purges *purges;
	LateWriter *late;
	Strays *strays; /* NULL unless sessions follow a table */

	/* What the step's changes have been. */
	bool counts_only;		   /* see changes.c */
	bool counts_differ;		   /* may a count be off for another reason than a purge? */
	bool source_was_reset;	   /* which gives up the purged rows of open windows */
	bool has_followed_changes; /* that have reached any window? */
	const char *unseen;		   /* what changed rows without queueing them; or NULL */
	Window unseen_times;	   /* of rows that it may have added */
	Ranges attached;		   /* the times of partitions whose rows were not queued */
	Window repaired_times;	   /* of the late rows that are to be taken in */
	uint8 *events;			   /* flags for each, if any has been late */
	int64 nevents;

	/* What has been refused. */
	Regions *windows[REFUSED_KINDS]; /* NULL if there are none */
	Timestamp attached_from;		 /* the first row of a partition; or infinity */
	Timestamp unseen_from; /* the first to have missed an unseen change; or infinity */
	int64 lowered;		   /* by a repair, which refuses nothing */
} Refusals;

extern Refusals *refusals_create(Settler *settler, const Sources *sources, Purges *purges,
								 LateWriter *late);
extern void refusals_note_unseen(Refusals *refusals, const char *operation, Window times);
extern void refusals_note_late(Refusals *refusals, Image image,
							   const Timestamp *repair_at);

extern bool refusals_may_be_unseen(Refusals *refusals, const Key *key, Window times);
extern bool refusals_is_revision(Refusals *refusals, Image image, Key key,
								 Timestamp time);
extern bool refusals_lacks_rows(Refusals *refusals, Scope scope, Key key, Window bounds,
								const OpenWindow *window, int64 found);
extern void refusals_keep_recent(Refusals *refusals, Window times);
extern bool refusals_refuse(Refusals *refusals, Scope scope, Key key, Window bounds,
							OpenWindow *window);

/* replay.c */
extern void refusals_record(Refusals *refusals, const Bookkeeping *books,
							const Progress *before);

/* Flags in "events". */
#define EVENT_WAS_COUNTED_LATE 0x01
#define EVENT_REPAIRS(image) (image_is_removed(image) ? 0x02 : 0x04)

#endif
