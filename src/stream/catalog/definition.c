/*
 * definition.c
 *	  What a stream is, as PostgreSQL stores it.
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_rewrite.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "stream/catalog/clock_by.h"
#include "stream/catalog/definition.h"
#include "stream/catalog/rules.h"
#include "stream/query/expand.h"
#include "stream/query/tree.h"

#define FORMAT_1_ACTIONS 7

/* A dump would rename a user's table that had one of these names. */
static const char *const aliases[PART_COUNT] = {
	[PART_QUERY] = "windowing_query",		  [PART_RESULT] = "windowing_result",
	[PART_LATE] = "windowing_late",			  [PART_FEED] = "windowing_feed",
	[PART_EARLY] = "windowing_early",		  [PART_CLOSE_WHEN] = "windowing_close_when",
	[PART_REWRITTEN] = "windowing_rewritten", [PART_OUTER] = "windowing_outer",
	[PART_SOURCES] = "windowing_sources",	  [PART_FOLLOWED] = "windowing_followed",
	[PART_INNER] = "windowing_inner",		  [PART_CLOCK_BY] = "windowing_clock_by",
};

/* The constants that hold an Outline.  One that is missing is -1, or false. */
static const struct
{
	const char *name;
	Oid type;
	Size offset;
} outline_fields[] = {
	{"start_output", INT4OID, offsetof(Outline, start_output)},
	{"end_output", INT4OID, offsetof(Outline, end_output)},
	{"copies_output", INT4OID, offsetof(Outline, copies_output)},
	{"by_end", BOOLOID, offsetof(Outline, division.by_end)},
	{"aligned", BOOLOID, offsetof(Outline, division.aligned)},
	{"length", INT8OID, offsetof(Outline, division.length)},
	{"has_clock", BOOLOID, offsetof(Outline, has_clock)},
	{"processing_time", BOOLOID, offsetof(Outline, processing_time)},
};

void
definition_not_a_stream(Oid relid)
{
	char *name = get_rel_name(relid);

	ereport(ERROR, errcode(name ? ERRCODE_WRONG_OBJECT_TYPE : ERRCODE_UNDEFINED_TABLE),
			name ? errmsg("\"%s\" is not a stream", name)
				 : errmsg("stream does not exist"),
			errhint("The view windowing.streams lists the streams."));
}

void
definition_damaged(Oid stream, const char *detail)
{
	ereport(
		ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
		errmsg("stream \"%s\" is incomplete or has been altered by hand",
			   get_rel_name(stream)),
		errdetail_internal("%s", detail),
		errhint(
			"If a restore is running, wait for it to finish. Otherwise drop the stream and create it again."));
}

void
definition_replaced(Oid stream)
{
	definition_damaged(stream, "Its rule has been replaced.");
}

static bool
is_table(char kind)
{
	return kind == RELKIND_RELATION || kind == RELKIND_PARTITIONED_TABLE;
}

/* The actions were the query, the options, then the other parts; empty if unused. */
static void
read_format_1(Definition *definition, List *actions)
{
	definition->format = 1;
	options_from_rule(&definition->options, lsecond(actions));
	actions = list_delete_nth_cell(actions, 1);
	for (int part = 0; part < PART_REWRITTEN; part++)
	{
		Query *action = list_nth_node(Query, actions, part);

		if (action->jointree->fromlist != NIL)
			definition->parts[part] = action;
	}
}

static void
read_action(Definition *definition, const Query *action)
{
	NullableDatum format = rule_find_constant(action, "format", INT4OID);

	if (format.isnull)
		definition_replaced(definition->stream);
	definition->format = DatumGetInt32(format.value);
	if (definition->format != DEFINITION_FORMAT)
		extension_unknown_format(
			psprintf("the definition of stream \"%s\"", get_rel_name(definition->stream)),
			definition->format);

	options_from_rule(&definition->options, action);
	for (int part = 0; part < PART_COUNT; part++)
		definition->parts[part] = rule_find_subquery(action, aliases[part]);
	for (size_t i = 0; i < lengthof(outline_fields); i++)
	{
		NullableDatum value =
			rule_find_constant(action, outline_fields[i].name, outline_fields[i].type);

		if (!value.isnull)
			store_att_byval((char *) &definition->outline + outline_fields[i].offset,
							value.value, get_typlen(outline_fields[i].type));
	}
}

