/*
 * source.c
 *	  Reading rows back from a stream's source.
 *
 * The scan has only conditions that no row can break: a plain range of the time,
 * which prunes partitions and can use an index, and a list for each key that is a
 * column.  They may let in more than is asked for.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "commands/trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/plancat.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "engine/plan_reader.h"
#include "stream/internal.h"

/* Beyond these, one range and all keys are cheaper to ask for. */
#define MAX_SCAN_RANGES 32
#define MAX_SCAN_KEYS 1000

typedef struct Source
{
	Reader reader;
	MemoryContext memory;
	QueryDesc *running;
	Reader *rows;
} Source;

/* Renumber an expression over the source for a query of the source alone. */
static Expr *
over_source(const StreamQuery *query, Expr *expression)
{
	expression = copyObject(expression);
	ChangeVarNodes((Node *) expression, (int) query->source_index, 1, 0);
	return expression;
}

/* Has the time been computed for every row, to be a column of an index? */
bool
source_is_indexed(const StreamQuery *query)
{
	Relation source = table_open(query->source, NoLock);
	Expr *time = over_source(query, query->windowed.time);
	bool found = false;
	ListCell *cell;

	while (IsA(time, RelabelType))
		time = ((RelabelType *) time)->arg;
	foreach (cell, RelationGetIndexList(source))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (index->rd_index->indisvalid && RelationGetIndexPredicate(index) == NIL)
		{
			found |= list_member(RelationGetIndexExpressions(index), time);
			for (int i = 0; IsA(time, Var) && i < index->rd_index->indnkeyatts; i++)
				found |= index->rd_index->indkey.values[i] == ((Var *) time)->varattno;
		}
		index_close(index, AccessShareLock);
	}
	table_close(source, NoLock);
	return found;
}

static bool
is_column(const Expr *expression)
{
	return IsA(expression, Var) || (IsA(expression, RelabelType) &&
									is_column(((const RelabelType *) expression)->arg));
}

static List *
add_time_bound(List *quals, const StreamQuery *query, int strategy, Timestamp bound)
{
	Oid type = query->windowed.start->vartype;
	Oid family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;

	if (!IS_VALID_TIMESTAMP(bound))
		return quals;
	return lappend(
		quals, make_opclause(get_opfamily_member(family, query->windowed.time_type, type,
												 (int16) strategy),
							 BOOLOID, false, over_source(query, query->windowed.time),
							 (Expr *) makeConst(type, -1, InvalidOid, sizeof(Timestamp),
												TimestampGetDatum(bound), false, true),
							 InvalidOid, InvalidOid));
}

static List *
time_quals(const StreamQuery *query, Ranges *ranges, bool with_nulls)
{
	bool as_one = ranges_tidy(ranges)->count > MAX_SCAN_RANGES;
	List *choices = NIL;

	if (!is_column(query->windowed.time) && !source_is_indexed(query))
		return NIL;
	for (int i = 0; i < (as_one ? 1 : ranges->count); i++)
	{
		Window range = as_one ? ranges_hull(ranges) : ranges->ranges[i];
		List *bounds =
			add_time_bound(NIL, query, BTGreaterEqualStrategyNumber, range.start);

		choices = lappend(choices, make_ands_explicit(add_time_bound(
									   bounds, query, BTLessStrategyNumber, range.end)));
	}
	if (with_nulls)
	{
		NullTest *no_time = makeNode(NullTest);

		no_time->arg = over_source(query, query->windowed.time);
		no_time->nulltesttype = IS_NULL;
		choices = lappend(choices, no_time);
	}
	return list_make1(list_length(choices) > 1 ? make_orclause(choices)
											   : linitial(choices));
}

/* "column = ANY (...)" for one column of the keys, or NULL if there can be none. */
static Expr *
key_qual(const Stream *stream, List *entries, int position)
{
	Var *column = list_nth(stream->query->windowed.keys, position);
	Oid type = getBaseType(exprType((Node *) column));
	Datum *values = palloc(list_length(entries) * sizeof(Datum));
	ScalarArrayOpExpr *qual = makeNode(ScalarArrayOpExpr);
	Storage storage;
	char alignment;

	if (!IsA(column, Var) || (Index) column->varno != stream->query->source_index ||
		!OidIsValid(get_array_type(type)) || type_is_rowtype(type))
		return NULL;
	for (int i = 0; i < list_length(entries); i++)
	{
		Key key = ((KeyEntry *) list_nth(entries, i))->key;

		if (key.nulls[position])
			return NULL;
		values[i] = key.values[position];
	}

	get_typlenbyvalalign(type, &storage.length, &storage.by_value, &alignment);
	qual->opno =
		list_nth_node(SortGroupClause, stream->query->windowed.order, position)->eqop;
	qual->useOr = true;
	qual->inputcollid = column->varcollid;
	qual->args = list_make2(over_source(stream->query, (Expr *) column),
							makeConst(get_array_type(type), -1, column->varcollid, -1,
									  PointerGetDatum(construct_array(
										  values, list_length(entries), type,
										  storage.length, storage.by_value, alignment)),
									  false, false));
	return (Expr *) qual;
}

