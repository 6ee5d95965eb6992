/*
 * intake.h
 *	  Taking in the queue: judging each row, and adding the rest to their windows.
 */
#ifndef WINDOWING_INTAKE_H
#define WINDOWING_INTAKE_H

#include "stream/output/late.h"
#include "stream/output/settle.h"
#include "stream/step/reread.h"

extern void intake_run(const Bookkeeping *books, Progress *progress,
					   const Sources *sources, Settler *settler, LateWriter *late,
					   bool repairing);

#endif
