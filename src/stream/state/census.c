/*
 * census.c
 *	  Noticing that a table of the source has lost all its rows at once.
 *
 * No trigger fires when a partition is dropped or truncated, or when a crash empties an
 * unlogged table.  So the progress has a list of all the source's tables, each with
 * the range of time that it can hold, and every step takes a census: it compares that
 * with the catalogs.
 *
 * A detached partition stays in the list, as "away".  Its rows count as lost only for as
 * long as it is, and are known not to be new if it comes back with any.
 *
 * A followed table that is partitioned by range sheds old rows as a source does.  What
 * happens to any other is a change, and no purge.  Its tables hold no times.
 */
#include "postgres.h"

#include "access/transam.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "stream/capture/layout.h"
#include "stream/state/census.h"
#include "stream/state/partition.h"
#include "stream/state/partition_list.h"

struct Census
{
	Progress *progress;
	List *sources; /* with the followed tables */
	int nsources;  /* without those */
	Purges *purges;
	List *list;	  /* the source's tables, in order of OID */
	List *away;	  /* the others, which have been detached */
	Ranges lost;  /* in this step */
	Ranges brief; /* the same, with tables that were not the source's at the last step */
	bool changed;
	bool joins_changed; /* has a table that holds no times lost or gained rows? */
};

static Partition *
make_partition(Oid table, Oid file, Window times)
{
	Partition *partition = palloc(sizeof(Partition));

	*partition = (Partition){.table = table, .file = file, .times = times};
	return partition;
}

static int
compare_tables(const ListCell *a, const ListCell *b)
{
	Oid x = ((const Partition *) lfirst(a))->table;
	Oid y = ((const Partition *) lfirst(b))->table;

	return (x > y) - (x < y);
}

/* NULL if a list in order of OID does not have the table. */
static Partition *
find(List *list, Oid table)
{
	ListCell sought = {.ptr_value = &(Partition){table}};
	ListCell *found =
		list == NIL ? NULL
					: bsearch(&sought, list->elements, list->length, sizeof(ListCell),
							  (int (*)(const void *, const void *)) compare_tables);

	return found ? lfirst(found) : NULL;
}

/* Has the stream counted the rows of a table, as one of its source's now or before? */
bool
census_includes(const Progress *progress, Oid table)
{
	return find(partition_list_read(progress->partitions), table) != NULL;
}

static bool
is_away(const Partition *partition)
{
	return TransactionIdIsValid(partition->away_since);
}

static bool
is_note(const Note *note, char tag, Oid table)
{
	return note->tag == tag && note->table == table;
}

static bool
has_note(List *notes, char tag, Oid table)
{
	ListCell *cell;

	foreach (cell, notes)
	{
		if (is_note(lfirst(cell), tag, table))
			return true;
	}
	return false;
}

/* Follow a file through any rewrites by ALTER TABLE, each of which is two notes. */
static Oid
file_after_rewrites(Oid file, List *notes)
{
	for (int round = 0; round < list_length(notes); round++)
	{
		int i = 0;

		while (i + 1 < list_length(notes) &&
			   !is_note(list_nth(notes, i), NOTE_OLD_FILE, file))
			i++;
		if (i + 1 == list_length(notes))
			break;
		file = ((Note *) list_nth(notes, i + 1))->table;
	}
	return file;
}

/*
 * A new file is the work of TRUNCATE, unless ALTER TABLE has vouched for it, or it has
 * old rows as after VACUUM FULL.  "was" is NULL for a table that is new to the source.
 * TRUNCATE of the source itself is captured.
 */
static bool
was_truncated(const Census *census, const Partition *was, const Partition *is,
			  List *notes)
{
	if (is->file == (was ? was->file : is->table) || is->table == is->root ||
		has_note(notes, NOTE_TRUNCATE, is->root) ||
		(was ? file_after_rewrites(was->file, notes) == is->file
			 : has_note(notes, NOTE_NEW_FILE, is->file)))
		return false;
	return !partition_has_row_from_before(
		is->table, was && is_away(was) ? was->away_since
									   : partition_oldest_unseen(census->progress));
}

/* No trigger sees what is done to a table while it is detached. */
static bool
came_back_empty(const Partition *was, List *notes)
{
	return (is_away(was) || has_note(notes, NOTE_LEAVE, was->table)) &&
		   get_rel_relkind(was->table) == RELKIND_RELATION &&
		   partition_is_empty(was->table, GetActiveSnapshot());
}

