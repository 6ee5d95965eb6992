/*
 * build.c
 *	  Working out what a new stream consists of, and making its tables.
 *
 * These functions take a list of Drafts: those of any inner streams, each after those
 * that it reads, and then the stream's own.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/partition.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "parser/parse_relation.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/api/build.h"
#include "stream/base/plans.h"
#include "stream/base/relations.h"
#include "stream/catalog/reads.h"
#include "stream/catalog/stream.h"
#include "stream/catalog/tables.h"
#include "stream/query/crossing.h"
#include "stream/query/expand.h"
#include "stream/query/render.h"
#include "stream/query/repeatable.h"
#include "stream/query/split.h"
#include "stream/query/tree.h"

/* Each has several tables, all of which a step locks. */
#define MAX_INNER_STREAMS 32

typedef struct Builder
{
	const Options *options;
	List *lookups;
	Oid stream;
	List *drafts;
} Builder;

static BoundColumns
find_bounds(Oid stream)
{
	const Definition *definition = definition_read(stream);
	BoundColumns columns = {
		definition_column(definition, definition->outline.start_output, TIMESTAMPOID),
		definition_column(definition, definition->outline.end_output, TIMESTAMPOID)};

	if (columns.start == InvalidAttrNumber && columns.end == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stream \"%s\" has not been updated yet", get_rel_name(stream)),
				errhint("Call windowing.refresh() for it first."));
	return columns;
}

/* SELECT * from a stream's table has is_final, whose place the new stream's own takes. */
static Query *
leave_out_is_final(Query *query)
{
	List *outputs = tree_outputs(query);
	Query *kept = plan_make_select(make_parsestate(NULL), NIL, NIL);
	ListCell *cell;

	(void) tree_add_item(kept, tree_subquery(query, "query", false));
	foreach (cell, outputs)
	{
		TargetEntry *entry = lfirst_node(TargetEntry, cell);

		if (strcmp(entry->resname, "is_final") != 0)
			(void) tree_add_output(kept, (Expr *) makeVarFromTargetEntry(1, entry),
								   entry->resname);
	}
	return list_length(kept->targetList) < list_length(outputs) &&
				   !tree_has_generator(query)
			   ? kept
			   : query;
}

/* Analyse a draft's query.  If it is composite, it has yet to be split. */
static void
analyze(const Builder *builder, Draft *draft, bool may_be_composite)
{
	Definition *definition = draft->definition;
	Query *query = definition->parts[PART_QUERY];
	Refusal refusal = {0};

	if (table_forms_are_used(query))
		query = definition->parts[PART_REWRITTEN] =
			render_query(expand_query(query, EXPAND_TO_STORE));
	draft->query = query_try_plain(query, definition->is_inner, &refusal);

	/* Only an outer query knows that a row of an inner stream can stand for several. */
	if (draft->query != NULL && (draft->query->copies_output < 0 || !may_be_composite))
		return;
	if (!may_be_composite || refusal.reason == shared_bound.reason)
		query_refuse(refusal.reason, refusal.hint);

	query = expand_query(query, EXPAND_TO_STORE);
	draft->query =
		crossing_check(definition->is_inner ? query : leave_out_is_final(query),
					   builder->lookups, find_bounds);
	definition->parts[PART_REWRITTEN] = render_query(draft->query->query);
}

static Oid make_inner(void *arg, const Query *query, bool may_be_composite);

static void
split(Builder *builder, Draft *draft)
{
	StreamQuery *query = draft->query;
	Query *outer = split_query(query->query, make_inner, builder);
	ListCell *cell;

	draft->definition->parts[PART_OUTER] = outer;
	query->query = expand_query(outer, EXPAND_TO_RUN);
	repeatable_check(query->query);
	foreach (cell, tree_tables(query->query))
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;
		Bitmapset *read = tree_columns_read(query->query, table);

		if (!OidIsValid(stream_rule(table)) || list_member_oid(builder->lookups, table) ||
			list_member_oid(sources_oids(query->sources), table))
			continue;
		if (!bms_is_empty(read) &&
			bms_next_member(read, -1) + FirstLowInvalidHeapAttributeNumber < 0)
			query_refuse("it reads a system column of a stream's table",
						 "Use the table's own columns.");
		query->sources = lappend(query->sources, source_create(table));
		((Source *) llast(query->sources))->is_stream = true;
	}
	query->chained = true;
}

