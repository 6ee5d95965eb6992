/*
 * joins.c
 *	  Making sure that a level of a composite query joins only rows of one window.
 *
 * Parts are united as conditions show their bounds to be equal, and in the end must all
 * be one.  WHERE and the inner joins can unite any.  The ON clause of an outer join
 * removes no row of the side that it preserves, so it can only tie the other side to
 * that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/typcache.h"

#include "stream/query/labels.h"
#include "stream/query/tree.h"

static const Refusal not_on_bounds = {
	"it joins rows of different windows",
	"Join the two sides on window_start and window_end as well. To make longer windows of a join, put the join in a subquery. To compare a window with another, keep each side as a stream, and join their tables in a view."};

bool
operator_is_equality(const OpExpr *comparison)
{
	return list_length(comparison->args) == 2 &&
		   comparison->opno ==
			   lookup_type_cache(exprType(linitial(comparison->args)), TYPECACHE_EQ_OPR)
				   ->eq_opr;
}

/*
 * Does a condition hold only if two labels are equal?  If so they are put in "labels".
 * They must be the same function of the same bound.  "scope" is the join tree whose rows
 * the condition is tested on.
 */
static bool
labels_are_equated(Crossing *crossing, const Level *level, Node *condition, Node *scope,
				   Label **labels)
{
	bool is_not_distinct =
		is_notclause(condition) && IsA(get_notclausearg(condition), DistinctExpr);
	OpExpr *comparison =
		(OpExpr *) (is_not_distinct ? (Node *) get_notclausearg(condition) : condition);

	if ((!is_not_distinct && !is_opclause(condition)) ||
		!operator_is_equality(comparison))
		return false;
	for (int side = 0; side < 2; side++)
	{
		labels[side] = label_of(crossing, level, list_nth(comparison->args, side));
		if (labels[side] == NULL)
			return false;
	}

	/*
	 * Two bounds that are NULL for lack of a row are not distinct, whatever the windows.
	 */
	if (is_not_distinct && !items_cover(labels[0]->items, scope) &&
		!items_cover(labels[1]->items, scope))
		return false;
	return equal(labels[0]->form, labels[1]->form) &&
		   label_identifies(crossing, labels[0]);
}

/* The parts in a join tree. */
static List *
list_parts(const Level *level, Node *jointree)
{
	List *parts = NIL;
	ListCell *cell;

	if (IsA(jointree, RangeTblRef))
	{
		int part = level->items[((RangeTblRef *) jointree)->rtindex].part;

		return part != NO_PART ? list_make1_int(part) : NIL;
	}
	foreach (cell, IsA(jointree, FromExpr) ? ((FromExpr *) jointree)->fromlist
										   : list_make2(((JoinExpr *) jointree)->larg,
														((JoinExpr *) jointree)->rarg))
		parts = list_concat(parts, list_parts(level, lfirst(cell)));
	return parts;
}

static void
check_united(Crossing *crossing, List *parts)
{
	ListCell *cell;

	foreach (cell, parts)
	{
		if (part_leader(crossing, lfirst_int(cell)) !=
			part_leader(crossing, linitial_int(parts)))
			crossing_refuse(crossing, &not_on_bounds);
	}
}

/* Would uniting two parts make a subquery's conditions tie two outer ones together? */
static bool
are_both_outside(const Crossing *crossing, const Level *level, Label **labels)
{
	return part_leader(crossing, labels[0]->part) < level->first_part &&
		   part_leader(crossing, labels[1]->part) < level->first_part;
}

static void
unite_by(Crossing *crossing, const Level *level, Node *jointree, Node *condition)
{
	Label *labels[2];
	ListCell *cell;

	foreach (cell, tree_conjuncts(condition))
	{
		if (labels_are_equated(crossing, level, lfirst(cell), jointree, labels) &&
			!are_both_outside(crossing, level, labels))
			parts_unite(crossing, labels[0]->part, labels[1]->part);
	}
}

/* Tie the parts of a side that an outer join can replace with NULLs to any other. */
static void
tie_nullable_side(Crossing *crossing, const Level *level, List *parts,
				  const JoinExpr *join)
{
	Node *pairs = (Node *) makeFromExpr(list_make2(join->larg, join->rarg), NULL);
	Label *labels[2];
	ListCell *cell;

	check_united(crossing, parts);
	foreach (cell, parts != NIL ? tree_conjuncts(join->quals) : NIL)
	{
		/* A lateral subquery may have tied itself. */
		if (!list_member_int(parts, part_leader(crossing, linitial_int(parts))))
			return;
		if (labels_are_equated(crossing, level, lfirst(cell), pairs, labels) &&
			list_member_int(parts, labels[0]->part) !=
				list_member_int(parts, labels[1]->part) &&
			(join->jointype != JOIN_FULL ||
			 Min(labels[0]->part, labels[1]->part) >= level->first_part))
		{
			parts_unite(crossing, labels[0]->part, labels[1]->part);
			return;
		}
	}
}

static void
check_tree(Crossing *crossing, const Level *level, Node *jointree)
{
	JoinExpr *join = (JoinExpr *) jointree;
	List *nullable;
	ListCell *cell;

	check_stack_depth();
	if (IsA(jointree, RangeTblRef))
		return;
	if (IsA(jointree, FromExpr))
	{
		foreach (cell, ((FromExpr *) jointree)->fromlist)
			check_tree(crossing, level, lfirst(cell));
		unite_by(crossing, level, jointree, ((FromExpr *) jointree)->quals);
		return;
	}

	check_tree(crossing, level, join->larg);
	check_tree(crossing, level, join->rarg);
	if (join->jointype == JOIN_INNER)
	{
		unite_by(crossing, level, jointree, join->quals);
		return;
	}

	/* Whether a row finds a match must not turn on rows of other windows. */
	nullable = list_parts(level, join->jointype == JOIN_RIGHT ? join->larg : join->rarg);
	if (join->jointype == JOIN_FULL)
		check_united(crossing, list_parts(level, join->larg));
	tie_nullable_side(crossing, level, nullable, join);
	if (join->jointype == JOIN_FULL)
		check_united(crossing, list_parts(level, jointree));
	else if (nullable != NIL &&
			 list_length(list_parts(level, jointree)) > list_length(nullable))
	{
		List *others = list_difference_int(list_parts(level, jointree), nullable);
		int leader = part_leader(crossing, linitial_int(nullable));
		bool tied = leader < level->first_part;

		foreach (cell, others)
			tied |= part_leader(crossing, lfirst_int(cell)) == leader;
		if (!tied)
			crossing_refuse(crossing, &not_on_bounds);
	}
}

/* Check a level whose items are known, and note its part and its anchor. */
void
joins_check(Crossing *crossing, Level *level)
{
	List *parts = list_parts(level, (Node *) level->query->jointree);

	check_tree(crossing, level, (Node *) level->query->jointree);
	check_united(crossing, parts);
	level->part = parts != NIL ? linitial_int(parts) : NO_PART;
	if (parts != NIL && part_leader(crossing, level->part) < level->first_part)
		level->anchor = part_leader(crossing, level->part);
}

/* The items of a level that have windows of their own. */
Bitmapset *
level_windowed_items(const Level *level)
{
	Bitmapset *items = NULL;

	for (int i = 1; i <= list_length(level->query->rtable); i++)
	{
		if (level->items[i].has_windows)
			items = bms_add_member(items, i);
	}
	return items;
}
