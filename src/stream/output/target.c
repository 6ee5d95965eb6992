/*
 * target.c
 *	  Writing the tables that users read: the result, the late table and the feed.
 *
 * Users may add indexes, constraints, triggers and columns to these.  We write
 * them as logical replication does, a row at a time through the executor's
 * routines, which honour all that at a fraction of the cost of a statement.  A
 * step counts as one statement for each kind of change that it makes.
 *
 * Users may update their own columns at any time.  So rows are found with an MVCC
 * snapshot, which sees exactly one version of each, and that is followed to the latest
 * before it is changed.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/async.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/snapmgr.h"

#include "stream/base/system.h"
#include "stream/output/target.h"

struct Target
{
	Targets *targets;
	DefinitionPart part;
	Relation table;
	List *columns; /* of the table, from zero, for each of ours */

	/* For finding rows. */
	Snapshot live;	/* see snapshot_take_live() */
	List *outdated; /* earlier ones, which a scan may still be using */
	Relation index; /* NULL until first used */
	List *indexed;	/* our columns, in the index's order */
	ScanKeyData keys[INDEX_MAX_KEYS];
	IndexScanDesc seek; /* these two are NULL until used */
	IndexScanDesc scan;
	ScanDirection direction; /* of that */
	TupleTableSlot *found;
	Row row; /* our columns of that */

	/* For changing them. */
	ResultRelInfo *info; /* NULL until the first change */
	EPQState recheck;
	bool begun[CMD_DELETE + 1]; /* statements, by CmdType */
	ExprState **defaults;		/* for each of the table's columns that is not ours */
	TupleTableSlot *written;
	TupleTableSlot *locked;
	bool always_lock;
};

static MemoryContext
enter_memory(const Target *target)
{
	return MemoryContextSwitchTo(target->targets->estate->es_query_cxt);
}

static void
prepare_defaults(Target *target)
{
	TupleDesc desc = RelationGetDescr(target->table);

	target->defaults = palloc0(desc->natts * sizeof(ExprState *));
	for (int i = 0; i < desc->natts; i++)
	{
		if (!list_member_int(target->columns, i) &&
			!TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated)
			target->defaults[i] =
				ExecPrepareExpr((Expr *) build_column_default(target->table, i + 1),
								target->targets->estate);
	}
}

Target *
target_get(Targets *targets, DefinitionPart part)
{
	Target *target = targets->open[part];
	MemoryContext caller;

	if (target != NULL)
		return target;

	caller = MemoryContextSwitchTo(targets->estate->es_query_cxt);
	target = palloc0(sizeof(Target));
	target->targets = targets;
	target->part = part;
	target->columns = columns_in_table(targets->definition, targets->query, part);
	target->table =
		table_open(definition_table(targets->definition, part), AccessShareLock);
	target->found = table_slot_create(target->table, &targets->estate->es_tupleTable);
	target->row = row_create(list_length(target->columns));
	MemoryContextSwitchTo(caller);
	return targets->open[part] = target;
}

/*
 * Say which columns an update sets, for UPDATE OF triggers.  Leaving out those that find
 * the row lets the index clear out old versions, where nothing is computed from them.
 */
static void
declare_updated_columns(Target *target)
{
	const StreamQuery *query = target->targets->query;
	const TupleConstr *constraints = RelationGetDescr(target->table)->constr;
	ParseState *parse = make_parsestate(NULL);
	ParseNamespaceItem *table = addRangeTableEntryForRelation(
		parse, target->table, RowExclusiveLock, NULL, false, false);
	List *unchanged = !query->composite && query->spec.kind->merges
						  ? query->key_outputs
						  : query->index_outputs;

	for (int i = 0; i < list_length(target->columns); i++)
	{
		if (!list_member_int(unchanged, i) ||
			(constraints != NULL && constraints->has_generated_stored))
			permissions_of(table)->updatedCols =
				bms_add_member(permissions_of(table)->updatedCols,
							   list_nth_int(target->columns, i) + 1 -
								   FirstLowInvalidHeapAttributeNumber);
	}
	ExecInitRangeTable(target->targets->estate, parse->p_rtable, parse->p_rteperminfos,
					   bms_make_singleton(table->p_rtindex));
	target->info->ri_RangeTableIndex = table->p_rtindex;
}

