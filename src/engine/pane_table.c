/*
 * pane_table.c
 *	  Summing rows into panes, and returning the panes in order.
 *
 * Rows tend to arrive in order of time, so each key remembers its latest pane,
 * and most rows need no more than the dictionary to find their state.  Nothing
 * relies on that order: the others go through a hash table on key and pane.
 *
 * When the table outgrows the memory allowed to a hash table, its panes move to
 * a tuplesort and it starts again empty.  If that never happens, we sort the
 * keys alone and deal the panes out to them, which is far cheaper.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/dictionary.h"
#include "engine/pane_table.h"
#include "window/call.h"

#define INITIAL_BITS 6
#define MAX_BLOCK_BYTES (64 * 1024)

/* Keeps counts within an int, whatever the memory. */
#define MAX_PANES (1 << 28)

typedef struct Pane
{
	DictionaryEntry *entry;
	Timestamp start;
	Span span; /* of its rows for sessions; otherwise just the first to arrive */
	char state[FLEXIBLE_ARRAY_MEMBER];
} Pane;

/* A row that is not in its key's recent pane. */
typedef struct Stray
{
	DictionaryEntry *entry;
	Timestamp time;
	Window bounds;
	Pane **first_slot; /* of its search; valid until the table is resized */
	RowNumber row;
} Stray;

struct PaneTable
{
	const WindowSpec *spec;
	const Grouping *grouping;
	Aggregates *aggregates;
	MemoryContext lifetime;
	PaneCache bounds;
	Size pane_size;
	Size limit;
	PaneStatistics statistics;

	/* Emptied by a spill. */
	ExprContext *memory;
	Dictionary *dictionary;
	int bits;	  /* there are 2^bits slots, at most half of them in use */
	Pane **slots; /* open addressing */
	Pane **panes; /* in order of arrival, until sorted */
	int npanes;
	char *block; /* unused space for panes */
	char *block_end;

	bool sorted;
	int next; /* to return from panes[] */
	Tuplesortstate *spilled;
	TupleTableSlot *slot;
	TupleTableSlot *spilled_slot;
	StringInfoData packed;
};

typedef Pane *PanePointer;

#define ST_SORT sort_panes
#define ST_ELEMENT_TYPE PanePointer
#define ST_COMPARE(a, b) time_compare((*(a))->span.first, (*(b))->span.first)
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Where the search for a pane begins. */
static inline uint64
first_place(const PaneTable *table, const DictionaryEntry *entry, Timestamp start)
{
	uint64 word = (uint64) start + entry->number * UINT64CONST(0xD6E8FEB86659FD93);

	return scatter(word ^ (word >> 29), table->bits);
}

static inline Pane **
find_slot(const PaneTable *table, const DictionaryEntry *entry, Timestamp start)
{
	uint64 place = first_place(table, entry, start);
	Pane *pane;

	while ((pane = table->slots[place]) != NULL &&
		   (pane->start != start || pane->entry != entry))
		place = (place + 1) & ((UINT64CONST(1) << table->bits) - 1);
	return &table->slots[place];
}

/* Unless it is inlined at once, GCC finds that this has no effect, and drops the call. */
static pg_attribute_always_inline void
prefetch_pane(const PaneTable *table, const Pane *pane)
{
	if (pane == NULL)
		return;
	__builtin_prefetch(pane);
	__builtin_prefetch((const char *) pane + table->pane_size / 2);
	__builtin_prefetch((const char *) pane + table->pane_size - 1);
}