/* Keeps a lock on the table, so that the definition stays true. */
Definition *
definition_read(Oid stream)
{
	Definition *definition = palloc0(sizeof(Definition));
	List *actions;
	ListCell *cell;

	LockRelationOid(stream, AccessShareLock);
	definition->stream = stream;
	definition->rule = stream_rule(stream);
	definition->is_inner = stream_is_inner(stream);
	definition->outline = (Outline){-1, -1, -1};
	if (!OidIsValid(definition->rule) || !is_table(get_rel_relkind(stream)))
		definition_not_a_stream(stream);

	actions = rule_read(stream, definition->rule);
	foreach (cell, actions)
	{
		if (lfirst_node(Query, cell)->commandType != CMD_SELECT)
			definition_replaced(stream);
	}
	if (list_length(actions) == FORMAT_1_ACTIONS)
		read_format_1(definition, actions);
	else if (actions != NIL)
		read_action(definition, linitial(actions));

	if (definition->parts[PART_QUERY] == NULL ||
		definition_table(definition, PART_RESULT) != stream ||
		OidIsValid(definition_table(definition, PART_LATE)) == definition->is_inner)
		definition_replaced(stream);
	return definition;
}

/* This forgets what ties_record() added to the rule's dependencies. */
void
definition_write(Definition *definition, const StreamQuery *query)
{
	TargetEntry *format = rule_constant(
		"format", INT4OID, (NullableDatum){Int32GetDatum(DEFINITION_FORMAT), false});
	List *constants = lcons(format, options_to_rule(&definition->options));
	List *names = NIL;
	List *parts = NIL;

	definition->outline =
		(Outline){query->start_output, query->end_output, query->copies_output,
				  query->division,	   query->has_clock,  query->processing_time};
	for (size_t i = 0; i < lengthof(outline_fields); i++)
	{
		Oid type = outline_fields[i].type;
		Datum value = fetch_att((char *) &definition->outline + outline_fields[i].offset,
								true, get_typlen(type));

		constants = lappend(constants, rule_constant(outline_fields[i].name, type,
													 (NullableDatum){value, false}));
	}
	for (int part = 0; part < PART_COUNT; part++)
	{
		if (definition->parts[part] == NULL)
			continue;
		names = lappend(names, pstrdup(aliases[part]));
		parts = lappend(parts, definition->parts[part]);
	}
	definition->format = DEFINITION_FORMAT;
	definition->rule = rule_write(
		definition->stream, definition->is_inner ? INNER_RULE_NAME : STREAM_RULE_NAME,
		constants, names, parts);
}

/*
 * Have the rule depend on nothing, until it is written again.  Writers know it by its
 * OID.
 */
void
definition_erase(Oid stream)
{
	(void) rule_write(stream, STREAM_RULE_NAME, NIL, NIL, NIL);
}

static bool
is_bound_output(const StreamQuery *query, int output)
{
	Oid type =
		output >= 0 && output < list_length(query->outputs)
			? exprType((Node *) list_nth_node(TargetEntry, query->outputs, output)->expr)
			: InvalidOid;

	return type == TIMESTAMPTZOID || type == TIMESTAMPOID;
}

/* As query_bound_type(), without analysing the query.  Invalid for format 1. */
Oid
definition_bound_type(const Definition *definition)
{
	AttrNumber column = definition_column(
		definition, Max(definition->outline.start_output, definition->outline.end_output),
		TIMESTAMPOID);

	return get_atttype(definition->stream, column);
}

/*
 * Describe a composite stream's query from its definition.  Unlike a plain query, it is
 * analysed only at creation.
 */
