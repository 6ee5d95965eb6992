/*
 * evaluate.c
 *	  Turning source rows into the engine's input, and setting aside the bad ones.
 *
 * Rows from the queue and from the source both come this way, so a row that
 * breaks an expression is left out alike by a step, a load and a recompute.  A
 * batch is tried whole; only if that fails are its rows tried one by one.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "engine/projection.h"
#include "stream/input/evaluate.h"
#include "stream/input/join.h"

/* SQL functions leak a little in each subtransaction, until their caller is freed. */
#define PROJECTION_LIFETIME 256

typedef void (*Stage)(Evaluator *evaluator, const Batch *batch);

struct Evaluator
{
	const Input *input;
	const StreamQuery *query;
	Snapshot snapshot;
	MemoryContext memory;
	MemoryContext scratch; /* reset for each batch */
	Reader *images;
	Rejecter reject;
	void *reject_arg;
	Blame worst;

	/* If the query reads other tables, the executor evaluates it ... */
	Joiner *joiner;
	Earlier *earlier;
	bool joined_rows_wait;

	/* ... and otherwise the engine does. */
	List *quals;
	List *expressions;
	bool can_fail;
	EState *estate;
	Projection *projection;
	int uses;
	const Batch *projected;

	ExprState *time;
	ExprContext *time_context;
	SpecCache *specs;
	Column *bounds[2]; /* of each row's window, if the arguments vary */

	Batch batch;
	RowNumber sifted[BATCH_ROWS];
	RowNumber screened[BATCH_ROWS];
	Timestamp times[BATCH_ROWS];
};

typedef struct Attempt
{
	Evaluator *evaluator;
	Stage stage;
	Batch batch;
	NullableDatum time;
} Attempt;

static List *
over_images(const Input *input, List *expressions, bool *can_fail)
{
	List *result = NIL;
	ListCell *cell;

	foreach (cell, expressions)
	{
		result = lappend(result, input_over_image(input, lfirst(cell)));
		*can_fail |= !IsA(llast(result), Var) && !IsA(llast(result), Const);
	}
	return result;
}

/*
 * "reject" is told of each row that is set aside, and may be NULL.  An error with a blame
 * beyond "worst" sets no row aside, but is raised.
 */
Evaluator *
evaluator_create(const Input *input, Snapshot snapshot, Reader *images, Blame worst,
				 Rejecter reject, void *arg)
{
	const StreamQuery *query = input->aggregation->query;
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "windowing evaluator", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	Evaluator *evaluator = palloc(sizeof(Evaluator));

	memset(evaluator, 0, offsetof(Evaluator, sifted));
	evaluator->input = input;
	evaluator->query = query;
	evaluator->snapshot = snapshot;
	evaluator->worst = worst;
	evaluator->memory = memory;
	evaluator->scratch = AllocSetContextCreate(memory, "windowing evaluator scratch",
											   ALLOCSET_DEFAULT_SIZES);
	evaluator->images = images;
	evaluator->reject = reject;
	evaluator->reject_arg = arg;
	batch_init(&evaluator->batch, list_length(input->columns));

	if (!input->source->joined)
	{
		evaluator->quals = over_images(
			input, make_ands_implicit((Expr *) input->source->rows->jointree->quals),
			&evaluator->can_fail);
		evaluator->expressions = over_images(input, input->columns, &evaluator->can_fail);
	}
	if (query->per_row)
	{
		evaluator->specs = spec_cache_create(query->spec.kind, query->windowed.time_type);
		evaluator->bounds[0] = column_create();
		evaluator->bounds[1] = column_create();
	}
	MemoryContextSwitchTo(caller);
	return evaluator;
}

/* Have rows joined to the followed tables as they were before their changes. */
void
evaluator_go_back(Evaluator *evaluator, Earlier *earlier)
{
	Assert(evaluator->joiner == NULL);
	evaluator->earlier = earlier;
}

