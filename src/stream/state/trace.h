/*
 * trace.h
 *	  Keeping track of what a step is working on, so that an error can say.
 */
#ifndef WINDOWING_TRACE_H
#define WINDOWING_TRACE_H

#include "engine/grouping.h"
#include "window/window.h"

/* What the last step to fail in this process was doing. */
typedef struct Failure
{
	char window[256]; /* such as "window 10:00 to 11:00 of key (a)"; empty if unknown */
	bool aggregating; /* was it adding new rows to aggregates? */
} Failure;

/* What it takes to print a window. */
typedef struct TraceForm
{
	const Grouping *grouping;
	Oid bound_type;
} TraceForm;

extern void trace_begin(Oid stream);
extern TraceForm trace_set_form(TraceForm form);
extern void trace_window(const Key *key, const Window *bounds);
extern void trace_aggregating(bool aggregating);
extern void trace_end(void);
extern Failure trace_take_failure(void);

#endif
