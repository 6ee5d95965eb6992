/*
 * internal.h
 *	  What the files that make up a step share.
 *
 *		queue or source -> evaluator -> intake or recompute -> fold
 *			-> open window -> settle -> state, table and feed
 */
#ifndef WINDOWING_INTERNAL_H
#define WINDOWING_INTERNAL_H

#include "executor/execdesc.h"
#include "parser/parse_node.h"
#include "utils/queryenvironment.h"

#include "stream/guard.h"
#include "stream/stream.h"

#define ALL_TIME ((Window){DT_NOBEGIN, DT_NOEND})

/* The flags of an open window. */
#define WINDOW_SHOWN 0x01	/* it has a row in the table, with the bounds "shown_as" */
#define WINDOW_IN_FEED 0x02 /* the feed has an emission of it that still stands */
#define WINDOW_ON_TIME 0x04 /* it has been emitted since the clock reached its end */
#define WINDOW_CHANGED 0x08 /* since it was last emitted */
#define WINDOW_STALE 0x10	/* its state is void until recomputed from the source */
#define WINDOW_WHOLE 0x20	/* "delta" does not account for the change */
#define WINDOW_FINAL 0x40	/* it is kept only to tell that rows are late for it */
#define WINDOW_FROZEN 0x80	/* its state is lost, and its row is all there is */
#define WINDOW_SHRUNK 0x100 /* it is stale through losing rows */

/* What a stored window waits for. */
typedef enum Phase
{
	PHASE_RECOMPUTE,
	PHASE_CLOCK, /* to reach "due" */
	PHASE_HORIZON
} Phase;

typedef struct OpenWindow
{
	Key key;
	Window window;
	bytea *state; /* NULL if it has no rows; starts with their count */
	bytea *delta; /* the same for those since the last emission, if discarding */
	int flags;
	Window shown_as;
	int64 emissions;
	int64 new_rows;
	TimestampTz waiting_since;

	Phase phase;
	Timestamp due;
	HeapTuple stored; /* NULL if it has no row in windowing.state */
} OpenWindow;

/* The columns of the feed, after those of the table. */
typedef enum FeedColumn
{
	FEED_ID,
	FEED_TIME,
	FEED_SEQUENCE,
	FEED_TYPE,
	FEED_WEIGHT,
	FEED_COLUMNS
} FeedColumn;

typedef enum LateColumn
{
	LATE_ID,
	LATE_ARRIVED_AT,
	LATE_OPERATION,
	LATE_EVENT_TIME,
	LATE_REASON,
	LATE_DATA,
	LATE_OLD_DATA,
	LATE_COLUMNS
} LateColumn;

/* Values for the columns of a table that we write. */
typedef struct Row
{
	Datum *values;
	bool *nulls;
} Row;

/* A row of a batch, with the batch's columns from the raw ones on. */
typedef struct RawRow
{
	Column *const *columns;
	int row;
} RawRow;

static inline bool
stream_is_final(const Stream *stream, Window window, Timestamp horizon)
{
	return window_limit(stream->spec->kind, window.end) <= horizon;
}

static inline bool
stream_has_conditions(const Stream *stream)
{
	return !stream->options->values[OPTION_EARLY].isnull ||
		   !stream->options->values[OPTION_CLOSE_WHEN].isnull;
}

/* The source row that an evaluated one came from. */
static inline RawRow
raw_of(const Stream *stream, const Batch *batch, int row)
{
	return (RawRow){batch->columns + stream->pipeline.raw_column, row};
}

/* One of the columns that layout.h puts after the captured ones. */
static inline const Column *
raw_extra(const Stream *stream, RawRow raw, int which)
{
	return raw.columns[stream->pipeline.layout->header.ncolumns + which];
}

static inline bool
raw_is_removed(const Stream *stream, RawRow raw)
{
	return !raw_extra(stream, raw, RAW_REMOVED)->nulls[raw.row];
}

static inline int64
raw_event(const Stream *stream, RawRow raw)
{
	return DatumGetInt64(raw_extra(stream, raw, RAW_EVENT)->values[raw.row]);
}

