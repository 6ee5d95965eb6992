/*
 * survey.h
 *	  Telling from its row whether a window has purged rows, where nothing else can.
 */
#ifndef WINDOWING_SURVEY_H
#define WINDOWING_SURVEY_H

#include "stream/output/settle.h"
#include "stream/state/purges.h"
#include "stream/step/reread.h"

extern bool survey_would_lower(Settler *settler, OpenWindow *window, const Fold *computed,
							   bytea *state);
extern void survey_run(Progress *progress, Settler *settler, const Sources *sources,
					   Purges *purges);

#endif
