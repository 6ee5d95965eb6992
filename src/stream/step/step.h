/*
 * step.h
 *	  One step of a stream, from start to finish.
 */
#ifndef WINDOWING_STEP_H
#define WINDOWING_STEP_H

#include "stream/catalog/stream.h"
#include "stream/output/late.h"

typedef struct StepRequest
{
	bool by_hand;		  /* finish any first load, and test every condition */
	Timestamp advance_to; /* minus infinity to leave the clock be */
	Window repair;		  /* empty for none */
	bool counts_only;	  /* as in Progress */
	List *selections;	  /* of the keys to repair or erase; NIL to repair all */
	bool erase;
} StepRequest;

/* What the step of an inner stream shares with that of its outer one; see family.c. */
typedef struct SharedStep
{
	Snapshot snapshot;
	SourceClocks *clocks; /* NULL for an inner stream whose clock is another's */
	LateLog *late;
	Window repaired; /* the times of rows that a repair takes in, in them all */
} SharedStep;

/* What the outer stream learns of such a step. */
typedef struct StepOutcome
{
	int64 rows_in;
	int64 rows_reread;
	int64 lowered; /* windows with purged rows, by a repair */
	bool was_loading;
	TimestampTz wake_at;
	float8 load_fraction;
} StepOutcome;

extern const StepRequest ordinary_request;
extern const StepRequest request_by_hand;

static inline bool
step_is_repair(const StepRequest *request)
{
	return request->repair.start < request->repair.end;
}

extern Window step_repaired_times(const Stream *stream, Window range);
extern StepOutcome step_plain(Stream *stream, const StepRequest *request,
							  const SharedStep *shared);

/* run.c */
extern void step_run(Oid relid, const StepRequest *request);
extern void step_run_past_bad_rows(Oid relid, StepRequest request);

#endif