/* The tag of the record that a row came in. */
static inline char
raw_tag(const Stream *stream, RawRow raw)
{
	return (char) (raw_event(stream, raw) & 0xFF);
}

/* pipeline.c */
extern void pipeline_build(Stream *stream);
extern Var *pipeline_raw_column(const Pipeline *pipeline, int attnum);
extern Node *pipeline_over_raw(const Stream *stream, Node *expression);
extern uint32 pipeline_hash(const Stream *stream, Key key);
extern void pipeline_key(const Stream *stream, const Batch *batch, int row, Key key);
extern void pipeline_seek(const Stream *stream, const Batch *batch, int row,
						  Timestamp time, WindowCursor *cursor);

/* parts.c */
extern void parts_check_source(Oid source, Oid owner);
extern List *parts_triggers(Oid stream);
extern List *parts_check(const Definition *definition, Oid source, List *triggers);
extern void parts_link(const Definition *definition, const StreamQuery *query);
extern bool parts_mend(const Definition *definition, List *triggers);
extern List *parts_downstream(Oid relid);

/* run.c */
extern ParseNamespaceItem *run_add_rows(ParseState *parse, TupleDesc desc,
										EphemeralNamedRelation *rows);
extern Query *run_make_select(ParseState *parse, List *expressions, List *quals);
extern List *run_make_target_list(List *expressions);
extern PlannedStmt *run_plan(Query *query, Snapshot snapshot);
extern QueryDesc *run_start(PlannedStmt *plan, QueryEnvironment *environment,
							Snapshot snapshot);
extern void run_end(QueryDesc *running);

/* join.c */
typedef struct Joiner Joiner;
extern Joiner *joiner_create(Stream *stream);
extern void joiner_run(Joiner *joiner, const Batch *raw);
extern const Batch *joiner_read(Joiner *joiner);
extern void joiner_destroy(Joiner *joiner);

/* evaluate.c */
typedef struct Evaluator Evaluator;
typedef void (*Rejecter)(void *arg, RawRow raw, NullableDatum time, const char *reason);
extern Evaluator *evaluator_create(Stream *stream, Reader *raw, Rejecter reject,
								   void *arg);
extern const Batch *evaluator_read(Evaluator *evaluator, const Timestamp **times);
extern NullableDatum evaluator_time(Evaluator *evaluator, RawRow raw);
extern void evaluator_destroy(Evaluator *evaluator);

/* keymap.c */
typedef struct KeyEntry
{
	Key key;
	void *data; /* the caller's; NULL at first */
	uint32 hash;
	char status;
} KeyEntry;
typedef struct KeyMap KeyMap;
extern KeyMap *keymap_create(const Stream *stream, MemoryContext memory);
extern KeyEntry *keymap_find(KeyMap *map, Key key, bool create);
extern List *keymap_entries(KeyMap *map);

/* region.c */
typedef struct Ranges
{
	Window *ranges;
	int count;
	int capacity;
	bool tidy; /* sorted, and none touching another? */
} Ranges;

/* Windows that overlap "touched" are to be recomputed, from the rows in "rows". */
typedef struct Region
{
	Ranges touched;
	Ranges rows;
} Region;

typedef struct Regions
{
	const Stream *stream;
	MemoryContext memory;
	Region all_keys;
	KeyMap *keys; /* of Region */
	int nkeys;
	Ranges rows;	   /* of them all */
	Timestamp ceiling; /* a session that rows from here on could extend is left out */
	bool loose;		   /* once full, may they widen to all keys and one range? */
} Regions;

extern Regions *regions_create(const Stream *stream);
extern void regions_add(Regions *regions, const Key *key, Window touched, Window rows);
extern void regions_add_times(Regions *regions, const Key *key, Window times);
extern void regions_add_row(Regions *regions, const Key *key, Timestamp time);
extern bool regions_are_full(const Regions *regions);
extern bool regions_meet(Regions *regions, Key key, Window times);
extern bool regions_hold(Regions *regions, Key key, Window times);
extern bool regions_want(Regions *regions, Key key, Window window);
extern Ranges *ranges_tidy(Ranges *ranges);
extern Window ranges_hull(Ranges *ranges);

