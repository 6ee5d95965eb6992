/*
 * extension.h
 *	  The extension's own objects, and whether they are those that this library expects.
 */
#ifndef WINDOWING_EXTENSION_H
#define WINDOWING_EXTENSION_H

#include "compat.h"

/* The version of the SQL script that this library was written for. */
#define EXTENSION_VERSION "0.2.0"

/* A stream is a table with one of these rules; see catalog/definition.h. */
#define STREAM_RULE_NAME "windowing_stream"
#define INNER_RULE_NAME "windowing_inner"

extern Oid stream_rule(Oid table);
extern bool stream_is_inner(Oid table);
extern bool extension_exists(void);
extern bool extension_is_current(void);
extern void extension_check_current(void);
extern Oid extension_relation(const char *name);
extern Oid extension_type(const char *name);
pg_noreturn extern void extension_unknown_format(const char *what, int format);

#endif
