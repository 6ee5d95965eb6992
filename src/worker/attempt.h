/*
 * attempt.h
 *	  The worker's transactions: a step that may fail, and a vacuum.
 */
#ifndef WINDOWING_ATTEMPT_H
#define WINDOWING_ATTEMPT_H

extern bool attempt_step(Oid stream);
extern void attempt_vacuum(void);

#endif
