/*
 * progress.h
 *	  How far a stream has got: its row in windowing.progress.
 *
 * Only the holder of the stream's lock writes the row.
 */
#ifndef WINDOWING_PROGRESS_H
#define WINDOWING_PROGRESS_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "window/window.h"

/* What the stored windows were written with; see shape.c.  NULL before the first step. */
typedef struct Shape
{
	char *keys;		/* packed keys can be read while this is the same */
	char *spelling; /* their text and their hashes hold while this is */
	char *states;
} Shape;

/* A time that has not come about yet is minus infinity. */
typedef struct Progress
{
	Oid stream;
	int64 home; /* see catalog_home() */
	Shape shape;
	bool paused;

	/* Asked of the next step. */
	bool rebuild;  /* recompute the open windows */
	bool recount;  /* recompute the windows that new rows touch */
	bool resettle; /* reconsider every open window */

	/* The first load. */
	bool loaded;
	Timestamp load_from; /* the next batch reads from here ... */
	Timestamp load_done; /* ... for the windows that need rows from here on */
	Window load_changed; /* times of rows that changed after they were read */
	float8 load_fraction;

	Timestamp clock;
	Timestamp horizon;		/* the clock less the grace; windows up to here are final */
	Timestamp settled;		/* no window that starts before this can still change */
	Timestamp expired;		/* retention has removed the windows up to here */
	Timestamp closed_until; /* the latest end of a window that was closed early */
	bytea *drained;			/* see queue.c */

	int64 rows_in;
	int64 rows_late;
	int64 last_late_id;
	int64 last_emission_id;

	TimestampTz last_row_at;
	TimestampTz last_step_at;
	TimestampTz wake_at;	/* step then, even if no rows have come */
	TimestampTz not_before; /* and no sooner than this, even if they have */
	int64 failures;
	int64 unfinished; /* steps in a row that a worker began and did not outlive */
	char *last_error;

	ItemPointerData place; /* invalid if there is no row yet */
} Progress;

extern Progress progress_read(Oid stream, Snapshot snapshot);
extern Progress progress_read_latest(Oid stream);
extern bool progress_awaits_restore(const Progress *progress);
extern void progress_write(Progress *progress);
extern void progress_lock(Oid stream);
extern bool progress_try_lock(Oid stream);

#endif
