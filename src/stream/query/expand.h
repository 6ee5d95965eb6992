/*
 * expand.h
 *	  Spelling out what a query abbreviates: its views, CTEs and table forms.
 */
#ifndef WINDOWING_EXPAND_H
#define WINDOWING_EXPAND_H

#include "nodes/parsenodes.h"

typedef enum Expansion
{
	EXPAND_TO_RUN,	/* every view */
	EXPAND_TO_STORE /* the table forms, and just those views that have windows */
} Expansion;

extern Query *expand_query(const Query *query, Expansion expansion);

/* forms.c */
extern Query *table_form_as_query(const RangeTblEntry *rte);
extern bool table_forms_are_used(const Query *query);

#endif
