/*
 * table.c
 *	  The table forms: each row of a table or view, with its window.
 *
 * Each runs one query, with the caller's rights, that joins the table to the
 * generator of the same name or labels it with session_of().  The rows go
 * straight to the tuplestore that the function returns.  As a rule, though, the
 * planner or a stream takes that query, and the function never runs.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "executor/spi.h"
#include "executor/tstoreReceiver.h"
#include "funcapi.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parser.h"
#include "parser/scansup.h"
#include "storage/lmgr.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "function/table.h"
#include "window/call.h"

PG_FUNCTION_INFO_V1(windowing_table);
PG_FUNCTION_INFO_V1(windowing_table_shorthand);

/* The table and the time column come before the generator's own arguments. */
#define FIRST_WINDOW_ARGUMENT 2

typedef struct TableCall
{
	const WindowKind *kind;
	const char *schema; /* of the extension, quoted */
	Oid relid;
	const char *table;
	const char *event; /* the expression for the event column */
	const char *time;
	Oid time_type;
	const char *keys; /* those of sessions, each after a comma */
	ParamListInfo parameters;
} TableCall;

/* InvalidOid if there is no such table. */
static Oid
look_up_table(const char *name)
{
	List *names;

	if (!SplitIdentifierString(pstrdup(name), '.', &names) || names == NIL ||
		list_length(names) > 2)
		return InvalidOid;
	return RangeVarGetRelid(
		makeRangeVarFromNameList(textToQualifiedNameList(cstring_to_text(name))),
		AccessShareLock, true);
}

static Oid
table_from_name(const WindowKind *kind, const char *name)
{
	Oid relid = look_up_table(name);

	if (!OidIsValid(relid))
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation \"%s\" does not exist", name),
			isdigit((unsigned char) name[0])
				? errhint(
					  "If this is a time, cast it, as in %s(timestamptz '2000-01-01', ...).",
					  kind->name)
				: errhint(
					  "Write the name as in SQL, with double quotes around capitals or spaces."));
	return relid;
}

static void
find_table(TableCall *call, Oid type, NullableDatum name, bool by_name)
{
	if (!by_name)
		call->relid = get_typ_typrelid(type);
	else if (!name.isnull)
		call->relid = table_from_name(call->kind, TextDatumGetCString(name.value));

	if (OidIsValid(call->relid))
		LockRelationOid(call->relid, AccessShareLock);
	if (get_rel_name(call->relid) == NULL ||
		get_rel_relkind(call->relid) == RELKIND_COMPOSITE_TYPE)
		ereport(
			ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
			errmsg("first argument of %s() is neither a time nor a table",
				   call->kind->name),
			errdetail("It has type %s.", format_type_be(type)),
			errhint(
				"Give a timestamptz, timestamp or date, or a table as NULL::orders or 'orders'."));

	call->table = quote_qualified_identifier(
		get_namespace_name(get_rel_namespace(call->relid)), get_rel_name(call->relid));
	call->event = by_name ? "pg_catalog.to_jsonb(t.*)"
						  : psprintf("t.*::%s", format_type_be_qualified(type));
}

/* Find a column by its exact name, or else by its name as written in SQL. */
static AttrNumber
find_column(const TableCall *call, Datum value, bool isnull)
{
	char *name = isnull ? "" : TextDatumGetCString(value);
	AttrNumber attnum = get_attnum(call->relid, name);
	List *names;

	if (attnum <= 0 && SplitIdentifierString(pstrdup(name), '.', &names) &&
		list_length(names) == 1)
		attnum = get_attnum(call->relid, linitial(names));
	if (attnum <= 0)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
			errmsg("column \"%s\" of relation \"%s\" does not exist", name,
				   get_rel_name(call->relid)),
			errhint(
				"Give the name of a column. For an expression, join the table to the generator instead."));
	return attnum;
}

static const char *
column_reference(const TableCall *call, AttrNumber attnum)
{
	return psprintf("t.%s", quote_identifier(get_attname(call->relid, attnum, false)));
}

static void
find_time(TableCall *call, NullableDatum name)
{
	AttrNumber attnum = find_column(call, name.value, name.isnull);

	call->time = column_reference(call, attnum);
	call->time_type = getBaseType(get_atttype(call->relid, attnum));
	if (call->time_type != TIMESTAMPTZOID &&
		time_bound_type(call->time_type) != TIMESTAMPOID)
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" has type %s, which is not a time",
				   get_attname(call->relid, attnum, false),
				   format_type_be(call->time_type)),
			type_is_integer(call->time_type)
				? errhint(
					  "For an integer time, join the table to the generator, as in FROM %s, %s(%s, '1 hour'%s, unit => 'ms').",
					  quote_identifier(get_rel_name(call->relid)), call->kind->name,
					  quote_identifier(get_attname(call->relid, attnum, false)),
					  call->kind->slide_name ? ", '5 minutes'" : "")
				: errhint("Name a column of type timestamptz, timestamp or date."));
}

