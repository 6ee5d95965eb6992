/*
 * progress.h
 *	  How far a stream has got: the one row of its progress table.
 *
 * Only the holder of the stream's lock writes the row.
 */
#ifndef WINDOWING_PROGRESS_H
#define WINDOWING_PROGRESS_H

#include "storage/itemptr.h"
#include "utils/snapshot.h"

#include "stream/catalog/bookkeeping.h"
#include "window/window.h"

/* Of the columns of all the bookkeeping tables.  Format 1 is that of release 0.1.0. */
#define BOOKKEEPING_FORMAT 2

/* A time that has not come about yet is minus infinity, unless noted. */
typedef struct Progress
{
	int32 format;
	bool paused;

	/* What the last step went by, to tell if any of it has changed; see adopt.c. */
	int64 written_on; /* see progress_server() */
	bytea *state_shape;
	char *zones; /* see zones.c */
	int64 zone_rules;
	bool has_windows; /* were there any in the state table? */
	bool has_recent;  /* has the table of recent rows been filled, and kept up since? */

	/* Asked of the next step. */
	bool recover;	  /* learn from the result table what lost bookkeeping knew */
	bool rebuild;	  /* recompute every open window */
	bool counts_only; /* recompute the windows of new rows, and do not aggregate those */
	bool resettle;	  /* reconsider every open window */

	/* The first load. */
	bool loaded;
	Timestamp load_from;		/* the next slice reads from here ... */
	Timestamp load_done;		/* ... for the windows that need rows from here on */
	Window load_changed;		/* times of rows that changed after they were read */
	Timestamp load_late_before; /* see rework_inherit() */
	float8 load_fraction;

	/* These are read and changed through a Clock. */
	Timestamp clock;
	Timestamp horizon;
	Timestamp expired;
	Timestamp closed_until;
	TimestampTz last_row_at;
	bytea *source_clocks; /* see source_clocks.c */

	/* With clock_by; see value_clocks.c. */
	Timestamp slowest_clock; /* no clock that is waited for is behind this */
	Timestamp fastest_clock;
	Timestamp fastest_horizon;

	/* If each key goes by its own clock; see clock.c. */
	Timestamp least_clock; /* that any key has, even one that has had no row */
	Timestamp least_horizon;
	Timestamp lagging_clock; /* the slowest that is waited for; otherwise infinity */

	/* For the streams next to this one in a chain; see schedule.c. */
	Timestamp stable_before;  /* no window that starts before this can still change */
	Timestamp stable_end;	  /* nor can one that ends before this */
	Timestamp unended_start;  /* all that start before this have reached their ends */
	Timestamp oldest_session; /* an open session holds that back to here; or infinity */

	/* What has left the source unseen.  The first two may be toasted. */
	struct varlena *purges;		/* see purges.c */
	struct varlena *partitions; /* see census.c, as for the next two */
	int64 next_xid;
	TimestampTz statistics_reset;
	Timestamp unsurveyed; /* windows final by here have no marks; see survey.c */

	bytea *drained;		  /* see queue.c */
	int64 longest_window; /* that has been shown, in microseconds; -1 if unknown */
	int64 rows_in;
	int64 rows_late;
	int64 rows_reread;
	int64 last_late_id;
	int64 last_emission_id;
	int32 feed_mode;		   /* the FeedMode in which the feed was last written */
	Timestamp feed_stopped_at; /* the horizon when it was turned off; or infinity */

	TimestampTz last_step_at;
	int64 last_step_time;	/* in microseconds */
	TimestampTz wake_at;	/* step then, even if no rows have come */
	TimestampTz not_before; /* and no sooner than this, even if they have */
	TimestampTz poll_at;	/* when to test the conditions that no timer can stand for */
	int64 failures;
	int64 unfinished; /* steps in a row that a worker began and did not outlive */
	char *last_error;

	/* Not stored. */
	Oid stream;
	ItemPointerData place; /* invalid if the stream's own table has no row yet */
} Progress;

extern int64 progress_server(Oid stream);
extern void progress_create_table(Bookkeeping *books);
extern Progress progress_blank(Oid stream);
extern Progress progress_read(const Bookkeeping *books, Snapshot snapshot);
extern Progress progress_read_latest(const Bookkeeping *books);
extern Progress progress_of(Oid stream, Snapshot snapshot);
extern bool progress_awaits_restore(const Progress *progress);
extern void progress_save(Progress *progress);
extern void progress_write(const Bookkeeping *books, Progress *progress);

#endif
