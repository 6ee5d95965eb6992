/*
 * window.h
 *	  Where windows begin and end.
 *
 * Times are microseconds since PostgreSQL's epoch.  A "timestamp" or "date" is
 * read as UTC.  This layer knows nothing of the executor.
 */
#ifndef WINDOWING_WINDOW_H
#define WINDOWING_WINDOW_H

#include "window/grid.h"

#define MAX_WINDOWS_PER_ROW 1000000

/* The start of 1970: the default origin, and what integer times count from. */
#define UNIX_EPOCH ((UNIX_EPOCH_JDATE - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY)

typedef struct Window
{
	Timestamp start;
	Timestamp end;
} Window;

#define ALL_TIME ((Window){DT_NOBEGIN, DT_NOEND})

/* An empty range, whose hull with any other range is that other. */
#define NO_TIMES ((Window){DT_NOEND, DT_NOBEGIN})

/* The earliest and the latest of a run of times. */
typedef struct Span
{
	Timestamp first;
	Timestamp last;
} Span;

typedef struct WindowSpec WindowSpec;
typedef struct Framer Framer;

/* A place in the sequence of a grid kind's windows, ordered by start, then end. */
typedef struct WindowCursor
{
	Window window;
	Timestamp period_end; /* where the start next moves, if the end moves alone */
} WindowCursor;

typedef struct WindowKind
{
	const char *name;		/* of its generator */
	const char *size_name;	/* of the generator's first interval */
	const char *slide_name; /* of its second, or NULL */
	bool on_grid;			/* do a row's windows depend on that row alone? */
	bool disjoint;			/* is a row in just one window? */
	bool merges;			/* do windows grow and merge as rows arrive? */
	bool shares_starts;		/* can two windows have the same start? */

	/* Check the arguments and fill in the rest of the spec. */
	void (*prepare)(WindowSpec *spec);

	/* A stretch of time around "time" whose rows all share their windows. */
	Window (*pane)(const WindowSpec *spec, Timestamp time);

	/* Grid kinds: go to the first window that holds "time", or to the next one. */
	void (*seek)(const WindowSpec *spec, Timestamp time, WindowCursor *cursor);
	void (*step)(const WindowSpec *spec, WindowCursor *cursor);

	/* Find the next window over sorted panes; see frame.h. */
	bool (*frame)(Framer *framer);
} WindowKind;

/* A kind of window with its arguments. */
struct WindowSpec
{
	const WindowKind *kind;
	Period size;  /* or gap */
	Period slide; /* or step; the size if the kind has neither */
	const pg_tz *zone;
	Timestamp origin;

	Grid starts;
	Grid cuts;		  /* includes every start and end, unless ... */
	int64 end_phase;  /* ... ends come this long after a cut */
	bool shares_ends; /* can two windows have the same end? */
};

/* The generator's arguments as the user gave them; NULL where left out. */
typedef struct WindowArguments
{
	const Interval *size;
	const Interval *slide;
	const char *zone;
	const Timestamp *origin;
} WindowArguments;

/* Panes lately asked for, since finding one on a calendar is costly. */
typedef struct PaneCache
{
	const WindowSpec *spec;
	int shift;	   /* a time's slot is found from its bits above this one */
	Window *slots; /* in pairs; NULL if the panes are cheap to find */
} PaneCache;

extern const WindowKind tumble_kind;
extern const WindowKind hop_kind;
extern const WindowKind cumulate_kind;
extern const WindowKind session_kind;
extern const WindowKind sliding_kind;

extern const WindowKind *window_kind_lookup(const char *name);
extern void window_spec_init(WindowSpec *spec, const WindowKind *kind,
							 const WindowArguments *arguments);
extern void window_check_overlap(const WindowSpec *spec);
extern bool window_next_holding(const WindowSpec *spec, Timestamp time,
								WindowCursor *cursor);
extern Timestamp window_previous_end(const WindowSpec *spec, Window window);
extern int64 window_longest(const WindowSpec *spec);
extern Window window_reach(const WindowSpec *spec, Window times);
extern void window_check_range(Window window);
extern void pane_cache_init(PaneCache *cache, const WindowSpec *spec);
extern Window pane_cache_find(PaneCache *cache, Timestamp time);
extern char *period_to_cstring(Period period);

static inline bool
window_in_range(Window window)
{
	return IS_VALID_TIMESTAMP(window.start) && IS_VALID_TIMESTAMP(window.end);
}

static inline bool
window_holds(Window window, Timestamp time)
{
	return window.start <= time && time < window.end;
}

static inline bool
window_equal(Window a, Window b)
{
	return a.start == b.start && a.end == b.end;
}

static inline bool
window_covers(Window outer, Window inner)
{
	return outer.start <= inner.start && inner.end <= outer.end;
}

static inline Window
window_hull(Window a, Window b)
{
	return (Window){Min(a.start, b.start), Max(a.end, b.end)};
}

/* If there is none, its start is not before its end. */
static inline Window
window_overlap(Window a, Window b)
{
	return (Window){Max(a.start, b.start), Min(a.end, b.end)};
}

/* Does each row both belong to windows and bring new ones about, as for sliding? */
static inline bool
window_is_row_aligned(const WindowKind *kind)
{
	return !kind->on_grid && !kind->merges;
}

/* The first time at which a row can no longer belong to a window that ends at "end". */
static inline Timestamp
window_limit(const WindowKind *kind, Timestamp end)
{
	return kind->on_grid ? end : time_add(end, 1);
}

/* The times of the rows that make a window what it is. */
static inline Window
window_extent(const WindowSpec *spec, Window window)
{
	if (spec->kind->on_grid)
		return window;
	if (spec->kind->merges)
		return (Window){window.start,
						Max(window.end - spec->size.usecs, window.start) + 1};
	return (Window){window.start - 1, window.end + 1};
}

#endif
