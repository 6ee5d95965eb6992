/*
 * scan.c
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

#include "engine/plan_reader.h"
#include "stream/base/plans.h"
#include "stream/input/scan.h"
#include "window/epoch.h"

/* Beyond these, one range and all keys are cheaper to ask for. */
#define MAX_SCAN_RANGES 32
#define MAX_SCAN_KEYS 1000

typedef struct SourceScan
{
	Reader reader;
	MemoryContext memory;
	QueryDesc *running;
	Reader *rows;
	Source *source;
} SourceScan;

/* Renumber an expression over the source for a query of the source alone. */
static Expr *
over_source(const Source *source, Expr *expression)
{
	expression = copyObject(expression);
	ChangeVarNodes((Node *) expression, (int) source->index, 1, 0);
	return expression;
}

/*
 * What a scan's conditions are on, and so what an index should have: the integer that the
 * time is converted from, or else the time itself, which may be NULL.
 */
Expr *
scan_time_to_index(const Source *source)
{
	Epoch epoch;

	return epoch_match(source->time, &epoch) ? epoch.count : source->time;
}

/*
 * Does a valid index that is not partial have scan_time_to_index() as a key column?  If
 * so, that expression is known not to fail on any row.
 */
bool
scan_is_indexed(const Source *source)
{
	Relation table = table_open(source->relid, NoLock);
	Expr *time = over_source(source, scan_time_to_index(source));
	bool found = false;
	ListCell *cell;

	while (time != NULL && IsA(time, RelabelType))
		time = ((RelabelType *) time)->arg;
	foreach (cell, time ? RelationGetIndexList(table) : NIL)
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
	table_close(table, NoLock);
	return found;
}

static bool
is_column(const Expr *expression)
{
	return IsA(expression, Var) || (IsA(expression, RelabelType) &&
									is_column(((const RelabelType *) expression)->arg));
}

static List *
time_quals(const Input *input, Ranges *ranges, bool with_nulls)
{
	const Source *source = input->source;
	bool as_one = ranges_sort(ranges)->count > MAX_SCAN_RANGES;
	List *choices = NIL;

	if (source->time == NULL ||
		(!is_column(scan_time_to_index(source)) && !scan_is_indexed(source)))
		return NIL;
	for (int i = 0; i < (as_one ? 1 : ranges->count); i++)
		choices =
			lappend(choices, make_ands_explicit(plan_time_within(
								 over_source(source, source->time),
								 as_one ? ranges_hull(ranges) : ranges->ranges[i])));
	if (with_nulls)
	{
		NullTest *no_time = makeNode(NullTest);

		no_time->arg = over_source(source, scan_time_to_index(source));
		no_time->nulltesttype = IS_NULL;
		choices = lappend(choices, no_time);
	}
	return list_make1(list_length(choices) > 1 ? make_orclause(choices)
											   : linitial(choices));
}

/* Conditions on a source's time, as relation 1, or none unless that is a column. */
List *
scan_column_within(const Source *source, Window range)
{
	if (source->time == NULL || !is_column(scan_time_to_index(source)))
		return NIL;
	return plan_time_within(over_source(source, source->time), range);
}