static void
attempt_time(void *arg)
{
	Attempt *attempt = arg;
	ExprContext *context = attempt->evaluator->time_context;

	attempt->time.value = ExecEvalExprSwitchContext(attempt->evaluator->time, context,
													&attempt->time.isnull);
}

/*
 * A source row's time alone, as a timestamp.  NULL if it has none, if that fails, or if
 * it takes a join to tell.
 */
NullableDatum
evaluator_time(Evaluator *evaluator, Image image)
{
	const Input *input = evaluator->input;
	Attempt attempt = {.evaluator = evaluator};
	Timestamp time;

	if (input->source->time == NULL)
		return (NullableDatum){.isnull = true};
	if (evaluator->time == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(evaluator->memory);

		evaluator->time =
			ExecInitExpr((Expr *) input_over_image(
							 input, list_nth(input->columns, input->time_column)),
						 NULL);
		evaluator->time_context = CreateStandaloneExprContext();
		evaluator->time_context->ecxt_scantuple =
			MakeSingleTupleTableSlot(input->image_desc, &TTSOpsVirtual);
		MemoryContextSwitchTo(caller);
	}
	ResetExprContext(evaluator->time_context);
	batch_to_slot(&(Batch){.columns = (Column **) image.columns}, image.row,
				  evaluator->time_context->ecxt_scantuple);

	if (IsA(evaluator->time->expr, Var))
		attempt_time(&attempt);
	else if (guard_call(attempt_time, &attempt, evaluator->worst) != NULL)
		attempt.time.isnull = true;
	if (attempt.time.isnull)
		return attempt.time;
	time = time_from_datum(attempt.time.value, evaluator->query->windowed.time_type);
	return (NullableDatum){TimestampGetDatum(time),
						   !IS_VALID_TIMESTAMP(time) && !TIMESTAMP_NOT_FINITE(time)};
}

/* "error" is NULL if none was raised. */
static void
reject_row(Evaluator *evaluator, Image image, const char *reason, const Batch *evaluated,
		   ErrorData *error)
{
	if (evaluator->reject != NULL)
		evaluator->reject(evaluator->reject_arg,
						  &(Rejection){evaluator->input, image,
									   evaluator_time(evaluator, image), reason,
									   evaluated, error});
}

static void
attempt_stage(void *arg)
{
	Attempt *attempt = arg;

	attempt->stage(attempt->evaluator, &attempt->batch);
}

/* Run a stage over those rows of a batch that do not break it, and narrow it to them. */
static void
sift(Evaluator *evaluator, Batch *batch, Stage stage, int image_column)
{
	Attempt attempt = {.evaluator = evaluator, .stage = stage, .batch = *batch};
	ErrorData *error;
	int kept = 0;

	if (guard_call(attempt_stage, &attempt, evaluator->worst) == NULL)
		return;
	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];

		attempt.batch.rows = &row;
		attempt.batch.count = 1;
		error = guard_call(attempt_stage, &attempt, evaluator->worst);
		if (error == NULL)
			evaluator->sifted[kept++] = row;
		else
			reject_row(evaluator, (Image){batch->columns + image_column, row},
					   psprintf("error: %s", error->message), NULL, error);
	}
	batch->rows = evaluator->sifted;
	batch->count = kept;

	/* This cannot fail, but see guard_call() for why it too must be guarded. */
	attempt.batch = *batch;
	error = guard_call(attempt_stage, &attempt, evaluator->worst);
	if (error != NULL)
		ReThrowError(error);
}

