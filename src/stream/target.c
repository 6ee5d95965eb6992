/*
 * target.c
 *	  Writing the tables that users read: the result, the late table and the feed.
 *
 * Users may add indexes, constraints, triggers and columns to these.  We write
 * them as logical replication does, a row at a time through the executor's
 * routines, which honour all that at a fraction of the cost of a statement.  A
 * step counts as one statement for each kind of change that it makes.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am_d.h"
#include "commands/defrem.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "stream/catalog.h"
#include "stream/internal.h"

struct Target
{
	Stream *stream;
	DefinitionPart part;
	Relation table;
	ResultRelInfo *info;
	EPQState recheck;
	bool begun[CMD_DELETE + 1]; /* statements, by CmdType */

	int ncolumns;
	int *columns;		  /* of the table, from zero, for each of ours */
	ExprState **defaults; /* for each of the table's that is not ours */
	TupleTableSlot *written;
	TupleTableSlot *locked; /* NULL if rows need no lock before they are changed */

	Relation index; /* NULL until first used */
	List *indexed;	/* our columns, in the index's order */
	ScanKeyData keys[INDEX_MAX_KEYS];
	IndexScanDesc scan;
	int nkeys; /* of that scan */
	TupleTableSlot *found;
	Row row; /* our columns of that */
};

static List *
expected_types(const StreamQuery *query, DefinitionPart part)
{
	static const Oid late[LATE_COLUMNS] = {
		INT8OID, TIMESTAMPTZOID, TEXTOID, TIMESTAMPTZOID, TEXTOID, JSONBOID, JSONBOID};
	static const Oid feed[FEED_COLUMNS] = {INT8OID, TIMESTAMPTZOID, INT8OID, TEXTOID,
										   INT4OID};
	List *types = NIL;
	ListCell *cell;

	for (int i = 0; part == PART_LATE && i < LATE_COLUMNS; i++)
		types = lappend_oid(types, late[i]);
	if (part == PART_LATE)
		return types;

	foreach (cell, query->outputs)
		types =
			lappend_oid(types, exprType((Node *) lfirst_node(TargetEntry, cell)->expr));
	types = lappend_oid(types, BOOLOID);
	for (int i = 0; part == PART_FEED && i < FEED_COLUMNS; i++)
		types = lappend_oid(types, feed[i]);
	return types;
}

/* The table's columns, from zero, for each of ours. */
static int *
map_columns(const Definition *definition, const StreamQuery *query, DefinitionPart part)
{
	List *selected = definition->parts[part]->targetList;
	List *types = expected_types(query, part);
	int *columns = palloc(list_length(types) * sizeof(int));
	Bitmapset *seen = NULL;

	if (list_length(selected) != list_length(types) ||
		!OidIsValid(definition_table(definition, part)))
		definition_damaged(definition->stream, "Its rule has been replaced.");
	for (int i = 0; i < list_length(types); i++)
	{
		Var *column = castNode(Var, list_nth_node(TargetEntry, selected, i)->expr);

		if (column->vartype != list_nth_oid(types, i) ||
			bms_is_member(column->varattno, seen))
			definition_damaged(definition->stream, "Its rule has been replaced.");
		seen = bms_add_member(seen, column->varattno);
		columns[i] = column->varattno - 1;
	}
	return columns;
}

static List *
indexed_columns(const StreamQuery *query, DefinitionPart part)
{
	return part == PART_LATE ? list_make1_int(LATE_EVENT_TIME) : query->index_outputs;
}

static bool
index_fits(Relation index, TupleDesc desc, const int *columns, List *indexed)
{
	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts != list_length(indexed) ||
		RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < list_length(indexed); i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, columns[list_nth_int(indexed, i)]);

		if (index->rd_index->indkey.values[i] != column->attnum ||
			index->rd_indcollation[i] != column->attcollation ||
			index->rd_opfamily[i] !=
				get_opclass_family(GetDefaultOpClass(column->atttypid, BTREE_AM_OID)))
			return false;
	}
	return true;
}

/* The index by which we find a table's rows.  It starts with a time. */
Oid
target_find_index(const Definition *definition, const StreamQuery *query,
				  DefinitionPart part)
{
	int *columns = map_columns(definition, query, part);
	Relation table = table_open(definition_table(definition, part), AccessShareLock);
	Oid found = InvalidOid;
	ListCell *cell;

	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);

		if (!OidIsValid(found) && index->rd_index->indisunique == (part == PART_RESULT) &&
			index_fits(index, RelationGetDescr(table), columns,
					   indexed_columns(query, part)))
			found = lfirst_oid(cell);
		index_close(index, NoLock);
	}
	if (!OidIsValid(found))
		definition_damaged(definition->stream,
						   psprintf("Table \"%s\" lacks the index that it was made with.",
									RelationGetRelationName(table)));
	table_close(table, NoLock);
	return found;
}

