/*
 * strays.h
 *	  Rows that a change to a followed table may have left without a session.
 */
#ifndef WINDOWING_STRAYS_H
#define WINDOWING_STRAYS_H

#include "stream/output/late.h"
#include "stream/output/settle.h"

typedef struct Strays Strays;

extern Strays *strays_create(const Grouping *grouping);
extern void strays_add(Strays *strays, Key key, Timestamp time);
extern void strays_note_standing(Strays *strays, Timestamp time);
extern void strays_record(Strays *strays, Settler *settler, LateWriter *late);

#endif
