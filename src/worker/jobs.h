/*
 * jobs.h
 *	  What a worker knows of its database's streams, and which of them are due.
 */
#ifndef WINDOWING_JOBS_H
#define WINDOWING_JOBS_H

#include "datatype/timestamp.h"

extern void jobs_init(void);
extern void jobs_survey(TimestampTz *next);
extern void jobs_step_due(void (*before_step)(void));
extern void jobs_invalidate(void);
extern int jobs_count(void);
extern bool jobs_may_exist(void);

#endif
