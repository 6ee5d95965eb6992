/*
 * advice.h
 *	  What a user should be told of a new stream.
 */
#ifndef WINDOWING_ADVICE_H
#define WINDOWING_ADVICE_H

#include "nodes/pg_list.h"

extern void advise(List *drafts);

#endif
