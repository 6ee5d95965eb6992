/*
 * shape.c
 *	  Describing all that a stream's stored windows depend on.
 *
 * PostgreSQL lets some things change although a rule depends on them: an aggregate's
 * state and functions, a row type's fields, an enum's labels and a generated column's
 * expression.  Reading packed bytes as what they are not could crash the server, so each
 * step describes these again, and compares that with what the last one saw.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_aggregate.h"
#include "catalog/pg_attrdef.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "engine/general.h"
#include "engine/kernel.h"
#include "stream/internal.h"

static bool
is_built_in(Oid object)
{
	return object < FirstGenbkiObjectId;
}

static void
describe_labels(StringInfo out, Oid type)
{
	CatCList *labels = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	uint64 sum = 0;

	for (int i = 0; i < labels->n_members; i++)
	{
		Form_pg_enum label = (Form_pg_enum) GETSTRUCT(&labels->members[i]->tuple);

		sum += hash_bytes_extended((unsigned char *) NameStr(label->enumlabel),
								   (int) strlen(NameStr(label->enumlabel)), label->oid);
	}
	ReleaseSysCacheList(labels);
	appendStringInfo(out, " " UINT64_FORMAT, sum);
}

/* A type and all those within it.  Labels matter only to the text of a value. */
static void
describe_type(StringInfo out, Oid type, bool with_labels)
{
	Oid inner = InvalidOid;

	check_stack_depth();
	appendStringInfo(out, " %u", type);
	if (is_built_in(type))
		return;

	switch (get_typtype(type))
	{
		case TYPTYPE_BASE:
			inner = get_element_type(type);
			break;
		case TYPTYPE_DOMAIN:
			inner = getBaseType(type);
			break;
		case TYPTYPE_RANGE:
			inner = get_range_subtype(type);
			break;
		case TYPTYPE_MULTIRANGE:
			inner = get_multirange_range(type);
			break;
		case TYPTYPE_ENUM:
			if (with_labels)
				describe_labels(out, type);
			break;
		case TYPTYPE_COMPOSITE:
		{
			TupleDesc desc = lookup_rowtype_tupdesc(type, -1);

			/* A dropped field has type zero. */
			for (int i = 0; i < desc->natts; i++)
				describe_type(out, TupleDescAttr(desc, i)->atttypid, with_labels);
			ReleaseTupleDesc(desc);
			break;
		}
		default:
			break;
	}
	if (OidIsValid(inner))
		describe_type(out, inner, with_labels);
}

/* An anonymous row's type says nothing of its fields, so look at what it is made of. */
static void
describe_input(StringInfo out, Node *input)
{
	ListCell *cell;

	describe_type(out, exprType(input), false);
	if (IsA(input, RowExpr))
	{
		foreach (cell, ((RowExpr *) input)->args)
			describe_input(out, lfirst(cell));
	}
	else if (exprType(input) == RECORDOID)
	{
		TupleDesc fields = get_expr_result_tupdesc(input, true);

		for (int i = 0; fields != NULL && i < fields->natts; i++)
			describe_type(out, TupleDescAttr(fields, i)->atttypid, false);
	}
}

static void
describe_support(StringInfo out, const Aggref *aggref)
{
	HeapTuple tuple = aggregate_tuple(aggref);
	Form_pg_aggregate form = (Form_pg_aggregate) GETSTRUCT(tuple);
	bool isnull;
	Datum initial =
		SysCacheGetAttr(AGGFNOID, tuple, Anum_pg_aggregate_agginitval, &isnull);

	describe_type(out, form->aggtranstype, false);
	appendStringInfo(out, " %u %u %u %u %u %s", form->aggtransfn, form->aggcombinefn,
					 form->aggserialfn, form->aggdeserialfn, form->aggfinalfn,
					 isnull ? "NULL" : quote_literal_cstr(TextDatumGetCString(initial)));
	ReleaseSysCache(tuple);
}

static void
describe_aggregate(StringInfo out, const Pipeline *pipeline, Aggref *aggref)
{
	ListCell *cell;

	appendStringInfo(out, "; %u %u %d", aggref->aggfnoid, aggref->inputcollid,
					 aggref->aggfilter != NULL);
	describe_type(out, aggref->aggtype, false);
	if (!is_built_in(aggref->aggfnoid))
		describe_support(out, aggref);
	foreach (cell,
			 pull_var_clause((Node *) list_make2(aggref->args, aggref->aggfilter), 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		appendStringInfo(out, ", %d", column);

		/* A kernel, such as count(), keeps none of its input. */
		if (kernel_lookup(aggref->aggfnoid) == NULL)
			describe_input(out, list_nth(pipeline->inputs, column));
	}
}

static char *
describe_states(const Stream *stream)
{
	const Pipeline *pipeline = &stream->pipeline;
	StringInfoData out;
	ListCell *cell;

	initStringInfo(&out);
	appendStringInfo(&out, "%s %d", stream->spec->kind->name, stream->query->combines);
	if (pipeline->aggregates != NULL)
		appendStringInfo(&out, " %d %d", pipeline->aggregates->flat_size,
						 pipeline->aggregates->size);
	foreach (cell, stream->query->carried)
		describe_input(&out, lfirst(cell));
	foreach (cell, pipeline->bound)
		describe_aggregate(&out, pipeline, lfirst(cell));

	/* Rewritten rows matter only to a stream that can read them again. */
	for (int i = 0; i < pipeline->layout->header.nread; i++)
	{
		Oid source = stream->query->source;
		AttrNumber attnum = pipeline->layout->columns[i].attnum;

		if (get_attgenerated(source, attnum) && !stream->query->processing_time)
			appendStringInfo(&out, "; %u", GetAttrDefaultOid(source, attnum));
	}
	return out.data;
}

Shape
shape_describe(const Stream *stream)
{
	const Grouping *grouping = stream->pipeline.grouping;
	StringInfoData keys;
	StringInfoData spelling;

	initStringInfo(&keys);
	initStringInfo(&spelling);
	for (int i = 0; i < grouping->ncolumns; i++)
	{
		Oid type = TupleDescAttr(grouping->desc, i)->atttypid;

		appendStringInfo(&keys, " %u", type);
		describe_type(&spelling, type, true);
	}
	return (Shape){keys.data, spelling.data, describe_states(stream)};
}
