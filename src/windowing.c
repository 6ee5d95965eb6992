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
#include "plan/join.h"
#include "plan/paths.h"
#include "stream/base/crew.h"
#include "stream/base/wake.h"
#include "stream/capture/capture.h"
#include "stream/step/load.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	paths_init();
	join_init();
	capture_init();
	wake_init();
	DefineCustomIntVariable("windowing.load_batch_rows",
							"Sets the least number of rows in a batch of a first load.",
							NULL, &load_batch_rows, load_batch_rows, 1, INT_MAX,
							PGC_USERSET, 0, NULL, NULL, NULL);
	DefineCustomIntVariable(
		"windowing.max_workers",
		"Sets the most workers that keep a database's streams current.", NULL,
		&max_workers, max_workers, 1, 1024, PGC_SUSET, 0, NULL, NULL, NULL);
	MarkGUCPrefixReserved("windowing");
}