static inline bool
regions_are_empty(const Regions *regions)
{
	return regions->rows.count == 0;
}

/* Is recompute_dirty() going to recompute an open window? */
static inline bool
window_is_dirty(const Stream *stream, const OpenWindow *window)
{
	return !regions_are_empty(stream->dirty) &&
		   (stream->spec->kind->merges ||
			regions_want(stream->dirty, window->key, window->window));
}

/* source.c */
extern Reader *source_open(Stream *stream, Regions *regions, bool with_nulls);
extern void source_close(Reader *source);
extern Reader *source_open_sample(Stream *stream, double fraction);
extern double source_estimate_rows(const Stream *stream);
extern bool source_is_indexed(const StreamQuery *query);

/* fold.c */
typedef struct Fold
{
	Key key; /* of the current window */
	Window window;

	Stream *stream;
	MemoryContext memory;
	Aggregates *aggregates; /* NULL for raw rows */
	struct PaneTable *panes;
	struct Windower *windower;
	struct RawFold *raw;
} Fold;

extern Fold *fold_create(Stream *stream, bool counts_only);
extern void fold_add(Fold *fold, const Batch *batch);
extern bool fold_next(Fold *fold);
extern bytea *fold_state(Fold *fold);
extern void fold_destroy(Fold *fold);

/* state.c */
typedef struct StoreScan StoreScan;
extern void store_close(Stream *stream);
extern StoreScan *store_scan_key(Stream *stream, Key key, Timestamp least_end);
extern StoreScan *store_scan_due(Stream *stream, Phase phase, Timestamp reached);
extern StoreScan *store_scan_all(Stream *stream, bool with_keys);
extern void store_read_key(Stream *stream, OpenWindow *window, bool by_text);
extern OpenWindow *store_next(StoreScan *scan);
extern void store_end_scan(StoreScan *scan);
extern OpenWindow *store_find(Stream *stream, Key key, Window window);
extern bool store_has_row(Stream *stream, Key key, Window window);
extern OpenWindow *store_fetch(Stream *stream, ItemPointer place);
extern void store_write(Stream *stream, OpenWindow *window);
extern void store_rewrite(Stream *stream, OpenWindow *window);
extern void store_delete(Stream *stream, OpenWindow *window);

/* target.c */
typedef struct Target Target;
extern Oid target_find_index(const Definition *definition, const StreamQuery *query,
							 DefinitionPart part);
extern Target *target_get(Stream *stream, DefinitionPart part);
extern void target_insert(Target *target, Row row);
extern void target_seek(Target *target, Row row);
extern void target_seek_range(Target *target, Window times, Snapshot snapshot);
extern const Row *target_next(Target *target);
extern ItemPointerData target_place(const Target *target);
extern const Row *target_fetch(Target *target, ItemPointer place, Snapshot snapshot);
extern void target_update(Target *target, Row row);
extern void target_delete(Target *target);
extern void targets_begin(Stream *stream);
extern void targets_end(Stream *stream);

/* output.c */
extern void output_close(Stream *stream);
extern Row output_create_row(const Stream *stream);
extern bool output_compute(Stream *stream, const OpenWindow *window, const bytea *state,
						   Row row);
extern void output_identify(const Stream *stream, Key key, Window window, Row row);
extern Window output_window(const Stream *stream, const Row *row);
extern void output_key(const Stream *stream, const Row *row, Key key);
extern bool output_equal(Stream *stream, const Row *a, const Row *b);
extern bytea *output_merge(Stream *stream, const bytea *state, const bytea *other);
extern bool output_conditions_read_row(Stream *stream);
extern bool output_conditions_read_time(Stream *stream);
extern bool output_test(Stream *stream, DefinitionPart condition,
						const OpenWindow *window);

/* feed.c */
extern void feed_emit(Stream *stream, OpenWindow *window, const Row *old, Row row,
					  const char *type);
extern void feed_close(Stream *stream, OpenWindow *window, Row row);
extern void feed_retract(Stream *stream, OpenWindow *window, const Row *old);
extern void feed_recall(Stream *stream, OpenWindow *window);

