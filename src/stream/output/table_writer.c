/*
 * table_writer.c
 *	  Changing the rows of one table that users may have added to.
 *
 * It may have their indexes, constraints, triggers and columns.  We write it as logical
 * replication does, a row at a time through the executor's routines, which honour all
 * that at a fraction of the cost of a statement.  A step counts as one statement for each
 * kind of change that it makes.
 *
 * Users may update their own columns at any time, so a row that has been found is
 * followed to its latest version before it is changed.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "stream/base/snapshots.h"
#include "stream/output/table_writer.h"

struct TableWriter
{
	WritingContext *context;
	Relation table;
	List *columns; /* of the table, from zero, for each of ours */
	ResultRelInfo *info;
	EPQState recheck;
	bool begun[CMD_DELETE + 1]; /* statements, by CmdType */
	ExprState **defaults;		/* for each of the table's columns that is not ours */
	TupleTableSlot *written;
	TupleTableSlot *locked;
	bool always_lock;
};

/* With no default, a column takes a NULL, which its domain may refuse. */
static Expr *
default_of(Relation table, Form_pg_attribute column)
{
	Node *given = build_column_default(
		table, get_attnum(RelationGetRelid(table), NameStr(column->attname)));

	if (given != NULL)
		return (Expr *) given;
	return (Expr *) coerce_to_specific_type(
		NULL, (Node *) makeNullConst(UNKNOWNOID, -1, InvalidOid), column->atttypid,
		"DEFAULT");
}

/* A partition takes the defaults of its table, as it does for an INSERT into that. */
static void
prepare_defaults(TableWriter *writer, Relation root)
{
	TupleDesc desc = RelationGetDescr(writer->table);

	writer->defaults = palloc0(desc->natts * sizeof(ExprState *));
	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		if (!list_member_int(writer->columns, i) && !column->attisdropped &&
			!column->attgenerated)
			writer->defaults[i] =
				ExecPrepareExpr(default_of(root, column), writer->context->estate);
	}
}

/*
 * Say which columns an update sets, for UPDATE OF triggers.  Leaving out those that find
 * the row lets the index clear out old versions, where nothing is computed from them.
 */
static void
declare_updated_columns(TableWriter *writer, List *unchanged)
{
	const TupleConstr *constraints = RelationGetDescr(writer->table)->constr;
	ParseState *parse = writer->context->parse;
	ParseNamespaceItem *table = addRangeTableEntryForRelation(
		parse, writer->table, RowExclusiveLock, NULL, false, false);

	for (int i = 0; i < list_length(writer->columns); i++)
	{
		if (!list_member_int(unchanged, i) ||
			(constraints != NULL && constraints->has_generated_stored))
			permissions_of(table)->updatedCols =
				bms_add_member(permissions_of(table)->updatedCols,
							   list_nth_int(writer->columns, i) + 1 -
								   FirstLowInvalidHeapAttributeNumber);
	}
	ExecInitRangeTable(writer->context->estate, parse->p_rtable, parse->p_rteperminfos,
					   bms_add_range(NULL, 1, table->p_rtindex));
	writer->info->ri_RangeTableIndex = table->p_rtindex;
}

/*
 * "root" is the table itself, or that which it is a partition of.  "unchanged" has those
 * of our columns that no update changes.  The executor's memory context must be current,
 * here and in the other functions.
 */
TableWriter *
table_writer_create(WritingContext *context, Relation table, Relation root, List *columns,
					List *unchanged)
{
	TableWriter *writer = palloc0(sizeof(TableWriter));
	EState *estate = context->estate;
	TriggerDesc *triggers;

	*writer = (TableWriter){context, table, columns, makeNode(ResultRelInfo)};
	LockRelationOid(RelationGetRelid(table), RowExclusiveLock);
	InitResultRelInfo(writer->info, table, 0, NULL, 0);
	triggers = writer->info->ri_TrigDesc;
	if (table == root && triggers != NULL &&
		(triggers->trig_insert_new_table || triggers->trig_update_old_table ||
		 triggers->trig_update_new_table || triggers->trig_delete_old_table))
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"a trigger on \"%s\" uses a transition table, which a stream cannot fill",
				RelationGetRelationName(table)),
			errhint("Use a trigger FOR EACH ROW, or read the change feed."));

	declare_updated_columns(writer, unchanged);
	prepare_all_generated_columns(writer->info, estate);
	ExecOpenIndices(writer->info, false);
	EvalPlanQualInit(&writer->recheck, estate, NULL, NIL, -1, NIL);
	writer->written =
		ExecInitExtraTupleSlot(estate, RelationGetDescr(table), &TTSOpsVirtual);
	prepare_defaults(writer, root);

	/* A BEFORE trigger that met an update would have EvalPlanQual run a plan of ours. */
	writer->locked = table_slot_create(table, &estate->es_tupleTable);
	writer->always_lock = RelationGetNumberOfAttributes(table) > list_length(columns) ||
						  (triggers != NULL && (triggers->trig_update_before_row ||
												triggers->trig_delete_before_row));
	return writer;
}

