/*
 * target.c
 *	  The tables that users read: the result, the late table and the feed.
 *
 * Rows are found by our index, with an MVCC snapshot, which sees exactly one version of
 * each while users update their own columns.  table_writer.c changes them.
 *
 * The result may be partitioned.  Its rows are then in "leaves", of which a step opens
 * only those that it uses, and a scan goes through the slices of time in order.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "catalog/partition.h"
#include "commands/async.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "storage/bufmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "stream/base/btree.h"
#include "stream/base/relations.h"
#include "stream/base/snapshots.h"
#include "stream/base/types.h"
#include "stream/catalog/slices.h"
#include "stream/output/target.h"

/* A Place has a leaf's position above the bits of a TID. */
#define TID_BITS 48

/* The table, or one of its partitions. */
typedef struct Leaf
{
	int position;
	Relation table;
	List *columns;	/* of the table, from zero, for each of ours */
	Relation index; /* NULL until it is used, like the next two */
	IndexScanDesc seek;
	TableWriter *writer;
	TupleTableSlot *found;

	/* For following hints. */
	IndexFetchTableData *fetch; /* NULL until used */
	BlockNumber blocks;			/* that the table had then */
} Leaf;

struct Target
{
	Targets *targets;
	DefinitionPart part;
	Relation table;
	List *columns;
	List *indexed; /* our columns, in the index's order */
	Slices slices;
	Leaf **leaves;		 /* NULL for one that has not been used */
	TableWriter *writer; /* for statements; NULL until the first change */

	Snapshot live;	/* see snapshot_take_live(); NULL until a row is looked for */
	List *outdated; /* earlier ones, which a scan may still be using */
	Oid index;
	ScanKeyData keys[INDEX_MAX_KEYS];
	Leaf *sought; /* NULL if no leaf can have the row */

	/* The scan. */
	IndexScanDesc scan; /* NULL between slices */
	int slice;
	int last_slice;
	const Window *times; /* NULL for all rows, or else the next field */
	Window range;
	Snapshot snapshot;
	ScanDirection direction;

	Leaf *current; /* that has the row last found */
	Row row;	   /* our columns of that */
};

static MemoryContext
enter_memory(const Target *target)
{
	return MemoryContextSwitchTo(target->targets->estate->es_query_cxt);
}

Target *
target_get(Targets *targets, DefinitionPart part)
{
	const StreamQuery *query = targets->query;
	Target *target = targets->open[part];
	MemoryContext caller;

	if (target != NULL)
		return target;
	caller = MemoryContextSwitchTo(targets->estate->es_query_cxt);
	target = palloc0(sizeof(Target));
	target->targets = targets;
	target->part = part;
	target->columns = columns_in_table(targets->definition, query, part);
	target->indexed = columns_indexed(query, part);
	target->table =
		table_open(definition_table(targets->definition, part), AccessShareLock);
	target->slices = slices_of(target->table, target->columns,
							   part == PART_RESULT ? columns_bounds(query) : NIL);
	target->leaves = palloc0(list_length(target->slices.leaves) * sizeof(Leaf *));
	target->row = row_create(list_length(target->columns));
	MemoryContextSwitchTo(caller);
	return targets->open[part] = target;
}

static Relation
open_partition(const Target *target, Oid relid)
{
	Relation table = try_table_open(relid, AccessShareLock);

	if (table == NULL || !table->rd_rel->relispartition)
		ereport(
			ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg(
				"a partition of \"%s\" was detached while the stream was taking a step",
				RelationGetRelationName(target->table)),
			errhint("Nothing is lost. Try again."));
	if (table->rd_rel->relkind != RELKIND_RELATION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("partition \"%s\" of a stream's table is a foreign table",
					   RelationGetRelationName(table)),
				errhint("Detach it."));
	return table;
}

