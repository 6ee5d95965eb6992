/*
 * selection.c
 *	  The "key" of erase(), repair() and verify(), in terms of each table that has it.
 *
 * The user names columns of one stream.  Its inner streams, its sources and the streams
 * over it may have the same values under other names, and lineage.c tells which.  A table
 * gets a Selection only if it has them all.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "stream/base/extension.h"
#include "stream/catalog/columns.h"
#include "stream/catalog/selection.h"
#include "stream/catalog/stream.h"
#include "stream/query/lineage.h"

/* NULL if the table has none. */
const Selection *
selections_find(List *selections, Oid table)
{
	ListCell *cell;

	foreach (cell, selections)
	{
		if (((Selection *) lfirst(cell))->table == table)
			return lfirst(cell);
	}
	return NULL;
}

/*
 * Can a key name this output?  It cannot name an aggregate.  Any column of a composite
 * stream passes here, since only its inner streams can tell which are keys.
 */
static bool
can_select_by(const StreamQuery *query, int output)
{
	return query->composite || list_member_int(query->key_outputs, output) ||
		   (query->copies_output >= 0 &&
			list_member(query->carried,
						list_nth_node(TargetEntry, query->outputs, output)->expr));
}

/* The output that a column of a stream's table has, if that is part of its key; or -1. */
int
selection_output(const Definition *definition, const StreamQuery *query,
				 AttrNumber attnum)
{
	List *columns = columns_in_table(definition, query, PART_RESULT);

	for (int i = 0; i < list_length(query->outputs); i++)
	{
		if (list_nth_int(columns, i) + 1 == attnum && can_select_by(query, i))
			return i;
	}
	return -1;
}

/* The column of a table that one of a stream's outputs stands for, or zero. */
static AttrNumber
find_origin(const StreamQuery *query, int output, Oid table)
{
	Node *expression = (Node *) list_nth_node(TargetEntry, query->outputs, output)->expr;
	ListCell *cell;

	foreach (cell, lineage_find(query->query, expression))
	{
		if (((Origin *) lfirst(cell))->table == table)
			return ((Origin *) lfirst(cell))->attnum;
	}
	return InvalidAttrNumber;
}

/*
 * Add a table's selection, in the memory of the stream's opener, if it has all the
 * columns.
 */
static List *
add_selection(List *selections, const Stream *stream, Oid table, List *attnums,
			  List *values)
{
	MemoryContext caller;
	Selection *selection;

	if (list_member_int(attnums, InvalidAttrNumber) ||
		selections_find(selections, table) != NULL)
		return selections;
	caller = MemoryContextSwitchTo(stream->caller_memory);
	selection = palloc(sizeof(Selection));
	*selection = (Selection){table, list_copy(attnums), values};
	selections = lappend(selections, selection);
	MemoryContextSwitchTo(caller);
	return selections;
}

static bool
selects_by_key(const Stream *stream, const Selection *selection)
{
	ListCell *cell;

	foreach (cell, selection->attnums)
	{
		if (selection_output(stream->definition, stream->query,
							 (AttrNumber) lfirst_int(cell)) < 0)
			return false;
	}
	return true;
}

/* With grouping sets, a NULL also stands for "all".  Their number is the last key. */
static bool
is_ambiguous(const Stream *stream, const Selection *selection)
{
	const StreamQuery *query = stream->query;
	bool has_null = false;
	ListCell *attnum;
	ListCell *value;

	if (query->composite || query->nsets == 1)
		return false;
	forboth (attnum, selection->attnums, value, selection->values)
	{
		if (selection_output(stream->definition, query,
							 (AttrNumber) lfirst_int(attnum)) ==
			llast_int(query->key_outputs))
			return false;
		has_null |= ((JsonbValue *) lfirst(value))->type == jbvNull;
	}
	return has_null;
}

/*
 * Give a stream's sources the selections that follow from its own.  If that one proves
 * not to be by the stream's key, it is removed instead.
 */
static List *
pass_up(List *selections, Oid relid)
{
	const Selection *own = selections_find(selections, relid);
	Stream *stream;
	ListCell *table;
	ListCell *cell;

	if (own == NULL)
		return selections;
	stream = stream_open(relid);
	if (!selects_by_key(stream, own))
	{
		stream_close(stream);
		return list_delete_ptr(selections, (void *) own);
	}
	if (is_ambiguous(stream, own))
		ereport(
			ERROR, errcode(ERRCODE_AMBIGUOUS_PARAMETER),
			errmsg("a null in key would also pick out the totals of stream \"%s\"",
				   get_rel_name(relid)),
			errhint(
				"Say which of its grouping sets is meant, as in '{\"customer\": null, \"grouping_set\": 2}'."));
	foreach (table, sources_oids(stream->query->sources))
	{
		List *attnums = NIL;

		foreach (cell, own->attnums)
			attnums = lappend_int(
				attnums, find_origin(stream->query,
									 selection_output(stream->definition, stream->query,
													  (AttrNumber) lfirst_int(cell)),
									 lfirst_oid(table)));
		selections =
			add_selection(selections, stream, lfirst_oid(table), attnums, own->values);
	}
	stream_close(stream);
	return selections;
}

