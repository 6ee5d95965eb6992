/*
 * outer.c
 *	  Running a composite stream's outer query over some of its windows.
 *
 * The query does not read the streams' tables itself.  Their statistics know nothing of
 * the newest windows, and a plan for one row would take for ever to join ten thousand.
 * So we copy the windows' rows to tuplestores, and tell the planner how many there are.
 * That goes in rounds of a few windows, which also bounds what a correlated subquery has
 * to search.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "stream/base/plans.h"
#include "stream/catalog/definition.h"
#include "stream/input/outer.h"
#include "stream/query/tree.h"

/* A round ends with the window that takes it past this many rows. */
#define ROUND_ROWS 2000

/* Beyond this many, ranges that are near each other are read as one. */
#define MAX_SCAN_RANGES 32

/* Reading one table's rows in the order of their bounds. */
typedef struct Cursor
{
	const WindowedTable *table;
	QueryDesc *running;
	TupleTableSlot *row; /* the next; NULL at the end */
	Tuplestorestate *round;
} Cursor;

/* A WindowedTable for each of a composite stream's sources. */
List *
outer_tables(const StreamQuery *query, Snapshot snapshot)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, query->sources)
	{
		const Definition *definition = definition_read(((Source *) lfirst(cell))->relid);
		const Outline *outline = &definition->outline;
		WindowedTable *table = palloc(sizeof(WindowedTable));

		*table = (WindowedTable){
			.relid = definition->stream,
			.is_inner = definition->is_inner,
			.progress = progress_of(definition->stream, snapshot),
			.start = definition_column(definition, outline->start_output, TIMESTAMPOID),
			.end = definition_column(definition, outline->end_output, TIMESTAMPOID),
			.copies = definition_column(definition, outline->copies_output, INT8OID)};
		table->bound = (AttrNumber) (query->division.by_end ? table->end : table->start);
		if (table->bound == InvalidAttrNumber)
			definition_replaced(definition->stream);
		tables = lappend(tables, table);
	}
	return tables;
}

static Expr *
make_column(TupleDesc desc, AttrNumber attnum)
{
	Form_pg_attribute column = TupleDescAttr(desc, attnum - 1);

	return (Expr *) makeVar(1, attnum, column->atttypid, column->atttypmod,
							column->attcollation, 0);
}

/* The table's index may start with the other bound, so give that a range too. */
static List *
range_conditions(const WindowedTable *table, TupleDesc desc, Window range)
{
	List *conditions = plan_time_within(make_column(desc, table->bound), range);
	int64 longest = table->progress.longest_window;

	if (table->start == InvalidAttrNumber || table->end == InvalidAttrNumber ||
		longest < 0)
		return conditions;
	return list_concat(
		conditions,
		table->bound == table->end
			? plan_time_within(make_column(desc, table->start),
							   (Window){time_add(range.start, -longest), range.end})
			: plan_time_within(make_column(desc, table->end),
							   (Window){range.start, time_add(range.end, longest)}));
}

static List *
scan_conditions(const WindowedTable *table, TupleDesc desc, const Ranges *bounds,
				Timestamp since)
{
	List *choices = NIL;
	List *conditions;

	for (int i = 0; i < bounds->count; i++)
		choices =
			lappend(choices,
					make_ands_explicit(range_conditions(table, desc, bounds->ranges[i])));
	conditions = list_length(choices) > 1 ? list_make1(make_orclause(choices)) : choices;
	if (table->start != InvalidAttrNumber)
		return list_concat(conditions, plan_time_within(make_column(desc, table->start),
														(Window){since, DT_NOEND}));
	return list_concat(
		conditions,
		plan_time_within(
			make_column(desc, table->end),
			(Window){time_add(since, Max(table->progress.longest_window, 0)), DT_NOEND}));
}

/* The table's columns, with NULL for those that no one reads. */
static List *
scan_columns(const StreamQuery *query, const WindowedTable *table, TupleDesc desc)
{
	Bitmapset *read = tree_columns_read(query->query, table->relid);
	bool all =
		bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read);
	List *columns = NIL;

	for (AttrNumber attnum = 1; attnum <= (AttrNumber) desc->natts; attnum++)
	{
		bool wanted = all || attnum == table->bound || attnum == table->copies ||
					  bms_is_member(attnum - FirstLowInvalidHeapAttributeNumber, read);

		columns =
			lappend(columns, wanted && !TupleDescAttr(desc, attnum - 1)->attisdropped
								 ? make_column(desc, attnum)
								 : (Expr *) makeNullConst(BOOLOID, -1, InvalidOid));
	}
	return columns;
}

static void
cursor_advance(Cursor *cursor)
{
	cursor->row = ExecProcNode(cursor->running->planstate);
	if (TupIsNull(cursor->row))
		cursor->row = NULL;
	else
		slot_getallattrs(cursor->row);
}

