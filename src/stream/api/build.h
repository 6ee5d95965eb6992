/*
 * build.h
 *	  Working out what a new stream consists of, and making its tables.
 */
#ifndef WINDOWING_BUILD_H
#define WINDOWING_BUILD_H

#include "stream/catalog/definition.h"

/* A stream that is being made or altered. */
typedef struct Draft
{
	Definition *definition;
	StreamQuery *query;
} Draft;

extern Draft *build_analyze(Query *parsed, const Options *options);
extern List *build_family(Draft *own);
extern List *build_sources(List *drafts);
extern List *build_drafts(Oid stream);
extern void build_pass_on_options(List *drafts);
extern void build_choose_reads(List *drafts, bool with_sources);

#endif
