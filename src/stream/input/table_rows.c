/*
 * table_rows.c
 *	  Rows of a captured table, from its queue or from itself, and finding linked ones.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"

#include "stream/base/packer.h"
#include "stream/base/plans.h"
#include "stream/input/table_rows.h"

struct LinkSearch
{
	Snapshot snapshot;
	PlannedStmt *plan;
	QueryEnvironment *environment;
	EphemeralNamedRelation given;
};

/* The caller has locked the table. */
TableRows *
table_rows_create(const Layout *layout)
{
	TableRows *table = palloc(sizeof(TableRows));
	Relation relation = table_open(layout->source, NoLock);
	TupleDesc desc = CreateTupleDescCopy(RelationGetDescr(relation));
	List *columns = NIL;

	table_close(relation, NoLock);
	for (int i = 0; i < layout->nread; i++)
		columns = lappend_int(columns, layout->columns[i].attnum - 1);
	table->layout = layout;
	table->packer = packer_create(desc, columns);
	table->slot = ExecStoreAllNullTuple(MakeSingleTupleTableSlot(desc, &TTSOpsVirtual));
	table->scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing table row",
										   ALLOCSET_DEFAULT_SIZES);
	return table;
}

/* The bytes that the packer would give for the row that an image was taken of. */
bytea *
table_rows_pack(const TableRows *table, Image image)
{
	Row row = row_of_slot(table->slot);

	for (int i = 0; i < table->layout->nread; i++)
	{
		const Column *column = image.columns[IMAGE_CAPTURED + i];

		row.values[table->layout->columns[i].attnum - 1] = column->values[image.row];
		row.nulls[table->layout->columns[i].attnum - 1] = column->nulls[image.row];
	}
	return packer_pack(table->packer, row);
}

/* Put some copies of a packed row in a tuplestore. */
void
table_rows_add(const TableRows *table, const bytea *bytes, int64 copies,
			   Tuplestorestate *rows)
{
	MemoryContext caller = MemoryContextSwitchTo(table->scratch);

	packer_unpack(table->packer, bytes, row_of_slot(table->slot));
	MemoryContextSwitchTo(caller);
	for (; copies > 0; copies--)
		tuplestore_puttupleslot(rows, table->slot);
	MemoryContextReset(table->scratch);
}

/*
 * Renumber the columns of a link's conditions for the EXISTS subquery that reads the
 * given rows.  Those of the sought table are one query level up.
 */
static Node *
place_columns(Node *node, void *sought)
{
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, place_columns, sought);
	return (Node *) makeVar(1, column->varattno, column->vartype, column->vartypmod,
							column->varcollid, column->varno == *(int *) sought);
}

static Query *
select_from(Oid relid, List *columns, List *conditions)
{
	ParseState *parse = make_parsestate(NULL);
	Relation table = table_open(relid, NoLock);

	(void) addRangeTableEntryForRelation(parse, table, AccessShareLock, NULL, true, true);
	table_close(table, NoLock);
	return plan_make_select(parse, columns, conditions);
}

static List *
captured_columns(const TableRows *table)
{
	TupleDesc desc = table->slot->tts_tupleDescriptor;
	List *columns = NIL;

	for (int i = 0; i < desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, i);

		columns = lappend(
			columns, layout_find_column(table->layout, column->attnum) < 0
						 ? (Expr *) makeNullConst(BOOLOID, -1, InvalidOid)
						 : (Expr *) makeVar(1, column->attnum, column->atttypid,
											column->atttypmod, column->attcollation, 0));
	}
	return columns;
}

/*
 * "given" is the table at the link's other end, of which "count" rows are to be expected.
 */
LinkSearch *
link_search_create(const Link *link, LinkSide sought, Oid given, double count,
				   Snapshot snapshot)
{
	LinkSearch *search = palloc(sizeof(LinkSearch));
	SubLink *exists = makeNode(SubLink);
	Query *others = select_from(
		given, NIL, (List *) place_columns((Node *) link->conditions, &sought.item));
	Query *query =
		select_from(sought.table->layout->source, captured_columns(sought.table),
					lappend(list_copy(sought.conditions), exists));

	exists->subLinkType = EXISTS_SUBLINK;
	exists->subselect = (Node *) others;
	query->hasSubLinks = true;

	search->snapshot = snapshot;
	search->environment = create_queryEnv();
	search->given =
		plan_replace_table(search->environment, linitial(others->rtable), count);
	if (sought.among != NULL)
		plan_replace_table(search->environment, linitial(query->rtable),
						   (double) tuplestore_tuple_count(sought.among))
			->reldata = sought.among;
	search->plan = plan_query(query, snapshot);
	return search;
}

/* Each row that is found has been deformed. */
void
link_search_run(LinkSearch *search, Tuplestorestate *given, RowTaker take, void *arg)
{
	QueryDesc *running;
	TupleTableSlot *row;

	search->given->reldata = given;
	running = plan_start(search->plan, search->environment, search->snapshot);
	while (row = ExecProcNode(running->planstate), !TupIsNull(row))
	{
		slot_getallattrs(row);
		take(arg, row);
	}
	plan_end(running);
}