static Cursor *
cursor_open(const StreamQuery *query, const WindowedTable *table, const Ranges *bounds,
			Timestamp since, Snapshot snapshot)
{
	Cursor *cursor = palloc(sizeof(Cursor));
	ParseState *parse = make_parsestate(NULL);
	Relation relation = table_open(table->relid, NoLock);
	TupleDesc desc = RelationGetDescr(relation);
	Query *scan;

	(void) addRangeTableEntryForRelation(parse, relation, AccessShareLock, NULL, true,
										 true);
	scan = plan_make_select(parse, scan_columns(query, table, desc),
							scan_conditions(table, desc, bounds, since));
	table_close(relation, NoLock);
	plan_sort_by(scan, table->bound);

	*cursor = (Cursor){table, plan_start(plan_query(scan, snapshot), NULL, snapshot)};
	cursor_advance(cursor);
	return cursor;
}

/* Infinity at the end.  A row that someone has given no bound comes last. */
static Timestamp
cursor_bound(const Cursor *cursor)
{
	int column = cursor->table->bound - 1;

	return cursor->row == NULL || cursor->row->tts_isnull[column]
			   ? DT_NOEND
			   : DatumGetTimestamp(cursor->row->tts_values[column]);
}

/*
 * Move past the rows that have some bound.  If they are wanted, copy them to the round
 * and return how many there are.
 */
static int64
cursor_take(Cursor *cursor, Timestamp bound, bool wanted)
{
	AttrNumber copies = cursor->table->copies;
	int64 count = 0;

	for (; cursor_bound(cursor) == bound; cursor_advance(cursor))
	{
		int64 left = copies ? DatumGetInt64(cursor->row->tts_values[copies - 1]) : 1;

		for (; wanted && left > 0; left--, count++)
		{
			CHECK_FOR_INTERRUPTS();
			tuplestore_puttupleslot(cursor->round, cursor->row);
		}
	}
	return count;
}

/*
 * Fill the cursors' tuplestores with the next few windows.  Returns false if there are
 * none.
 */
static bool
fill_round(List *cursors, Ranges *bounds)
{
	int64 count = 0;
	ListCell *cell;

	while (count < ROUND_ROWS)
	{
		Timestamp next = DT_NOEND;

		foreach (cell, cursors)
			next = Min(next, cursor_bound(lfirst(cell)));
		if (next == DT_NOEND)
			break;
		foreach (cell, cursors)
			count += cursor_take(lfirst(cell), next,
								 ranges_meet(bounds, (Window){next, time_add(next, 1)}));
	}
	return count > 0;
}

static void
run_round(const StreamQuery *query, List *cursors, Snapshot snapshot, RowTaker take,
		  void *arg)
{
	Query *outer = copyObject(query->query);
	QueryEnvironment *environment = create_queryEnv();
	QueryDesc *running;
	TupleTableSlot *row;
	ListCell *item;
	ListCell *cell;

	foreach (item, tree_tables(outer))
	{
		Oid relid = lfirst_node(RangeTblEntry, item)->relid;

		foreach (cell, cursors)
		{
			const Cursor *cursor = lfirst(cell);

			if (cursor->table->relid == relid)
				plan_replace_table(environment, lfirst(item),
								   (double) Max(tuplestore_tuple_count(cursor->round), 1))
					->reldata = cursor->round;
		}
	}
	running = plan_start(plan_stored_query(outer, snapshot), environment, snapshot);
	while (row = ExecProcNode(running->planstate), !TupIsNull(row))
	{
		slot_getallattrs(row);
		take(arg, row);
	}
	plan_end(running);
}

/*
 * Give the query's rows whose bound is in some ranges, but for those of windows that
 * start before "since".  Each row has been deformed.
 */
void
outer_run(const StreamQuery *query, List *tables, Ranges *bounds, Timestamp since,
		  Snapshot snapshot, RowTaker take, void *arg)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing round",
												 ALLOCSET_DEFAULT_SIZES);
	Ranges scanned = {0};
	List *cursors = NIL;
	bool more = bounds->count > 0;
	ListCell *cell;

	for (int i = 0; i < bounds->count; i++)
		ranges_add(&scanned, bounds->ranges[i], CurrentMemoryContext);
	ranges_coarsen(&scanned, MAX_SCAN_RANGES);
	foreach (cell, more ? tables : NIL)
		cursors =
			lappend(cursors, cursor_open(query, lfirst(cell), &scanned, since, snapshot));

	while (more)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		foreach (cell, cursors)
			((Cursor *) lfirst(cell))->round =
				tuplestore_begin_heap(false, false, work_mem);
		MemoryContextSwitchTo(caller);
		more = fill_round(cursors, bounds);
		MemoryContextSwitchTo(memory);
		if (more)
			run_round(query, cursors, snapshot, take, arg);
		foreach (cell, cursors)
			tuplestore_end(((Cursor *) lfirst(cell))->round);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(memory);
	}
	foreach (cell, cursors)
		plan_end(((Cursor *) lfirst(cell))->running);
	MemoryContextDelete(memory);
}
