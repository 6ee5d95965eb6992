/*
 * request.h
 *	  The one way to have windows recomputed from the source.
 *
 * Any part of a step can ask, and recompute.c answers before the step ends.
 */
#ifndef WINDOWING_REQUEST_H
#define WINDOWING_REQUEST_H

#include "stream/input/region.h"

/* Which windows a request is for.  They are recomputed in this order. */
typedef enum Scope
{
	SCOPE_OPEN,	 /* those that overlap the times and were not final */
	SCOPE_STALE, /* the one that has the times as its bounds, if it is still stale */
	SCOPE_LATE,	 /* the final ones that overlap the times, for late rows to be taken in */
	SCOPE_ALL,	 /* all that overlap the times: a repair */
	SCOPE_COUNT
} Scope;

typedef struct Requests Requests;

typedef struct Request
{
	const Key *key; /* NULL for all */
	Window times;
} Request;

extern Requests *requests_create(const Grouping *grouping);
extern void requests_add(Requests *requests, Scope scope, const Key *key, Window times);
extern bool requests_are_for_all_keys(Requests *requests, Scope scope, Window times);
extern bool requests_take(Requests *requests, Scope scope, Request *request);

#endif