static StreamQuery *
describe_composite(const Definition *definition)
{
	const Outline *outline = &definition->outline;
	StreamQuery *query = palloc(sizeof(StreamQuery));
	int bound = outline->division.by_end ? outline->end_output : outline->start_output;
	ListCell *cell;

	*query =
		(StreamQuery){.query = expand_query(definition->parts[PART_OUTER], EXPAND_TO_RUN),
					  .chained = true,
					  .has_clock = outline->has_clock,
					  .processing_time = outline->processing_time,
					  .start_output = outline->start_output,
					  .end_output = outline->end_output,
					  .copies_output = -1,
					  .index_outputs = list_make1_int(bound),
					  .composite = true,
					  .division = outline->division};
	query->outputs = tree_outputs(query->query);
	foreach (cell, definition_tables(definition, PART_SOURCES))
	{
		query->sources = lappend(query->sources, source_create(lfirst_oid(cell)));
		((Source *) llast(query->sources))->is_stream = true;
	}
	foreach (cell, definition_tables(definition, PART_FOLLOWED))
		query->followed = lappend(query->followed, source_create(lfirst_oid(cell)));

	if (query->sources == NIL || !is_bound_output(query, bound) ||
		(query->start_output >= 0 && !is_bound_output(query, query->start_output)) ||
		(query->end_output >= 0 && !is_bound_output(query, query->end_output)))
		definition_replaced(definition->stream);
	return query;
}

/* This can run the functions of the stream's owner; see stream_open(). */
StreamQuery *
definition_analyze(const Definition *definition)
{
	Query *const *parts = definition->parts;
	QueryRole role = {definition->is_inner, definition_tables(definition, PART_FOLLOWED)};
	StreamQuery *query = parts[PART_OUTER] != NULL
							 ? describe_composite(definition)
							 : query_analyze(parts[PART_REWRITTEN] ? parts[PART_REWRITTEN]
																   : parts[PART_QUERY],
											 role);

	clock_by_describe(definition, query);
	return query;
}

/* The tables that a part lists. */
List *
definition_tables(const Definition *definition, DefinitionPart part)
{
	List *tables = NIL;
	ListCell *cell;

	foreach (cell, definition->parts[part] ? tree_tables(definition->parts[part]) : NIL)
		tables = lappend_oid(tables, lfirst_node(RangeTblEntry, cell)->relid);
	return tables;
}

/*
 * The number in a stream's table of a column of its Outline, or zero for -1.  The column
 * must have a given type, for which TIMESTAMPOID stands for either kind of timestamp.
 */
AttrNumber
definition_column(const Definition *definition, int output, Oid type)
{
	List *columns = definition->parts[PART_RESULT]->targetList;
	const Var *column;

	if (output < 0)
		return InvalidAttrNumber;
	if (output >= list_length(columns))
		definition_replaced(definition->stream);
	column = castNode(Var, list_nth_node(TargetEntry, columns, output)->expr);
	if ((column->vartype == TIMESTAMPTZOID ? TIMESTAMPOID : column->vartype) != type)
		definition_replaced(definition->stream);
	return column->varattno;
}

/* The table whose columns a part selects; InvalidOid if there is no such part. */
Oid
definition_table(const Definition *definition, DefinitionPart part)
{
	const Query *query = definition->parts[part];
	Oid table = InvalidOid;
	ListCell *cell;

	foreach (cell, query ? query->targetList : NIL)
	{
		Var *column = (Var *) lfirst_node(TargetEntry, cell)->expr;
		RangeTblEntry *rte = IsA(column, Var) && column->varattno > 0
								 ? rt_fetch(column->varno, query->rtable)
								 : NULL;

		if (rte == NULL || rte->rtekind != RTE_RELATION ||
			!(rte->relkind == RELKIND_RELATION ||
			  (part == PART_RESULT && is_table(rte->relkind))) ||
			(OidIsValid(table) && rte->relid != table))
			definition_replaced(definition->stream);
		table = rte->relid;
	}
	return table;
}

/* The OIDs of this database's streams, inner ones aside. */
List *
definition_list(void)
{
	Relation rules = table_open(RewriteRelationId, AccessShareLock);
	List *streams = NIL;
	NameData name;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	namestrcpy(&name, STREAM_RULE_NAME);
	ScanKeyInit(&key, Anum_pg_rewrite_rulename, BTEqualStrategyNumber, F_NAMEEQ,
				NameGetDatum(&name));
	scan = systable_beginscan(rules, RewriteRelRulenameIndexId, true, NULL, 1, &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid stream = ((Form_pg_rewrite) GETSTRUCT(tuple))->ev_class;

		if (is_table(get_rel_relkind(stream)) &&
			get_rel_persistence(stream) != RELPERSISTENCE_TEMP)
			streams = lappend_oid(streams, stream);
	}
	systable_endscan(scan);
	table_close(rules, AccessShareLock);
	return streams;
}
