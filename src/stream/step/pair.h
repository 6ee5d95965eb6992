/*
 * pair.h
 *	  Pairing windows computed from the sources with those that the stream has.
 */
#ifndef WINDOWING_PAIR_H
#define WINDOWING_PAIR_H

#include "stream/output/target.h"
#include "stream/state/clock.h"
#include "stream/state/store.h"
#include "stream/step/reread.h"

/* The two sides to compare. */
typedef struct Pairing
{
	const Sources *sources;
	const Clock *clock;
	Targets *targets;
	int64 longest; /* see Progress */

	/*
	 * With a store, the stream's windows are those in it, and if asked, the final rows of
	 * the table.  With none, they are all the table's rows, as the sources' snapshot sees
	 * them.
	 */
	Store *store;
	bool with_final_rows;

	Timestamp ceiling; /* a window that rows from here on could belong to is left out */
} Pairing;

/* A window that is in the store, or else only in the table. */
typedef struct KnownWindow
{
	Key key;
	Window bounds;
	bool in_store;
	bool superseded; /* would it have the same row as the one that has been paired? */
	Place place;	 /* for the store, an encoded TID */
} KnownWindow;

/* One of the two may be NULL.  The current memory context is reset after each call. */
typedef void (*PairVisitor)(void *arg, Fold *computed, KnownWindow *known);

/* Neither verify() nor a repair looks at such a pair. */
static inline bool
pair_is_before(Timestamp since, const Fold *computed, const KnownWindow *known)
{
	return (computed == NULL || computed->window.start < since) &&
		   (known == NULL || known->bounds.start < since);
}

extern void pair_add_window(const StreamQuery *query, Regions *regions,
							const OpenWindow *window);
extern void pair_add_times(const StreamQuery *query, Regions *regions, const Key *key,
						   Window times);
extern void pair_widen_to_sessions(const Pairing *pairing, Regions *regions);
extern Timestamp pair_windows(const Pairing *pairing, Regions *regions, Fold *fold,
							  PairVisitor visit, void *arg);

#endif
