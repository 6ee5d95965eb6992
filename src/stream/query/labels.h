/*
 * labels.h
 *	  Which expressions of a composite query say what window a row is in.
 *
 * This is shared by the files that check such a query: crossing.c, joins.c, labels.c and
 * carry.c.  A "part" is a generator or a stream's table, or a subquery with one in it.
 */
#ifndef WINDOWING_LABELS_H
#define WINDOWING_LABELS_H

#include "stream/query/crossing.h"

#define NO_PART (-1)

/* An expression that is a function of a bound of some part's window. */
typedef struct Label
{
	Node *form;		  /* that function, of a Var whose attribute says which bound */
	int part;		  /* of which */
	Bitmapset *items; /* it is not NULL in a row that has any of these of its level's */
} Label;

typedef struct Level Level;

/* One entry of a level's range table. */
typedef struct FromItem
{
	int part;
	bool has_windows;  /* of its own, and not just rows that go with another's? */
	bool bounds_agree; /* is it a generator, each of whose bounds tells the other? */
	List *labels;	   /* for each column, or NULL for one that is no label */
	Level *level;	   /* of a subquery */
} FromItem;

struct Level
{
	Query *query;
	Level *outer;
	FromItem *items; /* by their indexes */
	int first_part;	 /* those before are outside it */
	int part;		 /* any of its own, or NO_PART */
	int anchor;		 /* a part outside it that all its own are tied to; or NO_PART */
	List *labels;	 /* of its select list */
};

/* One pass over a query, to see if it can go by one of the bounds. */
typedef struct Crossing
{
	List *lookups;
	BoundFinder find_bounds;
	bool by_end;

	/* What the first pass finds of the parts, for the others. */
	bool surveyed;
	Oid type;	 /* of their bounds */
	List *grids; /* a WindowSpec for each, or NULL if its windows are on no known grid */
	const WindowSpec *grid; /* if they all have the same one */
	bool aligned;			/* and on that, does either bound tell the other? */
	List *good_forms;
	List *bad_forms;

	List *leaders; /* for each part, one that is known to be in the same window */
	const Refusal *refusal; /* the first */
} Crossing;

extern void crossing_refuse(Crossing *crossing, const Refusal *refusal);

/* labels.c */
extern int part_create(Crossing *crossing);
extern int part_leader(const Crossing *crossing, int part);
extern void parts_unite(Crossing *crossing, int part, int other);
extern Label *label_of_bound(int part, Oid type, bool is_end);
extern Label *label_of(const Crossing *crossing, const Level *level, Node *expression);
extern int labels_find_bound(List *labels, bool is_end);
extern bool label_identifies(Crossing *crossing, const Label *label);
extern bool items_cover(Bitmapset *items, Node *jointree);

/* joins.c */
extern bool operator_is_equality(const OpExpr *comparison);
extern void joins_check(Crossing *crossing, Level *level);
extern Bitmapset *level_windowed_items(const Level *level);

/* carry.c */
extern int carry_bound(Crossing *crossing, Level *level);

#endif
