/*
 * guard.h
 *	  Running code that may fail, without failing the transaction.
 */
#ifndef WINDOWING_GUARD_H
#define WINDOWING_GUARD_H

extern ErrorData *guard_call(void (*work)(void *arg), void *arg, bool any_error);

#endif
