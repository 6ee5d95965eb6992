/*
 * slices.c
 *	  Which partition of a stream's table has which windows.
 *
 * A table that a stream takes over may be partitioned by ranges of one bound.  Any other
 * is treated as one slice, which has all of time.
 */
#include "postgres.h"

#include "partitioning/partbounds.h"
#include "partitioning/partdesc.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "stream/catalog/slices.h"

static int
find_column(Relation table, List *columns, List *bounds)
{
	PartitionKey key = RelationGetPartitionKey(table);
	ListCell *cell;

	foreach (cell, key->strategy == PARTITION_STRATEGY_RANGE && key->partnatts == 1
					   ? bounds
					   : NIL)
	{
		if (list_nth_int(columns, lfirst_int(cell)) + 1 == key->partattrs[0])
			return lfirst_int(cell);
	}
	ereport(
		ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
		errmsg(
			"table \"%s\" is not partitioned by ranges of a bound that the query groups by",
			RelationGetRelationName(table)),
		errhint(
			"Use PARTITION BY RANGE (window_start), or a table that is not partitioned."));
}

static Timestamp
upper_limit(const PartitionBoundInfoData *info, int i)
{
	if (i == info->ndatums || info->kind[i][0] == PARTITION_RANGE_DATUM_MAXVALUE)
		return DT_NOEND;
	return info->kind[i][0] == PARTITION_RANGE_DATUM_MINVALUE
			   ? DT_NOBEGIN
			   : DatumGetTimestamp(info->datums[i][0]);
}

/*
 * "columns" is from columns_in_table(), and "bounds" has the positions there of those
 * that can tell a row's partition.
 */
Slices
slices_of(Relation table, List *columns, List *bounds)
{
	Slices slices = {-1, list_make1_oid(RelationGetRelid(table)), -1, 1,
					 palloc(sizeof(Slice))};
	PartitionDesc partitions;
	PartitionBoundInfo info;

	slices.slices[0] = (Slice){ALL_TIME, 0};
	if (table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		return slices;
	slices.column = find_column(table, columns, bounds);
	slices.leaves = NIL;
	slices.slices[0].leaf = -1;

	/* Any catalog lookup may free this, so there is none from here on. */
	partitions = RelationGetPartitionDesc(table, true);
	info = partitions->boundinfo;
	if (partitions->nparts == 0)
		return slices;
	for (int i = 0; i < partitions->nparts; i++)
	{
		if (!partitions->is_leaf[i])
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a partition of \"%s\" is partitioned in turn",
						   RelationGetRelationName(table)),
					errhint("A stream's table can have one level of partitions."));
		slices.leaves = lappend_oid(slices.leaves, partitions->oids[i]);
	}
	slices.default_leaf = info->default_index;
	slices.count = info->ndatums + 1;
	slices.slices = palloc(slices.count * sizeof(Slice));
	for (int i = 0; i < slices.count; i++)
		slices.slices[i] = (Slice){
			{i == 0 ? DT_NOBEGIN : upper_limit(info, i - 1), upper_limit(info, i)},
			info->indexes[i] >= 0 ? info->indexes[i] : info->default_index};
	return slices;
}

/* The position of the slice that has a time. */
int
slices_find(const Slices *slices, Timestamp time)
{
	int low = 0;
	int high = slices->count - 1;

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (slices->slices[middle].times.end <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
