/*
 * labels.c
 *	  Which expressions of a composite query say what window a row is in.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "stream/query/bounds.h"
#include "stream/query/labels.h"

int
part_create(Crossing *crossing)
{
	crossing->leaders = lappend_int(crossing->leaders, list_length(crossing->leaders));
	return llast_int(crossing->leaders);
}

/* The first of the parts that are known to be in the same window as one. */
int
part_leader(const Crossing *crossing, int part)
{
	while (list_nth_int(crossing->leaders, part) != part)
		part = list_nth_int(crossing->leaders, part);
	return part;
}

void
parts_unite(Crossing *crossing, int part, int other)
{
	part = part_leader(crossing, part);
	other = part_leader(crossing, other);
	lfirst_int(list_nth_cell(crossing->leaders, Max(part, other))) = Min(part, other);
}

Label *
label_of_bound(int part, Oid type, bool is_end)
{
	Label *label = palloc(sizeof(Label));

	*label = (Label){
		(Node *) makeVar(1, is_end ? END_ATTNUM : START_ATTNUM, type, -1, InvalidOid, 0),
		part};
	return label;
}

static Label *
label_of_column(const Level *level, const Var *column)
{
	const FromItem *item;
	Label *label;

	for (Index up = 0; up < column->varlevelsup; up++)
		level = level->outer;
	item = &level->items[column->varno];
	if (column->varattno <= 0 || column->varattno > list_length(item->labels) ||
		list_nth(item->labels, column->varattno - 1) == NULL)
		return NULL;

	label = palloc(sizeof(Label));
	*label = *(Label *) list_nth(item->labels, column->varattno - 1);
	label->part = item->part;
	label->items = column->varlevelsup == 0 ? bms_make_singleton(column->varno) : NULL;
	return label;
}

/* As for the bounds of the two sides of a FULL JOIN. */
static Label *
label_of_choices(const Crossing *crossing, const Level *level, List *choices)
{
	Label *first = label_of(crossing, level, linitial(choices));
	ListCell *cell;

	for_each_from (cell, choices, 1)
	{
		Label *other = label_of(crossing, level, lfirst(cell));

		if (first == NULL || other == NULL || !equal(first->form, other->form) ||
			part_leader(crossing, first->part) != part_leader(crossing, other->part))
			return NULL;
		first->items = bms_union(first->items, other->items);
	}
	return first;
}

typedef struct Composition
{
	const Crossing *crossing;
	const Level *level;
	Node *argument;
	Label *label; /* of that */
	bool failed;
} Composition;

static Node *
compose(Node *node, void *context)
{
	Composition *composition = context;

	if (node == NULL || composition->failed)
		return node;
	if (!IsA(node, Var) && !IsA(node, CoalesceExpr))
		return expression_tree_mutator(node, compose, context);
	if (composition->argument == NULL)
	{
		composition->argument = node;
		composition->label = label_of(composition->crossing, composition->level, node);
	}
	composition->failed =
		composition->label == NULL || !equal(node, composition->argument);
	return composition->failed ? node : composition->label->form;
}

/* NULL if an expression of a level is no function of one bound alone. */
Label *
label_of(const Crossing *crossing, const Level *level, Node *expression)
{
	Composition composition = {crossing, level};
	Node *form;

	check_stack_depth();
	if (IsA(expression, Var))
		return label_of_column(level, (Var *) expression);
	if (IsA(expression, CoalesceExpr))
		return label_of_choices(crossing, level, ((CoalesceExpr *) expression)->args);

	form = compose(expression, &composition);
	if (composition.failed || composition.label == NULL || bound_within(form) == NULL)
		return NULL;
	composition.label->form = form;
	return composition.label;
}

/* The position of the first of some labels that is just that bound; or -1. */
int
labels_find_bound(List *labels, bool is_end)
{
	ListCell *cell;

	foreach (cell, labels)
	{
		const Label *label = lfirst(cell);

		if (label != NULL && IsA(label->form, Var) &&
			(((Var *) label->form)->varattno == END_ATTNUM) == is_end)
			return foreach_current_index(cell);
	}
	return -1;
}

/* Do two rows that agree in it also agree in the bound that we are going by? */
bool
label_identifies(Crossing *crossing, const Label *label)
{
	bool is_end;

	if (label == NULL || !crossing->surveyed)
		return label != NULL;
	is_end = bound_within(label->form)->varattno == END_ATTNUM;
	if (is_end != crossing->by_end && !crossing->aligned)
		return false;

	if (!list_member(crossing->good_forms, label->form) &&
		!list_member(crossing->bad_forms, label->form))
	{
		List **known = bound_tells_apart(label->form, crossing->grid, is_end)
						   ? &crossing->good_forms
						   : &crossing->bad_forms;

		*known = lappend(*known, label->form);
	}
	return list_member(crossing->good_forms, label->form);
}

/* Does every row of a join tree have a row of at least one of some items? */
bool
items_cover(Bitmapset *items, Node *jointree)
{
	const JoinExpr *join = (const JoinExpr *) jointree;
	bool left;
	bool right;
	ListCell *cell;

	check_stack_depth();
	if (IsA(jointree, RangeTblRef))
		return bms_is_member(((RangeTblRef *) jointree)->rtindex, items);
	if (IsA(jointree, FromExpr))
	{
		foreach (cell, ((FromExpr *) jointree)->fromlist)
		{
			if (items_cover(items, lfirst(cell)))
				return true;
		}
		return false;
	}

	left = items_cover(items, join->larg);
	right = items_cover(items, join->rarg);
	if (join->jointype == JOIN_FULL)
		return left && right;
	return (left && join->jointype != JOIN_RIGHT) ||
		   (right && join->jointype != JOIN_LEFT);
}
