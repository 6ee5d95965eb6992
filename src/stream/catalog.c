/*
 * catalog.c
 *	  Reaching the extension's own tables.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/indexing.h"
#include "catalog/namespace.h"
#include "catalog/pg_type_d.h"
#include "commands/extension.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "stream/catalog.h"

bool
catalog_exists(void)
{
	return OidIsValid(get_extension_oid("windowing", true));
}

Oid
catalog_relation(const char *name)
{
	Oid relation = get_relname_relid(name, get_namespace_oid("windowing", false));

	if (!OidIsValid(relation))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation \"windowing.%s\" does not exist", name));
	return relation;
}

/*
 * A snapshot of all that is committed or our own, to be released after use.
 * Under SERIALIZABLE it must not take predicate locks, which could fail a writer.
 */
Snapshot
catalog_snapshot(void)
{
	CommandCounterIncrement();
	return IsolationIsSerializable() ? SnapshotSelf
									 : RegisterSnapshot(GetLatestSnapshot());
}

void
catalog_release(Snapshot snapshot)
{
	if (snapshot != SnapshotSelf)
		UnregisterSnapshot(snapshot);
}

/*
 * Call before changing a row, with the command that wrote it, which may have been
 * this step.  A new command for every change would cost memory for each pair.
 */
void
catalog_pass_command(CommandId wrote)
{
	if (wrote == GetCurrentCommandId(false))
		CommandCounterIncrement();
}

/* A scan key that compares a column with a value of its own type. */
void
catalog_key(ScanKey key, AttrNumber column, StrategyNumber strategy, Oid type,
			Datum value)
{
	TypeCacheEntry *entry = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY);
	Oid operator= get_opfamily_member(entry->btree_opf, entry->btree_opintype,
									  entry->btree_opintype, (int16) strategy);

	ScanKeyInit(key, column, strategy, get_opcode(operator), value);
}

/* Each table has the stream as its first column, and an index that starts with it. */
void
catalog_delete_stream(const char *table, const char *index, Oid stream)
{
	Relation relation = table_open(catalog_relation(table), RowExclusiveLock);
	Snapshot snapshot = catalog_snapshot();
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	catalog_key(&key, 1, BTEqualStrategyNumber, OIDOID, ObjectIdGetDatum(stream));
	scan = systable_beginscan(relation, catalog_relation(index), true, snapshot, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		CHECK_FOR_INTERRUPTS();
		CatalogTupleDelete(relation, &tuple->t_self);
	}
	systable_endscan(scan);
	catalog_release(snapshot);
	table_close(relation, NoLock);
}

/*
 * Marks where binary data was written.  A physical copy keeps the mark, and may
 * trust the data.  A restore or an upgrade changes it: OIDs, transaction IDs and
 * the format of aggregate states may then all be different.
 */
int64
catalog_home(Oid stream)
{
	return (int64) hash_combine64(GetSystemIdentifier(),
								  (uint64) (PG_VERSION_NUM / 10000) << 32 | stream);
}
