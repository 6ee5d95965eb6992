/*
 * settings.c
 *	  Holding a setting at one value for a while.
 */
#include "postgres.h"

#include "stream/base/settings.h"

/*
 * Change a setting until the level that NewGUCNestLevel() began ends.  A NULL value
 * leaves it alone.
 */
void
setting_fix(const char *name, const char *value)
{
	/* Some are costly to set: the time zones' abbreviations are read from a file. */
	if (value != NULL && strcmp(value, GetConfigOption(name, false, false)) != 0)
		(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE,
								 true, 0, false);
}
