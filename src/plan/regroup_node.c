/*
 * regroup_node.c
 *	  The executor node that merges windows into groups; see regroup.c.
 *
 * An input row has the columns that the query groups by, and a window's packed state.  We
 * sort a copy of it for each grouping set, with NULLs in the columns that the set lacks,
 * and the number of the set as one more column.  A group is then a run of rows.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "parser/parse_oper.h"
#include "utils/memutils.h"

#include "compat.h"
#include "plan/node.h"

typedef struct RegroupNode
{
	WindowNode node;
	Grouping *groups; /* of the sorted rows, whose key ends with the set */
	TupleTableSlot *copy;
	TupleTableSlot *ahead; /* sorted but not used; empty at the end */
	Tuplesortstate *sort;  /* NULL until filled */
	Accumulator *group;
	MemoryContext group_memory; /* for the key, and for the state while it is renewed */
	Key key;
} RegroupNode;

/* "row" is NULL for no window at all. */
static void
sort_copy(RegroupNode *regroup, const TupleTableSlot *row, int set)
{
	int ncolumns = regroup->node.settings.nkeys;
	TupleTableSlot *copy = ExecClearTuple(regroup->copy);
	ListCell *cell;

	if (row != NULL)
		key_to_slot(regroup->node.grouping, key_of_slot(row), copy);
	foreach (cell, (List *) list_nth(regroup->node.settings.sets, set))
		copy->tts_isnull[lfirst_int(cell)] = true;
	copy->tts_values[ncolumns] = Int32GetDatum(set);
	copy->tts_isnull[ncolumns] = false;
	copy->tts_values[ncolumns + 1] = row ? row->tts_values[ncolumns] : (Datum) 0;
	copy->tts_isnull[ncolumns + 1] = row == NULL;
	tuplesort_puttupleslot(regroup->sort, ExecStoreVirtualTuple(copy));
}

static bool
read_ahead(RegroupNode *regroup)
{
	CHECK_FOR_INTERRUPTS();
	if (!tuplesort_gettupleslot(regroup->sort, true, false, regroup->ahead, NULL))
		return false;
	slot_getallattrs(regroup->ahead);
	return true;
}

static void
regroup_fill(RegroupNode *regroup)
{
	const NodeSettings *settings = &regroup->node.settings;
	TupleTableSlot *row;

	regroup->sort = grouping_begin_sort(regroup->groups, regroup->groups->desc, 0);

	/* The set of no columns has its group even if there are no rows. */
	for (int set = 0; set < list_length(settings->sets); set++)
	{
		if (list_length(list_nth(settings->sets, set)) == settings->nkeys)
			sort_copy(regroup, NULL, set);
	}
	for (row = ExecProcNode(outerPlanState(regroup)); !TupIsNull(row);
		 row = ExecProcNode(outerPlanState(regroup)))
	{
		slot_getallattrs(row);
		for (int set = 0; set < list_length(settings->sets); set++)
			sort_copy(regroup, row, set);
	}
	tuplesort_performsort(regroup->sort);
	(void) read_ahead(regroup);
}

/* Some combine functions leave garbage behind, which a long run must not pile up. */
static void
renew_group(RegroupNode *regroup)
{
	bytea *packed = accumulator_pack(regroup->group);
	char *copy = MemoryContextAlloc(regroup->group_memory, VARSIZE(packed));

	memcpy(copy, packed, VARSIZE(packed));
	accumulator_reset(regroup->group);
	accumulator_merge(regroup->group, VARDATA(copy));
	pfree(copy);
}

static void
merge_run(RegroupNode *regroup)
{
	const Grouping *groups = regroup->groups;
	const TupleTableSlot *row = regroup->ahead;
	MemoryContext states = regroup->group->memory->ecxt_per_tuple_memory;
	Size allowance = (Size) work_mem * 1024 / 4;
	MemoryContext caller;

	accumulator_reset(regroup->group);
	MemoryContextReset(regroup->group_memory);
	caller = MemoryContextSwitchTo(regroup->group_memory);
	key_copy(groups, regroup->key, key_of_slot(row));
	MemoryContextSwitchTo(caller);
	do
	{
		if (!row->tts_isnull[groups->ncolumns])
			accumulator_merge(regroup->group, VARDATA_ANY(DatumGetPointer(
												  row->tts_values[groups->ncolumns])));
		if (states->mem_allocated > allowance)
		{
			renew_group(regroup);
			allowance = Max(allowance, 2 * states->mem_allocated);
		}
	} while (read_ahead(regroup) &&
			 key_compare(groups, regroup->key, key_of_slot(row)) == 0);
}

