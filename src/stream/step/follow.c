/*
 * follow.c
 *	  Working out what the changes to followed tables do to the source's rows.
 *
 * An open window holds the source's rows as they were at the last step, joined to the
 * other tables as those were.  Before the step takes the source's own changes, this
 * brings the windows up to those same rows joined to the other tables as they are now:
 *
 *	1. Go up the links from the changed rows, to the source rows that they may bear on.
 *	2. Undo the source's own changes to those.
 *	3. Evaluate them twice, once with the other tables as they were; see input/earlier.c.
 *	4. Pass on the difference, as if it were updates of the source.
 *
 * So the cost goes by the rows that are affected, and not by their windows.  If that
 * cannot be done, or not in memory, the caller has all open windows recomputed.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "stream/base/extension.h"
#include "stream/base/packer.h"
#include "stream/base/plans.h"
#include "stream/base/tally.h"
#include "stream/capture/drain.h"
#include "stream/input/scan.h"
#include "stream/step/follow.h"

typedef struct Following
{
	const Bookkeeping *books;
	const Progress *progress;
	Snapshot snapshot;
	const Follower *follower;
	List *changes; /* a TableChanges for each followed table */
	bool failed;

	/* For one source. */
	const Input *input;
	List *links;
	TableRows *source;
	Tally *affected; /* how many of each row it had; the mark is that of a link */
	int64 link_mark;
	Tally *difference; /* of one batch's evaluated rows; the mark is the time */
	Packer *packer;	   /* of those */
	bool failed_before[BATCH_ROWS]; /* for each of that batch's images */
} Following;

/* Reading some images of a table from the queue into a tally. */
typedef struct Counting
{
	Following *following;
	const TableRows *table;
	Tally *tally;
	int for_new; /* what each image adds to its row's count ... */
	int for_old;
	bool creates; /* ... if it has one, or is to be given one */
} Counting;

/* A reader that gives one batch each time that it is handed one. */
typedef struct Relay
{
	Reader reader;
	const Batch *next;
} Relay;

static Layout *
layout_of(const StreamQuery *query, const Bookkeeping *books, const Source *table)
{
	return layout_in_queue(stream_rule(books->stream), table->relid,
						   sources_oids(query_tables(query)));
}

static void
notice_images(void *arg, const Batch *images, bool unknown)
{
	*(bool *) arg |= unknown || images->count > 0;
}

/* Has the queue any change to a followed table? */
bool
follow_has_changes(const StreamQuery *query, const Bookkeeping *books,
				   const Progress *progress, Snapshot snapshot)
{
	bool any = false;
	ListCell *cell;

	foreach (cell, query->followed)
		drain_peek(books, progress, snapshot, layout_of(query, books, lfirst(cell)),
				   notice_images, &any);
	return any;
}

static void
count_images(void *arg, const Batch *images, bool unknown)
{
	const Counting *counting = arg;
	Following *following = counting->following;

	following->failed |= unknown || tally_is_full(counting->tally);
	for (int i = 0; !following->failed && i < images->count; i++)
	{
		Image image = {images->columns, images->rows[i]};
		int change = image_is_removed(image) ? counting->for_old : counting->for_new;
		TallyEntry *entry =
			change == 0
				? NULL
				: tally_find(counting->tally, table_rows_pack(counting->table, image),
							 counting->creates);

		if (entry != NULL)
			entry->count += change;
	}
}

static void
count_queue(Counting counting)
{
	const Following *following = counting.following;

	drain_peek(following->books, following->progress, following->snapshot,
			   counting.table->layout, count_images, &counting);
}

static void
collect_row(void *rows, TupleTableSlot *row)
{
	tuplestore_puttupleslot(rows, row);
}

/* Equal rows are linked alike, so the first link to find one finds them all. */
static void
note_affected(void *arg, TupleTableSlot *row)
{
	Following *following = arg;
	TallyEntry *entry;

	following->input->source->rows_read++;
	following->failed |= tally_is_full(following->affected);
	if (following->failed)
		return;
	entry = tally_find(following->affected,
					   packer_pack(following->source->packer, row_of_slot(row)), true);
	if (entry->count == 0)
		entry->mark = following->link_mark;
	entry->count += entry->mark == following->link_mark;
}

/* Rows that are too old to be in any open window need not be looked at. */
static List *
conditions_for_open(const Following *following)
{
	return scan_column_within(
		following->input->source,
		(Window){time_add(following->progress->stable_before, -1), DT_NOEND});
}

