/*
 * grouping.c
 *	  The key of a windowed query: its grouping columns other than the bounds.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/parsenodes.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "engine/grouping.h"

Grouping *
grouping_create(TupleDesc desc, int ncolumns, List *order)
{
	Grouping *grouping = palloc(sizeof(Grouping));

	grouping->ncolumns = ncolumns;
	grouping->ncompared = list_length(order);
	grouping->desc = desc;
	grouping->time_type = getBaseType(TupleDescAttr(desc, ncolumns)->atttypid);
	grouping->order = order;

	grouping->storage = palloc(ncolumns * sizeof(Storage));
	for (int i = 0; i < ncolumns; i++)
		grouping->storage[i] = storage_of(TupleDescAttr(desc, i)->atttypid);

	grouping->comparators = palloc0(grouping->ncompared * sizeof(SortSupportData));
	for (int i = 0; i < grouping->ncompared; i++)
	{
		SortGroupClause *clause = list_nth_node(SortGroupClause, order, i);
		SortSupport comparator = &grouping->comparators[i];

		comparator->ssup_cxt = CurrentMemoryContext;
		comparator->ssup_collation = TupleDescAttr(desc, i)->attcollation;
		comparator->ssup_nulls_first = clause->nulls_first;
		PrepareSortSupportFromOrderingOp(clause->sortop, comparator);
	}
	return grouping;
}

/* Describe a row of the key and some more columns. */
TupleDesc
grouping_extend(const Grouping *grouping, int nextra, const Oid *types)
{
	TupleDesc desc = CreateTemplateTupleDesc(grouping->ncolumns + nextra);

	for (int i = 0; i < desc->natts; i++)
	{
		AttrNumber attnum = (AttrNumber) (i + 1);

		if (attnum <= grouping->ncolumns)
			TupleDescCopyEntry(desc, attnum, grouping->desc, attnum);
		else
			TupleDescInitEntry(desc, attnum, NULL, types[attnum - grouping->ncolumns - 1],
							   -1, 0);
	}
	return desc;
}

/* Sort rows by key, and then by the "nextra" columns that follow it. */
Tuplesortstate *
grouping_begin_sort(const Grouping *grouping, TupleDesc desc, int nextra)
{
	int count = grouping->ncompared + nextra;
	AttrNumber *columns = palloc(count * sizeof(AttrNumber));
	Oid *operators = palloc(count * sizeof(Oid));
	Oid *collations = palloc0(count * sizeof(Oid));
	bool *nulls_first = palloc0(count * sizeof(bool));
	Tuplesortstate *sort;

	for (int i = 0; i < grouping->ncompared; i++)
	{
		columns[i] = (AttrNumber) (i + 1);
		operators[i] = list_nth_node(SortGroupClause, grouping->order, i)->sortop;
		collations[i] = grouping->comparators[i].ssup_collation;
		nulls_first[i] = grouping->comparators[i].ssup_nulls_first;
	}
	for (int i = 0; i < nextra; i++)
	{
		Oid type = TupleDescAttr(desc, grouping->ncolumns + i)->atttypid;

		columns[grouping->ncompared + i] = (AttrNumber) (grouping->ncolumns + i + 1);
		operators[grouping->ncompared + i] =
			lookup_type_cache(type, TYPECACHE_LT_OPR)->lt_opr;
	}
	sort = tuplesort_begin_heap(desc, count, columns, operators, collations, nulls_first,
								work_mem, NULL, TUPLESORT_NONE);

	pfree(columns);
	pfree(operators);
	pfree(collations);
	pfree(nulls_first);
	return sort;
}

Key
key_create(const Grouping *grouping)
{
	Datum *values = palloc(grouping->ncolumns * (sizeof(Datum) + sizeof(bool)));

	return (Key){values, (bool *) (values + grouping->ncolumns)};
}

/* Copy a key's values to the current memory context, detoasted. */
void
key_copy(const Grouping *grouping, Key to, Key from)
{
	for (int i = 0; i < grouping->ncolumns; i++)
	{
		Storage storage = grouping->storage[i];

		to.nulls[i] = from.nulls[i];
		if (from.nulls[i])
			to.values[i] = (Datum) 0;
		else if (storage.length == -1)
			to.values[i] = PointerGetDatum(PG_DETOAST_DATUM_COPY(from.values[i]));
		else
			to.values[i] = datumCopy(from.values[i], storage.by_value, storage.length);
	}
}
