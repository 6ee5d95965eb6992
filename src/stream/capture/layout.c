/*
 * layout.c
 *	  The columns of a source that a stream captures.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_rewrite_d.h"
#include "catalog/pg_type_d.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/base/depends.h"
#include "stream/capture/layout.h"

static Bitmapset *
all_columns(Oid source)
{
	int count =
		(int) GetSysCacheOid1(RELOID, Anum_pg_class_relnatts, ObjectIdGetDatum(source));
	Bitmapset *columns = NULL;

	for (int attnum = 1; attnum <= count; attnum++)
	{
		if (OidIsValid(get_atttype(source, (AttrNumber) attnum)))
			columns = bms_add_member(columns, attnum);
	}
	return columns;
}

/*
 * A writer must not wait for a lock on the stream, so ask pg_depend and not the rule.
 * See catalog/reads.c for what "tableoid" means here.
 */
static Bitmapset *
columns_read(Oid rule, Oid source)
{
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach (cell, dependencies_of(RewriteRelationId, rule))
	{
		Form_pg_depend dependency = lfirst(cell);

		if (dependency->refclassid != RelationRelationId ||
			dependency->refobjid != source)
			continue;
		if (dependency->refobjsubid == TableOidAttributeNumber)
			return all_columns(source);
		if (dependency->refobjsubid > 0)
			columns = bms_add_member(columns, dependency->refobjsubid);
	}
	return columns;
}

static void
add_column(Layout *layout, int attnum)
{
	Oid type = get_atttype(layout->source, (AttrNumber) attnum);

	layout->columns[layout->ncolumns++] =
		(LayoutColumn){type, (AttrNumber) attnum, storage_of(type)};
}

/* Takes no lock on the stream or the source. */
Layout *
layout_create(Oid rule, Oid source)
{
	Layout *layout = palloc(sizeof(Layout));
	Oid constraint;
	Bitmapset *read = columns_read(rule, source);
	Bitmapset *primary_key = get_primary_key_attnos(source, true, &constraint);
	int room = bms_num_members(read) + bms_num_members(primary_key);

	*layout =
		(Layout){source, bms_num_members(read), 0, palloc(room * sizeof(LayoutColumn))};
	for (int member = -1; (member = bms_next_member(read, member)) >= 0;)
		add_column(layout, member);
	for (int member = -1; (member = bms_next_member(primary_key, member)) >= 0;)
	{
		if (!bms_is_member(member + FirstLowInvalidHeapAttributeNumber, read))
			add_column(layout, member + FirstLowInvalidHeapAttributeNumber);
	}
	return layout;
}

/*
 * Like layout_create(), for a step.  "tables" are all those whose rows share the queue.
 */
Layout *
layout_in_queue(Oid rule, Oid source, List *tables)
{
	Layout *layout = layout_create(rule, source);

	layout->others = list_difference_oid(tables, list_make1_oid(source));
	return layout;
}

/* The position in an image of one of the columns that are read; -1 if it is none. */
int
layout_find_column(const Layout *layout, AttrNumber attnum)
{
	for (int i = 0; i < layout->nread; i++)
	{
		if (layout->columns[i].attnum == attnum)
			return IMAGE_CAPTURED + i;
	}
	return -1;
}

/* Describe an image in a batch.  The caller has locked the source. */
TupleDesc
layout_describe(const Layout *layout)
{
	static const Oid leading[IMAGE_CAPTURED] = {
		[IMAGE_EVENT] = INT8OID, [IMAGE_REMOVED] = BOOLOID, [IMAGE_PARTNER] = BYTEAOID};
	Relation source = table_open(layout->source, NoLock);
	TupleDesc desc = CreateTemplateTupleDesc(IMAGE_CAPTURED + layout->ncolumns);

	for (int i = 0; i < IMAGE_CAPTURED; i++)
		TupleDescInitEntry(desc, (AttrNumber) (i + 1), "extra", leading[i], -1, 0);
	for (int i = 0; i < layout->ncolumns; i++)
		TupleDescCopyEntry(desc, (AttrNumber) (IMAGE_CAPTURED + i + 1),
						   RelationGetDescr(source), layout->columns[i].attnum);
	table_close(source, NoLock);
	return desc;
}

/* The same without the leading columns. */
TupleDesc
layout_describe_captured(const Layout *layout)
{
	TupleDesc image = layout_describe(layout);
	TupleDesc desc = CreateTemplateTupleDesc(layout->ncolumns);

	for (int i = 1; i <= layout->ncolumns; i++)
		TupleDescCopyEntry(desc, (AttrNumber) i, image,
						   (AttrNumber) (IMAGE_CAPTURED + i));
	return desc;
}