/* Go from some rows at the lower end of a link, which are freed, up to the source. */
static void
go_up(Following *following, const Link *link, Tuplestorestate *rows)
{
	const Link *parent =
		link->parent != NO_PARENT ? list_nth(following->links, link->parent) : NULL;
	const TableChanges *above =
		parent ? table_changes_find(following->changes, parent->table) : NULL;
	double count = (double) tuplestore_tuple_count(rows);

	if (link->parent == 0)
		link_search_run(
			link_search_create(link,
							   (LinkSide){following->source, LINK_PARENT, NULL,
										  conditions_for_open(following)},
							   link->table, count, following->snapshot),
			rows, note_affected, following);
	else if (above != NULL)
	{
		Tuplestorestate *parents = tuplestore_begin_heap(false, false, work_mem);

		link_search_run(link_search_create(link, (LinkSide){above->table, LINK_PARENT},
										   link->table, count, following->snapshot),
						rows, collect_row, parents);
		go_up(following, parent, parents);
	}
	else
		following->failed = true;
	tuplestore_end(rows);
}

static void
find_affected(void *arg)
{
	Following *following = arg;
	ListCell *cell;

	for_each_from (cell, following->links, 1)
	{
		const Link *link = lfirst(cell);
		const TableChanges *changes = table_changes_find(following->changes, link->table);

		following->link_mark++;
		if (changes != NULL && tally_entries(changes->tally) != NIL && !following->failed)
			go_up(following, link, table_changes_list(changes, false));
	}
}

static const Batch *
relay_read(Reader *reader)
{
	Relay *relay = (Relay *) reader;
	const Batch *batch = relay->next;

	relay->next = NULL;
	return batch;
}

/*
 * Evaluate a batch of images, and add one to the count of each result, or take one off.
 */
static void
count_results(Following *following, Evaluator *evaluator, Relay *relay,
			  const Batch *images, int change)
{
	Row row = row_create(following->input->desc->natts);
	const Timestamp *times;
	const Batch *batch;

	relay->next = images;
	while ((batch = evaluator_read(evaluator, &times)) != NULL)
	{
		following->failed |= tally_is_full(following->difference);
		for (int i = 0; !following->failed && i < batch->count; i++)
		{
			TallyEntry *entry;

			for (int column = 0; column < following->input->image_column; column++)
			{
				row.values[column] = batch->columns[column]->values[batch->rows[i]];
				row.nulls[column] = batch->columns[column]->nulls[batch->rows[i]];
			}
			entry = tally_find(following->difference, packer_pack(following->packer, row),
							   true);
			entry->count += change;
			entry->mark = times[batch->rows[i]];
		}
	}
}

/* Filling batches with copies of the rows of a tally. */
typedef struct Refill
{
	const Tally *tally;
	int entry;
	int64 given; /* of its copies */
	Batch batch;
	Row row;
} Refill;

static Refill
refill_begin(const Tally *tally, int ncolumns)
{
	Refill refill = {tally, .row = row_create(ncolumns)};

	memset(refill.row.nulls, true, ncolumns);
	batch_init_filled(&refill.batch, ncolumns);
	return refill;
}

/* The entry to add a copy of next; NULL if the batch is full, or there are no more. */
static const TallyEntry *
refill_next(Refill *refill, bool with_negative)
{
	List *entries = tally_entries(refill->tally);

	for (; refill->entry < list_length(entries) && refill->batch.count < BATCH_ROWS;
		 refill->entry++, refill->given = 0)
	{
		const TallyEntry *entry = list_nth(entries, refill->entry);

		if (refill->given++ < (with_negative ? llabs(entry->count) : entry->count))
			return entry;
	}
	return NULL;
}

/* Add the row, as an image with some tag whose columns start at a position. */
static void
refill_add(Refill *refill, int image_column, char tag, bool removed)
{
	Batch *batch = &refill->batch;
	Row row = refill->row;

	row.values[image_column + IMAGE_EVENT] =
		Int64GetDatum(batch->count << BITS_PER_BYTE | tag);
	row.values[image_column + IMAGE_REMOVED] = BoolGetDatum(true);
	row.nulls[image_column + IMAGE_EVENT] = false;
	row.nulls[image_column + IMAGE_REMOVED] = !removed;
	for (int i = 0; i < batch->ncolumns; i++)
		column_set(batch->columns[i], batch->count, row.values[i], row.nulls[i]);
	batch->count++;
}

/* Rows that only come are new.  If any go, a window must take them all or none. */
static void
pass_on_difference(Following *following)
{
	const Input *input = following->input;
	Refill refill = refill_begin(following->difference, input->desc->natts);
	Timestamp times[BATCH_ROWS];
	char tag = RECORD_INSERT;
	const TallyEntry *entry;
	ListCell *cell;

	foreach (cell, tally_entries(following->difference))
	{
		if (((TallyEntry *) lfirst(cell))->count < 0)
			tag = RECORD_UPDATE;
	}
	do
	{
		batch_clear(&refill.batch);
		while ((entry = refill_next(&refill, true)) != NULL)
		{
			packer_unpack(following->packer, entry->bytes, refill.row);
			times[refill.batch.count] = entry->mark;
			refill_add(&refill, input->image_column, tag, entry->count < 0);
		}
		if (refill.batch.count > 0)
			following->follower->take(following->follower->arg, input, &refill.batch,
									  times);
	} while (refill.batch.count == BATCH_ROWS);
}

