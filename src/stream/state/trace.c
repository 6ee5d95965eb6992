/*
 * trace.c
 *	  Keeping track of what a step is working on, so that an error can say.
 *
 * A process takes one step at a time, so this is static.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/timestamp.h"

#include "stream/base/relations.h"
#include "stream/base/types.h"
#include "stream/state/trace.h"

static struct
{
	ErrorContextCallback callback;
	char *stream;
	TraceForm form;
	const Key *key; /* NULL between windows */
	const Window *bounds;
	bool aggregating;
} trace;

static Failure last_failure;

static char *
describe_window(const Key *key, Window bounds)
{
	StringInfo out = makeStringInfo();

	appendStringInfo(
		out, "window %s",
		value_to_text(TimestampGetDatum(bounds.start), trace.form.bound_type));
	appendStringInfo(out, " to %s",
					 value_to_text(TimestampGetDatum(bounds.end), trace.form.bound_type));
	for (int i = 0; i < trace.form.grouping->ncompared; i++)
		appendStringInfo(
			out, "%s%s", i == 0 ? " of key (" : ", ",
			key->nulls[i]
				? "null"
				: value_to_text(key->values[i],
								TupleDescAttr(trace.form.grouping->desc, i)->atttypid));
	if (trace.form.grouping->ncompared > 0)
		appendStringInfoChar(out, ')');
	return out->data;
}

/*
 * Output functions may read catalogs, so not under a buffer's lock, nor short of memory.
 */
static bool
can_describe_window(void)
{
	return trace.key != NULL && window_in_range(*trace.bounds) &&
		   InterruptHoldoffCount == 0 && !stack_is_too_deep() &&
		   geterrcode() != ERRCODE_OUT_OF_MEMORY;
}

static void
add_context(void *arg)
{
	last_failure = (Failure){.aggregating = trace.aggregating};
	if (can_describe_window())
	{
		const Key *key = trace.key;
		char *window;

		/* If this fails too, that error must not try again. */
		trace.key = NULL;
		window = describe_window(key, *trace.bounds);
		trace.key = key;
		memcpy(
			last_failure.window, window,
			pg_mbcliplen(window, (int) strlen(window), sizeof(last_failure.window) - 1));
		errcontext("step of stream %s, %s", trace.stream, last_failure.window);
	}
	else
		errcontext("step of stream %s", trace.stream);
}

/* An error ends the trace by itself. */
void
trace_begin(Oid stream)
{
	memset(&trace, 0, sizeof(trace));
	last_failure = (Failure){0};
	trace.stream = relation_qualified_name(stream);
	trace.callback = (ErrorContextCallback){error_context_stack, add_context, NULL};
	error_context_stack = &trace.callback;
}

/* Call before naming any window.  Returns what is to be put back if steps are nested. */
TraceForm
trace_set_form(TraceForm form)
{
	TraceForm previous = trace.form;

	trace.form = form;
	trace.key = NULL;
	return previous;
}

/* Name the window in hand, or with NULLs none.  It must last until another is named. */
void
trace_window(const Key *key, const Window *bounds)
{
	trace.key = key;
	trace.bounds = bounds;
}

void
trace_aggregating(bool aggregating)
{
	trace.aggregating = aggregating;
}

void
trace_end(void)
{
	Assert(error_context_stack == &trace.callback);
	error_context_stack = trace.callback.previous;
	last_failure = (Failure){0};
}

/* What the last step was doing if it failed, which is then forgotten. */
Failure
trace_take_failure(void)
{
	Failure failure = last_failure;

	last_failure = (Failure){0};
	return failure;
}
