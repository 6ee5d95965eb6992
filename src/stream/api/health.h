/*
 * health.h
 *	  How a stream is getting on, whether it is here or is made of shards.
 */
#ifndef WINDOWING_HEALTH_H
#define WINDOWING_HEALTH_H

#include "datatype/timestamp.h"

/* A time that has not come about yet is minus infinity. */
typedef struct Health
{
	bool is_known; /* if not, there is only the problem */
	bool paused;
	bool loaded;
	float8 load_fraction;
	Timestamp clock;
	int64 rows_in;
	int64 rows_late;
	int64 rows_reread;
	int64 pending_rows;
	int64 lag; /* in microseconds, as is the last step's time */
	TimestampTz last_step_at;
	int64 last_step_time;
	const char *problem; /* NULL if it has none */
} Health;

extern bool health_is_privileged(Oid stream);
extern bool health_may_see(Oid stream);
extern Health health_blank(void);
extern Health health_of(Oid stream);
extern void health_add(Health *total, Health part, int parts_before);
extern char *health_to_text(Health health);
extern Health health_from_text(const char *text);

#endif
