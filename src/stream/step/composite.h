/*
 * composite.h
 *	  A composite stream's own part of a step: running its outer query.
 */
#ifndef WINDOWING_COMPOSITE_H
#define WINDOWING_COMPOSITE_H

#include "stream/input/outer.h"
#include "stream/output/row_writer.h"
#include "stream/step/step.h"

typedef struct Composite
{
	Stream *stream;
	Progress progress;
	Targets *targets;
	Snapshot snapshot;
	TimestampTz started;
} Composite;

extern Composite *composite_begin(Stream *stream, Progress progress, Snapshot snapshot);
extern int64 composite_update(Composite *composite, const StepRequest *request);
extern void composite_end(Composite *composite);

extern Frontier composite_frontier(const StreamQuery *query, const Progress *progress);
extern Timestamp composite_surely_shown_before(const Options *options, Frontier frontier);
extern Timestamp composite_shown_before(const Options *options, Frontier frontier);
extern Timestamp composite_intact_from(const StreamQuery *query, const Progress *progress,
									   List *tables);
extern Window composite_bounds_of(const StreamQuery *query, const Progress *progress,
								  Window times);
extern Timestamp composite_since(const Stream *stream);

#endif
