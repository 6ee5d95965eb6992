/*
 * tally.c
 *	  Counting the rows that have the same bytes, as packer.c makes them.
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "compat.h"
#include "stream/base/tally.h"

struct Tally
{
	MemoryContext memory;
	HTAB *table; /* NULL until there is an entry */
	List *entries;
};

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