static const char *
list_keys(const TableCall *call, NullableDatum partition_by)
{
	StringInfo keys = makeStringInfo();
	ArrayIterator names;
	Datum name;
	bool isnull;

	if (partition_by.isnull)
		return "";
	names = array_create_iterator(DatumGetArrayTypeP(partition_by.value), 0, NULL);
	while (array_iterate(names, &name, &isnull))
		appendStringInfo(keys, ", %s",
						 column_reference(call, find_column(call, name, isnull)));
	return keys->data;
}

/* What comes after each bound, so that a timestamp is read as UTC. */
static const char *
conversion_of(const TableCall *call)
{
	return call->time_type == TIMESTAMPTZOID ? "" : "AT TIME ZONE INTERVAL '0'";
}

static char *
grid_query(const TableCall *call)
{
	const char *conversion = conversion_of(call);

	return psprintf(
		"SELECT w.window_start %s, w.window_end %s, %s FROM %s t, %s.%s(%s, $1, $2, $3%s) w",
		conversion, conversion, call->event, call->table, call->schema, call->kind->name,
		call->time, call->kind->slide_name ? ", $4" : "");
}

static char *
session_query(const TableCall *call)
{
	bool has_keys = call->keys[0] != '\0';

	return psprintf(
		"SELECT pg_catalog.lower(w) %s, pg_catalog.upper(w) %s, e "
		"FROM (SELECT %s.session_of(%s, $1) OVER (%s %s ORDER BY %s), %s FROM %s t) s (w, e) "
		"WHERE w IS NOT NULL",
		conversion_of(call), conversion_of(call), call->schema, call->time,
		has_keys ? "PARTITION BY" : "", call->keys + has_keys, call->time, call->event,
		call->table);
}

/* The same rows, from a generator. */
static char *
grouped_session_query(const TableCall *call)
{
	return psprintf(
		"SELECT w.window_start %s, w.window_end %s, pg_catalog.unnest(pg_catalog.array_agg(%s)) "
		"FROM %s t, %s.session(%s, $1) w GROUP BY w.window_start, w.window_end%s",
		conversion_of(call), conversion_of(call), call->event, call->table, call->schema,
		call->time, call->keys);
}

/* The generator's own arguments, as parameters.  Lengths may have come as text. */
static ParamListInfo
window_parameters(const TableCall *call, const NullableDatum *given, const Oid *types)
{
	int count = call_count_arguments(call->kind);
	ParamListInfo parameters = makeParamList(count);
	NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
	WindowSpec spec;

	for (int i = 0; i < count; i++)
	{
		Oid type = types[FIRST_WINDOW_ARGUMENT + i];

		arguments[i] = given[FIRST_WINDOW_ARGUMENT + i];
		if (i < (call->kind->slide_name ? 2 : 1) && type == TEXTOID)
		{
			type = INTERVALOID;
			if (!arguments[i].isnull)
				arguments[i].value = DirectFunctionCall3(
					interval_in, CStringGetDatum(TextDatumGetCString(arguments[i].value)),
					ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1));
		}
		parameters->params[i] = (ParamExternData){arguments[i].value, arguments[i].isnull,
												  PARAM_FLAG_CONST, type};
	}

	/* Report bad arguments even if the table is empty. */
	(void) call_make_spec(&spec, call->kind, call->time_type, arguments);
	return parameters;
}

static TableCall
describe_call(Oid function, Oid first_type, const NullableDatum *arguments)
{
	TableCall call = {
		.kind = window_kind_lookup(get_func_name(function)),
		.schema = quote_identifier(get_namespace_name(get_func_namespace(function))),
	};
	Oid *types;
	int ntypes;

	get_func_signature(function, &types, &ntypes);
	find_table(&call, first_type, arguments[0], types[0] == TEXTOID);
	find_time(&call, arguments[1]);
	call.parameters = window_parameters(&call, arguments, types);
	if (!call.kind->on_grid)
		call.keys = list_keys(&call, arguments[FIRST_WINDOW_ARGUMENT + 1]);
	return call;
}

/* The overloads that take a window_origin; see plan/shorthand.c. */
Datum
windowing_table_shorthand(PG_FUNCTION_ARGS)
{
	elog(ERROR, "table form of %s() was not simplified",
		 get_func_name(fcinfo->flinfo->fn_oid));
}

bool
function_is_table_form(Oid function)
{
	return call_has_address(function, windowing_table) ||
		   call_has_address(function, windowing_table_shorthand);
}

/* NULL unless an item of FROM is just a call to a table form. */
FuncExpr *
table_form_call(const RangeTblEntry *rte)
{
	FuncExpr *call = call_in_from(rte);

	return call != NULL && function_is_table_form(call->funcid) ? call : NULL;
}