/* settle.c */
typedef enum Firing
{
	HOLD,
	FIRE,
	FIRE_AND_CLOSE
} Firing;

extern OpenWindow *window_create(const Stream *stream, Key key, Window bounds);
extern OpenWindow *window_reopen(Stream *stream, Key key, Window bounds, bool final);
extern int64 window_count_rows(const bytea *state);
extern void window_take(Stream *stream, OpenWindow *window, bytea *state, int64 new_rows);
extern void window_absorb(Stream *stream, OpenWindow *window, OpenWindow *other);
extern Firing window_test(Stream *stream, const OpenWindow *window);
extern void window_fire(Stream *stream, OpenWindow *window, Firing firing);
extern void window_settle(Stream *stream, OpenWindow *window);
extern void settle_due(Stream *stream, bool all);

/* late.c */
#define REASON_LATE "late"
#define REASON_PARTLY_LATE "partly_late"
extern void late_record(Stream *stream, RawRow raw, NullableDatum time,
						const char *reason, bool keep);
extern void late_clear(Stream *stream, Window repaired);

/* eager.c */
typedef struct Eager Eager;
typedef struct Verdict
{
	bool counted; /* in at least one window */
	bool missed;  /* by at least one */
} Verdict;
extern Eager *eager_create(Stream *stream, bool counts_only);
extern void eager_begin_batch(Eager *eager, const Batch *batch);
extern Verdict eager_add(Eager *eager, const Batch *batch, int position, Timestamp time);
extern void eager_end_batch(Eager *eager);
extern void eager_flush(Eager *eager);

/* intake.c */
extern void intake_run(Stream *stream);
extern void intake_settle(Stream *stream, OpenWindow *window);

/* recompute.c */
typedef enum Scope
{
	SCOPE_STALE, /* only stored windows that are marked so */
	SCOPE_OPEN,	 /* any that are not final */
	SCOPE_ALL
} Scope;

/* A window that is in windowing.state, or else only in the table. */
typedef struct StoredWindow
{
	Key key;
	Window window;
	bool in_state;
	ItemPointerData place;
} StoredWindow;

typedef void (*BatchWatcher)(void *arg, const Batch *batch, const Timestamp *times);
typedef void (*PairVisitor)(void *arg, Fold *computed, StoredWindow *stored);

extern Fold *recompute_scan(Stream *stream, Regions *regions, bool counts_only,
							BatchWatcher watch, Rejecter reject, void *arg);
extern Timestamp recompute_apply(Stream *stream, Regions *regions, Scope scope,
								 Fold *fold);
extern void recompute_regions(Stream *stream, Regions *regions, Scope scope);
extern void recompute_stale(Stream *stream);
extern void recompute_dirty(Stream *stream);

/* repair.c */
extern bool repair_can_take(const Stream *stream, Timestamp time);
extern void repair_note(Stream *stream, Key key, Timestamp time);
extern void repair_noted(Stream *stream);
extern void repair_range(Stream *stream, Window times);

/* pair.c */
typedef enum Sources
{
	FROM_STATE = 1,
	FROM_FINAL_ROWS = 2,
	FROM_ALL_ROWS = 4 /* as the step's snapshot sees them */
} Sources;

extern Timestamp pair_windows(Stream *stream, Regions *regions, int sources, Fold *fold,
							  PairVisitor visit, void *arg);
extern void pair_widen_to_sessions(Stream *stream, Regions *regions, int sources);

/* load.c */
extern void load_run(Stream *stream, bool whole);

/* clock.c */
extern void clock_start(Stream *stream);
extern void clock_observe(Stream *stream, const Batch *batch, const Timestamp *times,
						  Timestamp *latest);
extern void clock_move(Stream *stream, Timestamp to);
extern void clock_tick(Stream *stream, Timestamp latest, bool had_rows);
extern void clock_publish(Stream *stream, const Progress *before);

/* retention.c */
extern void retention_run(Stream *stream);

/* shape.c */
extern Shape shape_describe(const Stream *stream);

/* adopt.c */
extern void adopt_windows(Stream *stream);

#endif
