/*
 * fit.h
 *	  Making tables that are there already fit a query.
 */
#ifndef WINDOWING_FIT_H
#define WINDOWING_FIT_H

#include "stream/catalog/definition.h"

extern void fit_existing(Definition *definition, const StreamQuery *query, Oid table);
extern void fit_to_new_query(Definition *definition, const StreamQuery *query,
							 const Definition *old, const StreamQuery *old_query);
extern void fit_late_table(Definition *definition, const Definition *old,
						   bool with_source);
extern char *fit_column_name(const Definition *definition, DefinitionPart part,
							 int column);

#endif
