/*
 * step.h
 *	  One step of a stream, from start to finish.
 */
#ifndef WINDOWING_STEP_H
#define WINDOWING_STEP_H

#include "window/window.h"

typedef struct StepRequest
{
	bool by_hand;		  /* finish any first load, and test every condition */
	Timestamp advance_to; /* minus infinity to leave the clock be */
	Window repair;		  /* empty for none */
	bool counts_only;	  /* as in Progress */
} StepRequest;

extern const StepRequest plain_step;

extern void step_run(Oid relid, const StepRequest *request);

#endif
