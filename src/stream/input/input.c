/*
 * input.c
 *	  How the rows of one source become the engine's input.
 */
#include "postgres.h"

#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"

#include "stream/base/plans.h"
#include "stream/input/input.h"

static int
count_source_columns(const Source *source)
{
	Relation table = table_open(source->relid, NoLock);
	int natts = RelationGetNumberOfAttributes(table);

	table_close(table, NoLock);
	return natts;
}

/*
 * A Var for each column of an image.  The leading ones are numbered after the source's.
 */
static List *
image_columns(const Input *input)
{
	List *columns = NIL;

	for (int i = 0; i < input->image_desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(input->image_desc, i);
		int attnum = i < IMAGE_CAPTURED
						 ? input->source_columns + 1 + i
						 : input->layout->columns[i - IMAGE_CAPTURED].attnum;

		columns = lappend(columns, makeVar((int) input->source->index,
										   (AttrNumber) attnum, column->atttypid,
										   column->atttypmod, column->attcollation, 0));
	}
	return columns;
}

/* A restore can put a table's columns in another order, but leaves the query as it is. */
static int *
find_read_order(const Input *input)
{
	const Layout *layout = input->layout;
	int *order = palloc(layout->nread * sizeof(int));
	List *found = NIL;
	ListCell *cell;

	foreach (cell, pull_vars_of_level((Node *) input->source->rows, 0))
	{
		for (int i = 0; i < layout->nread; i++)
		{
			if ((Index) lfirst_node(Var, cell)->varno == input->source->index &&
				lfirst_node(Var, cell)->varattno == layout->columns[i].attnum)
				found = list_append_unique_int(found, i);
		}
	}
	for (int i = 0; i < layout->nread; i++)
		found = list_append_unique_int(found, i);
	for (int i = 0; i < layout->nread; i++)
		order[i] = list_nth_int(found, i);
	return order;
}

/* "rule" is the stream's.  On processing time, every row has the time "arrival". */
Input *
input_create(const Aggregation *aggregation, Source *source, Oid rule,
			 TimestampTz arrival)
{
	const StreamQuery *query = aggregation->query;
	Input *input = palloc0(sizeof(Input));
	List *image;

	input->source = source;
	input->aggregation = aggregation;
	input->layout =
		layout_in_queue(rule, source->relid, sources_oids(query_tables(query)));
	input->image_desc = layout_describe(input->layout);
	input->source_columns = count_source_columns(source);
	if (query->keeps_recent)
		input->read_order = find_read_order(input);
	image = image_columns(input);

	input->columns = list_copy(aggregation->columns);
	input->time_column = inputs_bind(&input->columns, query->windowed.time)->varattno - 1;
	if (query->processing_time)
		lfirst(list_nth_cell(input->columns, input->time_column)) =
			time_to_const(arrival, TIMESTAMPTZOID);

	input->argument_column = list_length(input->columns);
	if (query->per_row)
		input->columns = list_concat(input->columns, query->windowed.arguments);
	input->columns = (List *) source_translate(source, (Node *) input->columns);
	input->clock_column = list_length(input->columns);
	input->columns = list_concat(input->columns, source->clock_by);

	/* A new row is in no doubt.  This saves making a column of NULLs to say so. */
	lfirst(list_nth_cell(input->columns, aggregation->doubt_column)) =
		list_nth(image, IMAGE_REMOVED);
	input->image_column = list_length(input->columns);
	input->columns = list_concat(input->columns, image);
	input->desc = ExecTypeFromExprList(input->columns);
	return input;
}

/* A Var for the column of an image that holds one of the source's, or NULL. */
Var *
input_image_column(const Input *input, int attnum)
{
	for (int i = 0; i < input->image_desc->natts; i++)
	{
		Var *column = list_nth(input->columns, input->image_column + i);

		if (column->varattno == attnum)
			return makeVar(1, (AttrNumber) (i + 1), column->vartype, column->vartypmod,
						   column->varcollid, 0);
	}
	return NULL;
}

static Node *
renumber(Node *node, void *input)
{
	Var *column;

	if (node == NULL || !IsA(node, Var))
		return expression_tree_mutator(node, renumber, input);
	column = input_image_column(input, ((Var *) node)->varattno);
	if (column == NULL)
		elog(ERROR, "column %d of the source is not captured", ((Var *) node)->varattno);
	return (Node *) column;
}

/* Make an expression over the source's columns ready to run over images. */
Node *
input_over_image(const Input *input, Node *expression)
{
	return (Node *) expression_planner((Expr *) renumber(expression, (void *) input));
}

/* The source's FROM and WHERE, selecting the input's columns. */
Query *
input_make_query(const Input *input)
{
	Query *query = copyObject(input->source->rows);

	query->targetList = plan_make_target_list(input->columns);
	return query;
}

/* Point a key at that of an evaluated row. */
void
input_key(const Input *input, const Batch *batch, int row, Key key)
{
	for (int i = 0; i < input->aggregation->grouping->ncolumns; i++)
	{
		key.values[i] = batch->columns[i]->values[row];
		key.nulls[i] = batch->columns[i]->nulls[row];
	}
}

/* Go to the first window that holds an evaluated row, on a grid. */
void
input_first_window(const Input *input, const Batch *batch, int row, Timestamp time,
				   WindowCursor *cursor)
{
	const StreamQuery *query = input->aggregation->query;
	const Grouping *grouping = input->aggregation->grouping;

	Assert(query->spec.kind->on_grid);
	if (query->per_row)
		cursor->window =
			(Window){DatumGetTimestamp(batch->columns[grouping->ncompared]->values[row]),
					 DatumGetTimestamp(batch->columns[grouping->ncolumns]->values[row])};
	else
		query->spec.kind->seek(&query->spec, time, cursor);
}
