/*
 * split.h
 *	  Splitting a composite query into inner streams and an outer query over those.
 */
#ifndef WINDOWING_SPLIT_H
#define WINDOWING_SPLIT_H

#include "nodes/parsenodes.h"

/*
 * Makes an inner stream of a query, and returns its table.  That starts with the query's
 * columns.  Unless "may_be_composite", a query that is not plain is refused.
 */
typedef Oid (*InnerMaker)(void *arg, const Query *query, bool may_be_composite);

extern Query *split_query(const Query *checked, InnerMaker make_inner, void *arg);

#endif
