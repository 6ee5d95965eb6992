/*
 * parse.h
 *	  From the text that users give to the parts of a definition.
 */
#ifndef WINDOWING_PARSE_H
#define WINDOWING_PARSE_H

#include "nodes/parsenodes.h"

extern RangeVar *parse_name(text *name);
extern void parse_locate_error(void *source);
extern Query *parse_select(const char *source);
extern List *parse_expressions(const char *source);
extern Query *parse_condition(Oid stream, const char *option, const char *source);

#endif
