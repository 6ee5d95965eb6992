/*
 * repeatable.h
 *	  Whether a query gives the same answer for the same rows at any time.
 */
#ifndef WINDOWING_REPEATABLE_H
#define WINDOWING_REPEATABLE_H

#include "nodes/parsenodes.h"

extern bool expression_is_now(const Node *node);
extern void repeatable_check(Query *query);
extern bool repeatable_reads_other_data(Node *node);

#endif
