/*
 * table.h
 *	  The table forms: each row of a table or view, with its window.
 */
#ifndef WINDOWING_TABLE_H
#define WINDOWING_TABLE_H

#include "fmgr.h"
#include "nodes/parsenodes.h"

typedef enum FormPurpose
{
	FORM_FOR_PLAN,
	FORM_FOR_STREAM /* which needs a generator, even for sessions */
} FormPurpose;

extern PGDLLEXPORT Datum windowing_table_shorthand(PG_FUNCTION_ARGS);

extern bool function_is_table_form(Oid function);
extern FuncExpr *table_form_call(const RangeTblEntry *rte);
extern Query *table_form_query(const FuncExpr *function, FormPurpose purpose);

#endif
