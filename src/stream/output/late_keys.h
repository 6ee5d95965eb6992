/*
 * late_keys.h
 *	  Telling which records of the late table are of some key's rows.
 */
#ifndef WINDOWING_LATE_KEYS_H
#define WINDOWING_LATE_KEYS_H

#include "stream/input/input.h"
#include "stream/input/selector.h"
#include "stream/output/target.h"

typedef struct LateKeys LateKeys;

extern LateKeys *late_keys_create(const Selector *selector, List *inputs,
								  const Targets *targets, Snapshot snapshot);
extern bool late_keys_have(LateKeys *keys, const Row *record);
extern void late_keys_destroy(LateKeys *keys);

#endif
