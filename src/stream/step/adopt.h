/*
 * adopt.h
 *	  Taking over what an earlier step left, when the world has changed since.
 */
#ifndef WINDOWING_ADOPT_H
#define WINDOWING_ADOPT_H

#include "stream/output/settle.h"
#include "stream/state/purges.h"

extern void adopt_windows(Progress *progress, Settler *settler);
extern bool adopt_zones(Progress *progress, Settler *settler, Zones *zones,
						Purges *purges);
extern void adopt_note_zones(Progress *progress, const Zones *zones);

#endif