static void
prepare_defaults(Target *target)
{
	TupleDesc desc = RelationGetDescr(target->table);
	Bitmapset *ours = NULL;

	for (int i = 0; i < target->ncolumns; i++)
		ours = bms_add_member(ours, target->columns[i]);
	target->defaults = palloc0(desc->natts * sizeof(ExprState *));
	for (int i = 0; i < desc->natts; i++)
	{
		if (!bms_is_member(i, ours) && !TupleDescAttr(desc, i)->attisdropped &&
			!TupleDescAttr(desc, i)->attgenerated)
			target->defaults[i] =
				ExecPrepareExpr((Expr *) build_column_default(target->table, i + 1),
								target->stream->estate);
	}
}

Target *
target_get(Stream *stream, DefinitionPart part)
{
	Target *target = stream->targets[part];
	MemoryContext caller;

	if (target != NULL)
		return target;

	caller = MemoryContextSwitchTo(stream->memory);
	target = palloc0(sizeof(Target));
	target->stream = stream;
	target->part = part;
	target->columns = map_columns(stream->definition, stream->query, part);
	target->ncolumns = list_length(stream->definition->parts[part]->targetList);
	target->table =
		table_open(definition_table(stream->definition, part), AccessShareLock);
	target->found = table_slot_create(target->table, &stream->estate->es_tupleTable);
	target->row = (Row){palloc(target->ncolumns * sizeof(Datum)),
						palloc(target->ncolumns * sizeof(bool))};
	MemoryContextSwitchTo(caller);
	return stream->targets[part] = target;
}

/*
 * Say which columns an update sets, for UPDATE OF triggers.  Leaving out those that find
 * the row lets the index clear out old versions, where nothing is computed from them.
 */
static void
declare_updated_columns(Target *target)
{
	const Stream *stream = target->stream;
	const TupleConstr *constraints = RelationGetDescr(target->table)->constr;
	ParseState *parse = make_parsestate(NULL);
	ParseNamespaceItem *table = addRangeTableEntryForRelation(
		parse, target->table, RowExclusiveLock, NULL, false, false);
	List *unchanged = stream->spec->kind->merges ? stream->query->key_outputs
												 : stream->query->index_outputs;

	for (int i = 0; i < target->ncolumns; i++)
	{
		if (!list_member_int(unchanged, i) ||
			(constraints != NULL && constraints->has_generated_stored))
			permissions_of(table)->updatedCols = bms_add_member(
				permissions_of(table)->updatedCols,
				target->columns[i] + 1 - FirstLowInvalidHeapAttributeNumber);
	}
	ExecInitRangeTable(stream->estate, parse->p_rtable, parse->p_rteperminfos,
					   bms_make_singleton(table->p_rtindex));
	target->info->ri_RangeTableIndex = table->p_rtindex;
}

static void
prepare_to_write(Target *target)
{
	EState *estate = target->stream->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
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

	/*
	 * Users may update columns of their own at any time.  And a BEFORE trigger that met
	 * someone's update would have EvalPlanQual run a plan, of which we have none.
	 */
	if (RelationGetNumberOfAttributes(target->table) > target->ncolumns ||
		(triggers != NULL &&
		 (triggers->trig_update_before_row || triggers->trig_delete_before_row)))
		target->locked = table_slot_create(target->table, &estate->es_tupleTable);
	MemoryContextSwitchTo(caller);
}

