/*
 * extreme.h
 *	  earliest() and latest(): the value at the lowest or highest of another.
 */
#ifndef WINDOWING_EXTREME_H
#define WINDOWING_EXTREME_H

extern Datum extreme_take_apart(Datum state, NullableDatum *value);

#endif