/* Call before each change, for the table and not for a partition. */
void
table_writer_begin_statement(TableWriter *writer, CmdType command)
{
	if (writer->begun[command])
		return;
	writer->begun[command] = true;
	(command == CMD_INSERT ? ExecBSInsertTriggers
	 : command == CMD_UPDATE
		 ? ExecBSUpdateTriggers
		 : ExecBSDeleteTriggers)(writer->context->estate, writer->info);
}

/* "found" is NULL for an insert. */
static void
begin_change(TableWriter *writer, TupleTableSlot *found)
{
	EState *estate = writer->context->estate;

	if (found != NULL)
		command_pass(DatumGetCommandId(
			slot_getsysattr(found, MinCommandIdAttributeNumber, &(bool){false})));
	estate->es_output_cid = GetCurrentCommandId(true);
	ResetPerTupleExprContext(estate);
}

static void
fill_slot(TableWriter *writer, Row row)
{
	for (int i = 0; i < list_length(writer->columns); i++)
	{
		writer->written->tts_values[list_nth_int(writer->columns, i)] = row.values[i];
		writer->written->tts_isnull[list_nth_int(writer->columns, i)] = row.nulls[i];
	}
	ExecStoreVirtualTuple(writer->written);
}

/* Returns where the row is, which is invalid if a trigger has skipped it. */
ItemPointerData
table_writer_insert(TableWriter *writer, Row row)
{
	EState *estate = writer->context->estate;
	TupleTableSlot *slot = ExecClearTuple(writer->written);

	begin_change(writer, NULL);
	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_isnull[i] = true;
		if (writer->defaults[i] != NULL)
			slot->tts_values[i] = ExecEvalExprSwitchContext(
				writer->defaults[i], GetPerTupleExprContext(estate),
				&slot->tts_isnull[i]);
	}
	fill_slot(writer, row);
	ExecSimpleRelationInsert(writer->info, estate, slot);
	return slot->tts_tid;
}

/* The version of a row that is to be changed; NULL if it is gone. */
static TupleTableSlot *
lock_row(TableWriter *writer, TupleTableSlot *found)
{
	ItemPointerData place = found->tts_tid;
	TM_FailureData failure;
	TM_Result result;

	begin_change(writer, found);
	if (!writer->always_lock &&
		!TransactionIdIsValid(DatumGetTransactionId(
			slot_getsysattr(found, MaxTransactionIdAttributeNumber, &(bool){false}))))
		return found;

	result = table_tuple_lock(writer->table, &place, writer->context->estate->es_snapshot,
							  writer->locked, GetCurrentCommandId(true),
							  LockTupleNoKeyExclusive, LockWaitBlock,
							  TUPLE_LOCK_FLAG_FIND_LAST_VERSION, &failure);
	writer->context->overtaken |=
		result == TM_Deleted || (result == TM_Ok && failure.traversed);
	if (result == TM_Deleted)
		return NULL;
	if (result != TM_Ok)
		ereport(ERROR, errcode(ERRCODE_TRIGGERED_DATA_CHANGE_VIOLATION),
				errmsg("a trigger has changed a row of \"%s\" that the step is changing",
					   RelationGetRelationName(writer->table)),
				errhint("Change the table in an AFTER trigger instead."));
	slot_getallattrs(writer->locked);
	return writer->locked;
}

/* Replace our columns of a row, which has been deformed. */
void
table_writer_update(TableWriter *writer, TupleTableSlot *found, Row row)
{
	TupleTableSlot *old = lock_row(writer, found);
	TupleTableSlot *slot = ExecClearTuple(writer->written);

	if (old == NULL)
	{
		(void) table_writer_insert(writer, row);
		return;
	}
	memcpy(slot->tts_values, old->tts_values, old->tts_nvalid * sizeof(Datum));
	memcpy(slot->tts_isnull, old->tts_isnull, old->tts_nvalid * sizeof(bool));
	fill_slot(writer, row);
	allow_unpublished_generated_columns(writer->table);
	ExecSimpleRelationUpdate(writer->info, writer->context->estate, &writer->recheck, old,
							 slot);
}

void
table_writer_delete(TableWriter *writer, TupleTableSlot *found)
{
	TupleTableSlot *old = lock_row(writer, found);

	if (old == NULL)
		return;
	allow_unpublished_generated_columns(writer->table);
	ExecSimpleRelationDelete(writer->info, writer->context->estate, &writer->recheck,
							 old);
}

/* End the statements.  Their AFTER triggers are only queued. */
void
table_writer_finish(TableWriter *writer)
{
	EState *estate = writer->context->estate;

	if (writer->begun[CMD_DELETE])
		ExecASDeleteTriggers(estate, writer->info, NULL);
	if (writer->begun[CMD_UPDATE])
		ExecASUpdateTriggers(estate, writer->info, NULL);
	if (writer->begun[CMD_INSERT])
		ExecASInsertTriggers(estate, writer->info, NULL);
	ExecClearTuple(writer->locked);
	EvalPlanQualEnd(&writer->recheck);
	ExecCloseIndices(writer->info);
}
