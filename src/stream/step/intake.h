/*
 * intake.h
 *	  Taking in the queue: judging each row, and adding the rest to their windows.
 */
#ifndef WINDOWING_INTAKE_H
#define WINDOWING_INTAKE_H

#include "stream/step/refusal.h"

extern Timestamp intake_run(const Bookkeeping *books, Progress *progress,
							Refusals *refusals);

#endif
