/*
 * row_writer.c
 *	  Writing what differs to a composite stream's table and its feed.
 *
 * A row that changes is one row gone and another come, so the feed retracts in every
 * mode.  Within a window, all that goes is written before anything that comes.  Then a
 * reader who knows of a key, or a user's unique index, never meets two rows that have it.
 *
 * A window's emissions are numbered together.  Nothing but the feed keeps those numbers.
 * Its index has a window's emissions in order, and we read back from the last as far as
 * need be.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "stream/base/packer.h"
#include "stream/base/tally.h"
#include "stream/output/row_writer.h"

/* What is yet to be done with a row, once those that go have gone. */
typedef enum Action
{
	ACTION_ADD,
	ACTION_EMIT_AGAIN, /* as the clock has reached the end of its window */
	ACTION_CLOSE
} Action;

/* The window that is being written. */
typedef struct Writing
{
	RowWriter *writer;
	Packer *packer;
	Tally *retracted;		  /* rows that are yet to be, and how many of each */
	Tuplestorestate *planned; /* of Actions and packed rows */
	TupleTableSlot *slot;	  /* for those */
	MemoryContext scratch;

	Timestamp bound;
	bool final;
	bool is_fed;
	bool has_lost;
	int64 sequence; /* of its last emission; -1 until that has been looked up */
} Writing;

static Writing
writing_create(RowWriter *writer)
{
	TupleDesc desc = CreateTemplateTupleDesc(2);
	List *columns = NIL;

	for (int i = 0; i < query_final_column(writer->query); i++)
		columns = lappend_int(columns, i);
	TupleDescInitEntry(desc, 1, NULL, INT4OID, -1, 0);
	TupleDescInitEntry(desc, 2, NULL, BYTEAOID, -1, 0);
	return (Writing){
		.writer = writer,
		.packer = packer_create(ExecTypeFromTL(writer->query->outputs), columns),
		.retracted = tally_create(),
		.planned = tuplestore_begin_heap(false, false, work_mem),
		.slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple),
		.scratch = AllocSetContextCreate(CurrentMemoryContext, "windowing row",
										 ALLOCSET_DEFAULT_SIZES),
		.bound = DT_NOBEGIN};
}

static void
writing_destroy(Writing *writing)
{
	tuplestore_end(writing->planned);
	MemoryContextDelete(writing->scratch);
}

static void
begin_window(Writing *writing, Timestamp bound, const Frontier *frontier)
{
	const RowWriter *writer = writing->writer;

	writing->bound = bound;
	writing->final = bound < frontier->final;
	writing->is_fed =
		writer->feed.mode != FEED_NONE && !(writer->loading && writing->final);
	writing->has_lost = false;
	writing->sequence = -1;
}

static Target *
scan_feed_back(const Writing *writing)
{
	Target *feed = target_get(writing->writer->targets, PART_FEED);

	target_scan_back(feed, writing->bound);
	return feed;
}

static Datum
feed_column(const Writing *writing, const Row *row, FeedColumn column)
{
	return row->values[query_final_column(writing->writer->query) + 1 + column];
}

static int64
last_sequence(Writing *writing)
{
	Target *feed = writing->sequence < 0 ? scan_feed_back(writing) : NULL;
	const Row *row;

	/* A retraction has the number of an earlier emission. */
	while (writing->sequence < 0)
	{
		row = target_next(feed);
		if (row == NULL || DatumGetInt32(feed_column(writing, row, FEED_WEIGHT)) >= 0)
			writing->sequence =
				row ? DatumGetInt64(feed_column(writing, row, FEED_SEQUENCE)) : 0;
	}
	return writing->sequence;
}

/*
 * Retract the emissions that stand for the rows that are waiting for that, or for any
 * row.
 */
