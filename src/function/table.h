/*
 * table.h
 *	  The table forms: each row of a table or view, with its window.
 */
#ifndef WINDOWING_TABLE_H
#define WINDOWING_TABLE_H

#include "fmgr.h"
#include "nodes/params.h"

extern PGDLLEXPORT Datum windowing_table_shorthand(PG_FUNCTION_ARGS);

extern bool function_is_table_form(Oid function);
extern char *table_form_for_stream(Oid function, Oid first_type,
								   const NullableDatum *arguments,
								   ParamListInfo *parameters);

#endif
