/*
 * grouping.h
 *	  The key of a windowed query: its grouping columns other than the bounds.
 *
 * Every row that the engine handles starts with the key's columns, and has the
 * time next.
 */
#ifndef WINDOWING_GROUPING_H
#define WINDOWING_GROUPING_H

#include "executor/tuptable.h"
#include "utils/sortsupport.h"
#include "utils/tuplesort.h"

#include "engine/pack.h"

typedef struct Key
{
	Datum *values;
	bool *nulls;
} Key;

typedef struct Grouping
{
	int ncolumns;
	int ncompared;	/* the rest depend on these, and are only carried along */
	TupleDesc desc; /* starts with the key and the time */
	Oid time_type;
	Storage *storage;
	List *order; /* a SortGroupClause for each compared column */
	SortSupport comparators;
} Grouping;

extern Grouping *grouping_create(TupleDesc desc, int ncolumns, List *order);
extern TupleDesc grouping_extend(const Grouping *grouping, int nextra, const Oid *types);
extern Tuplesortstate *grouping_begin_sort(const Grouping *grouping, TupleDesc desc,
										   int nextra);
extern Key key_create(const Grouping *grouping);
extern void key_copy(const Grouping *grouping, Key to, Key from);

static inline Key
key_of_slot(const TupleTableSlot *slot)
{
	return (Key){slot->tts_values, slot->tts_isnull};
}

static inline int
key_compare(const Grouping *grouping, Key a, Key b)
{
	for (int i = 0; i < grouping->ncompared; i++)
	{
		int order = ApplySortComparator(a.values[i], a.nulls[i], b.values[i], b.nulls[i],
										&grouping->comparators[i]);

		if (order != 0)
			return order;
	}
	return 0;
}

/* Make a key the leading columns of a virtual slot, without copying its values. */
static inline void
key_to_slot(const Grouping *grouping, Key key, TupleTableSlot *slot)
{
	for (int i = 0; i < grouping->ncolumns; i++)
	{
		slot->tts_values[i] = key.values[i];
		slot->tts_isnull[i] = key.nulls[i];
	}
}

#endif