/* The scan tuple has the columns, then the values of GROUPING(), then the aggregates. */
static TupleTableSlot *
regroup_next(ScanState *state)
{
	RegroupNode *regroup = (RegroupNode *) state;
	TupleTableSlot *slot = ExecClearTuple(state->ss_ScanTupleSlot);
	int position = regroup->node.settings.nkeys;
	List *groupings;
	ListCell *cell;

	if (regroup->sort == NULL)
		regroup_fill(regroup);
	if (TupIsNull(regroup->ahead))
		return slot;

	merge_run(regroup);
	key_to_slot(regroup->node.grouping, regroup->key, slot);
	groupings = list_nth(regroup->node.settings.groupings,
						 DatumGetInt32(regroup->key.values[position]));
	foreach (cell, groupings)
	{
		slot->tts_values[position] = Int32GetDatum(lfirst_int(cell));
		slot->tts_isnull[position++] = false;
	}
	accumulator_finish(regroup->group, slot->tts_values + position,
					   slot->tts_isnull + position);
	return ExecStoreVirtualTuple(slot);
}

static void
regroup_begin(CustomScanState *state, EState *estate, int eflags)
{
	RegroupNode *regroup = (RegroupNode *) state;
	const NodeSettings *settings = &regroup->node.settings;
	SortGroupClause *by_set = makeNode(SortGroupClause);
	TupleDesc desc;

	node_begin(&regroup->node, estate, eflags, regroup_next);
	get_sort_group_operators(INT4OID, true, true, false, &by_set->sortop, &by_set->eqop,
							 NULL, NULL);
	desc = grouping_extend(regroup->node.grouping, 2, (Oid[]){INT4OID, BYTEAOID});
	regroup->groups = grouping_create(desc, settings->nkeys + 1,
									  lappend(list_copy(settings->order), by_set));
	regroup->copy = ExecInitExtraTupleSlot(estate, desc, &TTSOpsVirtual);
	regroup->ahead = ExecInitExtraTupleSlot(estate, desc, &TTSOpsMinimalTuple);
	regroup->group = accumulator_create(regroup->node.aggregates);
	regroup->group_memory = AllocSetContextCreate(CurrentMemoryContext, "windowing group",
												  ALLOCSET_SMALL_SIZES);
	regroup->key = key_create(regroup->groups);
}

static void
regroup_discard(RegroupNode *regroup)
{
	ExecClearTuple(regroup->ahead);
	if (regroup->sort != NULL)
		tuplesort_end(regroup->sort);
	regroup->sort = NULL;
}

static void
regroup_rescan(CustomScanState *state)
{
	regroup_discard((RegroupNode *) state);
	node_rescan_input((WindowNode *) state);
}

static void
regroup_end(CustomScanState *state)
{
	regroup_discard((RegroupNode *) state);
	ExecEndNode(outerPlanState(state));
}

static void
regroup_explain(CustomScanState *state, List *ancestors, ExplainState *es)
{
	const NodeSettings *settings = &((WindowNode *) state)->settings;

	node_explain_key((WindowNode *) state, ancestors, es);
	if (list_length(settings->sets) > 1)
		ExplainPropertyInteger("Grouping Sets", NULL, list_length(settings->sets), es);
}

static const CustomExecMethods regroup_exec_methods = {
	.CustomName = "Regroup",
	.BeginCustomScan = regroup_begin,
	.ExecCustomScan = node_exec,
	.EndCustomScan = regroup_end,
	.ReScanCustomScan = regroup_rescan,
	.ExplainCustomScan = regroup_explain,
};

static Node *
regroup_create(CustomScan *plan)
{
	return node_create(sizeof(RegroupNode), &regroup_exec_methods);
}

const CustomScanMethods regroup_scan_methods = {"Regroup", regroup_create};