static List *
key_quals(const Stream *stream, Regions *regions)
{
	List *quals = NIL;

	if (regions->all_keys.rows.count > 0 || regions->nkeys > MAX_SCAN_KEYS)
		return NIL;
	for (int i = 0; i < stream->pipeline.grouping->ncompared; i++)
	{
		Expr *qual = key_qual(stream, keymap_entries(regions->keys), i);

		if (qual != NULL)
			quals = lappend(quals, qual);
	}
	return quals;
}

static const Batch *
source_read(Reader *reader)
{
	Source *source = (Source *) reader;
	MemoryContext caller = MemoryContextSwitchTo(source->running->estate->es_query_cxt);
	const Batch *batch = source->rows->read(source->rows);

	MemoryContextSwitchTo(caller);
	return batch;
}

/* A row that is visible but has yet to be captured would be counted twice. */
static void
check_no_pending_capture(const Stream *stream)
{
	ListCell *cell;

	foreach (cell, stream->captured)
	{
		if (AfterTriggerPendingOnRel(lfirst_oid(cell)))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg(
					"cannot read \"%s\" for stream \"%s\" while it has pending trigger events",
					get_rel_name(lfirst_oid(cell)), get_rel_name(stream->relid)),
				errhint(
					"Call this in a statement of its own, after SET CONSTRAINTS ALL IMMEDIATE if the table has deferred constraints."));
	}
}

static Reader *
start_scan(Stream *stream, MemoryContext memory, List *quals, TableSampleClause *sample)
{
	const Pipeline *pipeline = &stream->pipeline;
	Source *source = palloc(sizeof(Source));
	Relation table = table_open(stream->query->source, NoLock);
	ParseState *parse = make_parsestate(NULL);
	List *columns = NIL;

	check_no_pending_capture(stream);
	addRangeTableEntryForRelation(parse, table, AccessShareLock, NULL, true, true)
		->p_rte->tablesample = sample;
	table_close(table, NoLock);

	for (int i = 0; i < pipeline->layout->header.ncolumns; i++)
		columns = lappend(
			columns, over_source(stream->query,
								 list_nth(pipeline->inputs, pipeline->raw_column + i)));
	columns = lappend(columns, makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
										 Int64GetDatum(RECORD_INSERT), false, true));
	columns = lappend(columns, makeNullConst(BOOLOID, -1, InvalidOid));
	columns = lappend(columns, makeNullConst(BYTEAOID, -1, InvalidOid));

	source->reader.read = source_read;
	source->memory = memory;
	source->running =
		run_start(run_plan(run_make_select(parse, columns, quals), stream->snapshot),
				  NULL, stream->snapshot);
	source->rows = plan_reader_create(source->running->planstate);
	return &source->reader;
}

/* Read at least the rows of some regions, as layout.h describes them. */
Reader *
source_open(Stream *stream, Regions *regions, bool with_nulls)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing source",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Reader *reader =
		start_scan(stream, memory,
				   list_concat(time_quals(stream->query, &regions->rows, with_nulls),
							   key_quals(stream, regions)),
				   NULL);

	MemoryContextSwitchTo(caller);
	return reader;
}

/* Read the rows of some of the pages, the same ones each time. */
Reader *
source_open_sample(Stream *stream, double fraction)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing source",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	TableSampleClause *sample = makeNode(TableSampleClause);
	Reader *reader;

	sample->tsmhandler = F_SYSTEM;
	sample->args =
		list_make1(makeConst(FLOAT4OID, -1, InvalidOid, sizeof(float4),
							 Float4GetDatum((float4) (100 * fraction)), false, true));
	sample->repeatable = (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
											Float8GetDatum(0), false, true);
	reader = start_scan(stream, memory, NIL, sample);
	MemoryContextSwitchTo(caller);
	return reader;
}

void
source_close(Reader *reader)
{
	run_end(((Source *) reader)->running);
	MemoryContextDelete(((Source *) reader)->memory);
}

/* The planner's estimate of the source's size. */
double
source_estimate_rows(const Stream *stream)
{
	double total = 0;
	ListCell *cell;

	foreach (cell, stream->captured)
	{
		Relation table = try_table_open(lfirst_oid(cell), AccessShareLock);
		BlockNumber pages;
		double rows = 0;
		double all_visible;

		if (table == NULL)
			continue;
		if (table->rd_rel->relkind == RELKIND_RELATION)
			estimate_rel_size(table, NULL, &pages, &rows, &all_visible);
		total += rows;
		table_close(table, NoLock);
	}
	return total;
}
