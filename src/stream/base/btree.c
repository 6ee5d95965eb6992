/*
 * btree.c
 *	  Finding a B-tree index, and making the keys to scan one with.
 */
#include "postgres.h"

#include "catalog/pg_am_d.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "stream/base/btree.h"

/* A scan key that compares a column with a value of its own type. */
void
scan_key_init(ScanKey key, AttrNumber column, StrategyNumber strategy, Oid type,
			  Datum value)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid comparison = get_opfamily_member(entry->btree_opf, entry->btree_opintype,
										 entry->btree_opintype, (int16) strategy);

	ScanKeyInit(key, column, strategy, get_opcode(comparison), value);
}

/* A scan key on an index's column, counted from zero.  The caller sets the argument. */
void
scan_key_for_index(ScanKey key, Relation index, int column, StrategyNumber strategy)
{
	Oid type = index->rd_opcintype[column];
	Oid comparison =
		get_opfamily_member(index->rd_opfamily[column], type, type, (int16) strategy);

	ScanKeyEntryInitialize(key, 0, (AttrNumber) (column + 1), strategy, InvalidOid,
						   index->rd_indcollation[column], get_opcode(comparison),
						   (Datum) 0);
}

static bool
index_is_on(Relation index, TupleDesc desc, List *columns)
{
	if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
		index->rd_index->indnkeyatts != list_length(columns) ||
		RelationGetIndexPredicate(index) != NIL)
		return false;
	for (int i = 0; i < list_length(columns); i++)
	{
		Form_pg_attribute column = TupleDescAttr(desc, list_nth_int(columns, i));

		if (index->rd_index->indkey.values[i] != column->attnum ||
			index->rd_indoption[i] != 0 ||
			index->rd_indcollation[i] != column->attcollation ||
			index->rd_opfamily[i] !=
				lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return false;
	}
	return true;
}

/*
 * Find an index such as a plain CREATE INDEX would make on just these columns, counted
 * from zero, and leave it locked.  Returns InvalidOid if the table has none.
 */
Oid
index_find(Relation table, List *columns, bool unique)
{
	ListCell *cell;

	foreach (cell, RelationGetIndexList(table))
	{
		Relation index = index_open(lfirst_oid(cell), AccessShareLock);
		bool found = index->rd_index->indisunique == unique &&
					 index_is_on(index, RelationGetDescr(table), columns);

		index_close(index, found ? NoLock : AccessShareLock);
		if (found)
			return lfirst_oid(cell);
	}
	return InvalidOid;
}
