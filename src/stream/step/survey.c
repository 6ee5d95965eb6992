/*
 * survey.c
 *	  Telling from its row whether a window has purged rows, where nothing else can.
 *
 * Release 0.1.0 kept no marks of purges, and a restore can leave them behind.  That
 * matters only once late rows are to repair the windows that were final by then.  So at
 * that point the source is read once, and each such window that it would lower is marked.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/step/pair.h"
#include "stream/step/survey.h"

typedef struct Survey
{
	Settler *settler;
	Purges *purges;
} Survey;

/*
 * Would the state that the source gives, which may be NULL, take something from a window?
 */
bool
survey_would_lower(Settler *settler, OpenWindow *window, const Fold *computed,
				   bytea *state)
{
	OpenWindow *after =
		computed ? window_create(computed->key, computed->window, 0) : NULL;
	Row row = result_create_row(settler->query);
	const Row *old;

	if (window->state != NULL)
		return state_count_rows(state) < state_count_rows(window->state);
	old = settler_find_row(settler, window);
	if (old == NULL || after == NULL)
		return old != NULL;
	window_replace_state(after, state);
	return !result_compute(settler->results, after, state, row) ||
		   row_is_lower(settler->comparer, &row, old);
}

static void
visit(void *arg, Fold *computed, KnownWindow *known)
{
	Survey *survey = arg;
	Settler *settler = survey->settler;

	if (known != NULL && clock_is_unsurveyed(settler->clock, known->bounds) &&
		survey_would_lower(settler,
						   window_of_row(known->key, known->bounds, 0, true, true),
						   computed, computed ? fold_state(computed) : NULL))
		purges_mark(survey->purges, MARK_DELETED, &known->key,
					window_extent(&settler->query->spec, known->bounds));
}

void
survey_run(Progress *progress, Settler *settler, const Sources *sources, Purges *purges)
{
	Pairing pairing = {.sources = sources,
					   .clock = settler->clock,
					   .targets = settler->targets,
					   .longest = *settler->longest,
					   .ceiling = DT_NOEND};
	Regions *regions = regions_create(sources->aggregation->grouping);
	Fold *fold;

	pair_add_times(settler->query, regions, NULL,
				   (Window){DT_NOBEGIN, progress->unsurveyed});
	fold = reread_regions(sources, regions, false, NULL);
	pair_windows(&pairing, regions, fold, visit, &(Survey){settler, purges});
	fold_destroy(fold);
	MemoryContextDelete(regions->memory);
	progress->unsurveyed = DT_NOBEGIN;
}