/* Returns false once all the affected rows have been given. */
static bool
refill_images(const Following *following, Refill *refill)
{
	const TableRows *source = following->source;
	const TallyEntry *entry;

	batch_clear(&refill->batch);
	while ((entry = refill_next(refill, false)) != NULL)
	{
		packer_unpack(source->packer, entry->bytes, row_of_slot(source->slot));
		for (int i = 0; i < source->layout->nread; i++)
		{
			int column = source->layout->columns[i].attnum - 1;

			refill->row.values[IMAGE_CAPTURED + i] = source->slot->tts_values[column];
			refill->row.nulls[IMAGE_CAPTURED + i] = source->slot->tts_isnull[column];
		}
		refill_add(refill, 0, RECORD_INSERT, false);
	}
	return refill->batch.count > 0;
}

static void
reject_before(void *arg, const Rejection *rejection)
{
	((Following *) arg)->failed_before[image_event(rejection->image)] = true;
}

/* A row that failed before the change has its record already. */
static void
reject_after(void *arg, const Rejection *rejection)
{
	const Following *following = arg;

	if (!following->failed_before[image_event(rejection->image)])
		following->follower->reject(following->follower->arg, rejection);
}

static void
evaluate_affected(Following *following)
{
	const Input *input = following->input;
	Earlier *earlier =
		earlier_create(input, following->links, following->changes, following->snapshot);
	Relay relay = {{relay_read}};
	Evaluator *before = evaluator_create(input, following->snapshot, &relay.reader,
										 BLAME_ROW, reject_before, following);
	Evaluator *after = evaluator_create(input, following->snapshot, &relay.reader,
										BLAME_ROW, reject_after, following);
	Refill images = refill_begin(following->affected, input->image_desc->natts);
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "windowing follow", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	evaluator_go_back(before, earlier);
	while (!following->failed && refill_images(following, &images))
	{
		memset(following->failed_before, false, sizeof(following->failed_before));
		count_results(following, before, &relay, &images.batch, -1);
		count_results(following, after, &relay, &images.batch, 1);
		if (!following->failed)
			pass_on_difference(following);
		tally_reset(following->difference);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	evaluator_destroy(before);
	evaluator_destroy(after);
	earlier_destroy(earlier);
}

static void
follow_source(Following *following, const Input *input)
{
	List *compared = list_make1_int(input->time_column);

	for (int i = 0; i < input->aggregation->nfolded; i++)
		compared = list_append_unique_int(compared, i);
	for (int i = input->clock_column; i < input->image_column; i++)
		compared = lappend_int(compared, i);
	following->input = input;
	following->links = links_find(input_make_query(input), input->source->index);
	following->source = table_rows_create(input->layout);
	following->packer = packer_create(input->desc, compared);
	tally_reset(following->affected);

	scan_check_no_pending_capture(input->source);

	/* A row on which a link's condition fails is for a recompute to set aside. */
	following->failed |= guard_call(find_affected, following, BLAME_ROW) != NULL;

	/* A row that has gone may have been linked to anything. */
	count_queue(
		(Counting){following, following->source, following->affected, 0, 1, true});
	count_queue(
		(Counting){following, following->source, following->affected, -1, 0, false});
	if (!following->failed)
		evaluate_affected(following);
}

/* Returns false if the changes have not all been passed on. */
bool
follow_changes(const Bookkeeping *books, const Progress *progress, const Sources *sources,
			   const Follower *follower)
{
	const StreamQuery *query = sources->aggregation->query;
	Following following = {books, progress, sources->snapshot, follower};
	bool any = false;
	ListCell *cell;

	foreach (cell, query->followed)
	{
		TableChanges *changes = palloc(sizeof(TableChanges));

		*changes = (TableChanges){
			table_rows_create(layout_of(query, books, lfirst(cell))), tally_create()};
		count_queue((Counting){&following, changes->table, changes->tally, 1, -1, true});
		following.changes = lappend(following.changes, changes);
		any |= tally_entries(changes->tally) != NIL;
	}
	if (!any)
		return !following.failed;

	following.affected = tally_create();
	following.difference = tally_create();
	foreach (cell, sources->inputs)
	{
		if (!following.failed && ((Input *) lfirst(cell))->source->joined)
			follow_source(&following, lfirst(cell));
	}
	return !following.failed;
}
