/*
 * projection.c
 *	  Filtering a batch, and computing expressions over it.
 *
 * A Var stands for the input column of its attribute number, whatever its
 * varno.  Quals are applied in the order given, each only to the rows that
 * passed those before it, so a security qual still guards the rest.
 *
 * A bare column or a constant costs nothing.  A comparison of a column with a constant
 * has a loop of its own, as does the conversion of an integer column to a time.
 * Everything else goes to PostgreSQL's interpreter.
 */
#include "postgres.h"

#include "access/stratnum.h"
#include "catalog/pg_type_d.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "engine/pack.h"
#include "engine/projection.h"
#include "window/call.h"
#include "window/epoch.h"

/* How a value can stand to a constant. */
#define BELOW 1
#define EQUAL 2
#define ABOVE 4

/* A deferred error is its SQLSTATE followed by its message. */
#define SQLSTATE_LENGTH 5

typedef struct Term
{
	ExprState *state; /* the expression, or a comparison's constant */
	List *inputs;	  /* the columns that "state" reads */
	int column;		  /* the bare or compared column, or -1 */
	Storage storage;  /* of the result */

	int passes;		/* a comparison's outcomes that are true */
	Oid type;		/* of its column */
	int spare_bits; /* that an integer column lacks of 64 */

	bool is_epoch; /* does it convert its one input to a time ... */
	Epoch epoch;   /* ... like this? */
} Term;

struct Projection
{
	int nquals;
	Term *quals;
	Term *outputs;
	Bitmapset *inputs;
	Column *errors;		/* NULL unless errors are deferred ... */
	int first_deferred; /* ... from this output on */

	TupleTableSlot *slot;  /* shows one row to the interpreter */
	ExprContext *econtext; /* reset for each row */
	MemoryContext results; /* reset for each batch */
	Batch batch;
	RowNumber rows[BATCH_ROWS];
};

static bool
needs_executor(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return ((Var *) node)->varattno <= 0;
	if (IsA(node, SubPlan) || IsA(node, SubLink) || IsA(node, AlternativeSubPlan))
		return true;
	return expression_tree_walker(node, needs_executor, context);
}

/* Subqueries, whole rows and system columns need a real plan node. */
bool
projection_supports(List *expressions)
{
	return !needs_executor((Node *) expressions, NULL);
}

static int
bare_column(Expr *expression)
{
	while (IsA(expression, RelabelType))
		expression = ((RelabelType *) expression)->arg;
	return IsA(expression, Var) ? ((Var *) expression)->varattno - 1 : -1;
}

/* If a qual is a comparison that has its own loop, return the constant side. */
static Expr *
match_comparison(Term *term, Expr *qual)
{
	static const int passes[BTMaxStrategyNumber + 1] = {
		[InvalidStrategy] = BELOW | ABOVE, /* for <> */
		[BTLessStrategyNumber] = BELOW,	   [BTLessEqualStrategyNumber] = BELOW | EQUAL,
		[BTEqualStrategyNumber] = EQUAL,   [BTGreaterEqualStrategyNumber] = EQUAL | ABOVE,
		[BTGreaterStrategyNumber] = ABOVE,
	};
	OpExpr *op = (OpExpr *) qual;
	Expr *column;
	Node *constant;
	Oid type;
	Oid family;
	int strategy;

	if (!IsA(qual, OpExpr) || list_length(op->args) != 2)
		return NULL;
	column = linitial(op->args);
	constant = lsecond(op->args);
	type = exprType((Node *) column);
	if (bare_column(column) < 0 || contain_var_clause(constant) ||
		contain_volatile_functions(constant))
		return NULL;
	if (type_is_integer(type) ? !type_is_integer(exprType(constant))
							  : type != exprType(constant) ||
									(type != TIMESTAMPTZOID && type != TIMESTAMPOID &&
									 type != DATEOID && type != FLOAT8OID))
		return NULL;

	family = lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opf;
	strategy = get_op_opfamily_strategy(op->opno, family);
	if (strategy == InvalidStrategy &&
		get_op_opfamily_strategy(get_negator(op->opno), family) != BTEqualStrategyNumber)
		return NULL;

	term->column = bare_column(column);
	term->passes = passes[strategy];
	term->type = type;
	term->spare_bits = 64 - BITS_PER_BYTE * get_typlen(type);
	return (Expr *) constant;
}

