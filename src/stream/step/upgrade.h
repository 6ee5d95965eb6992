/*
 * upgrade.h
 *	  Moving a stream of release 0.1.0 out of the shared tables and into its own.
 */
#ifndef WINDOWING_UPGRADE_H
#define WINDOWING_UPGRADE_H

#include "stream/catalog/progress.h"
#include "stream/catalog/stream.h"
#include "stream/input/input.h"

extern void upgrade_stream(Stream *stream, const Input *input, Progress *progress);

#endif