/* A table's entry in the old list, unless it was away or not there at all. */
static const Partition *
find_present(List *old, Oid table)
{
	const Partition *was = find(old, table);

	return was != NULL && !is_away(was) ? was : NULL;
}

/*
 * Note that a table's rows have gone.  If it has been the source's since the last step,
 * it had none at times that were another table's alone.  That matters for a default
 * partition, and for one whose bounds we never learnt.  With several sources, we do not
 * know whose it was.
 */
static void
lose(Census *census, const Partition *gone, List *old, Ranges *lost)
{
	MemoryContext memory = GetMemoryChunkContext(census);
	Ranges times = {0};
	ListCell *cell;

	census->changed = true;
	census->joins_changed |= window_equal(gone->times, NO_TIMES);
	if (gone->times.start >= gone->times.end)
		return;
	ranges_add(&times, gone->times, memory);
	foreach (cell, is_away(gone) || list_length(census->sources) > 1 ? NIL : census->list)
	{
		const Partition *other = lfirst(cell);
		const Partition *was = find_present(old, other->table);
		bool exclusive = false;

		if (other->table != gone->table && was != NULL &&
			window_equal(was->times, other->times) && ranges_meet(&times, other->times))
			(void) partition_times(linitial(census->sources), other->table, &exclusive);
		if (exclusive)
			ranges_remove(&times, other->times, memory);
	}
	for (int i = 0; i < times.count; i++)
	{
		ranges_add(lost, times.ranges[i], memory);
		purges_mark_for_now(census->purges, times.ranges[i]);
	}
}

/* Two branches of a UNION ALL may take different columns of a table for the time. */
static Window
find_times(const Census *census, Oid root, Oid table)
{
	Window times = NO_TIMES;
	ListCell *cell;

	foreach (cell, census->sources)
	{
		if (((Source *) lfirst(cell))->relid == root &&
			(foreach_current_index(cell) < census->nsources ||
			 partition_is_by_range(root)))
			times =
				window_hull(times, partition_times(lfirst(cell), table, &(bool){false}));
	}
	return times;
}

/* Add to the list the tables that a source has now, given the old list. */
static void
list_present(Census *census, Oid root, List *old, List *notes)
{
	ListCell *cell;

	foreach (cell, partition_tree(root))
	{
		Oid table = lfirst_oid(cell);
		const Partition *was = find_present(old, table);
		Partition *is = make_partition(table, partition_file(table),
									   was != NULL && !has_note(notes, NOTE_LEAVE, table)
										   ? was->times
										   : find_times(census, root, table));

		is->root = root;
		census->joins_changed |=
			window_equal(is->times, NO_TIMES) && has_note(notes, NOTE_ATTACH, table);
		census->list = lappend(census->list, is);
		census->changed |=
			was == NULL || was->file != is->file || !window_equal(was->times, is->times);
	}
}

/* Look among the tables that the sources have now for any that has been emptied. */
static void
find_emptied(Census *census, List *old, List *notes)
{
	Progress *progress = census->progress;
	ListCell *cell;

	foreach (cell, census->list)
	{
		const Partition *is = lfirst(cell);
		const Partition *was = find(old, is->table);

		if (was != NULL &&
			(partition_was_emptied_by_crash(is->table, progress) ||
			 was_truncated(census, was, is, notes) || came_back_empty(was, notes)))
			lose(census, was, old, &census->lost);
		else if (was == NULL && old != NIL && was_truncated(census, NULL, is, notes))
			lose(census, is, old, &census->brief);
	}
	progress->statistics_reset = partition_last_recovery();
}

/* Deal with the tables that the source has had, and no longer does. */
static void
find_absent(Census *census, List *old, List *notes)
{
	ListCell *cell;

	foreach (cell, old)
	{
		Partition *was = lfirst(cell);

		if (find(census->list, was->table) != NULL)
			continue;
		if (!SearchSysCacheExists1(RELOID, ObjectIdGetDatum(was->table)))
		{
			lose(census, was, old, &census->lost);
			continue;
		}
		census->changed |= !is_away(was);
		census->joins_changed |= !is_away(was) && window_equal(was->times, NO_TIMES);
		purges_mark_for_now(census->purges, was->times);
		census->away = lappend(census->away, was);
	}

	/* One may have come and gone since the last step.  Its bounds went with it. */
	foreach (cell, notes)
	{
		const Note *note = lfirst(cell);

		if (note->tag == NOTE_LEAVE && find(old, note->table) == NULL &&
			find(census->list, note->table) == NULL)
			lose(census, make_partition(note->table, note->table, ALL_TIME), old,
				 &census->brief);
	}
}