/* The executor's memory context must be current. */
static Leaf *
get_leaf(Target *target, int position)
{
	Oid relid = list_nth_oid(target->slices.leaves, position);
	Leaf *leaf = target->leaves[position];
	ListCell *cell;

	if (leaf != NULL)
		return leaf;
	leaf = palloc(sizeof(Leaf));
	*leaf = (Leaf){position, target->table, target->columns};
	if (relid != RelationGetRelid(target->table))
	{
		*leaf = (Leaf){position, open_partition(target, relid)};
		foreach (cell, target->columns)
		{
			Form_pg_attribute column =
				TupleDescAttr(RelationGetDescr(target->table), lfirst_int(cell));

			leaf->columns = lappend_int(leaf->columns,
										get_attnum(relid, NameStr(column->attname)) - 1);
		}
	}
	leaf->found = table_slot_create(leaf->table, &target->targets->estate->es_tupleTable);
	return target->leaves[position] = leaf;
}

/* The position of the leaf that a row belongs in; -1 if there is none. */
static int
find_leaf(const Target *target, Row row)
{
	const Slices *slices = &target->slices;

	if (slices->column < 0)
		return 0;
	return slices
		->slices[slices_find(slices, DatumGetTimestamp(row.values[slices->column]))]
		.leaf;
}

static TableWriter *
make_writer(Target *target, Relation table, List *columns)
{
	const StreamQuery *query = target->targets->query;
	List *unchanged = !query->composite && query->spec.kind->merges
						  ? query->key_outputs
						  : query->index_outputs;

	return table_writer_create(&target->targets->writing, table, target->table, columns,
							   target->part == PART_RESULT ? unchanged : NIL);
}

static TableWriter *
begin_change(Target *target, Leaf *leaf, CmdType command)
{
	if (target->writer == NULL)
		target->writer = make_writer(target, target->table, target->columns);
	if (leaf->writer == NULL)
		leaf->writer = leaf->table == target->table
						   ? target->writer
						   : make_writer(target, leaf->table, leaf->columns);
	table_writer_begin_statement(target->writer, command);
	target->targets->changed = true;
	return leaf->writer;
}

/*
 * If a user got there first, our snapshot would see the old version beside the one we
 * wrote.
 */
static void
end_change(Target *target)
{
	if (!target->targets->writing.overtaken)
		return;
	target->targets->writing.overtaken = false;
	target->outdated = lappend(target->outdated, target->live);
	target->live = snapshot_take_live();
}

/* Returns a hint for target_find(). */
int64
target_insert(Target *target, Row row)
{
	ItemPointerData tid;
	MemoryContext caller = enter_memory(target);
	int leaf = find_leaf(target, row);

	if (leaf < 0)
		ereport(
			ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("no partition of \"%s\" takes %s",
				   RelationGetRelationName(target->table),
				   value_to_text(row.values[target->slices.column],
								 query_bound_type(target->targets->query))),
			errhint(
				"Make one, or a default partition. The stream then goes on, and nothing is lost."));
	tid = table_writer_insert(begin_change(target, get_leaf(target, leaf), CMD_INSERT),
							  row);
	MemoryContextSwitchTo(caller);
	return ItemPointerIsValid(&tid) ? itemptr_encode(&tid) : 0;
}

/* Delete the row last found. */
void
target_delete(Target *target)
{
	MemoryContext caller = enter_memory(target);

	table_writer_delete(begin_change(target, target->current, CMD_DELETE),
						target->current->found);
	end_change(target);
	MemoryContextSwitchTo(caller);
}

/*
 * Replace our columns of the row last found.  A session that grows may change partition.
 */
void
target_update(Target *target, Row row)
{
	MemoryContext caller = enter_memory(target);

	if (find_leaf(target, row) != target->current->position)
	{
		target_delete(target);
		(void) target_insert(target, row);
	}
	else
		table_writer_update(begin_change(target, target->current, CMD_UPDATE),
							target->current->found, row);
	end_change(target);
	MemoryContextSwitchTo(caller);
}

static void
open_index(Target *target, Leaf *leaf)
{
	const Targets *targets = target->targets;
	Oid index;

	if (leaf->index != NULL)
		return;
	if (target->live == NULL)
	{
		target->live = snapshot_take_live();
		target->index =
			columns_find_index(targets->definition, targets->query, target->part);
	}
	index = leaf->table == target->table
				? target->index
				: index_get_partition(leaf->table, target->index);
	if (!OidIsValid(index))
		definition_damaged(targets->definition->stream,
						   "A partition of its table lacks its index.");
	leaf->index = index_open(index, AccessShareLock);
	for (int i = 0; i < list_length(target->indexed); i++)
		scan_key_for_index(&target->keys[i], leaf->index, i, BTEqualStrategyNumber);
}

