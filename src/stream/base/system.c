/*
 * system.c
 *	  Small services of the server that it has no one call for.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_class.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "stream/base/system.h"

/*
 * A snapshot of all that is committed or our own, to be released after use.
 * Under SERIALIZABLE it must not take predicate locks, which could fail a writer.
 */
Snapshot
snapshot_take(void)
{
	CommandCounterIncrement();
	return IsolationIsSerializable() ? SnapshotSelf
									 : RegisterSnapshot(GetLatestSnapshot());
}

/*
 * The same, but it also sees whatever this transaction goes on to write.  SnapshotSelf
 * would too, but can miss both versions of a row as someone else's update commits.
 */
Snapshot
snapshot_take_live(void)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());

	Assert(snapshot->regd_count == 1);
	snapshot->curcid = InvalidCommandId;
	return snapshot;
}

/* A snapshot that sees others' work as a given one does, and all our own until now. */
Snapshot
snapshot_copy(Snapshot snapshot)
{
	Snapshot copy;

	CommandCounterIncrement();
	PushCopiedSnapshot(snapshot);
	UpdateActiveSnapshotCommandId();
	copy = RegisterSnapshot(GetActiveSnapshot());
	PopActiveSnapshot();
	return copy;
}

void
snapshot_release(Snapshot snapshot)
{
	if (snapshot != SnapshotSelf)
		UnregisterSnapshot(snapshot);
}

/*
 * Start a new command if the current one wrote a row that is about to be changed, since a
 * command cannot change its own rows.  Starting one for every change would cost memory:
 * PostgreSQL keeps a combo ID for each pair of inserting and deleting commands.
 */
void
command_pass(CommandId wrote)
{
	if (wrote == GetCurrentCommandId(false))
		CommandCounterIncrement();
}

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

/* Copies of the rows of pg_depend that have an object in two adjacent columns. */
static List *
read_dependencies(Oid index, AttrNumber class_column, Oid class, Oid object)
{
	Relation table = table_open(DependRelationId, AccessShareLock);
	List *rows = NIL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	scan_key_init(&keys[0], class_column, BTEqualStrategyNumber, OIDOID,
				  ObjectIdGetDatum(class));
	scan_key_init(&keys[1], (AttrNumber) (class_column + 1), BTEqualStrategyNumber,
				  OIDOID, ObjectIdGetDatum(object));
	scan = systable_beginscan(table, index, true, NULL, lengthof(keys), keys);
	while ((tuple = systable_getnext(scan)) != NULL)
		rows = lappend(rows, GETSTRUCT(heap_copytuple(tuple)));
	systable_endscan(scan);
	table_close(table, AccessShareLock);
	return rows;
}

/* What an object depends on, as Form_pg_depend.  Takes no lock on either. */
List *
dependencies_of(Oid class, Oid object)
{
	return read_dependencies(DependDependerIndexId, Anum_pg_depend_classid, class,
							 object);
}

/* The tables whose rules of some name read a table or a view.  Takes no lock on them. */
List *
rules_reading(Oid table, const char *name)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, read_dependencies(DependReferenceIndexId, Anum_pg_depend_refclassid,
									 RelationRelationId, table))
	{
		Form_pg_depend dependency = lfirst(cell);
		HeapTuple tuple =
			dependency->classid == RewriteRelationId
				? get_catalog_object_by_oid(rules, Anum_pg_rewrite_oid, dependency->objid)
				: NULL;
		Form_pg_rewrite rule = tuple ? (Form_pg_rewrite) GETSTRUCT(tuple) : NULL;

		if (rule != NULL && rule->ev_class != table &&
			namestrcmp(&rule->rulename, name) == 0)
			tables = list_append_unique_oid(tables, rule->ev_class);
	}
	table_close(rules, AccessShareLock);
	return tables;
}

/* The OIDs of the objects of one class that depend on another as a whole. */
List *
dependents_on(Oid on_class, Oid object, Oid class, DependencyType type)
{
	List *objects = NIL;
	ListCell *cell;

	foreach (cell, read_dependencies(DependReferenceIndexId, Anum_pg_depend_refclassid,
									 on_class, object))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->classid == class && dependency->deptype == (char) type &&
			dependency->refobjsubid == 0)
			objects = lappend_oid(objects, dependency->objid);
	}
	return objects;
}

List *
dependents_on_table(Oid table, Oid class, DependencyType type)
{
	return dependents_on(RelationRelationId, table, class, type);
}

/* Record a dependency, unless it is there already. */
void
dependency_record(Oid class, Oid object, Oid on_class, Oid on_object, DependencyType type)
{
	ListCell *cell;

	foreach (cell, dependencies_of(class, object))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid == on_class && dependency->refobjid == on_object &&
			dependency->deptype == (char) type)
			return;
	}
	recordDependencyOn(&(ObjectAddress){class, object, 0},
					   &(ObjectAddress){on_class, on_object, 0}, type);
	CommandCounterIncrement();
}

/* InvalidOid if there is no such relation. */
Oid
relation_owner(Oid relid)
{
	return GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
}

char *
relation_qualified_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

/* The name as users would write it, whatever their search_path. */
char *
relation_usual_name(Oid relid)
{
	char *schema = get_namespace_name(get_rel_namespace(relid));

	return quote_qualified_identifier(strcmp(schema, "public") == 0 ? NULL : schema,
									  get_rel_name(relid));
}

/* Run DDL as the user would, so that rights are checked and event triggers see it. */
void
run_statement(const char *statement)
{
	SPI_connect();
	if (SPI_execute(statement, false, 0) < 0)
		elog(ERROR, "could not run \"%s\"", statement);
	SPI_finish();
}
