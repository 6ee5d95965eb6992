/*
 * input.h
 *	  How the rows of one source become the engine's input.
 */
#ifndef WINDOWING_INPUT_H
#define WINDOWING_INPUT_H

#include "stream/capture/layout.h"
#include "stream/input/aggregation.h"

typedef struct Input
{
	Source *source;
	const Aggregation *aggregation;
	Layout *layout;
	TupleDesc image_desc;
	int source_columns; /* dropped ones included */
	int *read_order;	/* the columns that are read, as the query first names them */

	/* An evaluated row has the aggregation's columns, and then those noted here. */
	List *columns;
	TupleDesc desc;
	int time_column;	 /* the row's own time */
	int argument_column; /* the generator's arguments, if they vary */
	int clock_column;	 /* those of the source's clock_by, if it has any */
	int image_column;	 /* the image that it came from */
} Input;

/* The image that an evaluated row came from. */
static inline Image
input_image(const Input *input, const Batch *batch, int row)
{
	return (Image){batch->columns + input->image_column, row};
}

extern Input *input_create(const Aggregation *aggregation, Source *source, Oid rule,
						   TimestampTz arrival);
extern Var *input_image_column(const Input *input, int attnum);
extern Node *input_over_image(const Input *input, Node *expression);
extern Query *input_make_query(const Input *input);
extern void input_key(const Input *input, const Batch *batch, int row, Key key);
extern void input_first_window(const Input *input, const Batch *batch, int row,
							   Timestamp time, WindowCursor *cursor);

#endif