/* Does an expression read a column of any level of the query, or hold a subquery? */
static bool
reads_rows(Node *node, void *context)
{
	return node != NULL &&
		   (IsA(node, Var) || IsA(node, PlaceHolderVar) || IsA(node, Aggref) ||
			IsA(node, GroupingFunc) || IsA(node, SubLink) || IsA(node, SubPlan) ||
			expression_tree_walker(node, reads_rows, context));
}

/* The value of a parameter, or else the expression that will give it. */
static Expr *
make_argument(const ParamExternData *parameter, Expr *given)
{
	int16 length;
	bool by_value;

	if (!IsA(given, Const))
		return (Expr *) coerce_to_target_type(
			NULL, (Node *) given, exprType((Node *) given), parameter->ptype, -1,
			COERCION_EXPLICIT, COERCE_EXPLICIT_CAST, -1);
	get_typlenbyval(parameter->ptype, &length, &by_value);
	return (Expr *) makeConst(parameter->ptype, -1, get_typcollation(parameter->ptype),
							  length, parameter->value, parameter->isnull, by_value);
}

static Node *
bind_parameters(Node *node, void *arguments)
{
	if (node != NULL && IsA(node, Query))
		return (Node *) query_tree_mutator((Query *) node, bind_parameters, arguments, 0);
	if (node != NULL && IsA(node, Param))
		return copyObject(list_nth(arguments, ((Param *) node)->paramid - 1));
	return expression_tree_mutator(node, bind_parameters, arguments);
}

static Query *
analyze_query(const TableCall *call, const char *source, List *given)
{
	Oid types[MAX_WINDOW_ARGUMENTS];
	List *arguments = NIL;

	for (int i = 0; i < call->parameters->numParams; i++)
	{
		types[i] = call->parameters->params[i].ptype;
		arguments =
			lappend(arguments, make_argument(&call->parameters->params[i],
											 list_nth(given, FIRST_WINDOW_ARGUMENT + i)));
	}
	return (Query *) bind_parameters((Node *) parse_analyze_fixedparams(
										 linitial(raw_parser(source, RAW_PARSE_DEFAULT)),
										 source, types, call->parameters->numParams,
										 NULL),
									 arguments);
}

/*
 * The query that a simplified call stands for, not yet rewritten.  Returns NULL if that
 * cannot be told before the statement runs.
 */
Query *
table_form_query(const FuncExpr *function, FormPurpose purpose)
{
	int nwindow =
		call_count_arguments(window_kind_lookup(get_func_name(function->funcid)));
	NullableDatum values[FUNC_MAX_ARGS] = {0};
	Oid first_type = exprType(linitial(function->args));
	TableCall call;

	/* Until it is known, an argument of the generator is checked as if it were NULL. */
	for (int i = 0; i < list_length(function->args); i++)
	{
		const Const *argument = list_nth(function->args, i);

		if (IsA(argument, Const))
			values[i] = (NullableDatum){argument->constvalue, argument->constisnull};
		else if (i >= FIRST_WINDOW_ARGUMENT && i < FIRST_WINDOW_ARGUMENT + nwindow &&
				 !reads_rows((Node *) argument, NULL) &&
				 !contain_volatile_functions((Node *) argument))
			values[i].isnull = true;
		else
			return NULL;
	}

	/* A statement may name a table that is not there, and never come to read it. */
	if (purpose == FORM_FOR_PLAN && first_type == TEXTOID &&
		(values[0].isnull ||
		 !OidIsValid(look_up_table(TextDatumGetCString(values[0].value)))))
		return NULL;

	call = describe_call(function->funcid, first_type, values);
	return analyze_query(&call,
						 call.kind->on_grid			  ? grid_query(&call)
						 : purpose == FORM_FOR_STREAM ? grouped_session_query(&call)
													  : session_query(&call),
						 function->args);
}

Datum
windowing_table(PG_FUNCTION_ARGS)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	TableCall call = describe_call(fcinfo->flinfo->fn_oid,
								   get_fn_expr_argtype(fcinfo->flinfo, 0), fcinfo->args);
	SPIExecuteOptions options = {.params = call.parameters, .read_only = true};
	char *query = call.kind->on_grid ? grid_query(&call) : session_query(&call);

	InitMaterializedSRF(fcinfo, 0);
	options.dest = CreateDestReceiver(DestTuplestore);
	SetTuplestoreDestReceiverParams(options.dest, result->setResult, CurrentMemoryContext,
									false, NULL, NULL);

	SPI_connect();
	if (SPI_execute_extended(query, &options) < 0)
		elog(ERROR, "could not run \"%s\"", query);
	SPI_finish();
	return (Datum) 0;
}