/* "column = ANY (...)" for one column of the keys, or NULL if there can be none. */
static Expr *
key_qual(const Input *input, List *entries, int position)
{
	const WindowedQuery *windowed = &input->aggregation->query->windowed;
	Var *column =
		(Var *) source_translate(input->source, list_nth(windowed->keys, position));
	Oid type = getBaseType(exprType((Node *) column));
	Datum *values = palloc(list_length(entries) * sizeof(Datum));
	ScalarArrayOpExpr *qual = makeNode(ScalarArrayOpExpr);
	Storage storage;
	char alignment;

	if (!IsA(column, Var) || (Index) column->varno != input->source->index ||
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
	qual->opno = list_nth_node(SortGroupClause, windowed->order, position)->eqop;
	qual->useOr = true;
	qual->inputcollid = column->varcollid;
	qual->args = list_make2(over_source(input->source, (Expr *) column),
							makeConst(get_array_type(type), -1, column->varcollid, -1,
									  PointerGetDatum(construct_array(
										  values, list_length(entries), type,
										  storage.length, storage.by_value, alignment)),
									  false, false));
	return (Expr *) qual;
}

static List *
key_quals(const Input *input, Regions *regions)
{
	List *quals = NIL;

	if (regions_have_all_keys(regions) || regions->nkeys > MAX_SCAN_KEYS)
		return NIL;
	for (int i = 0; i < input->aggregation->grouping->ncompared; i++)
	{
		Expr *qual = key_qual(input, keymap_entries(regions->keys), i);

		if (qual != NULL)
			quals = lappend(quals, qual);
	}
	return quals;
}

static List *
selector_quals(const Input *input, const Selector *only)
{
	const Grouping *grouping = input->aggregation->grouping;
	KeyEntry entry = {key_create(grouping)};
	List *quals = NIL;

	for (int i = 0; i < list_length(only->keys); i++)
	{
		int position = list_nth_int(only->keys, i);
		Expr *qual;

		entry.key.values[position] = only->sought->values.values[i];
		entry.key.nulls[position] = only->sought->values.nulls[i];
		qual = position < grouping->ncompared
				   ? key_qual(input, list_make1(&entry), position)
				   : NULL;
		if (qual != NULL)
			quals = lappend(quals, qual);
	}
	return quals;
}

static const Batch *
scan_read(Reader *reader)
{
	SourceScan *scan = (SourceScan *) reader;
	MemoryContext caller = MemoryContextSwitchTo(scan->running->estate->es_query_cxt);
	const Batch *batch = scan->rows->read(scan->rows);

	MemoryContextSwitchTo(caller);
	scan->source->rows_read += batch ? batch->count : 0;
	return batch;
}

/* A row that is visible but has yet to be captured would be counted twice. */
void
scan_check_no_pending_capture(const Source *source)
{
	ListCell *cell;

	foreach (cell, source->tables)
	{
		if (AfterTriggerPendingOnRel(lfirst_oid(cell)))
			ereport(
				ERROR, errcode(ERRCODE_OBJECT_IN_USE),
				errmsg(
					"cannot read \"%s\" for a stream while it has pending trigger events",
					get_rel_name(lfirst_oid(cell))),
				errhint(
					"Call this in a statement of its own, after SET CONSTRAINTS ALL IMMEDIATE if the table has deferred constraints."));
	}
}

/* Each row comes out as the image of an insert. */
static Reader *
start_scan(const Input *input, Snapshot snapshot, List *quals, TableSampleClause *sample)
{
	SourceScan *scan = palloc(sizeof(SourceScan));
	Relation table = table_open(input->source->relid, NoLock);
	ParseState *parse = make_parsestate(NULL);
	List *columns = list_make3(makeConst(INT8OID, -1, InvalidOid, sizeof(int64),
										 Int64GetDatum(RECORD_INSERT), false, true),
							   makeNullConst(BOOLOID, -1, InvalidOid),
							   makeNullConst(BYTEAOID, -1, InvalidOid));

	scan_check_no_pending_capture(input->source);
	addRangeTableEntryForRelation(parse, table, AccessShareLock, NULL, true, true)
		->p_rte->tablesample = sample;
	table_close(table, NoLock);

	for (int i = IMAGE_CAPTURED; i < input->image_desc->natts; i++)
		columns = lappend(columns,
						  over_source(input->source,
									  list_nth(input->columns, input->image_column + i)));

	scan->reader.read = scan_read;
	scan->source = input->source;
	scan->memory = CurrentMemoryContext;
	scan->running = plan_start(
		plan_query(plan_make_select(parse, columns, quals), snapshot), NULL, snapshot);
	scan->rows = plan_reader_create(scan->running->planstate);
	return &scan->reader;
}

/* Switch to a new context for a scan, and return the caller's. */
static MemoryContext
enter_scan_memory(void)
{
	return MemoryContextSwitchTo(AllocSetContextCreate(
		CurrentMemoryContext, "windowing scan", ALLOCSET_DEFAULT_SIZES));
}

/* Read at least the rows of some regions, and perhaps those with no time. */
Reader *
scan_open(const Input *input, Snapshot snapshot, Regions *regions, const Selector *only,
		  bool with_nulls)
{
	MemoryContext caller = enter_scan_memory();
	Reader *reader = start_scan(
		input, snapshot,
		list_concat(time_quals(input, &regions->rows, with_nulls),
					only ? selector_quals(input, only) : key_quals(input, regions)),
		NULL);

	MemoryContextSwitchTo(caller);
	return reader;
}

/* Read the rows of some of the pages, the same ones each time. */
Reader *
scan_open_sample(const Input *input, Snapshot snapshot, double fraction)
{
	MemoryContext caller = enter_scan_memory();
	TableSampleClause *sample = makeNode(TableSampleClause);
	Reader *reader;

	sample->tsmhandler = F_SYSTEM;
	sample->args =
		list_make1(makeConst(FLOAT4OID, -1, InvalidOid, sizeof(float4),
							 Float4GetDatum((float4) (100 * fraction)), false, true));
	sample->repeatable = (Expr *) makeConst(FLOAT8OID, -1, InvalidOid, sizeof(float8),
											Float8GetDatum(0), false, true);
	reader = start_scan(input, snapshot, NIL, sample);
	MemoryContextSwitchTo(caller);
	return reader;
}

void
scan_close(Reader *reader)
{
	plan_end(((SourceScan *) reader)->running);
	MemoryContextDelete(((SourceScan *) reader)->memory);
}

/* The planner's estimate of the source's size. */
double
scan_estimate_rows(const Source *source)
{
	double total = 0;
	ListCell *cell;

	foreach (cell, source->tables)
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