static void
term_init(Projection *projection, Term *term, Expr *expression, bool is_qual)
{
	ListCell *cell;

	term->column = is_qual ? -1 : bare_column(expression);
	if (is_qual)
	{
		Expr *constant = match_comparison(term, expression);

		expression = constant ? constant : expression;
	}
	if (term->column >= 0)
		projection->inputs = bms_add_member(projection->inputs, term->column);
	if (!is_qual && (term->column >= 0 || IsA(expression, Const)))
		return;

	term->is_epoch =
		!is_qual && epoch_match(expression, &term->epoch) && IsA(term->epoch.count, Var);
	if (term->is_epoch)
		term->spare_bits = 64 - BITS_PER_BYTE * get_typlen(term->epoch.type);
	term->state = ExecInitExpr(expression, NULL);
	term->storage = storage_of(exprType((Node *) expression));
	foreach (cell, pull_var_clause((Node *) expression, 0))
	{
		int column = lfirst_node(Var, cell)->varattno - 1;

		term->inputs = list_append_unique_int(term->inputs, column);
		projection->inputs = bms_add_member(projection->inputs, column);
	}
}

static void
fill_column(Column *column, const Const *constant)
{
	for (int row = 0; row < BATCH_ROWS; row++)
		column_set(column, row, constant->constvalue, constant->constisnull);
}

/* The expressions must have been through the planner.  "estate" supplies Params. */
Projection *
projection_create(TupleDesc input, List *quals, List *expressions, EState *estate)
{
	Projection *projection = palloc0(sizeof(Projection));

	projection->nquals = list_length(quals);
	projection->quals = palloc0(list_length(quals) * sizeof(Term));
	for (int i = 0; i < list_length(quals); i++)
		term_init(projection, &projection->quals[i], list_nth(quals, i), true);

	batch_init(&projection->batch, list_length(expressions));
	projection->outputs = palloc0(list_length(expressions) * sizeof(Term));
	for (int i = 0; i < list_length(expressions); i++)
	{
		term_init(projection, &projection->outputs[i], list_nth(expressions, i), false);
		if (projection->outputs[i].column < 0)
			projection->batch.columns[i] = column_create();
		if (IsA(list_nth(expressions, i), Const))
			fill_column(projection->batch.columns[i], list_nth(expressions, i));
	}

	projection->slot =
		ExecStoreAllNullTuple(ExecInitExtraTupleSlot(estate, input, &TTSOpsVirtual));
	projection->econtext = CreateExprContext(estate);
	projection->econtext->ecxt_scantuple = projection->slot;
	projection->econtext->ecxt_outertuple = projection->slot;
	projection->results = AllocSetContextCreate(
		CurrentMemoryContext, "windowing projection", ALLOCSET_DEFAULT_SIZES);
	return projection;
}

/*
 * From an output on, have a data exception give NULL, and be described in the last
 * output, which must be a NULL of type text.  There is no subtransaction to clean up,
 * so these outputs must call only functions that hold nothing but memory as they fail.
 */
void
projection_defer_errors(Projection *projection, int first)
{
	projection->first_deferred = first;
	projection->errors = projection->batch.columns[projection->batch.ncolumns - 1];
}

/* Raise an error that was deferred, perhaps by another process. */
void
projection_raise_error(Datum error)
{
	const char *code = TextDatumGetCString(error);

	ereport(ERROR, errcode(MAKE_SQLSTATE(code[0], code[1], code[2], code[3], code[4])),
			errmsg_internal("%s", code + SQLSTATE_LENGTH));
}

/* The input columns that are read, numbered from zero. */
const Bitmapset *
projection_inputs(const Projection *projection)
{
	return projection->inputs;
}

static inline Datum
term_evaluate(Projection *projection, const Term *term, const Batch *input, int row,
			  bool *isnull)
{
	ListCell *cell;

	foreach (cell, term->inputs)
	{
		int column = lfirst_int(cell);

		projection->slot->tts_values[column] = input->columns[column]->values[row];
		projection->slot->tts_isnull[column] = input->columns[column]->nulls[row];
	}
	CHECK_FOR_INTERRUPTS();
	ResetExprContext(projection->econtext);
	return ExecEvalExprSwitchContext(term->state, projection->econtext, isnull);
}

/* Narrow the batch to the rows that pass a comparison, with no branch on the outcome. */
static int
filter_by_comparison(Projection *projection, const Term *qual, const Batch *input)
{
	const Column *column = input->columns[qual->column];
	const RowNumber *rows = projection->batch.rows;
	int count = projection->batch.count;
	int passes = qual->passes;
	int kept = 0;
	bool isnull;
	Datum constant = term_evaluate(projection, qual, input, 0, &isnull);

	if (isnull)
		return 0;
	if (qual->type == FLOAT8OID)
	{
		float8 bound = DatumGetFloat8(constant);

		for (int i = 0; i < count; i++)
		{
			RowNumber row = rows[i];
			float8 value = DatumGetFloat8(column->values[row]);
			int order = unlikely(isunordered(value, bound))
							? float8_ge(value, bound) + float8_gt(value, bound)
							: (value >= bound) + (value > bound);

			projection->rows[kept] = row;
			kept += (passes >> order) & !column->nulls[row];
		}
	}
	else
	{
		int64 bound = datum_to_int64(constant, 64 - BITS_PER_BYTE * qual->storage.length);

		for (int i = 0; i < count; i++)
		{
			RowNumber row = rows[i];
			int64 value = datum_to_int64(column->values[row], qual->spare_bits);

			projection->rows[kept] = row;
			kept +=
				(passes >> ((value >= bound) + (value > bound))) & !column->nulls[row];
		}
	}
	return kept;
}