static Draft *
draft_create(const Builder *builder, Query *query, bool is_inner)
{
	Draft *draft = palloc0(sizeof(Draft));

	draft->definition = palloc0(sizeof(Definition));
	draft->definition->parts[PART_QUERY] = query;
	draft->definition->options = *builder->options;
	draft->definition->is_inner = is_inner;
	return draft;
}

/* This is an InnerMaker.  A part that the query has twice is kept once. */
static Oid
make_inner(void *arg, const Query *query, bool may_be_composite)
{
	Builder *builder = arg;
	Draft *draft = draft_create(builder, (Query *) query, true);
	ListCell *cell;

	analyze(builder, draft, may_be_composite);
	foreach (cell, builder->drafts)
	{
		const Draft *made = lfirst(cell);

		if (made->query->composite == draft->query->composite &&
			equal(made->definition->parts[PART_QUERY], query))
			return made->definition->stream;
	}
	if (draft->query->composite)
		split(builder, draft);
	if (list_length(builder->drafts) == MAX_INNER_STREAMS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a stream's query can have at most %d windowed parts",
					   MAX_INNER_STREAMS),
				errhint("Make streams of some of them, and read their tables."));

	builder->drafts = lappend(builder->drafts, draft);
	tables_create_inner(draft->definition, draft->query, builder->stream,
						list_length(builder->drafts));

	/*
	 * Store a provisional rule, so that the queries which read this table see a stream.
	 */
	definition_write(draft->definition, draft->query);
	return draft->definition->stream;
}

/* The sources as users know them. */
List *
build_sources(List *drafts)
{
	List *sources = NIL;
	ListCell *draft;
	ListCell *cell;

	foreach (draft, drafts)
	{
		foreach (cell, sources_oids(((Draft *) lfirst(draft))->query->sources))
		{
			if (!stream_is_inner(lfirst_oid(cell)))
				sources = list_append_unique_oid(sources, lfirst_oid(cell));
		}
	}
	return sources;
}

/* A composite stream has the kind of clock that its inner streams do. */
static void
describe_family(const Builder *builder, Draft *own)
{
	List *sources = build_sources(builder->drafts);
	List *inner = NIL;
	bool event_time = false;
	ListCell *cell;
	ListCell *joined;

	foreach (cell, builder->drafts)
	{
		const Draft *draft = lfirst(cell);
		const StreamQuery *query = draft->query;

		foreach (joined, query->composite ? sources_joined_tables(query) : NIL)
		{
			Oid table = lfirst_node(RangeTblEntry, joined)->relid;

			if (list_member_oid(sources, table) &&
				!list_member_oid(builder->lookups, table))
				query_refuse(source_read_again.reason, source_read_again.hint);
		}
		if (draft == own)
			break;
		inner = lappend_oid(inner, draft->definition->stream);
		event_time |= query->has_clock && !query->processing_time;
		own->query->has_clock |= query->has_clock;
		own->query->processing_time |= query->processing_time;
	}
	if (event_time && own->query->processing_time)
		query_refuse("it has windows on now(), and others on a time of the rows",
					 "Give all its generators a column, such as one with DEFAULT now().");
	own->definition->parts[PART_INNER] = reads_to_part(inner, NIL);
}

/*
 * A stream's own draft, which has no table yet.  Only the lookups of the options matter
 * here.
 */
