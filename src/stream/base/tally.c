/*
 * tally.c
 *	  Telling rows apart by their bytes, and counting those that are the same.
 *
 * That works for types that have no equality, and takes 1.0 and 1.00 to differ.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "engine/pack.h"
#include "stream/base/tally.h"

struct Packer
{
	List *columns;
	Storage *storage; /* for each of those */
	StringInfoData out;
};

struct Tally
{
	MemoryContext memory;
	HTAB *table; /* NULL until there is an entry */
	List *entries;
};

/* For some columns of a descriptor, counted from zero. */
Packer *
packer_create(TupleDesc desc, List *columns)
{
	Packer *packer = palloc(sizeof(Packer));
	ListCell *cell;

	packer->columns = columns;
	packer->storage = palloc(list_length(columns) * sizeof(Storage));
	initStringInfo(&packer->out);
	foreach (cell, columns)
	{
		Form_pg_attribute column = TupleDescAttr(desc, lfirst_int(cell));

		packer->storage[foreach_current_index(cell)] =
			(Storage){column->attlen, column->attbyval};
	}
	return packer;
}

/* The bytes do not depend on how a value was toasted, and last until the next call. */
bytea *
packer_pack(Packer *packer, Row row)
{
	ListCell *cell;

	pack_start(&packer->out);
	foreach (cell, packer->columns)
	{
		Storage storage = packer->storage[foreach_current_index(cell)];
		Datum value = row.values[lfirst_int(cell)];
		bool isnull = row.nulls[lfirst_int(cell)];
		Datum whole = !isnull && storage.length == -1
						  ? PointerGetDatum(PG_DETOAST_DATUM(value))
						  : value;

		pack_nullable(&packer->out, whole, isnull, storage);
		if (whole != value)
			pfree(DatumGetPointer(whole));
	}
	return pack_finish(&packer->out);
}

/* Set those columns of a row.  Values are made in the current memory context. */
void
packer_unpack(const Packer *packer, const bytea *bytes, Row row)
{
	const char *in = VARDATA_ANY(bytes);
	ListCell *cell;

	foreach (cell, packer->columns)
		row.values[lfirst_int(cell)] =
			unpack_nullable(&in, &row.nulls[lfirst_int(cell)],
							packer->storage[foreach_current_index(cell)]);
}

static uint32
hash_entry(const void *key, Size size)
{
	const bytea *bytes = *(const bytea *const *) key;

	return hash_bytes((const unsigned char *) VARDATA_ANY(bytes),
					  (int) VARSIZE_ANY_EXHDR(bytes));
}

static int
compare_entries(const void *first, const void *second, Size size)
{
	const bytea *a = *(const bytea *const *) first;
	const bytea *b = *(const bytea *const *) second;

	return VARSIZE_ANY_EXHDR(a) != VARSIZE_ANY_EXHDR(b) ||
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) != 0;
}

Tally *
tally_create(void)
{
	Tally *tally = palloc0(sizeof(Tally));

	tally->memory = AllocSetContextCreate(CurrentMemoryContext, "windowing tally", 0,
										  ALLOCSET_DEFAULT_INITSIZE,
										  (Size) ALLOCSET_DEFAULT_INITSIZE * 4);
	return tally;
}

/* NULL if there is no such entry, and none is to be made. */
TallyEntry *
tally_find(Tally *tally, const bytea *bytes, bool create)
{
	MemoryContext caller;
	TallyEntry *entry;
	bool found;

	if (tally->table == NULL && !create)
		return NULL;
	if (tally->table == NULL)
		tally->table =
			hash_create("windowing tally", 64,
						&(HASHCTL){.keysize = sizeof(bytea *),
								   .entrysize = sizeof(TallyEntry),
								   .hash = hash_entry,
								   .match = compare_entries,
								   .hcxt = tally->memory},
						HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
	entry = hash_search(tally->table, &bytes, create ? HASH_ENTER : HASH_FIND, &found);
	if (found || !create)
		return entry;

	caller = MemoryContextSwitchTo(tally->memory);
	*entry = (TallyEntry){memcpy(palloc(VARSIZE_ANY(bytes)), bytes, VARSIZE_ANY(bytes))};
	tally->entries = lappend(tally->entries, entry);
	MemoryContextSwitchTo(caller);
	return entry;
}

/* In the order in which they were made. */
List *
tally_entries(const Tally *tally)
{
	return tally->entries;
}

bool
tally_is_full(const Tally *tally)
{
	return MemoryContextMemAllocated(tally->memory, true) > get_hash_memory_limit();
}

void
tally_reset(Tally *tally)
{
	MemoryContextReset(tally->memory);
	tally->table = NULL;
	tally->entries = NIL;
}
