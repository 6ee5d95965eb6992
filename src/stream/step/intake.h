/*
 * intake.h
 *	  Taking in the queue: reading a step's changes, and setting aside the bad rows.
 */
#ifndef WINDOWING_INTAKE_H
#define WINDOWING_INTAKE_H

#include "stream/step/refusal.h"

extern Timestamp intake_run(const Bookkeeping *books, Progress *progress,
							Refusals *refusals);

#endif
