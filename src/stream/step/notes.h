/*
 * notes.h
 *	  Acting on what has been done to whole tables of the source.
 */
#ifndef WINDOWING_NOTES_H
#define WINDOWING_NOTES_H

#include "stream/state/census.h"
#include "stream/step/refusal.h"

extern bool notes_change_rows(List *notes);
extern void notes_apply(List *notes, const Census *census, Refusals *refusals);

#endif
