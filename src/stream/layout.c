/*
 * layout.c
 *	  The columns of a source that a stream captures, and their queued form.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_depend.h"
#include "catalog/pg_rewrite_d.h"
#include "catalog/pg_type_d.h"
#include "utils/lsyscache.h"

#include "stream/catalog.h"
#include "stream/layout.h"

/* A writer must not wait for a lock on the stream, so ask pg_depend and not the rule. */
static Bitmapset *
columns_read(Oid rule, Oid source)
{
	Relation dependencies = table_open(DependRelationId, AccessShareLock);
	Bitmapset *columns = NULL;
	ScanKeyData keys[2];
	SysScanDesc scan;
	HeapTuple tuple;

	catalog_key(&keys[0], Anum_pg_depend_classid, BTEqualStrategyNumber, OIDOID,
				ObjectIdGetDatum(RewriteRelationId));
	catalog_key(&keys[1], Anum_pg_depend_objid, BTEqualStrategyNumber, OIDOID,
				ObjectIdGetDatum(rule));
	scan = systable_beginscan(dependencies, DependDependerIndexId, true, NULL, 2, keys);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Form_pg_depend dependency = (Form_pg_depend) GETSTRUCT(tuple);

		if (dependency->refclassid == RelationRelationId &&
			dependency->refobjid == source && dependency->refobjsubid > 0)
			columns = bms_add_member(columns, dependency->refobjsubid);
	}
	systable_endscan(scan);
	table_close(dependencies, AccessShareLock);
	return columns;
}

static void
add_column(Layout *layout, int attnum)
{
	LayoutColumn *column = &layout->columns[layout->header.ncolumns];

	column->type = get_atttype(layout->header.source, (AttrNumber) attnum);
	get_typlenbyval(column->type, &column->storage.length, &column->storage.by_value);
	column->attnum = (AttrNumber) attnum;
	layout->header.ncolumns++;
}

/* Takes no lock on the stream or the source. */
Layout *
layout_create(Oid stream, Oid rule, Oid source)
{
	Layout *layout = palloc0(sizeof(Layout));
	Oid constraint;
	Bitmapset *read = columns_read(rule, source);
	Bitmapset *primary_key = get_primary_key_attnos(source, true, &constraint);
	int room = bms_num_members(read) + bms_num_members(primary_key);

	layout->header =
		(LayoutHeader){catalog_home(stream), source, (int16) bms_num_members(read), 0};
	layout->columns = palloc0(room * sizeof(LayoutColumn));
	for (int member = -1; (member = bms_next_member(read, member)) >= 0;)
		add_column(layout, member);
	for (int member = -1; (member = bms_next_member(primary_key, member)) >= 0;)
	{
		if (!bms_is_member(member + FirstLowInvalidHeapAttributeNumber, read))
			add_column(layout, member + FirstLowInvalidHeapAttributeNumber);
	}
	return layout;
}

/* Describe a row as it reaches a step.  The caller has locked the source. */
TupleDesc
layout_describe(const Layout *layout)
{
	static const Oid extra_types[] = {
		[RAW_EVENT] = INT8OID, [RAW_REMOVED] = BOOLOID, [RAW_PARTNER] = BYTEAOID};
	Relation source = table_open(layout->header.source, NoLock);
	int ncolumns = layout->header.ncolumns;
	TupleDesc desc = CreateTemplateTupleDesc(ncolumns + RAW_EXTRA_COLUMNS);

	for (int i = 0; i < ncolumns; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (i + 1), RelationGetDescr(source),
						   layout->columns[i].attnum);
	for (int i = 0; i < RAW_EXTRA_COLUMNS; i++)
		TupleDescInitEntry(desc, (AttrNumber) (ncolumns + i + 1), "extra", extra_types[i],
						   -1, 0);
	table_close(source, NoLock);
	return desc;
}