Draft *
build_analyze(Query *parsed, const Options *options)
{
	Builder builder = {options, reads_named_lookups(options)};
	Draft *own = draft_create(&builder, parsed, false);
	ListCell *cell;

	if (isQueryUsingTempRelation(parsed))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("a stream cannot read a temporary table"),
				errhint("The worker could not see it. Use an ordinary table."));
	foreach (cell, tree_tables(expand_query(parsed, EXPAND_TO_RUN)))
	{
		if (stream_is_inner(lfirst_node(RangeTblEntry, cell)->relid))
			query_refuse(psprintf("\"%s\" is only a part of another stream",
								  get_rel_name(lfirst_node(RangeTblEntry, cell)->relid)),
						 "Read that stream's own table, or make a stream of this part.");
	}
	analyze(&builder, own, true);
	return own;
}

/* Make any inner streams' tables, beside the stream's own, and return all the drafts. */
List *
build_family(Draft *own)
{
	const Options *options = &own->definition->options;
	Builder builder = {options, reads_named_lookups(options), own->definition->stream};

	if (own->query->composite)
		split(&builder, own);
	builder.drafts = lappend(builder.drafts, own);
	if (own->query->composite)
		describe_family(&builder, own);
	return builder.drafts;
}

/* The drafts of a stream that is there already. */
List *
build_drafts(Oid stream)
{
	Definition *own = stream_lock_definition(stream);
	List *drafts = NIL;
	ListCell *cell;

	foreach (cell, lappend_oid(stream_inner_streams(own), stream))
	{
		Draft *draft = palloc(sizeof(Draft));

		draft->definition =
			lfirst_oid(cell) == stream ? own : definition_read(lfirst_oid(cell));
		draft->query = definition_analyze(draft->definition);
		drafts = lappend(drafts, draft);
	}
	return drafts;
}

static bool
reads_inner_stream(const StreamQuery *query)
{
	ListCell *cell;

	foreach (cell, query->sources)
	{
		if (stream_is_inner(((Source *) lfirst(cell))->relid))
			return true;
	}
	return false;
}

/*
 * Windows of windows may need ones that start before "since", or that are older than the
 * retention, by up to this much.
 */
static int64
find_slack(List *drafts)
{
	int64 slack = 0;
	bool nested = false;
	ListCell *cell;

	foreach (cell, drafts)
	{
		const StreamQuery *query = ((Draft *) lfirst(cell))->query;

		slack += query->longest;
		nested |= !query->composite && reads_inner_stream(query);
	}
	return nested ? slack : 0;
}

/*
 * Give the inner streams the options that follow from the stream's own.  The grace is
 * waited out just once, by the first streams that rows reach.
 */
void
build_pass_on_options(List *drafts)
{
	static const OptionId unset[] = {OPTION_EARLY, OPTION_CLOSE_WHEN, OPTION_CHANGES,
									 OPTION_MIN_INTERVAL};
	const Draft *own = llast(drafts);
	const Options *given = &own->definition->options;
	int64 slack = find_slack(drafts);
	Timestamp since = time_clamp(time_add(given->since, -slack));

	for (int i = 0; i < list_length(drafts) - 1; i++)
	{
		const Draft *draft = list_nth(drafts, i);
		Options *options = &draft->definition->options;

		*options = *given;
		for (size_t k = 0; k < lengthof(unset); k++)
			options->values[unset[k]].isnull = true;
		options->values[OPTION_EMIT].isnull =
			given->emit != EMIT_FINAL &&
			!list_member_oid(sources_oids(own->query->sources),
							 draft->definition->stream);
		options->values[OPTION_SINCE] =
			(NullableDatum){TimestampTzGetDatum(since), since == DT_NOBEGIN};
		if (given->retention != NULL)
			options->values[OPTION_RETENTION].value =
				DirectFunctionCall2(interval_pl, IntervalPGetDatum(given->retention),
									IntervalPGetDatum(&(Interval){.time = slack}));
		if (!draft->query->has_clock &&
			(own->query->has_clock ||
			 (!draft->query->composite && reads_inner_stream(draft->query))))
			options->values[OPTION_GRACE].value = PointerGetDatum(&no_grace);
		options_decode(options);
	}
}

