/*
 * compare.h
 *	  Comparing a row of the table with what the source would make it.
 */
#ifndef WINDOWING_COMPARE_H
#define WINDOWING_COMPARE_H

#include "stream/output/result.h"

typedef struct Comparer Comparer;

extern Comparer *comparer_create(const StreamQuery *query, ResultMaker *results);
extern bool rows_agree(Comparer *comparer, const Row *a, const Row *b);
extern bool row_is_lower(Comparer *comparer, const Row *row, const Row *than);

#endif
