/*
 * stream.h
 *	  An open stream, and the things that can be done with one.
 */
#ifndef WINDOWING_STREAM_H
#define WINDOWING_STREAM_H

#include "engine/aggregate.h"
#include "engine/grouping.h"
#include "stream/definition.h"
#include "stream/layout.h"
#include "stream/progress.h"
#include "stream/query.h"

/*
 * What a source row is turned into: the key, the time to fold on, the aggregates'
 * inputs, and then the columns noted here.
 */
typedef struct Pipeline
{
	Layout *layout;
	TupleDesc raw_desc;
	int source_columns; /* dropped ones included */
	List *inputs;
	TupleDesc input_desc;
	int nfolded;		 /* leading columns that windows are made from */
	int bounds_column;	 /* two of those, for aggregates that do not combine */
	int time_column;	 /* the row's own time */
	int argument_column; /* the generator's arguments, if they vary */
	int raw_column;		 /* the source row, as layout.h describes it */

	Grouping *grouping;
	FmgrInfo **hashers; /* for its compared columns; NULL if one has none */
	Grouping *fold_grouping;
	WindowSpec fold_spec;

	/* Both start with the counts of rows and of removed rows. */
	Aggregates *counts;
	Aggregates *aggregates; /* NULL if they do not combine */
	List *bound;			/* the query's own */
} Pipeline;

typedef struct Stream
{
	Oid relid;
	Definition *definition;
	const Options *options;
	StreamQuery *query;
	const WindowSpec *spec;
	List *triggers; /* see parts_triggers() */
	List *captured; /* the source and its partitions */
	Pipeline pipeline;
	EState *estate;

	/* To restore on closing. */
	Oid caller;
	int caller_security;
	int caller_settings;
	MemoryContext caller_memory;
	MemoryContext memory;

	/* During a step. */
	Snapshot snapshot;
	TimestampTz now;
	Progress progress;
	Timestamp old_horizon;	  /* rows are judged against this */
	Timestamp source_expired; /* in a chain, rows before this may be gone */
	bool loading;
	bool holding_back; /* is it too early in the load to show an open window? */
	bool changed;
	bool let_go;  /* has a final window left windowing.state in this step? */
	bool waiting; /* is there a condition that time alone may fulfil? */
	MemoryContext window_memory; /* reset between windows */
	struct Regions *dirty;		 /* open windows to recompute */
	struct Repairs *repairs;	 /* NULL if no row has called for one */
	struct Output *output;
	struct Store *store;
	struct Target *targets[PART_COUNT];
	struct LateWriter *late;
} Stream;

typedef struct StepRequest
{
	bool whole_load;	  /* or just one batch of it? */
	Timestamp advance_to; /* minus infinity to leave the clock be */
	Window repair;		  /* empty for none */
} StepRequest;

/* stream.c */
extern Definition *stream_lock_definition(Oid relid);
extern Stream *stream_open(Oid relid);
extern void stream_close(Stream *stream);
extern void stream_check_owner(Oid relid);
extern void stream_take(Oid relid, const char *call);
extern Window stream_range_arguments(FunctionCallInfo fcinfo, const StreamQuery *query,
									 const char *verb);
extern Oid stream_owner(Oid relid);
extern char *stream_qualified_name(Oid relid);

/* parts.c */
extern Oid parts_source(Oid stream);
extern Oid parts_lock_source(Oid stream, LOCKMODE lock);
extern bool parts_are_disturbed(Oid stream);
extern void parts_bind(const Definition *definition, Oid source);

/* step.c */
extern const StepRequest plain_step;
extern void step_run(Oid relid, const StepRequest *request);

/* load.c */
extern int load_batch_rows;

#endif
