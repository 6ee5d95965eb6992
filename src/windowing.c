/*
 * windowing.c
 *	  The library's entry point.
 *
 * Nothing here needs shared_preload_libraries.  docs/architecture.md describes
 * the parts.
 */
#include "postgres.h"

#include "fmgr.h"

#include "compat.h"
#include "plan/paths.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	paths_init();
	MarkGUCPrefixReserved("windowing");
}