/* Returns the caller's memory context, having left it for one that lasts the step. */
static MemoryContext
begin_change(Target *target, CmdType command)
{
	EState *estate = target->stream->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);

	if (target->info == NULL)
		prepare_to_write(target);

	if (command != CMD_INSERT)
		catalog_pass_command(DatumGetCommandId(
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
	target->stream->changed = true;
	return caller;
}

static void
fill_slot(Target *target, Row row)
{
	for (int i = 0; i < target->ncolumns; i++)
	{
		target->written->tts_values[target->columns[i]] = row.values[i];
		target->written->tts_isnull[target->columns[i]] = row.nulls[i];
	}
	ExecStoreVirtualTuple(target->written);
}

void
target_insert(Target *target, Row row)
{
	EState *estate = target->stream->estate;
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
	EState *estate = target->stream->estate;
	ItemPointerData place = target->found->tts_tid;
	TM_FailureData failure;
	TM_Result result;

	if (target->locked == NULL)
		return target->found;
	result = table_tuple_lock(target->table, &place, estate->es_snapshot, target->locked,
							  GetCurrentCommandId(true), LockTupleNoKeyExclusive,
							  LockWaitBlock, TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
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
		ExecSimpleRelationUpdate(target->info, target->stream->estate, &target->recheck,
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
		ExecSimpleRelationDelete(target->info, target->stream->estate, &target->recheck,
								 old);
	MemoryContextSwitchTo(caller);
}

static void
init_key(Target *target, ScanKey key, int column, StrategyNumber strategy)
{
	Oid type = target->index->rd_opcintype[column];
	Oid operator= get_opfamily_member(target->index->rd_opfamily[column], type, type,
									  (int16) strategy);

	ScanKeyEntryInitialize(key, 0, (AttrNumber) (column + 1), strategy, InvalidOid,
						   target->index->rd_indcollation[column], get_opcode(operator),
						   (Datum) 0);
}

static void
open_index(Target *target)
{
	if (target->index != NULL)
		return;
	target->index = index_open(target_find_index(target->stream->definition,
												 target->stream->query, target->part),
							   NoLock);
	target->indexed = indexed_columns(target->stream->query, target->part);
	for (int i = 0; i < list_length(target->indexed); i++)
		init_key(target, &target->keys[i], i, BTEqualStrategyNumber);
}

static void
start_scan(Target *target, ScanKey keys, int nkeys, Snapshot snapshot)
{
	if (target->scan != NULL &&
		(target->nkeys != nkeys || target->scan->xs_snapshot != snapshot))
	{
		index_endscan(target->scan);
		target->scan = NULL;
	}
	if (target->scan == NULL)
		target->scan =
			index_beginscan(target->table, target->index, snapshot, NULL, nkeys, 0);
	target->nkeys = nkeys;
	index_rescan(target->scan, keys, nkeys, NULL, 0);
}

/* Look for the rows that agree with a given one in the index's columns. */
void
target_seek(Target *target, Row row)
{
	MemoryContext caller = MemoryContextSwitchTo(target->stream->memory);

	open_index(target);
	for (int i = 0; i < list_length(target->indexed); i++)
	{
		int column = list_nth_int(target->indexed, i);

		target->keys[i].sk_argument = row.values[column];
		target->keys[i].sk_flags = row.nulls[column] ? SK_ISNULL | SK_SEARCHNULL : 0;
	}
	start_scan(target, target->keys, list_length(target->indexed), SnapshotSelf);
	MemoryContextSwitchTo(caller);
}

/* Look for the rows whose first indexed column is in a range. */
void
target_seek_range(Target *target, Window times, Snapshot snapshot)
{
	MemoryContext caller = MemoryContextSwitchTo(target->stream->memory);
	ScanKeyData keys[2];

	open_index(target);
	init_key(target, &keys[0], 0, BTGreaterEqualStrategyNumber);
	init_key(target, &keys[1], 0, BTLessStrategyNumber);
	keys[0].sk_argument = TimestampGetDatum(times.start);
	keys[1].sk_argument = TimestampGetDatum(times.end);
	start_scan(target, keys, lengthof(keys), snapshot);
	MemoryContextSwitchTo(caller);
}

static const Row *
found_row(Target *target)
{
	slot_getallattrs(target->found);
	for (int i = 0; i < target->ncolumns; i++)
	{
		target->row.values[i] = target->found->tts_values[target->columns[i]];
		target->row.nulls[i] = target->found->tts_isnull[target->columns[i]];
	}
	return &target->row;
}

/* The next row sought, valid until another is found; or NULL. */
const Row *
target_next(Target *target)
{
	MemoryContext caller = MemoryContextSwitchTo(target->stream->memory);
	bool found = index_getnext_slot(target->scan, ForwardScanDirection, target->found);

	MemoryContextSwitchTo(caller);
	CHECK_FOR_INTERRUPTS();
	return found ? found_row(target) : NULL;
}

ItemPointerData
target_place(const Target *target)
{
	return target->found->tts_tid;
}

const Row *
target_fetch(Target *target, ItemPointer place, Snapshot snapshot)
{
	return table_tuple_fetch_row_version(target->table, place, snapshot, target->found)
			   ? found_row(target)
			   : NULL;
}

/* Changes must come between this and targets_end(). */
void
targets_begin(Stream *stream)
{
	stream->estate->es_snapshot = stream->snapshot;
	AfterTriggerBeginQuery();
}

static void
target_finish(Target *target, EState *estate)
{
	if (target->scan != NULL)
		index_endscan(target->scan);
	if (target->index != NULL)
		index_close(target->index, NoLock);
	ExecClearTuple(target->found);
	if (target->locked != NULL)
		ExecClearTuple(target->locked);

	if (target->begun[CMD_DELETE])
		ExecASDeleteTriggers(estate, target->info, NULL);
	if (target->begun[CMD_UPDATE])
		ExecASUpdateTriggers(estate, target->info, NULL);
	if (target->begun[CMD_INSERT])
		ExecASInsertTriggers(estate, target->info, NULL);
	if (target->info != NULL)
	{
		EvalPlanQualEnd(&target->recheck);
		ExecCloseIndices(target->info);
	}
	table_close(target->table, NoLock);
}

/* Close the tables, and fire their AFTER triggers. */
void
targets_end(Stream *stream)
{
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (stream->targets[part] != NULL)
			target_finish(stream->targets[part], stream->estate);
		stream->targets[part] = NULL;
	}
	CommandCounterIncrement();
	AfterTriggerEndQuery(stream->estate);
	ExecCloseResultRelations(stream->estate);
	stream->estate->es_trig_target_relations = NIL;
}