static List *
add_reads(List *reads, const StreamQuery *query)
{
	ListCell *cell;

	if (!query->composite)
		return reads_of_sources(reads, query);
	foreach (cell, sources_oids(query->sources))
	{
		const Definition *source = definition_read(lfirst_oid(cell));
		BoundColumns bounds = find_bounds(source->stream);
		AttrNumber copies =
			definition_column(source, source->outline.copies_output, INT8OID);
		Bitmapset *read = tree_columns_read(query->query, source->stream);

		read = bms_add_member(read, (query->division.by_end ? bounds.end : bounds.start) -
										FirstLowInvalidHeapAttributeNumber);
		if (copies != InvalidAttrNumber)
			read = bms_add_member(read, copies - FirstLowInvalidHeapAttributeNumber);
		reads = reads_add(reads, source->stream, read);
	}
	return reads;
}

static void
check_lookups(List *drafts, const Options *options)
{
	List *joined = NIL;
	ListCell *draft;
	ListCell *cell;

	foreach (draft, drafts)
	{
		foreach (cell, sources_joined_tables(((Draft *) lfirst(draft))->query))
			joined = lappend_oid(joined, lfirst_node(RangeTblEntry, cell)->relid);
	}
	foreach (cell, options->lookups)
	{
		const char *name = get_rel_name(lfirst_oid(cell));
		Options one = {.lookups = list_make1_oid(lfirst_oid(cell))};

		if (list_length(list_difference_oid(joined, reads_named_lookups(&one))) ==
			list_length(joined))
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("lookup \"%s\" is not a table that the query joins",
					   name ? name : ""),
				errhint(
					"Name tables that are joined to a source, as in lookups => '{customers}'. A source's own changes always reach the stream."));
	}
}

/* A partition has a copy of its parent's triggers, and cannot have its own as well. */
static void
check_apart(List *captured)
{
	ListCell *table;
	ListCell *parent;

	foreach (table, captured)
	{
		foreach (parent, get_partition_ancestors(lfirst_oid(table)))
		{
			if (list_member_oid(captured, lfirst_oid(parent)))
				query_refuse(
					psprintf("it reads both \"%s\" and its partition \"%s\"",
							 get_rel_name(lfirst_oid(parent)),
							 get_rel_name(lfirst_oid(table))),
					"Read the partitioned table in both places, with a condition for the partition's rows.");
		}
	}
}

/*
 * Fill in the parts that say what is captured.  All that read a source capture the same
 * columns of it, so that a late row has the same record whichever finds it.
 */
void
build_choose_reads(List *drafts, bool with_sources)
{
	const Definition *own = ((Draft *) llast(drafts))->definition;
	List *reads = NIL;
	List *unfollowable = NIL;
	ListCell *cell;

	check_lookups(drafts, &own->options);
	foreach (cell, with_sources ? drafts : NIL)
		reads = add_reads(reads, ((Draft *) lfirst(cell))->query);
	foreach (cell, drafts)
	{
		const Draft *draft = lfirst(cell);
		Query **parts = draft->definition->parts;
		ListCell *table;

		if (with_sources)
			parts[PART_SOURCES] =
				reads_to_part(sources_oids(draft->query->sources), reads);
		parts[PART_FOLLOWED] = reads_choose_followed(
			draft->query, &own->options,
			OidIsValid(own->stream) ? relation_owner(own->stream) : GetUserId(),
			&unfollowable);
		draft->query->followed = NIL;
		foreach (table, definition_tables(draft->definition, PART_FOLLOWED))
			draft->query->followed =
				lappend(draft->query->followed, source_create(lfirst_oid(table)));
		check_apart(sources_oids(query_tables(draft->query)));
	}
	foreach (cell, unfollowable)
		ereport(
			NOTICE,
			errmsg("changes to \"%s\" cannot be followed, so it is a lookup",
				   get_rel_name(lfirst_oid(cell))),
			errdetail(
				"A stream follows ordinary and partitioned tables on which its owner has SELECT and TRIGGER, and no row security. It follows none on processing time, or on Citus."),
			errhint(
				"A change to a lookup shows in later rows. To have it show in all, call windowing.repair()."));
}
