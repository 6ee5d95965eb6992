/*
 * schedule.h
 *	  At the end of a step, telling the worker and the streams next to this one what is
 *	  new.
 */
#ifndef WINDOWING_SCHEDULE_H
#define WINDOWING_SCHEDULE_H

#include "stream/output/settle.h"

extern void schedule_poll(Progress *progress, Settler *settler);
extern void schedule_next(Progress *progress, Settler *settler);
extern void schedule_neighbours(const Progress *progress, const Progress *before,
								const StreamQuery *query);

#endif
