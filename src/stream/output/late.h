/*
 * late.h
 *	  Writing the rows that missed a window to <name>_late.
 */
#ifndef WINDOWING_LATE_H
#define WINDOWING_LATE_H

#include "stream/input/input.h"
#include "stream/output/late_keys.h"
#include "stream/output/target.h"
#include "stream/state/clock.h"

#define REASON_LATE "late"
#define REASON_PARTLY_LATE "partly_late"
#define REASON_PURGED "purged"

/* A late table, for the length of a step.  Each stream that writes to it has a writer. */
typedef struct LateLog LateLog;
typedef struct LateWriter LateWriter;

extern LateLog *late_log_open(Targets *targets, Progress *progress,
							  bool reads_a_table_twice);
extern LateWriter *late_writer_create(LateLog *log, LatePolicy policy, TimestampTz now);
extern void late_count(LateWriter *writer);
extern void late_record(LateWriter *writer, const Input *input, Image image,
						NullableDatum time, const char *reason);
extern void late_write(LateWriter *writer, const Input *input, Image image,
					   NullableDatum time, const char *reason);
extern void late_record_operation(LateWriter *writer, const char *operation,
								  Timestamp time, const char *reason);
extern void late_clear(LateWriter *writer, const Clock *clock, Window repaired,
					   LateKeys *only);
extern Targets *late_targets(const LateWriter *writer);
extern void late_correct_local_times(Targets *targets, Snapshot snapshot);

#endif