static void
prepare_to_write(Target *target)
{
	EState *estate = target->targets->estate;
	TriggerDesc *triggers;

	LockRelationOid(RelationGetRelid(target->table), RowExclusiveLock);
	target->info = makeNode(ResultRelInfo);
	InitResultRelInfo(target->info, target->table, 0, NULL, 0);
	triggers = target->info->ri_TrigDesc;
	if (triggers != NULL &&
		(triggers->trig_insert_new_table || triggers->trig_update_old_table ||
		 triggers->trig_update_new_table || triggers->trig_delete_old_table))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a trigger on \"%s\" uses a transition table, which a stream cannot fill",
				RelationGetRelationName(target->table)),
			errhint("Use a trigger FOR EACH ROW, or read the change feed."));

	if (target->part == PART_RESULT)
		declare_updated_columns(target);
	ExecOpenIndices(target->info, false);
	EvalPlanQualInit(&target->recheck, estate, NULL, NIL, -1, NIL);
	target->written =
		ExecInitExtraTupleSlot(estate, RelationGetDescr(target->table), &TTSOpsVirtual);
	prepare_defaults(target);

	/* A BEFORE trigger that met an update would have EvalPlanQual run a plan of ours. */
	target->locked = table_slot_create(target->table, &estate->es_tupleTable);
	target->always_lock =
		RelationGetNumberOfAttributes(target->table) > list_length(target->columns) ||
		(triggers != NULL &&
		 (triggers->trig_update_before_row || triggers->trig_delete_before_row));
}

/* Returns the caller's memory context, having left it for one that lasts the step. */
static MemoryContext
begin_change(Target *target, CmdType command)
{
	EState *estate = target->targets->estate;
	MemoryContext caller = enter_memory(target);

	if (target->info == NULL)
		prepare_to_write(target);

	if (command != CMD_INSERT)
		command_pass(DatumGetCommandId(
			slot_getsysattr(target->found, MinCommandIdAttributeNumber, &(bool){false})));
	estate->es_output_cid = GetCurrentCommandId(true);
	ResetPerTupleExprContext(estate);

	if (!target->begun[command])
	{
		target->begun[command] = true;
		(command == CMD_INSERT	 ? ExecBSInsertTriggers
		 : command == CMD_UPDATE ? ExecBSUpdateTriggers
								 : ExecBSDeleteTriggers)(estate, target->info);
	}
	target->targets->changed = true;
	return caller;
}

static void
fill_slot(Target *target, Row row)
{
	for (int i = 0; i < list_length(target->columns); i++)
	{
		target->written->tts_values[list_nth_int(target->columns, i)] = row.values[i];
		target->written->tts_isnull[list_nth_int(target->columns, i)] = row.nulls[i];
	}
	ExecStoreVirtualTuple(target->written);
}

void
target_insert(Target *target, Row row)
{
	EState *estate = target->targets->estate;
	MemoryContext caller = begin_change(target, CMD_INSERT);
	TupleTableSlot *slot = ExecClearTuple(target->written);

	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_isnull[i] = true;
		if (target->defaults[i] != NULL)
			slot->tts_values[i] = ExecEvalExprSwitchContext(
				target->defaults[i], GetPerTupleExprContext(estate),
				&slot->tts_isnull[i]);
	}
	fill_slot(target, row);
	ExecSimpleRelationInsert(target->info, estate, slot);
	MemoryContextSwitchTo(caller);
}

