/*
 * multiset.h
 *	  A window's values in order, each with the number of rows that have it.
 */
#ifndef WINDOWING_MULTISET_H
#define WINDOWING_MULTISET_H

#include "stream/state/forest.h"

/* No tree grows this high, since every node that is split off has two entries or more. */
#define MAX_TREE_LEVELS 64

/* In a leaf, one value.  In any other node, what is under a child. */
typedef struct TreeEntry
{
	Datum value; /* the least */
	int64 rows;
	int64 distinct;
	int64 most; /* rows that any one value has */
	Datum sum;	/* of the distinct values, if the set asks for that; not in a leaf */
	int64 child;
} TreeEntry;

typedef struct TreeNode
{
	int level; /* zero for a leaf */
	int count;
	TreeEntry *entries;
} TreeNode;

typedef struct Multiset
{
	const ValueSet *set;
	Grove *grove;
	TreeNode root;
} Multiset;

/* The value is valid only during the call. */
typedef void (*ValueVisitor)(void *arg, Datum value, int64 rows);

extern void node_pack(StringInfo out, const ValueSet *set, const TreeNode *node);
extern TreeNode node_unpack(const char **in, const ValueSet *set);
extern TreeEntry node_summarize(const ValueSet *set, const TreeNode *node);
extern bool multiset_read_child(const Multiset *multiset, const TreeNode *node,
								int position, TreeNode *child, NodePlace *place);

extern Datum multiset_nth(const Multiset *multiset, int64 rank);
extern Datum multiset_mode(const Multiset *multiset);
extern bool multiset_walk(const Multiset *multiset, ValueVisitor visit, void *arg);

/* multiset_change.c */
extern bool multiset_change(Multiset *multiset, const Bag *bag);

#endif
