/*
 * guard.h
 *	  Running code that may fail, without failing the transaction.
 */
#ifndef WINDOWING_GUARD_H
#define WINDOWING_GUARD_H

/* What is to blame for an error that came up while a row was being evaluated. */
typedef enum Blame
{
	BLAME_ROW,		   /* its values, as in a division by zero */
	BLAME_ROW_PERHAPS, /* likely a missing table or right, but a value may name one */
	BLAME_SERVER	   /* a shortage, a conflict or damage, which no row causes */
} Blame;

extern Blame error_blame(const ErrorData *error);
extern ErrorData *guard_call(void (*work)(void *arg), void *arg, Blame worst);
extern void guard_undo(void (*work)(void *arg), void *arg);

#endif
