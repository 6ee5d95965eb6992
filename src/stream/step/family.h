/*
 * family.h
 *	  One step of a composite stream and all its inner streams.
 */
#ifndef WINDOWING_FAMILY_H
#define WINDOWING_FAMILY_H

#include "stream/step/step.h"

extern int64 family_step(Stream *stream, const StepRequest *request);

#endif
