/*
 * settings.h
 *	  Holding a setting at one value for a while.
 */
#ifndef WINDOWING_SETTINGS_H
#define WINDOWING_SETTINGS_H

#include "utils/guc.h"

extern void setting_fix(const char *name, const char *value);

#endif
