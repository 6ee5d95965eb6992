/*
 * fold.c
 *	  Running evaluated rows through the engine, to get each window's state.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "engine/pane_table.h"
#include "engine/windower.h"
#include "stream/input/fold.h"

/* With "counts_only", states have just the counts that Aggregation describes. */
Fold *
fold_create(const Aggregation *aggregation, bool counts_only)
{
	MemoryContext memory = AllocSetContextCreate(CurrentMemoryContext, "windowing fold",
												 ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Fold *fold = palloc0(sizeof(Fold));

	fold->aggregation = aggregation;
	fold->memory = memory;
	fold->aggregates = counts_only ? aggregation->counts : aggregation->aggregates;
	fold->panes = pane_table_create(&aggregation->fold_spec, aggregation->fold_grouping,
									fold->aggregates);
	MemoryContextSwitchTo(caller);
	return fold;
}

void
fold_add(Fold *fold, const Batch *batch)
{
	pane_table_add(fold->panes, batch);
}

/* Go to the next window, in order of key, start and end.  No rows may be added after. */
bool
fold_next(Fold *fold)
{
	const Aggregation *aggregation = fold->aggregation;
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bool found;

	if (fold->windower == NULL)
		fold->windower =
			windower_create(&aggregation->fold_spec, aggregation->fold_grouping,
							fold->aggregates, pane_table_next, fold->panes);
	found = windower_next(fold->windower);
	MemoryContextSwitchTo(caller);

	fold->key = fold->windower->key;
	fold->window = fold->windower->window;
	if (found && aggregation->query->per_row)
		fold->window = (Window){
			DatumGetTimestamp(fold->key.values[aggregation->grouping->ncompared]),
			fold->window.start};
	return found;
}

/* The current window's state, valid until the next one's.  Ask at most once. */
bytea *
fold_state(Fold *fold)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	bytea *state = accumulator_pack(windower_merge(fold->windower));

	MemoryContextSwitchTo(caller);
	return state;
}

/* As windower_next_pane(). */
const bytea *
fold_next_pane(Fold *fold, Timestamp *time)
{
	MemoryContext caller = MemoryContextSwitchTo(fold->memory);
	const bytea *state = windower_next_pane(fold->windower, time);

	MemoryContextSwitchTo(caller);
	return state;
}

void
fold_destroy(Fold *fold)
{
	if (fold->windower != NULL)
		windower_destroy(fold->windower);
	pane_table_destroy(fold->panes);
	MemoryContextDelete(fold->memory);
}