/*
 * A list from a dump has no OIDs, and the dump may have left out any table's rows.  So
 * each table that had some should have a twin, with its times and with rows from the
 * restore.
 */
static void
match_by_times(Census *census, List *old, TransactionId first_writer)
{
	List *unmatched = NIL;
	ListCell *cell;

	foreach (cell, census->list)
	{
		if (partition_has_row_from_before(((Partition *) lfirst(cell))->table,
										  first_writer))
			unmatched = lappend(unmatched, lfirst(cell));
	}
	foreach (cell, old)
	{
		const Partition *was = lfirst(cell);
		int i = 0;

		if (was->is_empty)
			continue;
		while (i < list_length(unmatched) &&
			   !window_equal(((Partition *) list_nth(unmatched, i))->times, was->times))
			i++;
		if (i < list_length(unmatched) && !is_away(was))
			unmatched = list_delete_nth_cell(unmatched, i);
		else
			lose(census, was, NIL, &census->lost);
	}
}

/*
 * Compare the list with the catalogs, and tell "purges" what is missing.  "first_writer"
 * is valid only after a restore, and later than any transaction that loaded the source.
 */
Census *
census_take(Progress *progress, const StreamQuery *query, List *notes,
			TransactionId first_writer, Purges *purges)
{
	Census *census = palloc(sizeof(Census));
	List *stored = partition_list_read(progress->partitions);
	bool restored = stored != NIL && !OidIsValid(((Partition *) linitial(stored))->table);
	List *old = restored ? NIL : stored;
	ListCell *cell;

	*census = (Census){progress, list_concat_copy(query->sources, query->followed),
					   list_length(query->sources), purges};
	foreach (cell, sources_oids(census->sources))
		list_present(census, lfirst_oid(cell), old, notes);
	list_sort(census->list, compare_tables);
	find_emptied(census, old, notes);
	if (!restored)
		find_absent(census, old, notes);
	else
		match_by_times(census, stored,
					   TransactionIdIsValid(first_writer) ? first_writer
														  : ReadNextTransactionId());
	return census;
}

/* Must the open windows be recomputed, for what has happened to a followed table? */
bool
census_changes_joins(const Census *census)
{
	return census->joins_changed;
}

/* All of time if the table is not known, and none if it is no longer the source's. */
Window
census_times_of(const Census *census, Oid table)
{
	const Partition *partition = find(census->list, table);

	return !OidIsValid(table) ? ALL_TIME : partition ? partition->times : (Window){0};
}

/* Give the earliest time of the step's new rows.  A new table can have lost no others. */
void
census_note_row(Census *census, Timestamp earliest)
{
	for (int i = 0; i < census->brief.count; i++)
	{
		Window times = census->brief.ranges[i];

		if (earliest < times.end)
			ranges_add(&census->lost, (Window){Max(times.start, earliest), times.end},
					   GetMemoryChunkContext(census));
	}
}

/* After a repair, no window counts the rows that a table took away from those times. */
void
census_forget(Census *census, Window times)
{
	ListCell *cell;

	ranges_remove(&census->lost, times, GetMemoryChunkContext(census));
	foreach (cell, census->away)
	{
		Window *held = &((Partition *) lfirst(cell))->times;

		if (times.start <= held->start)
			held->start = Min(Max(held->start, times.end), held->end);
		else if (times.end >= held->end)
			held->end = Min(held->end, times.start);
		census->changed = true;
	}
}

/* Does census_save() need to know how late any row has been? */
bool
census_has_losses(const Census *census)
{
	return census->changed && (census->lost.count > 0 || census->away != NIL);
}

/* Put what has changed in the progress.  No row has been seen from "rows_before" on. */
void
census_save(Census *census, Timestamp rows_before)
{
	ListCell *cell;

	census->progress->next_xid =
		(int64) U64FromFullTransactionId(ReadNextFullTransactionId());
	if (!census->changed)
		return;
	for (int i = 0; i < census->lost.count; i++)
		purges_mark(census->purges, MARK_LOST, NULL,
					(Window){census->lost.ranges[i].start,
							 Min(census->lost.ranges[i].end, rows_before)});
	foreach (cell, census->away)
	{
		Partition *partition = lfirst(cell);

		if (is_away(partition))
			continue;
		partition->times.end = Min(partition->times.end, rows_before);
		partition->away_since = ReadNextTransactionId();
	}
	census->list = list_concat(census->list, census->away);
	list_sort(census->list, compare_tables);
	census->progress->partitions =
		partition_list_write(census->progress->stream, census->list);
}
