/*
 * attempt.h
 *	  The worker's transactions: steps, which may fail, and the rest.
 */
#ifndef WINDOWING_ATTEMPT_H
#define WINDOWING_ATTEMPT_H

extern bool attempt_work(bool (*work)(void *arg), void *arg);
extern bool attempt_step(Oid stream, bool *started);
extern void attempt_vacuum(void);

#endif
