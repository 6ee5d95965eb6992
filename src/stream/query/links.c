/*
 * links.c
 *	  How each table that a query joins is tied to its source.
 *
 * When a row of a joined table changes, this tells which source rows it may bear on.  It
 * is enough to find some condition that must hold for it to matter at all.  So we take
 * only those that read two tables, fail on NULLs, and stand where they remove the row:
 *
 *	- in WHERE or an inner join, for any table of that level;
 *	- in the ON clause of an outer join, for a table of the side that is not preserved.
 *
 * A subquery's column counts as that of its table if it is one, and no row of the
 * subquery is made of rows that differ in it.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"

#include "stream/query/links.h"
#include "stream/query/tree.h"

/* A condition that a row of one table must meet with some row of another. */
typedef struct Requirement
{
	int child; /* these two are positions among the tables */
	int parent;
	Node *condition; /* whose Vars have those positions, plus one, as their items */
} Requirement;

typedef struct Finder
{
	List *tables;
	List *levels; /* from the innermost out */
	List *requirements;

	/* While a condition is being read. */
	const Query *compared; /* the subquery of IN, whose columns are its Params */
	Bitmapset *read;
	bool failed;
} Finder;

static int
position_of(const Finder *finder, const RangeTblEntry *rte)
{
	ListCell *cell;

	foreach (cell, finder->tables)
	{
		if (lfirst(cell) == rte)
			return foreach_current_index(cell);
	}
	return -1;
}

/* Is each row of a subquery made only from rows that have its value in this column? */
static bool
passes_through(const Query *query, const TargetEntry *entry)
{
	return query->setOperations == NULL && query->limitCount == NULL &&
		   query->limitOffset == NULL && !query->hasWindowFuncs &&
		   !query->hasDistinctOn && query->groupingSets == NIL &&
		   !tree_has_generator((Query *) query) &&
		   (!tree_groups(query) ||
			get_sortgroupref_clause_noerr(entry->ressortgroupref, query->groupClause));
}

static Node *resolve_output(Finder *finder, const Query *query, int column);

static Node *
resolve_column(Finder *finder, const Query *query, const Var *column)
{
	const RangeTblEntry *rte = rt_fetch(column->varno, query->rtable);
	Var *resolved = copyObject((Var *) column);

	if (column->varattno > 0 && rte->rtekind == RTE_SUBQUERY)
		return resolve_output(finder, rte->subquery, column->varattno);
	finder->failed |= column->varattno <= 0 || position_of(finder, rte) < 0;
	resolved->varno = position_of(finder, rte) + 1;
	resolved->varlevelsup = 0;
	var_forget_outer_joins(resolved);
	finder->read = bms_add_member(finder->read, resolved->varno);
	return (Node *) resolved;
}

static Node *
resolve_output(Finder *finder, const Query *query, int column)
{
	const TargetEntry *entry = get_tle_by_resno(query->targetList, (AttrNumber) column);
	const Var *selected = (const Var *) entry->expr;

	check_stack_depth();
	if (IsA(selected, Var) && selected->varlevelsup == 0 && passes_through(query, entry))
		return resolve_column(finder, query, selected);
	finder->failed = true;
	return (Node *) entry->expr;
}

static Node *
resolve(Node *node, void *context)
{
	Finder *finder = context;

	if (node != NULL && IsA(node, Var))
		return resolve_column(finder,
							  list_nth(finder->levels, (int) ((Var *) node)->varlevelsup),
							  (Var *) node);
	if (node != NULL && IsA(node, Param) && finder->compared != NULL)
		return resolve_output(finder, finder->compared, ((Param *) node)->paramid);
	return expression_tree_mutator(node, resolve, context);
}

/* "removed" are the tables whose rows a condition can remove. */
static void
consider(Finder *finder, Node *condition, const Bitmapset *removed)
{
	if (checkExprHasSubLink(condition) || contain_nonstrict_functions(condition))
		return;
	finder->read = NULL;
	finder->failed = false;
	condition = resolve(condition, finder);
	if (finder->failed || bms_num_members(finder->read) != 2)
		return;

	for (int side = 0; side < 2; side++)
	{
		int first = bms_next_member(finder->read, -1);
		int second = bms_next_member(finder->read, first);
		Requirement *requirement = palloc(sizeof(Requirement));

		*requirement = (Requirement){(side ? second : first) - 1,
									 (side ? first : second) - 1, condition};
		if (bms_is_member(requirement->child, removed))
			finder->requirements = lappend(finder->requirements, requirement);
	}
}

static Bitmapset *
positions_in(const Finder *finder, Query *query)
{
	Bitmapset *positions = NULL;
	ListCell *cell;

	foreach (cell, tree_tables(query))
		positions = bms_add_member(positions, position_of(finder, lfirst(cell)));
	return positions;
}

static void
consider_all(Finder *finder, Node *conditions, const Bitmapset *removed)
{
	ListCell *cell;
	ListCell *test;

	foreach (cell, tree_conjuncts(conditions))
	{
		const SubLink *link = lfirst(cell);

		consider(finder, lfirst(cell), removed);
		if (!IsA(link, SubLink) || link->subLinkType != ANY_SUBLINK)
			continue;

		/* With NOT IN, a NULL would bear on every row. */
		finder->compared = castNode(Query, link->subselect);
		foreach (test, tree_conjuncts(link->testexpr))
			consider(finder, lfirst(test),
					 positions_in(finder, (Query *) link->subselect));
		finder->compared = NULL;
	}
}

