/*
 * options.h
 *	  A stream's options.
 */
#ifndef WINDOWING_OPTIONS_H
#define WINDOWING_OPTIONS_H

#include "nodes/parsenodes.h"

#include "window/call.h"

typedef enum OptionId
{
	OPTION_GRACE,
	OPTION_ON_LATE,
	OPTION_LATE_DELETES,
	OPTION_IDLE,
	OPTION_EMIT,
	OPTION_EARLY,
	OPTION_CLOSE_WHEN,
	OPTION_CHANGES,
	OPTION_SINCE,
	OPTION_RETENTION,
	OPTION_MIN_INTERVAL,
	OPTION_LOOKUPS,
	OPTION_CLOCK_BY,

	/* The creator's settings, which stable functions go on to run with. */
	OPTION_TIME_ZONE,
	OPTION_DATE_STYLE,
	OPTION_ABBREVIATIONS,
	OPTION_COUNT
} OptionId;

#define USER_OPTION_COUNT OPTION_TIME_ZONE

typedef enum LatePolicy
{
	LATE_RECORD,
	LATE_DROP,
	LATE_REPAIR
} LatePolicy;

typedef enum EmitPolicy
{
	EMIT_CONTINUOUS,
	EMIT_ON_TIME,
	EMIT_FINAL,
	EMIT_CURRENT
} EmitPolicy;

/* These numbers are stored; see Progress. */
typedef enum FeedMode
{
	FEED_ACCUMULATING,
	FEED_DISCARDING,
	FEED_RETRACTING,
	FEED_NONE
} FeedMode;

typedef struct Options
{
	NullableDatum values[OPTION_COUNT];

	/* The same, decoded.  An interval is NULL if unset. */
	const Interval *grace;
	const Interval *idle;
	const Interval *retention;
	const Interval *min_interval;
	LatePolicy on_late;
	EmitPolicy emit;
	FeedMode changes;
	bool late_deletes;
	bool has_early;
	bool has_close_when;
	Timestamp since;
	List *lookups; /* OIDs */
} Options;

static inline bool
options_have_conditions(const Options *options)
{
	return options->has_early || options->has_close_when;
}

/* The value of the option "grace" for a stream that does not wait for late rows. */
extern const Interval no_grace;

extern void options_decode(Options *options);
extern bool option_is_given(OptionId option, NullableDatum argument);
extern const char *option_name(OptionId option);
extern Oid option_type(OptionId option);
extern char *option_text(const Options *options, OptionId option);
extern List *options_to_rule(const Options *options);
extern void options_from_rule(Options *options, const Query *action);
extern Timestamp time_add_interval(Timestamp time, const Interval *interval, int sign);

#endif
