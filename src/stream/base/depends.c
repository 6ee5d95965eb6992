/*
 * depends.c
 *	  Reading and recording what depends on what, in pg_depend.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_class.h"
#include "catalog/pg_rewrite.h"
#include "catalog/pg_type_d.h"
#include "utils/builtins.h"

#include "stream/base/btree.h"
#include "stream/base/depends.h"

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
