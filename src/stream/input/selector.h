/*
 * selector.h
 *	  Telling the rows and the keys that a Selection picks out.
 */
#ifndef WINDOWING_SELECTOR_H
#define WINDOWING_SELECTOR_H

#include "stream/base/row.h"
#include "stream/catalog/selection.h"
#include "stream/input/aggregation.h"

/* A Selection's values, as the types of its columns. */
typedef struct Sought
{
	TupleDesc desc; /* of those columns, by name */
	Row values;
} Sought;

/* For one stream. */
typedef struct Selector
{
	List *selections;
	Sought *sought; /* NULL if the stream has none of the key */
	List *outputs;	/* each of those columns' position in a row of the table */
	List *keys;		/* and in a key, if the stream is plain */
} Selector;

extern Sought *sought_create(const Selection *selection);
extern bool sought_is_in(const Sought *sought, List *positions, Row row);
extern Selector *selector_create(List *selections, const Definition *definition,
								 const StreamQuery *query,
								 const Aggregation *aggregation);

/* Here and below, a NULL selector picks all. */
static inline bool
selector_has_row(const Selector *selector, const Row *row)
{
	return selector == NULL || sought_is_in(selector->sought, selector->outputs, *row);
}

static inline bool
selector_has_key(const Selector *selector, Key key)
{
	return selector == NULL ||
		   sought_is_in(selector->sought, selector->keys, (Row){key.values, key.nulls});
}

extern bool selector_is_compared(const Selector *selector, const Grouping *grouping);

#endif
