/*
 * arguments.h
 *	  Reading the arguments of the calls that manage streams.
 */
#ifndef WINDOWING_ARGUMENTS_H
#define WINDOWING_ARGUMENTS_H

#include "fmgr.h"

#include "stream/catalog/options.h"
#include "window/window.h"

extern NullableDatum argument_named(FunctionCallInfo fcinfo, const char *name);
extern Oid argument_stream(FunctionCallInfo fcinfo);
extern Window argument_range(FunctionCallInfo fcinfo, const pg_tz *zone,
							 bool processing_time, const char *verb);
extern bool argument_is_true(FunctionCallInfo fcinfo, const char *name);
extern List *argument_selections(FunctionCallInfo fcinfo, Oid stream);
extern Options argument_options(FunctionCallInfo fcinfo);

#endif
