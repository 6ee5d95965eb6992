/*
 * queries.c
 *	  Refusing the windowed queries that Citus would get wrong.
 *
 * Citus runs a GROUP BY on each shard, and then merges the groups that agree.  That is
 * right for windows on a grid.  But each shard would make sessions of just its own rows,
 * so all the rows of a key must be on one shard.
 *
 * Citus first has the ordinary planner go over the whole query, which is when we look.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "citus/metadata.h"
#include "plan/match.h"
#include "stream/query/tree.h"

bool
citus_is_read_by(Query *query)
{
	ListCell *cell;

	foreach (cell, metadata_exists() ? tree_tables(query) : NIL)
	{
		if (citus_has_table(lfirst_node(RangeTblEntry, cell)->relid))
			return true;
	}
	return false;
}

/* The tables in an item of FROM that have their rows on several shards. */
static List *
spread_tables(RangeTblEntry *rte)
{
	List *spread = NIL;
	List *tables = rte->rtekind == RTE_RELATION ? list_make1(rte) : NIL;
	ListCell *cell;

	/* Citus gathers the rows of a subquery with LIMIT or OFFSET, as it does a CTE's. */
	if (rte->rtekind == RTE_SUBQUERY && rte->subquery->limitCount == NULL &&
		rte->subquery->limitOffset == NULL)
		tables = tree_tables(rte->subquery);
	foreach (cell, tables)
	{
		Oid table = lfirst_node(RangeTblEntry, cell)->relid;

		if (table_distribution(table).column != InvalidAttrNumber)
			spread = lappend_oid(spread, table);
	}
	return spread;
}

/* The column of a query's own level that an expression is, or NULL. */
static Var *
as_column(Node *expression)
{
	/* Any other relabelling may change which values are equal. */
	if (IsA(expression, RelabelType) && exprType(expression) == TEXTOID)
	{
		Node *bare = (Node *) ((RelabelType *) expression)->arg;

		if (exprType(bare) == VARCHAROID &&
			exprCollation(bare) == exprCollation(expression))
			expression = bare;
	}
	return IsA(expression, Var) && ((Var *) expression)->varlevelsup == 0
			   ? (Var *) expression
			   : NULL;
}

static bool
is_distribution_column(const RangeTblEntry *rte, AttrNumber column)
{
	const TargetEntry *output;
	const Var *inner;

	if (rte->rtekind == RTE_RELATION)
		return column > 0 && table_distribution(rte->relid).column == column;
	if (rte->rtekind != RTE_SUBQUERY || rte->subquery->groupingSets != NIL)
		return false;
	output = get_tle_by_resno(rte->subquery->targetList, column);
	inner = output ? as_column((Node *) output->expr) : NULL;
	return inner != NULL &&
		   is_distribution_column(rt_fetch(inner->varno, rte->subquery->rtable),
								  inner->varattno);
}

static bool
has_distinct_aggregate(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Aggref) && ((Aggref *) node)->aggdistinct != NIL)
		return true;
	return expression_tree_walker(node, has_distinct_aggregate, context);
}

/*
 * The expressions that have one value in each group.  Unless Citus itself sees that the
 * groups are whole, it has the shards group by the argument of a DISTINCT aggregate too.
 * So then only a plain column of GROUP BY will do.
 */
static List *
fixed_in_groups(PlannerInfo *root, List *keys)
{
	bool is_strict = has_distinct_aggregate(
		(Node *) list_make2(root->parse->targetList, root->parse->havingQual), NULL);
	List *fixed = NIL;
	ListCell *class;
	ListCell *cell;

	foreach (cell, keys)
	{
		if (!is_strict || IsA(lfirst(cell), Var))
			fixed = lappend(fixed, lfirst(cell));
	}
	foreach (class, is_strict ? NIL : root->eq_classes)
	{
		const EquivalenceClass *equals = lfirst(class);
		List *members = NIL;

		foreach (cell, equals->ec_members)
			members = lappend(members, ((EquivalenceMember *) lfirst(cell))->em_expr);
		if (equals->ec_has_const || list_intersection(members, keys) != NIL)
			fixed = list_concat(fixed, members);
	}
	return fixed;
}

static bool
keeps_groups_whole(PlannerInfo *root, int item, List *fixed)
{
	ListCell *cell;

	foreach (cell, fixed)
	{
		const Var *column = as_column(lfirst(cell));

		if (column != NULL && (int) column->varno == item &&
			is_distribution_column(root->simple_rte_array[item], column->varattno))
			return true;
	}
	return false;
}

/* For a generator whose windows depend on the other rows of their key. */
void
citus_check_keys(PlannerInfo *root, const WindowedQuery *windowed)
{
	for (int i = 1; metadata_exists() && i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *item = root->simple_rel_array[i];
		List *tables = item != NULL && item->reloptkind == RELOPT_BASEREL
						   ? spread_tables(root->simple_rte_array[i])
						   : NIL;
		Oid table;

		if (tables == NIL ||
			(list_length(tables) == 1 &&
			 keeps_groups_whole(root, i, fixed_in_groups(root, windowed->keys))))
			continue;
		table = linitial_oid(tables);
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg(
				"%s() over distributed table \"%s\" must be grouped by its column \"%s\"",
				windowed->kind->name, get_rel_name(table),
				get_attname(table, table_distribution(table).column, false)),
			errdetail("Otherwise each shard would make windows of its own rows alone."),
			errhint(
				"Add that column to GROUP BY. Or bring the rows to the coordinator first, with WITH rows AS MATERIALIZED (SELECT ...)."));
	}
}
