/*
 * adopt.c
 *	  Taking over the open windows of a stream that was restored or upgraded.
 *
 * Their bounds, counters and keys carry over.  Their states do not, since another
 * server may pack them differently, so they are recomputed from the source.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "stream/internal.h"

/* Kernels' states have no OIDs in them, and a form that is ours to keep. */
static bool
states_are_portable(const Stream *stream)
{
	const Aggregates *aggregates = stream->pipeline.aggregates;

	return aggregates != NULL && aggregates->size == aggregates->flat_size &&
		   stream->progress.shape != NULL &&
		   strcmp(stream->progress.shape, pipeline_shape(stream)) == 0;
}

/*
 * On processing time there is nothing to recompute from.  If the states are lost,
 * the windows turn final as they stand, and the clock moves past them.
 */
void
adopt_states(Stream *stream)
{
	bool processing_time = stream->query->processing_time;
	bool keep = processing_time && states_are_portable(stream);
	StoreScan *scan = store_scan_all(stream, true);
	MemoryContext caller = MemoryContextSwitchTo(stream->window_memory);
	OpenWindow *window;

	while ((window = store_next(scan)) != NULL)
	{
		if (!keep && !(window->flags & WINDOW_FINAL))
		{
			window->state = window->delta = NULL;
			window->flags |= processing_time ? WINDOW_FROZEN : WINDOW_STALE;
			if (processing_time)
			{
				stream->progress.horizon =
					Max(stream->progress.horizon,
						window_limit(stream->spec->kind, window->window.end));
				stream->progress.clock =
					Max(stream->progress.clock, stream->progress.horizon);
			}
		}
		store_write(stream, window);
		MemoryContextReset(stream->window_memory);
	}
	MemoryContextSwitchTo(caller);
	store_end_scan(scan);
	stream->progress.rebuild = true;
}