static void
retract(Writing *writing, bool all)
{
	int64 left = all ? PG_INT64_MAX : 0;
	MemoryContext caller = MemoryContextSwitchTo(writing->scratch);
	Tally *withdrawn = tally_create();
	StringInfo number = makeStringInfo();
	Target *feed;
	const Row *row;
	ListCell *cell;

	foreach (cell, tally_entries(writing->retracted))
		left += ((TallyEntry *) lfirst(cell))->count;
	feed = left > 0 ? scan_feed_back(writing) : NULL;
	while (left > 0 && (row = target_next(feed)) != NULL)
	{
		int64 sequence = DatumGetInt64(feed_column(writing, row, FEED_SEQUENCE));
		int weight = DatumGetInt32(feed_column(writing, row, FEED_WEIGHT));
		TallyEntry *waiting = all ? &(TallyEntry){.count = 1}
								  : tally_find(writing->retracted,
											   packer_pack(writing->packer, *row), false);

		if (weight == 0 || waiting == NULL || waiting->count == 0)
			continue;
		pack_start(number);
		pack_bytes(number, &sequence, sizeof(sequence));
		if (tally_find(withdrawn, pack_finish(number), weight < 0) != NULL)
			continue;
		feed_append(&writing->writer->feed, row, false, sequence, "retraction", -1);
		waiting->count--;
		left--;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextReset(writing->scratch);
	tally_reset(writing->retracted);
}

static void
plan_retraction(Writing *writing, Row row)
{
	if (!writing->is_fed)
		return;
	tally_find(writing->retracted, packer_pack(writing->packer, row), true)->count++;
	if (tally_is_full(writing->retracted))
		retract(writing, false);
}

static void
plan_action(Writing *writing, Action action, Row row)
{
	Datum values[] = {Int32GetDatum(action),
					  PointerGetDatum(packer_pack(writing->packer, row))};

	tuplestore_putvalues(writing->planned, writing->slot->tts_tupleDescriptor, values,
						 (bool[]){false, false});
}

/*
 * A window's first emissions are its "on_time", however long ago the clock passed its
 * end.
 */
static const char *
emission_type(Writing *writing, const Frontier *before, const Frontier *after)
{
	if (writing->bound >= after->ended)
		return "early";
	return writing->bound >= before->ended || last_sequence(writing) == 0 ? "on_time"
																		  : "late";
}

static void
emit(Writing *writing, const Row *row, const char *type, int weight)
{
	writing->sequence = last_sequence(writing) + 1;
	feed_append(&writing->writer->feed, row, writing->final, writing->sequence, type,
				weight);
}

static void
finish_window(Writing *writing)
{
	RowWriter *writer = writing->writer;
	const char *type = NULL;
	bool isnull;

	if (tally_entries(writing->retracted) != NIL)
		retract(writing, false);
	writer->lost += writing->has_lost;
	if (writing->is_fed && tuplestore_tuple_count(writing->planned) > 0)
		type = emission_type(writing, &writer->before, &writer->after);

	while (tuplestore_gettupleslot(writing->planned, true, false, writing->slot))
	{
		Action action = DatumGetInt32(slot_getattr(writing->slot, 1, &isnull));
		MemoryContext caller = MemoryContextSwitchTo(writing->scratch);
		Row row = result_create_row(writer->query);

		CHECK_FOR_INTERRUPTS();
		packer_unpack(writing->packer,
					  (bytea *) DatumGetPointer(slot_getattr(writing->slot, 2, &isnull)),
					  row);
		row.values[query_final_column(writer->query)] = BoolGetDatum(writing->final);
		if (action == ACTION_ADD)
			(void) target_insert(target_get(writer->targets, PART_RESULT), row);
		if (writing->is_fed)
			emit(writing, &row, action == ACTION_CLOSE ? "closed" : type,
				 action != ACTION_CLOSE);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(writing->scratch);
	}
	tuplestore_clear(writing->planned);
}

/* A row that stays has news only of its window. */
static void
keep_row(Writing *writing, ComparedRow *stored)
{
	RowWriter *writer = writing->writer;
	Target *table = target_get(writer->targets, PART_RESULT);

	if (stored->final != writing->final &&
		target_fetch(table, stored->place, NULL) != NULL)
	{
		stored->row.values[query_final_column(writer->query)] =
			BoolGetDatum(writing->final);
		target_update(table, stored->row);
	}
	if (!writing->is_fed)
		return;
	if (writing->bound >= writer->before.ended && writing->bound < writer->after.ended)
	{
		plan_retraction(writing, stored->row);
		plan_action(writing, ACTION_EMIT_AGAIN, stored->row);
	}
	else if (writing->final && !stored->final)
		plan_action(writing, ACTION_CLOSE, stored->row);
}

static void
remove_row(Writing *writing, ComparedRow *stored)
{
	Target *table = target_get(writing->writer->targets, PART_RESULT);

	if (target_fetch(table, stored->place, NULL) != NULL)
		target_delete(table);
	plan_retraction(writing, stored->row);
	writing->has_lost |= stored->final;
}

/* The differ must have compared all the query's columns. */
void
row_writer_apply(RowWriter *writer, Differ *differ)
{
	Writing writing = writing_create(writer);
	const Matches *matches;

	while ((matches = differ_next(differ)) != NULL)
	{
		int nstored = list_length(matches->stored);
		int ncomputed = list_length(matches->computed);

		if (matches->bound != writing.bound)
		{
			finish_window(&writing);
			begin_window(&writing, matches->bound, &writer->after);
		}
		if (nstored != ncomputed)
			writer->earliest = Min(writer->earliest, matches->bound);
		for (int i = 0; i < nstored; i++)
			(i < ncomputed ? keep_row : remove_row)(&writing,
													list_nth(matches->stored, i));
		for (int i = nstored; i < ncomputed; i++)
			plan_action(&writing, ACTION_ADD,
						((ComparedRow *) list_nth(matches->computed, i))->row);
	}
	finish_window(&writing);
	writing_destroy(&writing);
}

/* The first bound that the feed has from some time on; infinity if there is none. */
static Timestamp
next_in_feed(const RowWriter *writer, Timestamp from)
{
	Target *feed = target_get(writer->targets, PART_FEED);
	const Row *row;

	target_scan(feed, &(Window){from, DT_NOEND}, NULL);
	row = target_next(feed);
	return row ? DatumGetTimestamp(row->values[query_bound_column(writer->query)])
			   : DT_NOEND;
}

/*
 * After the feed has been off, have it say just what the table does of the windows from
 * some bound on.  Call this before the step changes the table.
 */
void
row_writer_refeed(RowWriter *writer, Timestamp from)
{
	Writing writing = writing_create(writer);
	Target *table = target_get(writer->targets, PART_RESULT);
	const char *type = NULL;
	const Row *row;

	for (Timestamp bound = next_in_feed(writer, from); bound != DT_NOEND;
		 bound = next_in_feed(writer, time_add(bound, 1)))
	{
		begin_window(&writing, bound, &writer->before);
		retract(&writing, true);
	}

	target_scan(table, &(Window){from, DT_NOEND}, NULL);
	while ((row = target_next(table)) != NULL)
	{
		Timestamp bound =
			DatumGetTimestamp(row->values[query_bound_column(writer->query)]);
		MemoryContext caller = MemoryContextSwitchTo(writing.scratch);

		if (type == NULL || bound != writing.bound)
		{
			begin_window(&writing, bound, &writer->before);
			type = emission_type(&writing, &writer->before, &writer->before);
		}
		emit(&writing, row, type, 1);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(writing.scratch);
	}
	writing_destroy(&writing);
}