/* The stream's key column that stands for one of a source's, or zero. */
static AttrNumber
find_descendant(const Stream *stream, Oid table, AttrNumber attnum)
{
	List *columns = columns_in_table(stream->definition, stream->query, PART_RESULT);

	for (int i = 0; i < list_length(stream->query->outputs); i++)
	{
		if (can_select_by(stream->query, i) &&
			find_origin(stream->query, i, table) == attnum)
			return (AttrNumber) (list_nth_int(columns, i) + 1);
	}
	return InvalidAttrNumber;
}

/* Give a stream the selection that follows from that of a stream which it reads. */
static List *
pass_down(List *selections, Oid relid)
{
	Stream *stream = stream_open(relid);
	ListCell *table;
	ListCell *cell;

	foreach (table, sources_oids(stream->query->sources))
	{
		const Selection *theirs = selections_find(selections, lfirst_oid(table));
		List *attnums = NIL;

		if (theirs == NULL || !OidIsValid(stream_rule(theirs->table)))
			continue;
		foreach (cell, theirs->attnums)
			attnums =
				lappend_int(attnums, find_descendant(stream, theirs->table,
													 (AttrNumber) lfirst_int(cell)));
		selections = add_selection(selections, stream, relid, attnums, theirs->values);
	}
	stream_close(stream);
	return selections;
}

/* A stream's inner streams, each after those that it reads, and then itself. */
static List *
list_family(Oid stream)
{
	return lappend_oid(stream_inner_streams(stream_lock_definition(stream)), stream);
}

static List *
pass_up_family(List *selections, Oid stream)
{
	List *family = list_family(stream);

	for (int i = list_length(family) - 1; i >= 0; i--)
		selections = pass_up(selections, list_nth_oid(family, i));
	return selections;
}

/* Add to the selections of its sources those of a stream, and of its inner streams. */
List *
selections_pass_down(List *selections, Oid stream)
{
	ListCell *cell;

	foreach (cell, list_family(stream))
		selections = pass_down(selections, lfirst_oid(cell));
	return pass_up_family(selections, stream);
}

static Selection *
read_key(Oid stream, Jsonb *key)
{
	Selection *selection = palloc0(sizeof(Selection));
	JsonbIterator *fields = JsonbIteratorInit(&key->root);
	JsonbIteratorToken token;
	JsonbValue value;

	if (!JB_ROOT_IS_OBJECT(key) || JB_ROOT_COUNT(key) == 0)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("key must be a JSON object with at least one field"),
			errhint(
				"Give values of the stream's key columns, as in '{\"customer\": 20}'."));
	selection->table = stream;
	while ((token = JsonbIteratorNext(&fields, &value, true)) != WJB_DONE)
	{
		char *name = token == WJB_KEY
						 ? pnstrdup(value.val.string.val, value.val.string.len)
						 : NULL;

		if (name != NULL && get_attnum(stream, name) <= 0)
			ereport(
				ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("stream \"%s\" has no column \"%s\"", get_rel_name(stream), name),
				errhint(
					"Name a column of the stream's table that the query groups by, with no quotes but those of JSON."));
		if (name != NULL)
			selection->attnums =
				lappend_int(selection->attnums, get_attnum(stream, name));
		if (token == WJB_VALUE)
			selection->values = lappend(
				selection->values, memcpy(palloc(sizeof(value)), &value, sizeof(value)));
	}
	return selection;
}

/* Does any part of a composite stream go by the key? */
static bool
reaches_a_source(List *selections, const Definition *definition)
{
	ListCell *cell;

	foreach (cell, definition_tables(definition, PART_SOURCES))
	{
		if (selections_find(selections, lfirst_oid(cell)) != NULL)
			return true;
	}
	return false;
}

/* The selections of a stream, of its inner streams and of its sources. */
List *
selections_create(Oid stream, Jsonb *key)
{
	const Definition *definition = stream_lock_definition(stream);
	List *selections = pass_up_family(list_make1(read_key(stream, key)), stream);

	if (selections_find(selections, stream) == NULL ||
		(definition->parts[PART_OUTER] != NULL &&
		 !reaches_a_source(selections, definition)))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("key has a column that is not a key of stream \"%s\"",
				   get_rel_name(stream)),
			errhint(
				"Name columns that its windows are grouped by, other than the bounds."));
	return selections;
}