static void
end_scan(IndexScanDesc *scan)
{
	if (*scan != NULL)
		index_endscan(*scan);
	*scan = NULL;
}

/*
 * Have the scan keys look for a row's values in the index's columns.  Returns false if no
 * leaf can have that row.
 */
static bool
set_keys(Target *target, Row row)
{
	int leaf = find_leaf(target, row);

	target->sought = leaf >= 0 ? get_leaf(target, leaf) : NULL;
	if (target->sought == NULL)
		return false;
	open_index(target, target->sought);
	for (int i = 0; i < list_length(target->indexed); i++)
	{
		int column = list_nth_int(target->indexed, i);

		target->keys[i].sk_argument = row.values[column];
		target->keys[i].sk_flags = row.nulls[column] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	return true;
}

/* Make two scan keys for a range of the index's first column. */
static void
set_range_keys(const Leaf *leaf, ScanKey keys, Window times)
{
	scan_key_for_index(&keys[0], leaf->index, 0, BTGreaterEqualStrategyNumber);
	scan_key_for_index(&keys[1], leaf->index, 0, BTLessStrategyNumber);
	keys[0].sk_argument = TimestampGetDatum(times.start);
	keys[1].sk_argument = TimestampGetDatum(times.end);
}

static void
seek(Target *target, ScanKey keys, int nkeys)
{
	Leaf *leaf = target->sought;

	if (leaf->seek != NULL &&
		(leaf->seek->xs_snapshot != target->live || leaf->seek->numberOfKeys != nkeys))
		end_scan(&leaf->seek);
	if (leaf->seek == NULL)
		leaf->seek =
			index_beginscan(leaf->table, leaf->index, target->live, NULL, nkeys, 0);
	index_rescan(leaf->seek, keys, nkeys, NULL, 0);
}

/* Look for the rows that agree with a given one in the index's columns. */
void
target_seek(Target *target, Row row)
{
	MemoryContext caller = enter_memory(target);

	if (set_keys(target, row))
		seek(target, target->keys, list_length(target->indexed));
	MemoryContextSwitchTo(caller);
}

/*
 * Look in the feed for the rows that have the key of a given row, and whose first indexed
 * column is in a range of times.
 */
void
target_seek_within(Target *target, Row row, Window times)
{
	MemoryContext caller = enter_memory(target);
	int nkeys = list_length(target->targets->query->key_outputs);
	ScanKeyData keys[INDEX_MAX_KEYS + 1];

	Assert(target->part == PART_FEED);
	(void) set_keys(target, row);
	set_range_keys(target->sought, keys, times);
	memcpy(keys + 2, target->keys + list_length(target->indexed) - nkeys,
		   nkeys * sizeof(ScanKeyData));
	seek(target, keys, 2 + nkeys);
	MemoryContextSwitchTo(caller);
}

/*
 * Go through the rows whose first indexed column is in a range, or with no range, all.
 * With no snapshot, these are the rows as they now are.  A seek does not disturb this.
 */
void
target_scan(Target *target, const Window *times, Snapshot snapshot)
{
	const StreamQuery *query = target->targets->query;
	Window sliced = times ? *times : ALL_TIME;

	end_scan(&target->scan);
	target->range = sliced;
	target->times = times ? &target->range : NULL;
	target->snapshot = snapshot;
	target->direction = ForwardScanDirection;

	/* All that one bound tells of the other is which comes first. */
	if (target->slices.column != linitial_int(target->indexed))
		sliced = target->slices.column == query->start_output
					 ? (Window){DT_NOBEGIN, sliced.end}
					 : (Window){sliced.start, DT_NOEND};
	target->slice = slices_find(&target->slices, sliced.start) - 1;
	target->last_slice = slices_find(&target->slices, time_add(sliced.end, -1));
}

/* The same for the feed's rows that have one time there, from the last to the first. */
void
target_scan_back(Target *target, Timestamp time)
{
	Assert(target->part == PART_FEED);
	target_scan(target, &(Window){time, time_add(time, 1)}, NULL);
	target->direction = BackwardScanDirection;
}

/* Begin to scan the next slice that has a leaf.  Returns false if there is none. */
static bool
scan_next_slice(Target *target)
{
	const Slices *slices = &target->slices;
	bool is_sliced = slices->column == linitial_int(target->indexed);
	int nkeys = target->times || is_sliced ? 2 : 0;
	MemoryContext caller;
	ScanKeyData keys[2];
	Leaf *leaf;

	end_scan(&target->scan);
	do
	{
		if (++target->slice > target->last_slice)
			return false;
	} while (slices->slices[target->slice].leaf < 0);

	caller = enter_memory(target);
	leaf = get_leaf(target, slices->slices[target->slice].leaf);
	open_index(target, leaf);
	set_range_keys(
		leaf, keys,
		is_sliced ? window_overlap(target->range, slices->slices[target->slice].times)
				  : target->range);
	target->scan = index_beginscan(leaf->table, leaf->index,
								   target->snapshot ? target->snapshot : target->live,
								   NULL, nkeys, 0);
	index_rescan(target->scan, keys, nkeys, NULL, 0);
	MemoryContextSwitchTo(caller);
	return true;
}

static const Row *
found_row(Target *target, Leaf *leaf)
{
	slot_getallattrs(leaf->found);
	for (int i = 0; i < list_length(leaf->columns); i++)
	{
		target->row.values[i] = leaf->found->tts_values[list_nth_int(leaf->columns, i)];
		target->row.nulls[i] = leaf->found->tts_isnull[list_nth_int(leaf->columns, i)];
	}
	target->current = leaf;
	return &target->row;
}

static const Row *
next_row(Target *target, Leaf *leaf, IndexScanDesc scan, ScanDirection direction)
{
	MemoryContext caller = enter_memory(target);
	bool found = index_getnext_slot(scan, direction, leaf->found);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return found ? found_row(target, leaf) : NULL;
}

/* The next row that target_seek() looked for, or NULL. */
const Row *
target_next_match(Target *target)
{
	Leaf *leaf = target->sought;

	return leaf ? next_row(target, leaf, leaf->seek, ForwardScanDirection) : NULL;
}

/* Find the live version of the row that an index entry would lead to. */
static bool
fetch_chain(const Target *target, Leaf *leaf, ItemPointerData tid)
{
	if (leaf->fetch == NULL)
	{
		leaf->fetch = table_index_fetch_begin(leaf->table);
		leaf->blocks = RelationGetNumberOfBlocks(leaf->table);
	}
	return ItemPointerIsValid(&tid) && ItemPointerGetBlockNumber(&tid) < leaf->blocks &&
		   table_index_fetch_tuple(leaf->fetch, &tid, target->live, leaf->found,
								   &(bool){false}, NULL);
}

/* Is the row last found one that the scan keys look for? */
static bool
matches_keys(Target *target)
{
	for (int i = 0; i < list_length(target->indexed); i++)
	{
		ScanKey key = &target->keys[i];
		int column = list_nth_int(target->indexed, i);

		if (target->row.nulls[column] != ((key->sk_flags & SK_ISNULL) != 0) ||
			(!target->row.nulls[column] &&
			 !DatumGetBool(FunctionCall2Coll(&key->sk_func, key->sk_collation,
											 target->row.values[column],
											 key->sk_argument))))
			return false;
	}
	return true;
}

static const Row *
find_by_index(Target *target, Leaf *leaf, int64 *hint)
{
	ItemPointer tid;

	seek(target, target->keys, list_length(target->indexed));
	while ((tid = index_getnext_tid(leaf->seek, ForwardScanDirection)) != NULL)
	{
		*hint = itemptr_encode(tid);
		if (index_fetch_heap(leaf->seek, leaf->found))
			return found_row(target, leaf);
	}
	return NULL;
}

/*
 * The one row that agrees with a given one in the columns of a unique index; or NULL.
 *
 * The hint is where the index last led, which as a rule stays so while the row is
 * updated. It saves a search, but may be anything at all, and is put right if it is
 * wrong.
 */
const Row *
target_find(Target *target, Row row, int64 *hint)
{
	MemoryContext caller = enter_memory(target);
	const Row *found = NULL;
	ItemPointerData tid;

	itemptr_decode(&tid, *hint);
	if (set_keys(target, row))
	{
		if (fetch_chain(target, target->sought, tid))
			found = found_row(target, target->sought);
		if (found == NULL || !matches_keys(target))
			found = find_by_index(target, target->sought, hint);
	}
	MemoryContextSwitchTo(caller);
	return found;
}

/*
 * The next row of target_scan(), or NULL.  A default partition has those of several
 * slices.
 */
const Row *
target_next(Target *target)
{
	const Slices *slices = &target->slices;

	while (target->scan != NULL || scan_next_slice(target))
	{
		const Slice *slice = &slices->slices[target->slice];
		const Row *row = next_row(target, target->leaves[slice->leaf], target->scan,
								  target->direction);

		if (row == NULL)
			end_scan(&target->scan);
		else if (slice->leaf != slices->default_leaf ||
				 window_holds(slice->times,
							  DatumGetTimestamp(row->values[slices->column])))
			return row;
	}
	return NULL;
}

/* The place of the row last found. */
Place
target_place(const Target *target)
{
	return (Place) ((uint64) target->current->position << TID_BITS) |
		   itemptr_encode(&target->current->found->tts_tid);
}

/* The row at a place, by the snapshot with which it was found. */
const Row *
target_fetch(Target *target, Place place, Snapshot snapshot)
{
	Leaf *leaf = target->leaves[(uint64) place >> TID_BITS];
	ItemPointerData tid;

	itemptr_decode(&tid, place & ((INT64CONST(1) << TID_BITS) - 1));
	return table_tuple_fetch_row_version(leaf->table, &tid,
										 snapshot ? snapshot : target->live, leaf->found)
			   ? found_row(target, leaf)
			   : NULL;
}

Targets *
targets_begin(const Definition *definition, const StreamQuery *query, EState *estate,
			  Snapshot snapshot)
{
	Targets *targets = palloc(sizeof(Targets));

	*targets = (Targets){definition, query, estate, {estate, make_parsestate(NULL)}};
	estate->es_snapshot = snapshot;
	AfterTriggerBeginQuery();
	return targets;
}

static void
leaf_finish(const Target *target, Leaf *leaf)
{
	end_scan(&leaf->seek);
	if (leaf->fetch != NULL)
		table_index_fetch_end(leaf->fetch);
	if (leaf->index != NULL)
		index_close(leaf->index, NoLock);
	ExecClearTuple(leaf->found);
	if (leaf->table == target->table)
		return;
	if (leaf->writer != NULL)
		table_writer_finish(leaf->writer);
	table_close(leaf->table, NoLock);
}

static void
target_finish(Target *target)
{
	ListCell *cell;

	end_scan(&target->scan);
	for (int i = 0; i < list_length(target->slices.leaves); i++)
	{
		if (target->leaves[i] != NULL)
			leaf_finish(target, target->leaves[i]);
	}
	foreach (cell, lappend(target->outdated, target->live))
		UnregisterSnapshot(lfirst(cell));
	if (target->writer != NULL)
		table_writer_finish(target->writer);
	table_close(target->table, NoLock);
}

/* Close the tables, and fire their AFTER triggers. */
void
targets_end(Targets *targets)
{
	EState *estate = targets->estate;

	for (int part = 0; part < PART_COUNT; part++)
	{
		if (targets->open[part] != NULL)
			target_finish(targets->open[part]);
		targets->open[part] = NULL;
	}
	CommandCounterIncrement();
	AfterTriggerEndQuery(estate);
	ExecCloseResultRelations(estate);
	estate->es_trig_target_relations = NIL;
}

/* The same, but then go on as if with a new statement. */
void
targets_fire_triggers(Targets *targets)
{
	targets_end(targets);
	AfterTriggerBeginQuery();
}

/* Tell those who listen, if anything has been written.  An inner stream's is no news. */
void
targets_announce(const Targets *targets)
{
	if (targets->changed && !targets->definition->is_inner)
		Async_Notify("windowing", relation_usual_name(targets->definition->stream));
}
