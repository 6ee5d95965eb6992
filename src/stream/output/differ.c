/*
 * differ.c
 *	  Comparing the rows that a composite stream's table has with those that it should.
 *
 * Such rows have no key.  Both sides go into one sort, by their bound and their bytes,
 * which brings together those that are the same.
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "stream/base/packer.h"
#include "stream/output/differ.h"
#include "stream/output/result.h"

/* The first three are the sort's keys. */
enum
{
	SORTED_BOUND,
	SORTED_COMPARED,
	SORTED_OTHERS,
	SORTED_PLACE, /* NULL for a row that has been computed */
	SORTED_FINAL,
	SORTED_COLUMNS
};

struct Differ
{
	const StreamQuery *query;
	Packer *compared;
	Packer *others;
	Tuplesortstate *sort;
	TupleTableSlot *added;
	TupleTableSlot *taken; /* the first of the next matches; empty at the end */
	bool sorted;
	MemoryContext memory; /* of the current matches */
	Matches matches;
};

/* "compared" are positions among the query's outputs. */
Differ *
differ_create(const StreamQuery *query, List *compared)
{
	static const Oid types[SORTED_COLUMNS] = {TIMESTAMPOID, BYTEAOID, BYTEAOID, INT8OID,
											  BOOLOID};
	Differ *differ = palloc0(sizeof(Differ));
	TupleDesc outputs = ExecTypeFromTL(query->outputs);
	TupleDesc desc = CreateTemplateTupleDesc(SORTED_COLUMNS);
	Oid bytes_less = lookup_type_cache(BYTEAOID, TYPECACHE_LT_OPR)->lt_opr;
	List *others = NIL;

	for (int i = 0; i < SORTED_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), NULL, types[i], -1, 0);
	for (int i = 0; i < outputs->natts; i++)
		others = list_member_int(compared, i) ? others : lappend_int(others, i);

	differ->query = query;
	differ->compared = packer_create(outputs, compared);
	differ->others = packer_create(outputs, others);
	differ->sort = tuplesort_begin_heap(
		desc, 3, (AttrNumber[]){SORTED_BOUND + 1, SORTED_COMPARED + 1, SORTED_OTHERS + 1},
		(Oid[]){lookup_type_cache(TIMESTAMPOID, TYPECACHE_LT_OPR)->lt_opr, bytes_less,
				bytes_less},
		(Oid[3]){InvalidOid}, (bool[3]){false}, work_mem, NULL, TUPLESORT_NONE);
	differ->added = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	differ->taken = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	differ->memory = AllocSetContextCreate(CurrentMemoryContext, "windowing matches",
										   ALLOCSET_DEFAULT_SIZES);
	return differ;
}

/* "place" is NULL for a row that has been computed. */
static void
add_row(Differ *differ, Row row, const Place *place, bool final)
{
	Row sorted = row_of_slot(ExecClearTuple(differ->added));

	Assert(!differ->sorted);
	if (row.nulls[query_bound_column(differ->query)])
		elog(ERROR, "a row of a stream is in no window");
	memset(sorted.nulls, false, SORTED_COLUMNS);
	sorted.values[SORTED_BOUND] = row.values[query_bound_column(differ->query)];
	sorted.values[SORTED_COMPARED] = PointerGetDatum(packer_pack(differ->compared, row));
	sorted.values[SORTED_OTHERS] = PointerGetDatum(packer_pack(differ->others, row));
	sorted.values[SORTED_PLACE] = Int64GetDatum(place ? *place : 0);
	sorted.nulls[SORTED_PLACE] = place == NULL;
	sorted.values[SORTED_FINAL] = BoolGetDatum(final);
	tuplesort_puttupleslot(differ->sort, ExecStoreVirtualTuple(differ->added));
}

/*
 * Add the table's rows whose bounds are in some ranges.  The snapshot is target_scan()'s.
 */
void
differ_add_stored(Differ *differ, Target *table, Ranges *bounds, Snapshot snapshot)
{
	const Row *row;

	for (int i = 0; i < ranges_sort(bounds)->count; i++)
	{
		target_scan(table, &bounds->ranges[i], snapshot);
		while ((row = target_next(table)) != NULL)
		{
			Place place = target_place(table);

			add_row(differ, *row, &place, result_is_final(differ->query, row));
		}
	}
}

/* This is a RowTaker. */
void
differ_add_computed(void *differ, TupleTableSlot *row)
{
	add_row(differ, row_of_slot(row), NULL, false);
}

static void
take_next(Differ *differ)
{
	CHECK_FOR_INTERRUPTS();
	if (tuplesort_gettupleslot(differ->sort, true, false, differ->taken, NULL))
		slot_getallattrs(differ->taken);
}

static bytea *
copy_bytes(const Differ *differ, int column)
{
	return (bytea *) DatumGetPointer(
		datumCopy(differ->taken->tts_values[column], false, -1));
}

static void
add_match(Differ *differ, const bytea *compared)
{
	Row sorted = row_of_slot(differ->taken);
	ComparedRow *match = palloc0(sizeof(ComparedRow));

	match->row = result_create_row(differ->query);
	packer_unpack(differ->compared, compared, match->row);
	packer_unpack(differ->others, copy_bytes(differ, SORTED_OTHERS), match->row);
	if (sorted.nulls[SORTED_PLACE])
	{
		differ->matches.computed = lappend(differ->matches.computed, match);
		return;
	}
	match->place = DatumGetInt64(sorted.values[SORTED_PLACE]);
	match->final = DatumGetBool(sorted.values[SORTED_FINAL]);
	differ->matches.stored = lappend(differ->matches.stored, match);
}

/*
 * Return the next matches in the order of their bounds, or NULL at the end.  They are
 * valid until the next call.
 */
const Matches *
differ_next(Differ *differ)
{
	Row sorted = row_of_slot(differ->taken);
	MemoryContext caller;
	bytea *compared;

	if (!differ->sorted)
	{
		tuplesort_performsort(differ->sort);
		take_next(differ);
		differ->sorted = true;
	}
	if (TupIsNull(differ->taken))
		return NULL;

	MemoryContextReset(differ->memory);
	caller = MemoryContextSwitchTo(differ->memory);
	differ->matches = (Matches){DatumGetTimestamp(sorted.values[SORTED_BOUND])};
	compared = copy_bytes(differ, SORTED_COMPARED);
	do
	{
		add_match(differ, compared);
		take_next(differ);
	} while (!TupIsNull(differ->taken) &&
			 DatumGetTimestamp(sorted.values[SORTED_BOUND]) == differ->matches.bound &&
			 datum_image_eq(sorted.values[SORTED_COMPARED], PointerGetDatum(compared),
							false, -1));
	MemoryContextSwitchTo(caller);
	return &differ->matches;
}

void
differ_destroy(Differ *differ)
{
	tuplesort_end(differ->sort);
	MemoryContextDelete(differ->memory);
}