/* Returns the tables in a join tree. */
static Bitmapset *
find_in_joins(Finder *finder, const Query *query, Node *jointree)
{
	const JoinExpr *join = (const JoinExpr *) jointree;
	Bitmapset *left = NULL;
	Bitmapset *right;
	ListCell *cell;

	check_stack_depth();
	if (IsA(jointree, RangeTblRef))
	{
		RangeTblEntry *rte = rt_fetch(((RangeTblRef *) jointree)->rtindex, query->rtable);

		if (rte->rtekind == RTE_SUBQUERY)
			return positions_in(finder, rte->subquery);
		return position_of(finder, rte) >= 0
				   ? bms_make_singleton(position_of(finder, rte))
				   : NULL;
	}
	if (IsA(jointree, FromExpr))
	{
		foreach (cell, ((FromExpr *) jointree)->fromlist)
			left = bms_join(left, find_in_joins(finder, query, lfirst(cell)));
		consider_all(finder, ((FromExpr *) jointree)->quals, left);
		return left;
	}

	left = find_in_joins(finder, query, join->larg);
	right = find_in_joins(finder, query, join->rarg);
	if (join->jointype != JOIN_FULL)
		consider_all(finder, join->quals,
					 join->jointype == JOIN_LEFT	? right
					 : join->jointype == JOIN_RIGHT ? left
													: bms_union(left, right));
	return bms_union(left, right);
}

static void
find_in_level(Finder *finder, Query *query)
{
	ListCell *cell;

	finder->levels = lcons(query, finder->levels);
	(void) find_in_joins(finder, query, (Node *) query->jointree);
	foreach (cell, tree_subqueries(query))
		find_in_level(finder, lfirst(cell));
	finder->levels = list_delete_first(finder->levels);
}

static Node *
renumber(Node *node, void *context)
{
	Var *column = (Var *) node;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber, context);
	column = copyObject(column);
	column->varno = column->varno - 1 == *(int *) context ? LINK_CHILD : LINK_PARENT;
	column->varnosyn = column->varno;
	return (Node *) column;
}

static Link *
find_link(List *links, int position)
{
	ListCell *cell;

	foreach (cell, links)
	{
		if (((Link *) lfirst(cell))->position == position)
			return lfirst(cell);
	}
	return NULL;
}

static List *
add_link(List *links, const Finder *finder, int position, int parent)
{
	Link *link = palloc(sizeof(Link));

	*link = (Link){list_nth_node(RangeTblEntry, finder->tables, position)->relid,
				   position, parent};
	return lappend(links, link);
}

/*
 * Returns a Link for each use of a table.  The source's is first, and each parent comes
 * before its children.
 */
List *
links_find(Query *rows, Index source)
{
	Finder finder = {tree_tables(rows)};
	List *links = add_link(
		NIL, &finder, position_of(&finder, rt_fetch(source, rows->rtable)), NO_PARENT);
	ListCell *cell;

	find_in_level(&finder, rows);

	/* Going breadth first gives each table the shortest way to the source. */
	for (int parent = 0; parent < list_length(links); parent++)
	{
		foreach (cell, finder.requirements)
		{
			Requirement *requirement = lfirst(cell);
			Link *link;

			if (requirement->parent != ((Link *) list_nth(links, parent))->position)
				continue;
			if (find_link(links, requirement->child) == NULL)
				links = add_link(links, &finder, requirement->child, parent);
			link = find_link(links, requirement->child);
			if (link->parent == parent)
				link->conditions =
					lappend(link->conditions,
							renumber(requirement->condition, &requirement->child));
		}
	}
	for (int position = 0; position < list_length(finder.tables); position++)
	{
		if (find_link(links, position) == NULL)
			links = add_link(links, &finder, position, NO_PARENT);
	}
	return links;
}

/*
 * Could a change to a followed table give a source's row another key?  It could if the
 * keys read that table, or one that conditions tie to it other than through the source.
 * Where that is hard to tell, the answer is yes.
 */
bool
links_reach_keys(const StreamQuery *query, const Source *source)
{
	Query *rows = source->rows;
	List *reached = list_make1(source_translate(source, (Node *) query->windowed.keys));
	List *inner_joined = inner_join_members((Node *) rows->jointree);
	List *conditions = NIL;
	Bitmapset *items = NULL;
	ListCell *cell;

	(void) tree_collect_conditions(rows, (Node *) rows->jointree, &conditions);
	for (int i = 0; i < list_length(reached); i++)
	{
		if (checkExprHasSubLink(list_nth(reached, i)))
			return true;
		items =
			bms_del_member(bms_join(items, tree_items_read(rows, list_nth(reached, i))),
						   (int) source->index);
		foreach (cell, conditions)
		{
			if (bms_overlap(items, tree_items_read(rows, lfirst(cell))))
				reached = list_append_unique_ptr(reached, lfirst(cell));
		}
	}

	for (int item = -1; (item = bms_next_member(items, item)) >= 0;)
	{
		const RangeTblEntry *rte = rt_fetch(item, rows->rtable);

		/* Any part of an outer join's condition can turn the key into NULL. */
		if (rte->rtekind != RTE_RELATION || !list_member_int(inner_joined, item) ||
			list_member_oid(sources_oids(query->followed), rte->relid))
			return true;
	}
	return false;
}