static void
resize(PaneTable *table, int bits)
{
	MemoryContext memory = table->memory->ecxt_per_tuple_memory;
	Size bytes = sizeof(Pane *) << bits;

	if (table->slots != NULL)
		pfree(table->slots);
	table->panes = table->panes ? repalloc_huge(table->panes, bytes / 2)
								: MemoryContextAlloc(memory, bytes / 2);
	table->slots =
		MemoryContextAllocExtended(memory, bytes, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	table->bits = bits;
	for (int i = 0; i < table->npanes; i++)
		*find_slot(table, table->panes[i]->entry, table->panes[i]->start) =
			table->panes[i];
}

static void
make_empty(PaneTable *table)
{
	ReScanExprContext(table->memory);
	table->dictionary =
		dictionary_create(table->grouping, table->memory->ecxt_per_tuple_memory);
	table->slots = table->panes = NULL;
	table->block = table->block_end = NULL;
	table->npanes = 0;
	resize(table, INITIAL_BITS);
}

PaneTable *
pane_table_create(const WindowSpec *spec, const Grouping *grouping,
				  Aggregates *aggregates)
{
	MemoryContext lifetime = AllocSetContextCreate(
		CurrentMemoryContext, "windowing panes", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(lifetime);
	PaneTable *table = palloc0(sizeof(PaneTable));
	TupleDesc desc = grouping_extend(grouping, 2, (Oid[]){grouping->time_type, BYTEAOID});

	table->spec = spec;
	table->grouping = grouping;
	table->aggregates = aggregates;
	table->lifetime = lifetime;
	pane_cache_init(&table->bounds, spec);
	table->pane_size = offsetof(Pane, state) + aggregates->size;
	table->limit = get_hash_memory_limit();
	table->slot = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	table->spilled_slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	initStringInfo(&table->packed);

	/* Keep blocks small beside the limit, as CreateWorkExprContext() does. */
	table->memory = CreateStandaloneExprContext();
	table->memory->ecxt_per_tuple_memory = AllocSetContextCreate(
		lifetime, "windowing pane states", 0, ALLOCSET_DEFAULT_INITSIZE,
		MAXALIGN(Min(ALLOCSET_DEFAULT_MAXSIZE,
					 Max(ALLOCSET_DEFAULT_INITSIZE, table->limit / 16))));
	make_empty(table);
	MemoryContextSwitchTo(caller);
	return table;
}

static Pane *
pane_create(PaneTable *table, DictionaryEntry *entry, Timestamp time)
{
	Pane *pane;

	if (table->block == table->block_end)
	{
		Size count =
			1 + Min((Size) table->npanes / 4, MAX_BLOCK_BYTES / table->pane_size);

		table->block = MemoryContextAlloc(table->memory->ecxt_per_tuple_memory,
										  count * table->pane_size);
		table->block_end = table->block + count * table->pane_size;
	}
	pane = (Pane *) table->block;
	table->block += table->pane_size;

	pane->entry = entry;
	pane->start = entry->recent_bounds.start;
	pane->span = (Span){time, time};
	aggregates_init(table->aggregates, pane->state);
	table->panes[table->npanes++] = pane;
	return pane;
}

static inline char *
pane_take(Pane *pane, Timestamp time, bool merges)
{
	if (merges)
		pane->span = (Span){Min(pane->span.first, time), Max(pane->span.last, time)};
	return pane->state;
}

/* Make a stray's pane its key's recent one. */
static inline Pane *
visit_pane(PaneTable *table, const Stray *stray)
{
	DictionaryEntry *entry = stray->entry;
	Pane **slot = find_slot(table, entry, stray->bounds.start);

	entry->recent_bounds = stray->bounds;
	if (*slot != NULL)
		return entry->recent = *slot;

	entry->recent = *slot = pane_create(table, entry, stray->time);
	if (table->npanes == 1 << (table->bits - 1))
		resize(table, table->bits + 1);
	return entry->recent;
}

/* Each pass prefetches for the next, so that the strays wait for memory together. */
static pg_noinline void
find_stray_states(PaneTable *table, Stray *strays, int count, char **states, bool merges)
{
	const Stray *end = strays + count;

	for (Stray *stray = strays; stray < end; stray++)
	{
		stray->bounds = pane_cache_find(&table->bounds, stray->time);
		stray->first_slot =
			&table->slots[first_place(table, stray->entry, stray->bounds.start)];
		__builtin_prefetch(stray->first_slot);
	}
	for (Stray *stray = strays; stray < end; stray++)
		prefetch_pane(table, *stray->first_slot);
	for (Stray *stray = strays; stray < end; stray++)
		states[stray->row] = pane_take(visit_pane(table, stray), stray->time, merges);
}

/* Find each row's state, and narrow the batch to the rows that have a time. */
static pg_attribute_always_inline void
find_states(PaneTable *table, Batch *batch, RowNumber *rows, char **states, Oid time_type,
			bool merges)
{
	const Column *times = batch->columns[table->grouping->ncolumns];
	const RowNumber *present = batch->rows;
	DictionaryEntry *entries[BATCH_ROWS];
	Stray strays[BATCH_ROWS];
	int nstrays = 0;
	int count = batch->count;
	int kept = 0;

	dictionary_find(table->dictionary, batch, entries);
	for (int i = 0; i < count; i++)
	{
		RowNumber row = present[i];
		DictionaryEntry *entry = entries[i];
		Timestamp time;

		if (unlikely(times->nulls[row]))
			continue;
		time = time_from_datum(times->values[row], time_type);
		if (likely(window_holds(entry->recent_bounds, time)))
			states[row] = pane_take(entry->recent, time, merges);
		else if (TIMESTAMP_NOT_FINITE(time))
			continue;
		else
		{
			Stray *stray = &strays[nstrays++];

			stray->entry = entry;
			stray->time = time;
			stray->row = row;
		}
		rows[kept++] = row;
	}
	if (nstrays > 0)
		find_stray_states(table, strays, nstrays, states, merges);
	batch->count = kept;
	batch->rows = rows;
}

/* Make a pane's row in a virtual slot; see pane_table.h. */
TupleTableSlot *
pane_to_row(const Grouping *grouping, Key key, Timestamp time, const bytea *packed,
			TupleTableSlot *slot)
{
	int position = grouping->ncolumns;

	key_to_slot(grouping, key, ExecClearTuple(slot));
	slot->tts_values[position] = time_to_datum(time, grouping->time_type);
	slot->tts_values[position + 1] = PointerGetDatum(packed);
	slot->tts_isnull[position] = slot->tts_isnull[position + 1] = false;
	return ExecStoreVirtualTuple(slot);
}

static TupleTableSlot *
pane_to_slot(PaneTable *table, Pane *pane)
{
	pack_start(&table->packed);
	pack_bytes(&table->packed, &pane->span.last, sizeof(Timestamp));
	aggregates_pack(table->aggregates, pane->state, &table->packed, table->memory);
	return pane_to_row(table->grouping, pane->entry->key, pane->span.first,
					   pack_finish(&table->packed), table->slot);
}

static void
spill(PaneTable *table)
{
	MemoryContext caller = MemoryContextSwitchTo(table->lifetime);

	if (table->spilled == NULL)
		table->spilled =
			grouping_begin_sort(table->grouping, table->slot->tts_tupleDescriptor, 1);
	for (int i = 0; i < table->npanes; i++)
		tuplesort_puttupleslot(table->spilled, pane_to_slot(table, table->panes[i]));
	table->statistics.spills++;
	make_empty(table);
	MemoryContextSwitchTo(caller);
}

/* The batch has the key, the time, and the aggregates' inputs. */
void
pane_table_add(PaneTable *table, const Batch *batch)
{
	Batch timed = *batch;
	RowNumber rows[BATCH_ROWS];
	char *states[BATCH_ROWS];
	Size bytes;

	CHECK_FOR_INTERRUPTS();
	if (table->grouping->time_type == DATEOID)
		find_states(table, &timed, rows, states, DATEOID, true);
	else if (table->spec->kind->merges)
		find_states(table, &timed, rows, states, TIMESTAMPOID, true);
	else
		find_states(table, &timed, rows, states, TIMESTAMPOID, false);
	aggregates_add(table->aggregates, &timed, states, table->memory);

	bytes = MemoryContextMemAllocated(table->memory->ecxt_per_tuple_memory, true);
	table->statistics.peak_bytes = Max(table->statistics.peak_bytes, (int64) bytes);
	if (bytes > table->limit || table->npanes > MAX_PANES)
		spill(table);
}

static int
compare_entries(const void *a, const void *b, void *grouping)
{
	return key_compare(grouping, (*(DictionaryEntry *const *) a)->key,
					   (*(DictionaryEntry *const *) b)->key);
}

/* Rank the keys, deal the panes out by rank, and sort each hand by time. */
static void
sort_in_memory(PaneTable *table)
{
	Dictionary *dictionary = table->dictionary;
	DictionaryEntry **entries = dictionary->entries;
	int *ends = MemoryContextAllocExtended(dictionary->memory,
										   ((Size) dictionary->count + 1) * sizeof(int),
										   MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	Pane **sorted = table->slots;
	int nranks = 0;

	qsort_interruptible(entries, dictionary->count, sizeof(DictionaryEntry *),
						compare_entries, (void *) table->grouping);
	for (uint32 i = 0; i < dictionary->count; i++)
	{
		if (i == 0 ||
			key_compare(table->grouping, entries[i - 1]->key, entries[i]->key) != 0)
			nranks++;
		entries[i]->rank = nranks - 1;
	}

	for (int i = 0; i < table->npanes; i++)
		ends[table->panes[i]->entry->rank + 1]++;
	for (int rank = 1; rank < nranks; rank++)
		ends[rank] += ends[rank - 1];
	for (int i = 0; i < table->npanes; i++)
		sorted[ends[table->panes[i]->entry->rank]++] = table->panes[i];

	for (int rank = 0, begin = 0; rank < nranks; begin = ends[rank++])
		sort_panes(sorted + begin, ends[rank] - begin);
	table->panes = sorted;
}

/* A RowSource.  No rows may be added once it has been called. */
TupleTableSlot *
pane_table_next(void *arg)
{
	PaneTable *table = arg;

	CHECK_FOR_INTERRUPTS();
	if (!table->sorted && table->spilled != NULL)
	{
		spill(table);
		tuplesort_performsort(table->spilled);
	}
	else if (!table->sorted)
		sort_in_memory(table);
	table->sorted = true;

	if (table->spilled != NULL)
		return tuplesort_gettupleslot(table->spilled, true, false, table->spilled_slot,
									  NULL)
				   ? table->spilled_slot
				   : NULL;
	if (table->next == table->npanes)
		return NULL;

	/* Sorted panes lie far apart in memory. */
	if (table->next + 8 < table->npanes)
		prefetch_pane(table, table->panes[table->next + 8]);
	return pane_to_slot(table, table->panes[table->next++]);
}

PaneStatistics
pane_table_statistics(const PaneTable *table)
{
	return table->statistics;
}

void
pane_table_destroy(PaneTable *table)
{
	ReScanExprContext(table->memory);
	if (table->spilled != NULL)
		tuplesort_end(table->spilled);
	MemoryContextDelete(table->lifetime);
}
