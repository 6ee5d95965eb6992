/*
 * explain.c
 *	  windowing.explain(): how a stream would be kept, and what that would cost.
 *
 * The query goes through the analysis of a new stream.  A composite one needs tables for
 * its inner streams, so all of this is done in a subtransaction that is rolled back.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "funcapi.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "citus/citus.h"
#include "stream/api/arguments.h"
#include "stream/api/define.h"
#include "stream/base/extension.h"
#include "stream/base/guard.h"
#include "stream/base/relations.h"
#include "stream/catalog/clock_by.h"
#include "stream/catalog/parse.h"
#include "stream/input/scan.h"
#include "stream/query/tree.h"
#include "stream/state/pending.h"

PG_FUNCTION_INFO_V1(windowing_explain);

typedef struct Explanation
{
	const char *text; /* of the query */
	Options options;
	List *lines;
	const char *indent;
	List *drafts;
} Explanation;

static const struct
{
	const char *kept;
	const char *reread; /* when a row goes; NULL for never */
} keepings[] = {
	[KEEPS_TOTAL] = {"a running total, which subtracts"},
	[KEEPS_FLOAT_TOTAL] = {"a running total, which subtracts",
						   "if subtracting has cost a float sum its precision"},
	[KEEPS_EXTREME] = {"the extreme so far", "if a window's extreme goes"},
	[KEEPS_STATE] = {"a running state, which cannot subtract",
					 "always, for the windows that it touches"},
	[KEEPS_VALUES] = {"each distinct value of an open window, with its count"},
	[KEEPS_ROWS] = {"a copy of an open window's rows, aggregated again at each change"},
};

static void say(Explanation *explanation, const char *format, ...)
	pg_attribute_printf(2, 3);

static void
say(Explanation *explanation, const char *format, ...)
{
	StringInfo line = makeStringInfo();
	int needed = 0;

	appendStringInfoString(line, explanation->indent);
	do
	{
		va_list arguments;

		enlargeStringInfo(line, needed);
		va_start(arguments, format);
		needed = appendStringInfoVA(line, format, arguments);
		va_end(arguments);
	} while (needed > 0);
	explanation->lines = list_append_unique(explanation->lines, makeString(line->data));
}

/* An inner stream is known by its number. */
static char *
name_table(const Explanation *explanation, Oid table)
{
	ListCell *cell;

	foreach (cell, explanation->drafts)
	{
		if (((Draft *) lfirst(cell))->definition->stream == table)
			return psprintf("part %d", foreach_current_index(cell) + 1);
	}
	return relation_usual_name(table);
}

/* NULL if the source's row does not tell it. */
static char *
print_over_source(const Source *source, Expr *expression)
{
	Node *node = copyObject((Node *) expression);
	ListCell *cell;

	if (node == NULL)
		return NULL;
	ChangeVarNodes(node, (int) source->index, 1, 0);

	/* A column may have been named through a join's alias. */
	foreach (cell, pull_vars_of_level(node, 0))
	{
		lfirst_node(Var, cell)->varnosyn = 1;
		lfirst_node(Var, cell)->varattnosyn = lfirst_node(Var, cell)->varattno;
	}
	return deparse_expression(
		node, deparse_context_for(get_rel_name(source->relid), source->relid), false,
		false);
}

static void
explain_tables(Explanation *explanation, const StreamQuery *query)
{
	ListCell *cell;

	foreach (cell, query->sources)
	{
		const Source *source = lfirst(cell);
		char *time = print_over_source(source, scan_time_to_index(source));

		say(explanation, "Source: %s%s%s", name_table(explanation, source->relid),
			time ? ", by " : "", time ? time : "");
	}
	foreach (cell, sources_joined_tables(query))
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;

		say(explanation, "%s: %s",
			list_member_oid(sources_oids(query->followed), table) ? "Followed" : "Lookup",
			name_table(explanation, table));
	}
}

