/*
 * attempt.h
 *	  The worker's transactions: steps, which may fail, and the rest.
 */
#ifndef WINDOWING_ATTEMPT_H
#define WINDOWING_ATTEMPT_H

/* What the worker remembers of its attempts at one stream.  Zeroed at first. */
typedef struct Attempts
{
	bool started;	 /* has it recorded that it is about to take a first step? */
	bool complained; /* has it logged a failure that it could not record? */
} Attempts;

extern bool attempt_work(bool (*work)(void *arg), void *arg);
extern int64 attempt_step(Oid stream, Attempts *attempts);
extern void attempt_vacuum(Oid table);

#endif
