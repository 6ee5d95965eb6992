/*
 * value_set.h
 *	  Which values a window must keep, for aggregates that do not combine.
 */
#ifndef WINDOWING_VALUE_SET_H
#define WINDOWING_VALUE_SET_H

#include "nodes/primnodes.h"
#include "utils/sortsupport.h"

#include "engine/addition.h"
#include "engine/item.h"
#include "engine/words.h"

/* The values that some aggregates need, such as the x of count(DISTINCT x). */
typedef struct ValueSet
{
	int position;  /* of its bag among a stream's aggregates */
	Expr *filter;  /* a Var for the column that says which rows count; may be NULL */
	List *columns; /* that has the value, or one for each of a row's fields */
	bool makes_rows;

	Oid type;
	ItemType item;
	Oid sort_operator;
	SortSupportData order;
	WordOrder words;

	const Addition *addition; /* NULL unless the distinct values are to be summed */
	ItemType sum_item;
} ValueSet;

/* What an aggregate asks of its values. */
typedef enum Question
{
	ASKS_COUNT,
	ASKS_SUM,
	ASKS_PERCENTILE_CONT,
	ASKS_PERCENTILE_DISC,
	ASKS_MODE,
	ASKS_FOR_ROWS /* none of those, so PostgreSQL has to run it */
} Question;

extern Question value_set_question(const Aggref *aggref, List *rtable);
extern ValueSet *value_set_for(List **sets, const Aggref *original, const Aggref *bound,
							   List *rtable, List **types);
extern ValueSet *value_set_of_rows(List *columns, List *expressions, List *rtable,
								   List **types);

#endif