static void
explain_windows(Explanation *explanation, const StreamQuery *query)
{
	const WindowSpec *spec = &query->spec;
	int64 count = (period_longest(spec->size) - 1) / period_shortest(spec->slide) + 1;
	char *sets =
		query->nsets > 1 ? psprintf(", for each of %d grouping sets", query->nsets) : "";

	if (window_is_row_aligned(spec->kind))
		say(explanation,
			"Windows that a row touches: two for each row of its key within %s%s",
			period_to_cstring(spec->size), sets);
	else if (spec->kind->slide_name == NULL)
		say(explanation, "Windows that a row touches: 1%s", sets);
	else if (pending_suits(query, &explanation->options))
		say(explanation,
			"Windows that a row touches: those that are shown, and a pane for the rest%s",
			sets);
	else
		say(explanation, "Windows that a row touches: up to %lld%s",
			(long long) (spec->size.months > 0 && spec->slide.months > 0
							 ? (spec->size.months - 1) / spec->slide.months + 1
							 : count),
			sets);
}

static const char *
name_user_of(const StreamQuery *query, Aggref *aggref)
{
	ListCell *cell;

	foreach (cell, query->outputs)
	{
		if (tree_contains((Node *) lfirst_node(TargetEntry, cell)->expr,
						  list_make1(aggref)))
			return quote_identifier(lfirst_node(TargetEntry, cell)->resname);
	}
	return "HAVING";
}

/* Returns what would have an update or a delete read the source, as a list of String. */
static List *
explain_aggregates(Explanation *explanation, const StreamQuery *query)
{
	EState *estate = CreateExecutorState();
	const Aggregation *aggregation = aggregation_create(query, estate, NULL);
	List *causes = NIL;

	for (int i = 0; i < list_length(query->aggregates); i++)
	{
		Aggref *aggref = list_nth(query->aggregates, i);
		Keeping keeping = aggregation_keeping(aggregation, i, estate);

		if (query->copies_output >= 0)
			say(explanation, "Kept: a copy of each row, for as long as its window");
		else
			say(explanation, "Kept for %s() in %s: %s", get_func_name(aggref->aggfnoid),
				name_user_of(query, aggref),
				window_is_row_aligned(query->spec.kind)
					? "nothing, as it is computed again from the rows"
					: keepings[keeping].kept);
		if (keepings[keeping].reread != NULL)
			causes =
				list_append_unique(causes, makeString(pstrdup(keepings[keeping].reread)));
	}
	FreeExecutorState(estate);
	return causes;
}

static void
say_reread(Explanation *explanation, const char *event, List *causes)
{
	String *always = makeString(pstrdup(keepings[KEEPS_STATE].reread));
	StringInfo text = makeStringInfo();
	ListCell *cell;

	foreach (cell, list_member(causes, always) ? list_make1(always) : causes)
		appendStringInfo(text, "%s%s", text->len ? "; " : "", strVal(lfirst(cell)));
	say(explanation, "Reads the source again on %s: %s", event,
		causes ? text->data : "never");
}

/* Returns true if anything but a repair would read the source. */
static bool
explain_rereads(Explanation *explanation, const StreamQuery *query, List *causes)
{
	List *always = list_make1(makeString(pstrdup(keepings[KEEPS_STATE].reread)));
	bool is_sliding = window_is_row_aligned(query->spec.kind);
	List *on_insert = is_sliding && !query->keeps_recent ? always : NIL;
	List *on_late =
		explanation->options.on_late == LATE_REPAIR || query->chained ? always : NIL;
	ListCell *cell;

	if (query->spec.kind->merges)
		causes = lappend(causes,
						 makeString("if a row leaves its session or changes its time"));
	if (!query->repeatable)
		causes = always;
	if (is_sliding || query->processing_time)
		causes = on_insert;
	if (query->keeps_recent)
		say(explanation, "Kept: a copy of the rows that can still be in an open window");
	if (query->chained)
		say(explanation, "Each change to a row of a stream above is an update here");
	say_reread(explanation, "an insert", on_insert);
	say_reread(explanation, "an update or a delete", causes);
	say_reread(explanation, "a late row", on_late);
	foreach (cell, query->followed)
		say_reread(explanation,
				   psprintf("a change to %s",
							name_table(explanation, ((Source *) lfirst(cell))->relid)),
				   list_make1(makeString("always, for the rows that are joined to it")));
	return causes != NIL || on_late != NIL || query->followed != NIL;
}

