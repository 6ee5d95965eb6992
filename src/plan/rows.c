/*
 * rows.c
 *	  The rows that a generator is joined to, as the planner sees them.
 *
 * By the time we are called, the planner has joined the generator to the other
 * relations.  The pane plan reads just those others.  Whatever the planner meant
 * to do at the generator or above it becomes our job.
 */
#include "postgres.h"

#include "catalog/pg_statistic.h"
#include "optimizer/cost.h"
#include "optimizer/geqo.h"
#include "optimizer/pathnode.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "plan/rows.h"
#include "window/epoch.h"

/* Is the join the same if the generator joins last, with an inner join? */
bool
rows_separable(PlannerInfo *root, const WindowedQuery *windowed)
{
	int generator = (int) windowed->generator;
	ListCell *cell;

	if (!bms_is_empty(root->simple_rel_array[generator]->lateral_referencers))
		return false;
	foreach (cell, root->join_info_list)
	{
		SpecialJoinInfo *join = lfirst_node(SpecialJoinInfo, cell);

		if (bms_is_member(generator, join->min_lefthand) ||
			bms_is_member(generator, join->syn_righthand))
			return false;
	}
	foreach (cell, root->placeholder_list)
	{
		if (bms_is_member(generator, lfirst_node(PlaceHolderInfo, cell)->ph_eval_at))
			return false;
	}
	return true;
}

static bool
goes_before(PlannerInfo *root, RestrictInfo *a, RestrictInfo *b)
{
	QualCost costs[2];

	cost_qual_eval_node(&costs[0], (Node *) a, root);
	cost_qual_eval_node(&costs[1], (Node *) b, root);
	return a->security_level != b->security_level
			   ? a->security_level < b->security_level
			   : costs[0].per_tuple < costs[1].per_tuple;
}

/* The clauses of some RestrictInfos, cheapest first, as the planner would test them. */
List *
rows_order_quals(PlannerInfo *root, List *conditions)
{
	List *ordered = NIL;
	ListCell *cell;

	foreach (cell, conditions)
	{
		int place = list_length(ordered);

		while (place > 0 && goes_before(root, lfirst(cell), list_nth(ordered, place - 1)))
			place--;
		ordered = list_insert_nth(ordered, place, lfirst(cell));
	}
	foreach (cell, ordered)
		lfirst(cell) = lfirst_node(RestrictInfo, cell)->clause;
	return ordered;
}

/*
 * The conditions that would be lost with the generator.  Those that read no
 * column at all are among them, as they wait for the topmost join.
 */
List *
rows_window_quals(PlannerInfo *root, const WindowedQuery *windowed, RelOptInfo *joined)
{
	RelOptInfo *generator = root->simple_rel_array[windowed->generator];
	Relids others = bms_difference(joined->relids, generator->relids);
	List *conditions = list_concat_copy(generator->baserestrictinfo, generator->joininfo);

	if (!bms_is_empty(others))
		conditions =
			list_concat(conditions, generate_join_implied_equalities(
										root, joined->relids, others, generator, NULL));
	return rows_order_quals(root, conditions);
}

/* Search again for a join that the planner skipped, hiding the joins that it made. */
static RelOptInfo *
join_again(PlannerInfo *root, List *relations)
{
	List *joins = root->join_rel_list;
	struct HTAB *join_hash = root->join_rel_hash;
	int count = list_length(relations);
	RelOptInfo *result;

	root->join_rel_list = NIL;
	root->join_rel_hash = NULL;
	root->initial_rels = relations;
	result = enable_geqo && count >= geqo_threshold
				 ? geqo(root, count, relations)
				 : standard_join_search(root, count, relations);
	root->join_rel_list = joins;
	root->join_rel_hash = join_hash;
	return result;
}

/* The join of all but the generator; NULL if there is nothing else. */
RelOptInfo *
rows_relation(PlannerInfo *root, const WindowedQuery *windowed, RelOptInfo *joined)
{
	Relids others = bms_del_member(bms_copy(joined->relids), (int) windowed->generator);
	List *relations = NIL;
	RelOptInfo *result;

	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		if (bms_is_member(i, others) && root->simple_rel_array[i] != NULL)
			relations = lappend(relations, root->simple_rel_array[i]);
	}
	if (list_length(relations) <= 1)
		return relations ? linitial(relations) : NULL;
	result = find_join_rel(root, others);
	return result ? result : join_again(root, relations);
}

/* Microseconds from the earliest row to the latest, by the statistics; -1 if unknown. */
double
rows_time_span(PlannerInfo *root, const WindowedQuery *windowed)
{
	Epoch epoch;
	bool is_epoch = epoch_match(windowed->time, &epoch);
	Oid type = is_epoch ? epoch.type : windowed->time_type;
	VariableStatData statistics;
	AttStatsSlot histogram;
	double span = -1;

	examine_variable(root, (Node *) (is_epoch ? epoch.count : windowed->time), 0,
					 &statistics);
	if (HeapTupleIsValid(statistics.statsTuple) &&
		getBaseType(statistics.atttype) == type &&
		get_attstatsslot(&histogram, statistics.statsTuple, STATISTIC_KIND_HISTOGRAM,
						 InvalidOid, ATTSTATSSLOT_VALUES))
	{
		if (histogram.nvalues > 1)
		{
			Datum first = histogram.values[0];
			Datum last = histogram.values[histogram.nvalues - 1];

			span = is_epoch ? (double) epoch_read(&epoch, last) -
								  (double) epoch_read(&epoch, first)
							: (double) time_from_datum(last, type) -
								  (double) time_from_datum(first, type);
		}
		free_attstatsslot(&histogram);
	}
	ReleaseVariableStats(statistics);
	return span;
}