static int
filter_by_expression(Projection *projection, const Term *qual, const Batch *input)
{
	int kept = 0;

	for (int i = 0; i < projection->batch.count; i++)
	{
		RowNumber row = projection->batch.rows[i];
		bool isnull;
		Datum passes = term_evaluate(projection, qual, input, row, &isnull);

		projection->rows[kept] = row;
		kept += !isnull && DatumGetBool(passes);
	}
	return kept;
}

static inline void
compute_value(Projection *projection, const Term *term, const Batch *input, int row,
			  Column *output)
{
	bool isnull;
	Datum value = term_evaluate(projection, term, input, row, &isnull);

	if (!isnull && !term->storage.by_value)
		value = datumCopy(value, false, term->storage.length);
	column_set(output, row, value, isnull);
}

static void
compute_column(Projection *projection, const Term *term, const Batch *input,
			   Column *output)
{
	MemoryContext caller = MemoryContextSwitchTo(projection->results);

	column_clear_nulls(output);
	for (int i = 0; i < projection->batch.count; i++)
		compute_value(projection, term, input, projection->batch.rows[i], output);
	MemoryContextSwitchTo(caller);
}

static void
compute_times(const Batch *batch, const Term *term, const Column *counts, Column *output)
{
	EpochUnit unit = *term->epoch.unit;
	int spare_bits = term->spare_bits;

	output->has_nulls = counts->has_nulls;
	memcpy(output->nulls, counts->nulls, sizeof(output->nulls));
	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		int64 count = datum_to_int64(counts->values[row], spare_bits);
		Timestamp time = epoch_to_time(count, &unit);

		if (unlikely(TIMESTAMP_NOT_FINITE(time)) && !counts->nulls[row] &&
			!term->epoch.clamps)
			epoch_report_range(count, &unit);
		output->values[row] = TimestampGetDatum(time);
	}
}

/* In PG_CATCH(): put the error in a row's last output, and be done with it. */
static void
defer_error(Projection *projection, int row)
{
	ErrorData *error;

	MemoryContextSwitchTo(projection->results);
	error = CopyErrorData();
	if (ERRCODE_TO_CATEGORY(error->sqlerrcode) != ERRCODE_DATA_EXCEPTION)
		PG_RE_THROW();
	FlushErrorState();
	column_set(projection->errors, row,
			   CStringGetTextDatum(
				   psprintf("%s%s", unpack_sql_state(error->sqlerrcode), error->message)),
			   false);
}

static void
compute_column_deferring(Projection *projection, const Term *term, const Batch *input,
						 Column *output)
{
	MemoryContext caller = MemoryContextSwitchTo(projection->results);
	const Batch *batch = &projection->batch;
	volatile int i = 0;

	column_clear_nulls(output);
	while (i < batch->count)
	{
		PG_TRY();
		{
			for (; i < batch->count; i++)
				compute_value(projection, term, input, batch->rows[i], output);
		}
		PG_CATCH();
		{
			defer_error(projection, batch->rows[i]);
			column_set(output, batch->rows[i++], (Datum) 0, true);
		}
		PG_END_TRY();
	}
	MemoryContextSwitchTo(caller);
}

/* Rows keep their numbers.  The result is valid for as long as the input. */
const Batch *
projection_apply(Projection *projection, const Batch *input)
{
	Batch *batch = &projection->batch;

	MemoryContextReset(projection->results);
	batch->count = input->count;
	batch->rows = input->rows;
	for (int i = 0; i < projection->nquals && batch->count > 0; i++)
	{
		const Term *qual = &projection->quals[i];

		batch->count = qual->column >= 0 ? filter_by_comparison(projection, qual, input)
										 : filter_by_expression(projection, qual, input);
		batch->rows = projection->rows;
	}

	if (projection->errors != NULL)
		memset(projection->errors->nulls, true, sizeof(projection->errors->nulls));
	for (int i = 0; i < batch->ncolumns; i++)
	{
		const Term *term = &projection->outputs[i];
		bool defers = projection->errors != NULL && i >= projection->first_deferred;

		if (term->column >= 0)
			batch->columns[i] = input->columns[term->column];
		else if (term->state != NULL && defers)
			compute_column_deferring(projection, term, input, batch->columns[i]);
		else if (term->is_epoch)
			compute_times(batch, term, input->columns[linitial_int(term->inputs)],
						  batch->columns[i]);
		else if (term->state != NULL)
			compute_column(projection, term, input, batch->columns[i]);
	}
	return batch;
}