/* The version of the row last found that is to be changed; NULL if it is gone. */
static TupleTableSlot *
lock_found(Target *target)
{
	EState *estate = target->targets->estate;
	ItemPointerData place = target->found->tts_tid;
	TM_FailureData failure;
	TM_Result result;

	if (!target->always_lock &&
		!TransactionIdIsValid(DatumGetTransactionId(slot_getsysattr(
			target->found, MaxTransactionIdAttributeNumber, &(bool){false}))))
		return target->found;
	result = table_tuple_lock(target->table, &place, estate->es_snapshot, target->locked,
							  GetCurrentCommandId(true), LockTupleNoKeyExclusive,
							  LockWaitBlock, TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);

	/* Our snapshot would go on seeing the old version, beside the one that we write. */
	if (result == TM_Deleted || (result == TM_Ok && failure.traversed))
	{
		target->outdated = lappend(target->outdated, target->live);
		target->live = snapshot_take_live();
	}
	if (result == TM_Deleted)
		return NULL;
	if (result != TM_Ok)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger has changed a row of \"%s\" that the step is changing",
					   RelationGetRelationName(target->table)),
				errhint("Change the table in an AFTER trigger instead."));
	slot_getallattrs(target->locked);
	return target->locked;
}

/* Replace our columns of the row last found. */
void
target_update(Target *target, Row row)
{
	MemoryContext caller = begin_change(target, CMD_UPDATE);
	TupleTableSlot *old = lock_found(target);
	TupleTableSlot *slot = ExecClearTuple(target->written);

	if (old == NULL)
		target_insert(target, row);
	else
	{
		memcpy(slot->tts_values, old->tts_values, old->tts_nvalid * sizeof(Datum));
		memcpy(slot->tts_isnull, old->tts_isnull, old->tts_nvalid * sizeof(bool));
		fill_slot(target, row);
		allow_unpublished_generated_columns(target->table);
		ExecSimpleRelationUpdate(target->info, target->targets->estate, &target->recheck,
								 old, slot);
	}
	MemoryContextSwitchTo(caller);
}

void
target_delete(Target *target)
{
	MemoryContext caller = begin_change(target, CMD_DELETE);
	TupleTableSlot *old = lock_found(target);

	if (old != NULL)
	{
		allow_unpublished_generated_columns(target->table);
		ExecSimpleRelationDelete(target->info, target->targets->estate, &target->recheck,
								 old);
	}
	MemoryContextSwitchTo(caller);
}

static void
open_index(Target *target)
{
	const Targets *targets = target->targets;

	if (target->index != NULL)
		return;
	target->live = snapshot_take_live();
	target->index = index_open(
		columns_find_index(targets->definition, targets->query, target->part), NoLock);
	target->indexed = columns_indexed(targets->query, target->part);
	for (int i = 0; i < list_length(target->indexed); i++)
		scan_key_for_index(&target->keys[i], target->index, i, BTEqualStrategyNumber);
}

static void
end_scan(IndexScanDesc *scan)
{
	if (*scan != NULL)
		index_endscan(*scan);
	*scan = NULL;
}

