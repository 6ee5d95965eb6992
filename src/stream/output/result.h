/*
 * result.h
 *	  Between a window's state and its row in the table.
 */
#ifndef WINDOWING_RESULT_H
#define WINDOWING_RESULT_H

#include "stream/base/row.h"
#include "stream/state/forest.h"
#include "stream/state/open_window.h"

typedef struct ResultMaker ResultMaker;

static inline bool
result_is_final(const StreamQuery *query, const Row *row)
{
	return DatumGetBool(row->values[query_final_column(query)]);
}

extern ResultMaker *result_maker_create(Forest *forest, Timestamp since);
extern Forest *result_maker_forest(const ResultMaker *maker);
extern void result_maker_reset(ResultMaker *maker);
extern bool result_compute(ResultMaker *maker, const OpenWindow *window,
						   const bytea *state, Row row);
extern bool result_equal(ResultMaker *maker, const Row *a, const Row *b);

extern Row result_create_row(const StreamQuery *query);
extern void result_identify(const StreamQuery *query, Key key, Window window, Row row);
extern Window result_window(const StreamQuery *query, const Row *row);
extern void result_key(const Aggregation *aggregation, const Row *row, Key key);

extern ExprState *result_compile(Node *expression);
extern ExprContext *result_context_over(EState *estate, List *columns);

#endif
