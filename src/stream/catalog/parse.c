/*
 * parse.c
 *	  From the text that users give to the parts of a definition.
 *
 * Users' text is only ever handed to PostgreSQL's parser, whole.  It is never
 * pasted into other SQL.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "utils/builtins.h"
#include "utils/varlena.h"

#include "stream/base/relations.h"
#include "stream/catalog/parse.h"

RangeVar *
parse_name(text *name)
{
	List *names;

	if (!SplitIdentifierString(text_to_cstring(name), '.', &names) || names == NIL ||
		list_length(names) > 2)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_NAME),
			errmsg("invalid stream name \"%s\"", text_to_cstring(name)),
			errhint(
				"Write the name as in SQL, with double quotes around capitals or spaces."));
	return makeRangeVarFromNameList(textToQualifiedNameList(name));
}

/* Point to a mistake in the given text, and not in the statement that called us. */
void
parse_locate_error(void *source)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(source);
	}
}

/* The INTO of a UNION or the like is kept with its first branch. */
static bool
has_into(const SelectStmt *select)
{
	while (select->op != SETOP_NONE)
		select = select->larg;
	return select->intoClause != NULL;
}

Query *
parse_select(const char *source)
{
	ErrorContextCallback context = {error_context_stack, parse_locate_error,
									(void *) source};
	List *statements;
	RawStmt *statement;
	Query *query;

	error_context_stack = &context;
	statements = raw_parser(source, RAW_PARSE_DEFAULT);
	statement = list_length(statements) == 1 ? linitial(statements) : NULL;
	if (statement == NULL || !IsA(statement->stmt, SelectStmt) ||
		has_into((SelectStmt *) statement->stmt))
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("a stream's query must be exactly one SELECT"),
				errhint("Give just the windowed query; the stream makes the table."));
	query = parse_analyze_fixedparams(statement, source, NULL, 0, NULL);
	error_context_stack = context.previous;
	return query;
}

/*
 * A select list may have a bare "*", but that is no expression.  transformExpr() would
 * read it as a column's name, and crash.
 */
static bool
is_bare_star(const Node *raw)
{
	return IsA(raw, ColumnRef) &&
		   IsA(linitial(((const ColumnRef *) raw)->fields), A_Star);
}

/* The raw expressions in some text, with commas between; NIL if it has anything else. */
List *
parse_expressions(const char *source)
{
	char *trimmed = pstrdup(source);
	SelectStmt *select;
	SelectStmt bare = {.type = T_SelectStmt};
	List *expressions = NIL;
	ListCell *cell;

	for (Size end = strlen(trimmed);
		 end > 0 && (trimmed[end - 1] == ';' || scanner_isspace(trimmed[end - 1])); end--)
		trimmed[end - 1] = '\0';

	/* This mode takes all that can follow the word SELECT. */
	select = castNode(
		SelectStmt,
		linitial_node(RawStmt, raw_parser(trimmed, RAW_PARSE_PLPGSQL_EXPR))->stmt);
	bare.targetList = select->targetList;
	bare.limitOption = select->limitOption;
	foreach (cell, equal(select, &bare) ? select->targetList : NIL)
	{
		const ResTarget *target = lfirst_node(ResTarget, cell);

		if (target->name != NULL || is_bare_star(target->val))
			return NIL;
		expressions = lappend(expressions, target->val);
	}
	return expressions;
}

static Node *
parse_expression(const char *option, const char *source)
{
	List *expressions = parse_expressions(source);

	if (list_length(expressions) != 1)
		ereport(ERROR, errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("%s must be a single condition", option));
	return linitial(expressions);
}

static void
explain_condition_error(void *source)
{
	parse_locate_error(source);
	errhint(
		"Give early and close_when one boolean condition on the stream's columns, emissions, new_rows and waited, such as 'new_rows >= 100'.");
}

/* A query with the condition as its WHERE clause; NULL if the condition is. */
Query *
parse_condition(Oid stream, const char *option, const char *source)
{
	ErrorContextCallback context = {error_context_stack, explain_condition_error,
									(void *) source};
	RawStmt *statement;
	Query *query;

	if (source == NULL)
		return NULL;

	statement = linitial(raw_parser(
		psprintf(
			"SELECT FROM %s, (SELECT 0::pg_catalog.int8 AS emissions, 0::pg_catalog.int8 AS new_rows, '0'::pg_catalog.interval AS waited) windowing_counters",
			relation_qualified_name(stream)),
		RAW_PARSE_DEFAULT));
	error_context_stack = &context;
	castNode(SelectStmt, statement->stmt)->whereClause = parse_expression(option, source);
	query = parse_analyze_fixedparams(statement, source, NULL, 0, NULL);
	error_context_stack = context.previous;

	if (query->hasSubLinks)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("%s cannot hold a subquery", option),
			errhint(
				"Join the other table in the stream's query, and select the value that the condition needs."));
	return query;
}