/* Have the scan keys look for a row's values in the index's columns. */
static void
set_keys(Target *target, Row row)
{
	open_index(target);
	for (int i = 0; i < list_length(target->indexed); i++)
	{
		int column = list_nth_int(target->indexed, i);

		target->keys[i].sk_argument = row.values[column];
		target->keys[i].sk_flags = row.nulls[column] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
}

/* Make two scan keys for a range of the index's first column. */
static void
set_range_keys(const Target *target, ScanKey keys, Window times)
{
	scan_key_for_index(&keys[0], target->index, 0, BTGreaterEqualStrategyNumber);
	scan_key_for_index(&keys[1], target->index, 0, BTLessStrategyNumber);
	keys[0].sk_argument = TimestampGetDatum(times.start);
	keys[1].sk_argument = TimestampGetDatum(times.end);
}

static void
seek(Target *target, ScanKey keys, int nkeys)
{
	if (target->seek != NULL && (target->seek->xs_snapshot != target->live ||
								 target->seek->numberOfKeys != nkeys))
		end_scan(&target->seek);
	if (target->seek == NULL)
		target->seek =
			index_beginscan(target->table, target->index, target->live, NULL, nkeys, 0);
	index_rescan(target->seek, keys, nkeys, NULL, 0);
}

/* Look for the rows that agree with a given one in the index's columns. */
void
target_seek(Target *target, Row row)
{
	MemoryContext caller = enter_memory(target);

	set_keys(target, row);
	seek(target, target->keys, list_length(target->indexed));
	MemoryContextSwitchTo(caller);
}

/*
 * Or for those that have its key, and a time in some range as the first of those columns.
 */
void
target_seek_within(Target *target, Row row, Window times)
{
	MemoryContext caller = enter_memory(target);
	int nkeys = list_length(target->targets->query->key_outputs);
	ScanKeyData keys[INDEX_MAX_KEYS + 1];

	set_keys(target, row);
	set_range_keys(target, keys, times);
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
	MemoryContext caller = enter_memory(target);
	ScanKeyData keys[2];
	int nkeys = times ? 2 : 0;

	open_index(target);
	if (times != NULL)
		set_range_keys(target, keys, *times);
	end_scan(&target->scan);
	target->scan = index_beginscan(target->table, target->index,
								   snapshot ? snapshot : target->live, NULL, nkeys, 0);
	index_rescan(target->scan, keys, nkeys, NULL, 0);
	target->direction = ForwardScanDirection;
	MemoryContextSwitchTo(caller);
}

/* The same for the rows that have one time there, from the last to the first. */
void
target_scan_back(Target *target, Timestamp time)
{
	target_scan(target, &(Window){time, time_add(time, 1)}, NULL);
	target->direction = BackwardScanDirection;
}

static const Row *
found_row(Target *target)
{
	slot_getallattrs(target->found);
	for (int i = 0; i < list_length(target->columns); i++)
	{
		target->row.values[i] =
			target->found->tts_values[list_nth_int(target->columns, i)];
		target->row.nulls[i] =
			target->found->tts_isnull[list_nth_int(target->columns, i)];
	}
	return &target->row;
}

static const Row *
next_row(Target *target, IndexScanDesc scan, ScanDirection direction)
{
	MemoryContext caller = enter_memory(target);
	bool found = index_getnext_slot(scan, direction, target->found);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return found ? found_row(target) : NULL;
}

/* The next row that target_seek() looked for, or NULL. */
const Row *
target_next_match(Target *target)
{
	return next_row(target, target->seek, ForwardScanDirection);
}

/* The next row of target_scan(), or NULL. */
const Row *
target_next(Target *target)
{
	return next_row(target, target->scan, target->direction);
}

ItemPointerData
target_place(const Target *target)
{
	return target->found->tts_tid;
}

/* The row at a place, by the snapshot with which it was found. */
const Row *
target_fetch(Target *target, ItemPointer place, Snapshot snapshot)
{
	return table_tuple_fetch_row_version(
			   target->table, place, snapshot ? snapshot : target->live, target->found)
			   ? found_row(target)
			   : NULL;
}

Targets *
targets_begin(const Definition *definition, const StreamQuery *query, EState *estate,
			  Snapshot snapshot)
{
	Targets *targets = palloc(sizeof(Targets));

	*targets = (Targets){.definition = definition, .query = query, .estate = estate};
	estate->es_snapshot = snapshot;
	AfterTriggerBeginQuery();
	return targets;
}

static void
target_finish(Target *target, EState *estate)
{
	ListCell *cell;

	end_scan(&target->seek);
	end_scan(&target->scan);
	if (target->index != NULL)
		index_close(target->index, NoLock);
	foreach (cell, lappend(target->outdated, target->live))
		UnregisterSnapshot(lfirst(cell));
	ExecClearTuple(target->found);

	if (target->begun[CMD_DELETE])
		ExecASDeleteTriggers(estate, target->info, NULL);
	if (target->begun[CMD_UPDATE])
		ExecASUpdateTriggers(estate, target->info, NULL);
	if (target->begun[CMD_INSERT])
		ExecASInsertTriggers(estate, target->info, NULL);
	if (target->info != NULL)
	{
		ExecClearTuple(target->locked);
		EvalPlanQualEnd(&target->recheck);
		ExecCloseIndices(target->info);
	}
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
			target_finish(targets->open[part], estate);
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