static void
explain_index(Explanation *explanation, const Source *source, bool rereads)
{
	char *table = name_table(explanation, source->relid);
	Expr *indexed = scan_time_to_index(source);
	char *time = print_over_source(source, indexed);
	const char *need = rereads ? "wanted" : "wanted only by repair() and verify()";

	if (stream_is_inner(source->relid))
		return;
	if (time == NULL)
		say(explanation,
			"Index on %s: none can help, as it takes a join to tell a row's time", table);
	else if (contain_mutable_functions((Node *) indexed))
		say(explanation,
			"Index on %s: none can help, as the time is not an immutable expression",
			table);
	else if (scan_is_indexed(source))
		say(explanation, "Index on %s: it has one that serves", table);
	else
		say(explanation, "Index %s: CREATE INDEX ON %s (%s)", need, table,
			IsA(indexed, Var) ? time : psprintf("(%s)", time));
}

static void
explain_draft(Explanation *explanation, const Draft *draft)
{
	const StreamQuery *query =
		draft->query->composite ? draft->query : definition_analyze(draft->definition);
	bool rereads;
	ListCell *cell;

	explain_tables(explanation, query);
	if (query->composite)
	{
		say(explanation,
			"The rest of the query runs over all the rows of each window that changes");
		return;
	}
	explain_windows(explanation, query);
	rereads = explain_rereads(explanation, query, explain_aggregates(explanation, query));
	foreach (cell, query->processing_time ? NIL : query->sources)
		explain_index(explanation, lfirst(cell), rereads);
}

static const char *
describe_clock(const Explanation *explanation, const StreamQuery *query)
{
	const char *clock_by = option_text(&explanation->options, OPTION_CLOCK_BY);

	if (query->processing_time || !query->has_clock)
		return query->processing_time ? "the server's" : "that of the stream above it";
	if (clock_by == NULL)
		return list_length(build_sources(explanation->drafts)) > 1
				   ? "that of the slowest source"
				   : "one for all keys";
	if (clock_by_find_keys(clock_by, query) != NIL)
		return psprintf("each value of %s goes by its own", clock_by);
	(void) clock_by_sources_to_part(clock_by, define_clock_sources(explanation->drafts));
	return psprintf("that of the slowest value of %s", clock_by);
}

static void
explain(void *arg)
{
	Explanation *explanation = arg;
	Draft *own = build_analyze(parse_select(explanation->text), &explanation->options);
	List *lines = NIL;
	ListCell *cell;

	if (own->query->composite)
		PreventCommandIfReadOnly(
			"windowing.explain() of a query that is more than one GROUP BY");
	(void) citus_accept_query(own);
	explanation->drafts = build_family(own);
	define_check_sources(explanation->drafts);
	define_complete_options(&explanation->options, own->query);
	if (explanation->options.emit == EMIT_CURRENT)
		define_check_current(explanation->drafts);
	build_choose_reads(explanation->drafts, true);

	foreach (cell, explanation->drafts)
	{
		explanation->lines = NIL;
		explanation->indent = "";
		if (own->query->composite)
		{
			say(explanation, "%s:",
				lfirst(cell) == own
					? "Result"
					: psprintf("Part %d", foreach_current_index(cell) + 1));
			explanation->indent = "  ";
		}
		explain_draft(explanation, lfirst(cell));
		lines = list_concat(lines, explanation->lines);
	}
	explanation->lines = lines;
	explanation->indent = "";
	say(explanation, "Clock: %s", describe_clock(explanation, own->query));
}

Datum
windowing_explain(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	NullableDatum query = argument_named(fcinfo, "query");
	Explanation explanation = {.options = argument_options(fcinfo)};
	ListCell *cell;

	if (query.isnull)
		ereport(
			ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("query is required"),
			errhint(
				"Call windowing.explain($$ SELECT ... $$), with any options of create_stream()."));
	explanation.text = TextDatumGetCString(query.value);
	InitMaterializedSRF(fcinfo, MAT_SRF_USE_EXPECTED_DESC);
	guard_undo(explain, &explanation);
	foreach (cell, explanation.lines)
		tuplestore_putvalues(result->setResult, result->setDesc,
							 &(Datum){CStringGetTextDatum(strVal(lfirst(cell)))},
							 &(bool){false});
	return (Datum) 0;
}
