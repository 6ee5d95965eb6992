/*
 * windower.c
 *	  Turning input sorted by key and time into windows.
 *
 * The framer decides which panes make each window, and pulls them through
 * fetch_pane() as it needs them.  We hold only the panes of the current window
 * and one more.  Raw rows are held in a tuplestore, which can spill.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/windower.h"
#include "window/call.h"

#define INITIAL_RING_SIZE 8

/* Up to this many panes are quicker merged one by one than about a pivot. */
#define FEW_PANES 3

/* The tuplestore's read pointers. */
#define HEAD_POINTER 0
#define ROW_POINTER 1

typedef struct HeldPane
{
	Span span;
	bytea *state;
	bytea *suffix;	 /* see Pivot */
	int64 first_row; /* for raw rows */
	int64 end_row;
} HeldPane;

static void
prepare_for_rows(Windower *windower)
{
	windower->rows = tuplestore_begin_heap(false, false, work_mem);
	tuplestore_set_eflags(windower->rows, 0);
	windower->row =
		MakeSingleTupleTableSlot(windower->grouping->desc, &TTSOpsMinimalTuple);
}

/* Without aggregates, the input is raw rows as the grouping describes them. */
Windower *
windower_create(const WindowSpec *spec, const Grouping *grouping, Aggregates *aggregates,
				RowSource source, void *source_arg)
{
	MemoryContext lifetime = AllocSetContextCreate(
		CurrentMemoryContext, "windowing windows", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(lifetime);
	Windower *windower = palloc0(sizeof(Windower));

	windower->key = key_create(grouping);
	windower->spec = spec;
	windower->grouping = grouping;
	windower->lifetime = lifetime;
	windower->key_memory =
		AllocSetContextCreate(lifetime, "windowing key", ALLOCSET_DEFAULT_SIZES);
	pane_cache_init(&windower->bounds, spec);
	windower->source = source;
	windower->source_arg = source_arg;
	windower->ring_size = INITIAL_RING_SIZE;
	windower->ring = palloc(windower->ring_size * sizeof(HeldPane));

	if (aggregates != NULL)
	{
		windower->merged = accumulator_create(aggregates);
		windower->prefix = accumulator_create(aggregates);
		windower->scratch = accumulator_create(aggregates);
		windower->direct = aggregates->spool != NULL;
	}
	else
	{
		prepare_for_rows(windower);
		tuplestore_alloc_read_pointer(windower->rows, 0);
	}
	MemoryContextSwitchTo(caller);
	return windower;
}

static TupleTableSlot *
next_pane_row(void *windower)
{
	return windower_next_row(windower);
}

/*
 * Have a new windower with aggregates read raw rows and sum them itself.  "inputs"
 * computes the aggregates' inputs from a row.
 */
void
windower_sum_rows(Windower *windower, Projection *inputs)
{
	MemoryContext caller = MemoryContextSwitchTo(windower->lifetime);

	prepare_for_rows(windower);
	windower->inputs = inputs;
	windower->pane_rows =
		row_reader_create(windower->grouping->desc, next_pane_row, windower);
	MemoryContextSwitchTo(caller);
}

static inline HeldPane *
held(const Windower *windower, int64 number)
{
	return &windower->ring[number & (windower->ring_size - 1)];
}

/* Move to the next input row that has a time.  Only raw rows can lack one. */
static void
read_ahead(Windower *windower)
{
	const Grouping *grouping = windower->grouping;
	TupleTableSlot *slot;

	for (;;)
	{
		slot = windower->source(windower->source_arg);
		if (TupIsNull(slot))
		{
			slot = NULL;
			break;
		}
		slot_getsomeattrs(slot, grouping->ncolumns + (windower->rows ? 1 : 2));
		if (!slot->tts_isnull[grouping->ncolumns] &&
			!TIMESTAMP_NOT_FINITE(time_from_datum(slot->tts_values[grouping->ncolumns],
												  grouping->time_type)))
			break;
	}
	windower->ahead = slot;
	windower->ahead_in_key = slot != NULL && windower->started &&
							 key_compare(grouping, windower->key, key_of_slot(slot)) == 0;
}

static inline Timestamp
time_ahead(const Windower *windower)
{
	return time_from_datum(windower->ahead->tts_values[windower->grouping->ncolumns],
						   windower->grouping->time_type);
}

static bytea *
keep_state(Windower *windower, const char *packed, Size length)
{
	bytea *state = MemoryContextAlloc(windower->key_memory, VARHDRSZ + length);

	SET_VARSIZE(state, VARHDRSZ + length);
	memcpy(VARDATA(state), packed, length);
	return state;
}

static bytea *
keep_accumulated(Windower *windower, Accumulator *accumulator)
{
	bytea *packed = accumulator_pack(accumulator);

	return keep_state(windower, VARDATA(packed), VARSIZE(packed) - VARHDRSZ);
}

/*
 * Count the memory of a pane's finished state.  Once the ring's states take a quarter of
 * work_mem, pack it again so that its bags go to the spool.
 */
static void
hold_state(Windower *windower, HeldPane *pane)
{
	Spool *spool = windower->scratch->aggregates->spool;

	if (spool != NULL && windower->held_bytes > (Size) work_mem * 1024 / 4)
	{
		accumulator_reset(windower->scratch);
		accumulator_merge(windower->scratch, VARDATA(pane->state));
		pfree(pane->state);
		spool_set_mode(spool, SPOOL_EAGERLY);
		pane->state = keep_accumulated(windower, windower->scratch);
		spool_set_mode(spool, SPOOL_AS_USUAL);
	}
	windower->held_bytes += VARSIZE(pane->state);
}

/* Add the input row to a pane.  From the second on, states gather in "scratch". */
static void
absorb(Windower *windower, HeldPane *pane, int64 absorbed)
{
	Timestamp last = time_ahead(windower);

	if (windower->rows != NULL)
	{
		tuplestore_puttupleslot(windower->rows, windower->ahead);
		pane->end_row = ++windower->rows_stored;
	}
	else
	{
		bytea *bytes = (bytea *) DatumGetPointer(
			windower->ahead->tts_values[windower->grouping->ncolumns + 1]);
		const char *in = VARDATA_ANY(bytes);

		unpack_bytes(&in, &last, sizeof(Timestamp));
		if (absorbed == 0)
			pane->state =
				keep_state(windower, in, VARSIZE_ANY_EXHDR(bytes) - sizeof(Timestamp));
		if (absorbed == 1)
		{
			accumulator_reset(windower->scratch);
			accumulator_merge(windower->scratch, VARDATA(pane->state));
		}
		if (absorbed >= 1)
			accumulator_merge(windower->scratch, in);
	}
	pane->span.last = Max(pane->span.last, last);
}

/* Make room for one more pane, dropping those that the framer has passed. */
static HeldPane *
extend_ring(Windower *windower)
{
	for (; windower->first < Min(windower->framer.head, windower->end); windower->first++)
	{
		HeldPane *passed = held(windower, windower->first);

		if (passed->state != NULL)
		{
			windower->held_bytes -= VARSIZE(passed->state);
			pfree(passed->state);
		}
		if (passed->suffix != NULL)
			pfree(passed->suffix);
	}
	if (windower->end - windower->first == windower->ring_size)
	{
		Size bytes = windower->ring_size * sizeof(HeldPane);

		/* With a copy in each half, every pane is where the wider mask looks. */
		windower->ring = repalloc_huge(windower->ring, 2 * bytes);
		memcpy(windower->ring + windower->ring_size, windower->ring, bytes);
		windower->ring_size *= 2;
	}
	return held(windower, windower->end++);
}

static void
load_pane(Windower *windower)
{
	HeldPane *pane = extend_ring(windower);
	Timestamp time = time_ahead(windower);
	Window bounds = pane_cache_find(&windower->bounds, time);
	int64 absorbed = 0;

	*pane = (HeldPane){.span = {time, time}, .first_row = windower->rows_stored};
	do
	{
		absorb(windower, pane, absorbed++);
		read_ahead(windower);
	} while (windower->ahead_in_key &&
			 span_joins(windower->spec, pane->span, bounds, time_ahead(windower)));

	if (absorbed > 1 && windower->rows == NULL)
	{
		pfree(pane->state);
		pane->state = keep_accumulated(windower, windower->scratch);
	}
	if (windower->rows == NULL)
		hold_state(windower, pane);
}

static bool
fetch_pane(void *arg, int64 number, Span *span)
{
	Windower *windower = arg;

	while (number >= windower->end)
	{
		if (!windower->ahead_in_key)
			return false;
		load_pane(windower);
	}
	*span = held(windower, number)->span;
	return true;
}

static void
clear_rows(Windower *windower)
{
	if (windower->rows != NULL)
		tuplestore_clear(windower->rows);
	windower->rows_stored = windower->rows_passed = 0;
}

static void
start_key(Windower *windower)
{
	MemoryContext caller = MemoryContextSwitchTo(windower->key_memory);

	MemoryContextReset(windower->key_memory);
	key_copy(windower->grouping, windower->key, key_of_slot(windower->ahead));
	MemoryContextSwitchTo(caller);

	windower->started = windower->ahead_in_key = true;
	windower->first = windower->end = windower->summed = 0;
	windower->held_bytes = 0;
	windower->pivot = (Pivot){0};
	clear_rows(windower);
	framer_start(&windower->framer, windower->spec, fetch_pane, windower);
}

/* Move the tuplestore's first read pointer forward to a row. */
static void
skip_to_row(Windower *windower, int64 row)
{
	tuplestore_select_read_pointer(windower->rows, HEAD_POINTER);
	if (!tuplestore_skiptuples(windower->rows, row - windower->rows_passed, true))
		elog(ERROR, "unexpected end of tuplestore");
	windower->rows_passed = row;
}

/* Point the tuplestore at the current window's rows, and let go of earlier ones. */
static void
seek_rows(Windower *windower)
{
	int64 first_row = held(windower, windower->framer.head)->first_row;

	skip_to_row(windower, first_row);
	windower->rows_left = held(windower, windower->framer.tail - 1)->end_row - first_row;

	tuplestore_copy_read_pointer(windower->rows, HEAD_POINTER, ROW_POINTER);
	tuplestore_select_read_pointer(windower->rows, ROW_POINTER);
	tuplestore_trim(windower->rows);
}

/* Let go of the rows that are summed, or that only earlier windows hold. */
static void
pass_unsummed_panes(Windower *windower)
{
	if (windower->summed < windower->framer.head)
	{
		windower->summed = windower->framer.head;
		skip_to_row(windower, held(windower, windower->summed)->first_row);
	}
	tuplestore_trim(windower->rows);
}

/* Go to the next window.  Its bounds may be out of range. */
bool
windower_next(Windower *windower)
{
	CHECK_FOR_INTERRUPTS();
	if (!windower->started)
		read_ahead(windower);
	if (windower->spec->kind->disjoint)
		clear_rows(windower);

	while (!windower->started || !framer_next(&windower->framer))
	{
		if (windower->ahead == NULL)
			return false;
		start_key(windower);
	}
	windower->window = windower->framer.cursor.window;
	if (windower->inputs != NULL)
		pass_unsummed_panes(windower);
	else if (windower->rows != NULL)
		seek_rows(windower);
	return true;
}

/*
 * Return the key's next pane, from the current window's first on, for a caller that wants
 * panes in place of the remaining windows.  The state is valid until the next call, and
 * "time" is set to a time in the pane.  Returns NULL after the last.
 */
const bytea *
windower_next_pane(Windower *windower, Timestamp *time)
{
	Span span;

	Assert(windower->rows == NULL && windower->spec->kind->on_grid &&
		   !windower->spec->kind->disjoint);
	if (!fetch_pane(windower, windower->framer.head, &span))
		return NULL;
	*time = span.first;
	return held(windower, windower->framer.head++)->state;
}

/* For raw rows: the current window's next one, or NULL. */
TupleTableSlot *
windower_next_row(Windower *windower)
{
	CHECK_FOR_INTERRUPTS();
	if (windower->rows_left == 0)
		return NULL;
	windower->rows_left--;
	if (!tuplestore_gettupleslot(windower->rows, true, false, windower->row))
		elog(ERROR, "unexpected end of tuplestore");
	slot_getallattrs(windower->row);
	return windower->row;
}

/*
 * States that grow with their input, as array_agg()'s does, would make the
 * suffixes quadratic in size.  Give up on those: merging them one by one costs no
 * more than returning the result.
 */
static void
make_suffixes(Windower *windower)
{
	int64 allowance = work_mem * INT64CONST(1024);

	accumulator_reset(windower->prefix);
	accumulator_reset(windower->scratch);
	for (int64 i = windower->pivot.at - 1;
		 i >= windower->framer.head && !windower->direct; i--)
	{
		HeldPane *pane = held(windower, i);

		CHECK_FOR_INTERRUPTS();
		accumulator_merge(windower->scratch, VARDATA(pane->state));
		if (pane->suffix != NULL)
			pfree(pane->suffix);
		pane->suffix = keep_accumulated(windower, windower->scratch);
		allowance += 16 * (int64) VARSIZE(pane->state) - VARSIZE(pane->suffix);
		windower->direct = allowance < 0;
	}
}

/* Give a pane its state.  The tuplestore must be at its first row. */
static void
sum_pane(Windower *windower, HeldPane *pane)
{
	Accumulator *sum = windower->scratch;
	char *states[BATCH_ROWS];
	const Batch *batch;

	accumulator_reset(sum);
	windower->rows_left = pane->end_row - pane->first_row;
	while ((batch = windower->pane_rows->read(windower->pane_rows)) != NULL)
	{
		for (int row = 0; row < batch->count; row++)
			states[row] = sum->state;
		aggregates_add(sum->aggregates, projection_apply(windower->inputs, batch), states,
					   sum->memory);
	}
	windower->rows_passed = pane->end_row;
	pane->state = keep_accumulated(windower, sum);
	hold_state(windower, pane);
}

/*
 * Merge each of the frame's panes.  Nothing is spooled meanwhile, since the spool frees
 * no block, and would grow by a copy of the panes for each window.
 */
static void
merge_one_by_one(Windower *windower)
{
	Spool *spool = windower->merged->aggregates->spool;

	if (spool != NULL)
		spool_set_mode(spool, SPOOL_NEVER);
	for (int64 i = windower->framer.head; i < windower->framer.tail; i++)
	{
		CHECK_FOR_INTERRUPTS();
		accumulator_merge(windower->merged, VARDATA(held(windower, i)->state));
	}
	if (spool != NULL)
		spool_set_mode(spool, SPOOL_AS_USUAL);
}

/* The current window's state, which is the caller's until the next. */
Accumulator *
windower_merge(Windower *windower)
{
	const Framer *framer = &windower->framer;
	Pivot *pivot = &windower->pivot;
	bool few = framer->tail - framer->head <= FEW_PANES;

	for (; windower->inputs != NULL && windower->summed < framer->tail;
		 windower->summed++)
		sum_pane(windower, held(windower, windower->summed));

	accumulator_reset(windower->merged);
	if (!few && !windower->direct && pivot_move(pivot, framer))
		make_suffixes(windower);

	if (few || windower->direct)
	{
		merge_one_by_one(windower);
		return windower->merged;
	}

	for (; pivot->reached < framer->tail; pivot->reached++)
		accumulator_merge(windower->prefix,
						  VARDATA(held(windower, pivot->reached)->state));
	accumulator_merge(windower->merged, VARDATA(held(windower, framer->head)->suffix));
	if (pivot->reached > pivot->at)
		accumulator_merge(windower->merged, VARDATA(accumulator_pack(windower->prefix)));
	return windower->merged;
}

void
windower_destroy(Windower *windower)
{
	if (windower->rows != NULL)
	{
		ExecDropSingleTupleTableSlot(windower->row);
		tuplestore_end(windower->rows);
	}
	if (windower->merged != NULL)
	{
		FreeExprContext(windower->merged->memory, true);
		FreeExprContext(windower->prefix->memory, true);
		FreeExprContext(windower->scratch->memory, true);
	}
	MemoryContextDelete(windower->lifetime);
}