static void
project_stage(Evaluator *evaluator, const Batch *images)
{
	if (evaluator->projection == NULL ||
		(evaluator->can_fail && ++evaluator->uses % PROJECTION_LIFETIME == 0))
	{
		MemoryContext caller = MemoryContextSwitchTo(evaluator->memory);

		if (evaluator->estate != NULL)
			FreeExecutorState(evaluator->estate);
		evaluator->estate = CreateExecutorState();
		MemoryContextSwitchTo(evaluator->estate->es_query_cxt);
		evaluator->projection =
			projection_create(evaluator->input->image_desc, evaluator->quals,
							  evaluator->expressions, evaluator->estate);
		MemoryContextSwitchTo(caller);
	}
	evaluator->projected = projection_apply(evaluator->projection, images);
}

static void
join_stage(Evaluator *evaluator, const Batch *images)
{
	joiner_run(evaluator->joiner, images);
}

/* Find each row's window from its own arguments. */
static void
bounds_stage(Evaluator *evaluator, const Batch *batch)
{
	const Input *input = evaluator->input;
	const StreamQuery *query = evaluator->query;
	const Column *times = batch->columns[input->time_column];

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Timestamp time = times->nulls[row] ? DT_NOEND
										   : time_from_datum(times->values[row],
															 query->windowed.time_type);
		NullableDatum arguments[MAX_WINDOW_ARGUMENTS];
		WindowCursor cursor = {.window = ALL_TIME};

		for (int a = 0; a < list_length(query->windowed.arguments); a++)
		{
			const Column *argument = batch->columns[input->argument_column + a];

			arguments[a] = (NullableDatum){argument->values[row], argument->nulls[row]};
		}
		if (!TIMESTAMP_NOT_FINITE(time))
		{
			CachedSpec *cached = spec_cache_find(evaluator->specs, arguments);

			cached_spec_seek(cached, time, &cursor);
			zones_note(input->aggregation->zones, cached->spec.zone);
		}
		evaluator->bounds[0]->values[row] = TimestampGetDatum(cursor.window.start);
		evaluator->bounds[1]->values[row] = TimestampGetDatum(cursor.window.end);
	}
}

static bool
has_windows_in_range(const Evaluator *evaluator, int row, Timestamp time)
{
	if (!IS_VALID_TIMESTAMP(time))
		return false;
	if (evaluator->specs != NULL)
		return window_in_range(
			(Window){DatumGetTimestamp(evaluator->bounds[0]->values[row]),
					 DatumGetTimestamp(evaluator->bounds[1]->values[row])});
	return window_in_range(
		window_reach(&evaluator->query->spec, (Window){time, time + 1}));
}

/* Read the times, and set aside the rows whose windows cannot be stored. */
static void
screen_times(Evaluator *evaluator, Batch *batch)
{
	const Input *input = evaluator->input;
	const StreamQuery *query = evaluator->query;
	const Column *times = batch->columns[input->time_column];
	Oid type = query->windowed.time_type;
	Window safe = {MIN_TIMESTAMP + query->longest + 2,
				   END_TIMESTAMP - query->longest - 2};
	const RowNumber *rows = batch->rows;
	int count = batch->count;
	int kept = 0;

	for (int i = 0; i < count; i++)
	{
		RowNumber row = rows[i];
		Timestamp time =
			times->nulls[row] ? DT_NOEND : time_from_datum(times->values[row], type);

		evaluator->times[row] = time;
		if (likely(window_holds(safe, time)) ||
			has_windows_in_range(evaluator, row, time))
			evaluator->screened[kept++] = row;
		else
			reject_row(evaluator, input_image(input, batch, row), "no_time", batch, NULL);
	}
	batch->rows = evaluator->screened;
	batch->count = kept;
}

