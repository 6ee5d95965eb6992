/*
 * old_state.h
 *	  Reading the packed states of release 0.1.0.
 */
#ifndef WINDOWING_OLD_STATE_H
#define WINDOWING_OLD_STATE_H

#include "stream/input/aggregation.h"

typedef struct OldStates OldStates;

extern OldStates *old_states_create(const Aggregation *aggregation, EState *estate);
extern char *old_states_describe(const OldStates *old);
extern bool old_states_are_portable(const OldStates *old);
extern bytea *old_states_convert(OldStates *old, const bytea *state, bool *coarse);

#endif