/* Set aside the rows whose keys would not fit in the table's index. */
static void
screen_keys(Evaluator *evaluator, Batch *batch)
{
	const Input *input = evaluator->input;
	const Grouping *grouping = input->aggregation->grouping;
	bool varies = false;
	int kept = 0;

	for (int c = 0; c < grouping->ncompared; c++)
		varies |= grouping->storage[c].length == -1;
	if (!varies)
		return;

	for (int i = 0; i < batch->count; i++)
	{
		RowNumber row = batch->rows[i];
		Size bytes = 0;

		for (int c = 0; c < grouping->ncompared; c++)
		{
			Datum value = batch->columns[c]->values[row];

			if (grouping->storage[c].length != -1)
				bytes += MAXALIGN(grouping->storage[c].length);
			else if (!batch->columns[c]->nulls[row])
				bytes += MAXALIGN(VARATT_IS_SHORT(DatumGetPointer(value)) &&
										  !VARATT_IS_EXTERNAL(DatumGetPointer(value))
									  ? VARSIZE_SHORT(DatumGetPointer(value)) + VARHDRSZ -
											VARHDRSZ_SHORT
									  : toast_raw_datum_size(value));
		}
		if (likely(bytes <= MAX_KEY_BYTES))
			evaluator->screened[kept++] = row;
		else
			reject_row(
				evaluator, input_image(input, batch, row),
				psprintf("error: key of %zu bytes is too big to index; the limit is %d",
						 bytes, MAX_KEY_BYTES),
				batch, NULL);
	}
	batch->count = kept;
}

/* The next batch that has been through FROM, WHERE and the expressions. */
static const Batch *
read_computed(Evaluator *evaluator)
{
	for (;;)
	{
		const Batch *batch =
			evaluator->joined_rows_wait ? joiner_read(evaluator->joiner) : NULL;
		MemoryContext caller;
		Batch images;

		if (batch != NULL)
			return batch;
		evaluator->joined_rows_wait = false;
		batch = evaluator->images->read(evaluator->images);
		if (batch == NULL)
			return NULL;
		images = *batch;
		if (images.count == 0)
			continue;

		caller = MemoryContextSwitchTo(evaluator->memory);
		if (evaluator->input->source->joined && evaluator->joiner == NULL)
			evaluator->joiner =
				joiner_create(evaluator->input, evaluator->snapshot, evaluator->earlier);
		if (evaluator->joiner != NULL)
			joiner_plan(evaluator->joiner, images.count);
		MemoryContextSwitchTo(evaluator->scratch);
		MemoryContextReset(evaluator->scratch);
		if (evaluator->joiner != NULL)
			sift(evaluator, &images, join_stage, 0);
		else if (evaluator->can_fail)
			sift(evaluator, &images, project_stage, 0);
		else
			project_stage(evaluator, &images);
		MemoryContextSwitchTo(caller);

		if (evaluator->joiner == NULL)
			return evaluator->projected;
		evaluator->joined_rows_wait = true;
	}
}

/* The next batch of the input's columns, with times[row] set; NULL at the end. */
const Batch *
evaluator_read(Evaluator *evaluator, const Timestamp **times)
{
	const Input *input = evaluator->input;
	const Batch *computed = read_computed(evaluator);
	Batch *batch = &evaluator->batch;
	MemoryContext caller;

	if (computed == NULL)
		return NULL;
	memcpy(batch->columns, computed->columns, batch->ncolumns * sizeof(Column *));
	batch->rows = computed->rows;
	batch->count = computed->count;

	caller = MemoryContextSwitchTo(evaluator->scratch);
	if (evaluator->specs != NULL)
	{
		sift(evaluator, batch, bounds_stage, input->image_column);
		batch->columns[input->aggregation->grouping->ncompared] = evaluator->bounds[0];
		batch->columns[input->aggregation->grouping->ncolumns] = evaluator->bounds[1];
	}
	screen_times(evaluator, batch);
	screen_keys(evaluator, batch);
	MemoryContextSwitchTo(caller);

	*times = evaluator->times;
	return batch;
}

void
evaluator_destroy(Evaluator *evaluator)
{
	if (evaluator->joiner != NULL)
		joiner_destroy(evaluator->joiner);
	if (evaluator->estate != NULL)
		FreeExecutorState(evaluator->estate);
	MemoryContextDelete(evaluator->memory);
}
